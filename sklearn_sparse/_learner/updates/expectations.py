"""Online EM under the spike-and-slab prior: the atoms and the prior from running expectations.

Reference: Cappé and Moulines (2009), "Online EM algorithm for latent data models".
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ..._data.rows import block_size
from ..._engines.choose import choose_engine
from ..._engines.interface import Request, Statistics, Task
from ..._model.standard import StandardForm
from ..._parallel import add_up, map_blocks
from ..._types import Array
from ...priors._density import with_scale
from ...priors._spike_slab import SpikeSlabDensity
from ..batches import BLOCK
from ..plan import Plan
from ..state import Slope, State
from . import noise
from .descent import refit_atoms

# In units of the noise. A narrower slab is hard to tell from zero, and would model the noise.
_MIN_SLAB = 2.0
_PRIOR_ACTIVATIONS = 2.0  # an atom's rate and width count this many more, of the average kind


class Expectations(NamedTuple):
    """This update's memory: moving averages per row. Codes are in the data's units."""

    code_products: Array
    gradient: Array  # at the current atoms
    activations: Array


def statistics(form: StandardForm, seed: int, n_jobs: int | None, rows: Array) -> Statistics:
    engine = choose_engine(form.problem, Request(Task.STATISTICS))

    def of_block(block: slice) -> Statistics:
        rng = np.random.default_rng([seed, block.start])
        return engine.statistics(form.standard_rows(rows[block]), rng)

    return add_up(map_blocks(of_block, len(rows), min(BLOCK, block_size(rows.shape[1])), n_jobs))


def average(
    memory: Expectations | None, form: StandardForm, batch: Statistics, rate: float
) -> Expectations:
    units = form.code_units
    sums = (
        batch.code_products * np.outer(units, units),
        batch.gradient * (form.unit * units[:, None]),
        batch.activations,
    )
    if memory is None:
        return Expectations(*(part / batch.n_rows for part in sums))
    pairs = zip(memory, sums, strict=True)
    return Expectations(*((1 - rate) * old + rate / batch.n_rows * new for old, new in pairs))


def update_atoms(state: State, plan: Plan, memory: Expectations) -> tuple[State, Expectations]:
    atoms, gradient = refit_atoms(
        state.atoms, memory.code_products, memory.gradient, state.is_fixed(plan), plan.positive_dict
    )
    return replace(state, atoms=atoms), memory._replace(gradient=gradient)


def update_prior(state: State, plan: Plan, memory: Expectations, n_rows: float) -> State:
    """`n_rows` is how many rows the averages stand for."""
    return refit_prior(state, plan, memory.activations, memory.code_products.diagonal(), n_rows)


def refit_prior(state: State, plan: Plan, counts: Array, energies: Array, n_rows: float) -> State:
    """From how often each atom is active, and the mean square of its code."""
    extra = _PRIOR_ACTIVATIONS / n_rows
    mean_rate = (counts.mean() + extra / len(counts)) / (1 + 2 * extra / len(counts))
    if plan.beta == "learn":
        activity = (counts + extra) / (1 + extra / min(mean_rate, 0.5))
        state = replace(state, activity=activity, beta=-float(logit(activity.mean())))
    if not counts.any():
        return state
    lengths = np.linalg.norm(state.atoms, axis=1)
    narrowest = _MIN_SLAB * state.sigma / np.where(lengths > 0, lengths, np.inf)
    if plan.learns_atom_widths:
        variances = (energies + extra * np.median(energies[counts > 0] / counts[counts > 0])) / (
            counts + extra
        )
        slabs = np.maximum(np.sqrt(variances), narrowest)
        scale = np.sqrt(np.mean(slabs**2))
        state = replace(state, widths=slabs / scale)
    else:
        scale = np.sqrt(np.sum(energies / state.widths**2) / counts.sum())
        scale = max(scale, np.min(narrowest / state.widths))
    return replace(state, prior=with_scale(state.prior, scale)) if plan.learns_scale else state


def slopes(state: State, plan: Plan, form: StandardForm, batch: Statistics) -> list[Slope]:
    """In each atom's log odds and log slab, and in the log noise."""
    density = form.problem.density
    assert isinstance(density, SpikeSlabDensity)
    rates, logits = density.rates(len(state.atoms)), density.logits(len(state.atoms))
    stretch = batch.code_products.diagonal() / density.width**2 - batch.activations
    found = [
        Slope(logits, batch.activations / batch.n_rows - rates),
        Slope(np.log(form.code_units * density.width), stretch / batch.n_rows),
    ]
    if plan.learns_noise:
        found.append(
            noise.slope(state, plan, (batch.squared_errors - batch.n_observed) / batch.n_rows)
        )
    return found
