"""Which atoms stand for the same source as another, and which for more than one.

The likelihood alone would cut a source that varies into ever more atoms. So, as in spike sorting,
two groups of events are two sources only if there is a gap between them.
"""

import math

import numpy as np
from scipy.special import xlogy
from sklearn.utils.extmath import randomized_svd

from .._types import Array
from .delays import FRACTIONS, delayed
from .products import Events, overlaps
from .state import State

_ALIKE, _SAME = 0.9, 0.99  # cosines of atoms. Between them, the events decide.
_CLOSE, _VARIES = 0.95, 1.2  # under this cosine, shapes must vary by more than the noise does
_VALLEY = 0.5  # between two sources, events are at most so dense as around the rarer one
_SURE = 2.5  # standard deviations, by which their counts must differ too
_FEWEST_TO_SPLIT, _MOST_EVENTS = 14, 512


def size_moments(events: Events, n_atoms: int) -> Array:
    """For each atom's events: their count, and the sums of their sizes and of the squares."""
    sizes = np.abs(events.amplitude)
    return np.array([np.bincount(events.atom, sizes**power, n_atoms) for power in range(3)])


def event_costs(moments: Array, sigma: float, n_positions: float = 1) -> Array:
    """The nats that describe each atom's events, if it has its own rate and spread of sizes.

    With a common rate, a copy of an atom would come free of charge to its events, and gain by
    taking those whose noise it happens to fit.
    """
    counts, (_, means, squares) = moments[0], moments / moments[0].clip(1)
    places = counts * (math.log(n_positions) + 1) - xlogy(counts, counts)
    return places + counts * (1 + np.log1p((squares - means**2).clip(0) / sigma**2) / 2)


class Redundancy:
    """Each atom, and the other atom that could best take over its events."""

    def __init__(self, state: State) -> None:
        model, events, self.state = state.model, state.all_events, state
        products = np.abs(overlaps(model.whitened))
        self.lags, cosines = products.argmax(axis=1) - products.shape[1] // 2, products.max(axis=1)
        np.fill_diagonal(cosines, -1)
        self.rival, cosine = cosines.argmax(axis=1), cosines.max(axis=1).clip(0, 1)
        log_odds, cost = events.log_odds.clip(0), model.prices.cost / model.sigma**2
        losses = np.minimum(log_odds, (log_odds + cost) * (1 - cosine[events.atom] ** 2))
        own = size_moments(events, len(cosine))
        other = own[:, self.rival] * (cosine > _ALIKE)
        apart = event_costs(own, model.sigma) + event_costs(other, model.sigma)
        price = apart - event_costs(own + other, model.sigma) + model.atoms[0].size
        # In nats: what the atom's events would lose without it, less the cost of telling the two
        # apart, and less Akaike's price for its entries.
        self.worth = np.bincount(events.atom, losses, len(cosine)) - price
        # An atom with one event would be a copy of that stretch of the signal.
        self.worth[own[0] < 2] = -np.inf

    def redundant(self) -> Array:
        """Which atoms can go, all at once. The rival of each stays."""
        goes, stays = np.zeros((2, len(self.rival)), bool)
        if len(goes) == 1 and not self.state.model.is_used[0]:
            return goes
        counts = self.state.counts
        for atom in np.argsort(self.worth):
            rival = self.rival[atom]
            if stays[atom] or (goes[rival] and counts[atom]):
                continue
            is_rarer = 0 < counts[atom] <= counts[rival] and rival != atom
            if self.worth[atom] < 0 or (is_rarer and self._are_one_source(atom, rival)):
                goes[atom] = True
                stays[rival] |= counts[atom] > 0
        return goes

    def _are_one_source(self, first: int, second: int) -> bool:
        cosine, across = self._direction(first, second)
        if not _ALIKE < cosine <= _SAME:
            return cosine > _SAME
        ours, residuals = _residuals_under(self.state, first)
        theirs, others = _residuals_under(self.state, second)
        forth = np.arctan((turns := residuals @ across) / ours)
        back = np.arctan(others @ self._direction(second, first)[1] / theirs)
        if cosine < _CLOSE and np.mean(turns**2) < _VARIES * self.state.model.sigma**2:
            return False  # the noise alone may have filled the gap
        shapes, sizes = (forth, math.acos(cosine) - back), (np.log(ours**2), np.log(theirs**2))
        return not (_has_gap(*shapes) or _has_gap(*sizes))

    def _direction(self, atom: int, other: int) -> tuple[float, Array]:
        """The atoms' cosine at the best delay, and the way that `atom` would turn to `other`."""
        atoms, chosen = self.state.model.whitened, np.full(len(FRACTIONS), other)
        aligned = delayed(atoms, chosen, self.lags[atom, other] + FRACTIONS)
        cosines = np.tensordot(aligned, atoms[atom], 2)
        best = np.abs(cosines).argmax()
        cosine = min(abs(cosines[best]), 1 - 1e-9)
        across = np.sign(cosines[best]) * aligned[best] - cosine * atoms[atom]
        return cosine, across.ravel() / math.sqrt(1 - cosine**2)


