"""Learning when each row has a gain of its own, built around stages that know nothing of it.

This is stochastic EM. Each row of a batch draws its gain from its posterior, and is divided by it
about the mean. The stage then learns from these *levelled* rows as it would from any. The state's
moments are those of levelled rows too, so sigma and the prior describe a typical row.

`sizes` levels rows before there is a model, `prior` learns the gains' prior, and `batch` puts one
step together.
"""
