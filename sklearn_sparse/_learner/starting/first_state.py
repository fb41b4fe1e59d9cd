"""Where learning starts."""

from dataclasses import replace

import numpy as np

from ..._model.gains import FLOOR
from ..._types import Array
from ..._vectors import normalised, row_sizes, shrink_large_rows
from .. import fixed_atoms
from ..atoms import unit_atoms
from ..gains.prior import first_prior
from ..gains.sizes import as_batch, log_gains
from ..large import choose as large
from ..moments import Moments
from ..near_pairs import near_pairs
from ..plan import NOISE_FLOOR, NOISE_SHARE, Plan
from ..stages.warm_up import WarmUp
from ..stages.whitening import Whitening
from ..state import State
from ..updates import noise
from .first_prior import first_density

_COPY = 0.9999  # the cosine above which two given atoms count as the same


def first_state(plan: Plan, moments: Moments, sample: Array, seed: int) -> State:
    """Start from the plan's given atoms, or else from rows of `sample`."""
    rng, (sigma, scales) = np.random.default_rng(seed), noise.initial(moments, plan)
    gains = None
    if plan.learns_gains:
        rough = log_gains(sample, moments, plan)
        gains = first_prior(rough, moments.n_rows)
        sample = as_batch(sample, moments.means * plan.center, rough, rough <= FLOOR)
    sample = sample - moments.means * plan.center
    sample /= scales
    sizes, scaled = row_sizes(sample), moments.divided_by(scales)
    clip_norm = 2 * float(np.quantile(sizes, 0.9)) or np.inf
    clipped_power = np.mean(np.minimum(sizes, clip_norm) ** 2)
    ratio = float(np.sqrt(clipped_power / (scaled.power(plan.center) or 1.0)))
    ratio = ratio if 0 < ratio < 0.7 else 1.0  # nearer to 1, it is only sampling error
    atoms, any_drawn = _first_atoms(plan, scales, sample, rng)
    widths = plan.stated_widths(plan.n_atoms)
    density = first_density(
        plan, ratio * scaled.code_rms(plan.center, atoms * widths[:, None], sigma)
    )
    sigma *= ratio if plan.learns_noise else 1
    stage = WarmUp(clip_norm=clip_norm)
    state = State(
        seed=seed,
        moments=moments,
        atoms=atoms,
        origins=np.arange(plan.n_atoms),
        prior=density.prior,
        beta=density.beta,
        widths=widths,
        first_widths=widths,
        sigma=sigma,
        column_scales=scales,
        stage=stage,
        clipped_rms_ratio=ratio,
        gains=gains,
    )
    state = fixed_atoms.restored(state, plan)
    if plan.is_large:
        return state.enter(large.first_stage(plan, clip_norm, any_drawn))
    shrink_large_rows(sample, clip_norm)
    # A lasso whose penalty is given, or starts as the warm-up's, is its own warm-up. Given atoms
    # have had one.
    is_lasso = density.is_laplace and not (
        plan.marginal or plan.learns_noise or plan.learns_atom_widths
    )
    is_lasso &= plan.beta != "learn" or plan.noise_rule == "scale"
    if is_lasso or not any_drawn:
        return stage.skip(state, plan, sample)
    return state.enter(replace(stage, whitening=_whitening(plan, sample, sigma)))


def _whitening(plan: Plan, sample: Array, sigma: float) -> Whitening | None:
    """Only for a model that can use it. It makes atoms beyond the number of features worse."""
    can_differ = plan.learns_atom_widths and plan.noise_rule != "scale"
    if not can_differ or plan.positive_dict or plan.n_atoms > sample.shape[1]:
        return None
    least_variance = sigma**2 * ((NOISE_FLOOR / NOISE_SHARE) ** 2 if plan.learns_noise else 1)
    return Whitening.fit(np.nan_to_num(sample, copy=False), plan.n_atoms, least_variance)


def _first_atoms(
    plan: Plan, scales: Array, rows: Array, rng: np.random.Generator
) -> tuple[Array, bool]:
    """The atoms, and whether any were drawn from the rows.

    Free atoms that are zero, or copies of others, would never come apart, and are drawn too.
    """
    atoms = np.zeros((plan.n_atoms, rows.shape[1]))
    if plan.given_atoms is not None:
        if not plan.fit_dict:
            return plan.given_atoms / scales, False
        atoms = normalised(plan.given_atoms / scales)[0]
        copies = near_pairs(atoms, _COPY)
        if plan.positive_code:  # one-sided codes tell an atom from its negative
            copies = copies.where(copies.cosines > 0)
        atoms[copies.weaker(np.zeros(len(atoms)), plan.is_fixed)] = 0
    lacking = np.flatnonzero(~atoms.any(axis=1))
    atoms[lacking[: len(rows)]] = rows[rng.permutation(len(rows))[: len(lacking)]]
    atoms[lacking] = unit_atoms(atoms[lacking], plan.positive_dict, rng)
    return atoms, len(lacking) > 0
