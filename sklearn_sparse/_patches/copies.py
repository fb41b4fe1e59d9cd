"""Keeping training patches out of a fitted model.

An atom starts as a patch, and stays one if no other patch uses it. That is common where patches are
few or mostly noise.
"""

import numpy as np

from .._learner.atoms import unit_atoms
from .._learner.estimator import SparseCodingLearner
from .._types import Array
from .._vectors import normalised

_N_BLENDED = 8
_N_ALIKE = 4  # a shape that this many patches share is no record of any one
_NEARER = 3  # a copy is this many times as near to one patch as to those, in squared sines
_ATOMS_AT_ONCE = 64


def blend_copied_atoms(learner: SparseCodingLearner, rows: Array, seed: int) -> None:
    """Replace each atom that is one of the rows by a blend of the rows nearest to it."""
    if learner.fit_dict is not True or len(rows) < _N_BLENDED:
        return
    units = normalised(np.nan_to_num(rows - learner.mean_))[0].astype(np.float32)
    atoms, rng, n_copies = learner.components_.copy(), np.random.default_rng(seed), 0
    for block in np.split(atoms, range(_ATOMS_AT_ONCE, len(atoms), _ATOMS_AT_ONCE)):
        cosines = block.astype(np.float32) @ units.T
        nearest = np.argpartition(np.abs(cosines), -_N_BLENDED)[:, -_N_BLENDED:]
        cosines = np.take_along_axis(cosines, nearest, axis=1)
        misfits = np.sort(np.abs(1 - cosines**2))
        is_copy = _NEARER * misfits[:, 0] + 1e-5 < misfits[:, _N_ALIKE - 1]
        weights = np.sign(cosines[is_copy]) * rng.uniform(1, 2, (is_copy.sum(), _N_BLENDED))
        blends = np.sum(weights[:, :, None] * units[nearest[is_copy]], axis=1)
        block[is_copy] = unit_atoms(blends, learner.positive_dict, rng)
        n_copies += len(blends)
    if n_copies:  # A fit that learns no atoms also clears the optimiser's memory of the old ones.
        history = {name: vars(learner)[name] for name in ("n_iter_", "converged_", "loss_curve_")}
        fixed = {"dict_init": atoms, "fit_dict": False, "center": bool(learner.mean_.any())}
        fixed |= {"n_components": None, "warm_start": False, "callback": None, "verbose": 0}
        settings = {name: getattr(learner, name) for name in fixed}
        learner.set_params(**fixed)._fit(rows)
        learner.__dict__.update(settings | history)