def hidden_sources(state: State) -> Array:
    """Whitened atoms for the weaker group, wherever an atom's events fall into two."""
    atoms, found = state.model.whitened, []
    for atom in np.flatnonzero(state.counts >= _FEWEST_TO_SPLIT).tolist():
        amplitudes, residuals = _residuals_under(state, atom)
        sizes = np.linalg.norm(residuals, axis=1)
        residuals *= np.minimum(np.median(sizes) / sizes.clip(1e-300), 1)[:, None]
        directions = randomized_svd(residuals, 2, random_state=0)[2]
        for values in np.log(amplitudes**2), *(directions @ residuals.T / amplitudes):
            group = _lower_group(values)
            if amplitudes**2 @ group > amplitudes**2 @ ~group:
                group = ~group  # the atom already follows the other
            if _has_gap(values[group], values[~group]):
                change = amplitudes[group] @ residuals[group] / np.sum(amplitudes[group] ** 2)
                found += [(group.sum(), atoms[atom] + change.reshape(atoms[atom].shape))]
                break
    found.sort(key=lambda pair: -pair[0])
    return np.reshape([atom for _, atom in found], (-1, *atoms.shape[1:]))


def _residuals_under(state: State, atom: int) -> tuple[Array, Array]:
    """The amplitudes of some of an atom's events, and the residual under each, as a row."""
    model, stride, clips = state.model, int(state.counts[atom]) // _MOST_EVENTS + 1, []
    for events, residual in zip(state.events, state.residuals, strict=True):
        starts = events.position[events.atom == atom]
        clips += [residual[starts[:, None] + np.arange(model.whitened.shape[1])]]
    own = state.all_events.where(np.flatnonzero(state.all_events.atom == atom)[::stride])
    numbers, delays = np.arange(len(own.atom)), own.delay * (model.jitter[atom] > 0)
    residuals = delayed(np.concatenate(clips)[::stride], numbers, -delays)
    return own.amplitude, residuals.reshape(len(residuals), -1)


def _lower_group(values: Array) -> Array:
    """Of the two that Otsu's threshold makes, regardless of a few outliers."""
    ordered = np.sort(values.clip(*np.quantile(values, [0.02, 0.98])))
    n_below = np.arange(1, len(values))
    separations = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (n_below * n_below[::-1])
    return values <= ordered[np.argmax(separations)]


def _has_gap(first: Array, second: Array) -> bool:
    """Whether values are much rarer midway between two groups than around the middle of each."""
    if not (len(first) and len(second)):
        return False
    low, high = np.sort([np.median(first), np.median(second)])
    edges = low + (high - low) * np.array([-0.25, 0.25, 0.75, 1.25])
    lower, midway, upper = np.histogram(np.r_[first, second], edges)[0]
    peak = min(lower, upper)
    is_beyond_chance = peak - midway > _SURE * math.sqrt(peak + midway)
    return bool(midway < _VALLEY * peak and is_beyond_chance)
