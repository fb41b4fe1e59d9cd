"""Inference when each row has a gain of its own, built around engines that know nothing of it.

With ``u`` the log gain, ``k`` the number of observed entries and ``P₀`` the density at a gain of 1,

    P(x) = ∫ P₀(x e⁻ᵘ) e⁻ᵏᵘ P(u) du

`slopes` and `curves` find a quick approximation to each row's ``P₀`` as a function of ``u``.
`posterior` multiplies it by the prior. That is enough to estimate a gain. For the integral,
`engine` asks the real engine at a few well-placed gains, and `audit` checks it by sampling.
"""
