"""The spike-and-slab prior from running expectations, by online EM.

Reference: Cappé and Moulines (2009), "Online EM algorithm for latent data models".
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ..._types import Array
from ...priors._density import with_scale
from ..plan import Learned
from ..state import GradientAt, State
from .batch_sums import BatchSums
from .record import Record

# In units of the noise. A narrower slab is hard to tell from zero, and would model the noise.
_MIN_SLAB = 2.0
_PRIOR_ACTIVATIONS = 2.0  # an atom's rate and width count this many more, of the average kind


def refit(state: State, learns: Learned, record: Record) -> State:
    """From how often each atom is active, and the mean square of its code."""
    counts, energies = record.per_row(record.uses), record.per_row(record.energies)
    extra = _PRIOR_ACTIVATIONS / max(min(2 * record.n_rows.max(), state.moments.n_rows), 1)
    mean_rate = (counts.mean() + extra / len(counts)) / (1 + 2 * extra / len(counts))
    if learns.beta:
        activity = (counts + extra) / (1 + extra / min(mean_rate, 0.5))
        state = replace(state, activity=activity, beta=-float(logit(activity.mean())))
    if not counts.any():
        return state
    lengths = np.linalg.norm(state.atoms, axis=1)
    narrowest = _MIN_SLAB * state.sigma / np.where(lengths > 0, lengths, np.inf)
    if learns.widths:
        usual = np.median(energies[counts > 0] / counts[counts > 0])
        variances = (energies + extra * usual) / (counts + extra)
        slabs = np.maximum(np.sqrt(variances), narrowest)
        scale = np.sqrt(np.mean(slabs**2))
        state = replace(state, widths=slabs / scale)
    else:
        scale = np.sqrt(np.sum(energies / state.widths**2) / counts.sum())
        scale = max(scale, np.min(narrowest / state.widths))
    return replace(state, prior=with_scale(state.prior, scale)) if learns.scale else state


def gradients(logits: Array, slabs: Array, batch: BatchSums) -> list[GradientAt]:
    """In each atom's log odds of being active, and in the logarithm of its slab's width."""
    return [
        GradientAt(logits, batch.uses / batch.n_rows - expit(logits)),
        GradientAt(np.log(slabs), (batch.energies / slabs**2 - batch.uses) / batch.n_rows),
    ]
