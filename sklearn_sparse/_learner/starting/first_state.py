"""Where learning starts."""

from dataclasses import replace

import numpy as np

from ..._data.rows import Rows
from ..._model.gains import FLOOR
from ..._types import Array
from ..._vectors import normalised, principal_axes
from .. import fixed_atoms
from ..atoms import nearest_stronger, unit_atoms
from ..gains.prior import first_gain_prior
from ..gains.sizes import as_batch, is_extra_copy, log_gains
from ..long_rows import Limit
from ..plan import Plan
from ..stages.lasso import LassoStage, final_stage, search_coder
from ..stages.whitening import Whitening
from ..state import State
from ..updates import noise, widths
from .first_prior import first_density
from .survey import Survey, sample_size

_COPY = 0.9999  # the cosine above which two given atoms count as the same
_VARIATION = 0.01  # the variance of a direction that is left out, over that of the weakest part
_FILLING_ROUNDS = 20
_MIXED_ROWS = 3  # in each first atom of a stream


def first_state(plan: Plan, data: Survey, seed: int) -> State:
    """Start from the plan's given atoms, or else from rows of the data."""
    rng, moments, gains = np.random.default_rng(seed), data.moments, None
    n_sampled, mean = sample_size(plan.n_features), moments.means * plan.center
    sample = data.rows.take(data.rows.draw(max(plan.n_atoms, n_sampled), rng))
    if plan.learns.gains:
        rough = log_gains(sample, moments, plan.center, plan.noise.per_feature)
        gains = first_gain_prior(rough, moments.n_rows)
        sample = as_batch(sample, mean, rough, (rough <= FLOOR) | is_extra_copy(sample))
    noise_share = noise.scale_share(plan.n_features)
    sigma, scales = noise.initial(plan.noise, moments, plan.center, noise_share)
    sample, scaled = (sample - mean) / scales, moments.divided_by(scales)
    Limit(scaled.rms(plan.center), evens_out=plan.unmixes).shrink(sample, 1.0)
    atoms, any_drawn = _first_atoms(plan, scales, sample, rng)
    stated = plan.stated_widths(plan.n_atoms)
    density = first_density(plan, scaled.code_rms(plan.center, atoms * stated[:, None], sigma))
    state = State(
        seed=seed,
        moments=moments,
        atoms=atoms,
        origins=np.arange(plan.n_atoms),
        prior=density.prior,
        beta=density.beta,
        widths=stated,
        sigma=sigma,
        column_scales=scales,
        noise_share=noise_share,
        stage=final_stage(plan),
        gains=gains,
        placeholders=data.placeholders,
        n_wild=data.n_wild,
    )
    state = fixed_atoms.restored(state.under(plan), plan)
    variation = _variation(plan, sample) if plan.learns.atoms else 0.0
    if any_drawn:
        # A final stage is its own warm-up if it codes under a given lasso, or under the search's.
        is_given = density.is_laplace and plan.ends_by_map and not plan.learns.hyperparameters
        is_search = plan.marginal and plan.hides_atoms and plan.learns.beta
        if is_given or (is_search and not plan.learns.gains):
            return state.enter(LassoStage(began_at_random=True))
        return state.enter(LassoStage(True, True, _whitening(plan, sample, sigma), variation))
    if variation:  # the likelihood would spread even the right atoms
        return state.enter(LassoStage(is_warm_up=True, variation=variation))
    if plan.learns.atoms and plan.learns.widths:  # given atoms have had their warm-up
        rows = Rows(sample * scales + mean)
        energies = search_coder(state, plan).sums(rows, np.arange(rows.n_rows)).energies
        state = replace(state, widths=widths.from_usage(np.sqrt(energies), plan.crowding))
    return state


def _whitening(plan: Plan, sample: Array, sigma: float) -> Whitening | None:
    """Only for a model that can use it. It makes atoms beyond the number of features worse."""
    can_differ = plan.learns.widths and plan.noise.rule != "scale"
    if not can_differ or plan.positive_dict or plan.n_atoms > min(sample.shape[1], len(sample) / 2):
        return None
    least = sigma * (noise.FLOOR / noise.FIRST_SHARE if plan.learns.sigma else 1)
    return Whitening.fit(np.nan_to_num(sample, copy=False), plan.n_atoms, least**2)


def _variation(plan: Plan, sample: Array) -> float:
    """The RMS of the strongest direction that the parts leave out, or 0 if that is negligible.

    Parts that vary from row to row do so within their span too. The likelihood allows only white
    noise there, and would spread the atoms until they enclose every row. A lasso whose penalty is
    as large as the variation stays amid the purest rows.
    """
    if not plan.unmixes or plan.has_spike or not plan.marginal or len(sample) < 2 * plan.n_atoms:
        return 0.0
    is_missing = np.isnan(sample)
    rows, n_atoms = np.where(is_missing, 0, sample), plan.n_atoms
    for _ in range(_FILLING_ROUNDS if is_missing.any() else 1):
        variances, axes = principal_axes(rows)
        rows = np.where(is_missing, rows @ axes[:n_atoms].T @ axes[:n_atoms], rows)
    left = variances[n_atoms:]
    by_chance = left.mean() * (1 + (len(left) / max(rows.shape)) ** 0.5) ** 2  # Marchenko-Pastur
    varies = left[0] - 2 * by_chance > _VARIATION * variances[n_atoms - 1]
    return float(np.sqrt(left[0])) if varies else 0.0


def _first_atoms(
    plan: Plan, scales: Array, rows: Array, rng: np.random.Generator
) -> tuple[Array, bool]:
    """The atoms, and whether any were drawn from the rows.

    Free atoms that are zero, or copies of others, would never come apart, and are drawn too.
    """
    atoms = np.zeros((plan.n_atoms, rows.shape[1]))
    if plan.given_atoms is not None:
        if not plan.learns.atoms:
            return plan.given_atoms / scales, False
        atoms = normalised(plan.given_atoms / scales)[0]
        cosines = nearest_stronger(atoms, 1.0 * plan.is_fixed, not plan.positive_code)[1]
        atoms[(cosines > _COPY) & ~plan.is_fixed] = 0
    lacking = np.flatnonzero(~atoms.any(axis=1))
    drawn = lacking[: len(rows)]  # any others start at random
    # A stream may be saved before its atoms have moved, so none of them starts as a single row.
    for _ in range(_MIXED_ROWS if plan.streaming else 1):
        atoms[drawn] += np.nan_to_num(rows[rng.permutation(len(rows))[: len(drawn)]])
    atoms[lacking] = unit_atoms(atoms[lacking], plan.positive_dict, rng)
    return atoms, len(lacking) > 0
