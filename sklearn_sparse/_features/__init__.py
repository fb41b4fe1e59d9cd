"""Sparse codes as features for a linear model, with atoms that may be trained by labels.

A row is standardised and reduced to a few coordinates (`table`, `projection`), lifted onto a
sphere and coded there (`coder`). Labels (`targets`) train the atoms and the metric (`training`),
and a linear model on held-out rows (`judge`) chooses the penalty and when to stop (`search`).
"""
