"""Sparse codes as features for a linear model, with atoms that may be trained by labels.

A row is standardised and reduced to a few inputs (`table`, `projection`), each of which is warped
(`warp`). The result is lifted onto a sphere and coded there (`coder`). Labels (`targets`) train
the warps, the metric and the atoms (`training`), and a linear model on held-out rows (`held_out`)
chooses the inputs, the penalty and when to stop (`search`).
"""
