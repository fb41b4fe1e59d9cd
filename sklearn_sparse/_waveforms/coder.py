"""Applying a model to signals of any length, a tile at a time.

A tile is solved with a margin on each side, which is wide enough for the baseline and the codes in
its core to be those of the whole signal. Neighbouring tiles must agree where they meet.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._base.warning import warn
from .._tasks import run_tasks
from .._types import Array
from .baseline import REACH
from .events import Parts, bound_terms, find_events, find_parts
from .lasso import solve_lasso
from .missing import NotData
from .model import Model
from .occurrences import occurrences
from .products import Activations, Events
from .strips import Strip, group, make_strip

_CORE_LENGTHS = 1024  # a tile's core, in atom lengths
_MARGIN_LENGTHS = 32  # its margin, beyond the baseline's reach
_AGREEMENT = 1e-4  # between two tiles' amplitudes, in sigmas
_NO_RIDGE = 1e-9

Found = TypeVar("Found", Activations, Events)


def margin_of(model: Model) -> int:
    """The samples beyond which a signal has no effect on a result, in whole atom lengths."""
    length = model.whitened.shape[1]
    return (math.ceil(REACH * (model.baseline_time or 0) / length) + _MARGIN_LENGTHS) * length


def warn_of_codes(whose: str, beta: float, sigma: float) -> None:
    warn(
        f"The codes of {whose} could not be verified as optimal at beta={beta:.4g} and "
        f"sigma={sigma:.4g}. A larger sigma makes the problem easier.",
        ConvergenceWarning,
    )


class _Tile(NamedTuple):
    """Samples `start` to `stop` of a signal. With the margins, they are `values`, from `first`."""

    item: int
    start: int
    stop: int
    first: int
    values: Array


class Coder:
    """Takes and gives values in the signals' units, and works in sigmas."""

    def __init__(
        self,
        model: Model,
        level: Array,
        not_data: NotData,
        signals: Sequence[Array],
        n_jobs: int | None,
        verbose: int,
    ) -> None:
        self.model = replace(model, sigma=1.0, amplitude_scale=model.amplitude_scale / model.sigma)
        self.unit, self.level, self.length = model.sigma, level, model.whitened.shape[1]
        self.not_data, self.signals, self.n_jobs, self.verbose = not_data, signals, n_jobs, verbose
        self.unverified: set[int] = set()  # signals in which a solver fell short, or tiles disagree

    def codes(self) -> list[Activations]:
        """Each signal's lasso codes."""
        model = self.model
        return self._found(
            lambda strip: solve_lasso(strip, model.whitened, model.penalty, model.positive)
        )

    def events(self, joined: Array) -> list[Events]:
        """Each signal's events. See `joined_lags`."""

        def find(strip: Strip) -> tuple[Events, Array]:
            found, unfinished = find_events(strip, self.model)
            return occurrences(strip, self.model, found, joined, _NO_RIDGE), unfinished

        return self._found(find)

    def baselines(self, results: Sequence[Array]) -> None:
        """Write each signal's baseline to its result. A flat stretch is its own baseline."""

        def collect(tile: _Tile, shift: int, baseline: Array) -> None:
            item, start, stop, first, values = tile
            is_flat = self.not_data.is_flat(values) & ~self.not_data.placeholders.mask(values)
            baseline = self.level + self.unit * baseline[first + shift :][: len(values)]
            baseline[is_flat] = values[is_flat]
            results[item][start:stop] = baseline[start - first : stop - first]

        self._run(lambda parts: (parts.baseline, np.zeros(0)), collect)

    def bounds(self, n_atoms: int) -> Array:
        """A lower bound on each signal's log-likelihood."""
        totals = np.zeros(len(self.signals))

        def work(parts: Parts) -> tuple[Array, Array]:
            events, unfinished = find_events(parts.whitened, self.model)
            jacobian = parts.whitened.observed.sum(axis=1) * math.log(self.unit)
            return bound_terms(parts, self.model, events, n_atoms) - jacobian, unfinished

        def collect(tile: _Tile, shift: int, terms: Array) -> None:
            # The first tile has the terms of the gap before it, where the noise is filled in.
            first = tile.start or -3 * self.length
            totals[tile.item] += terms[first + shift : tile.stop + shift].sum()

        self._run(work, collect)
        return totals

    def _found(self, solve: Callable[[Strip], tuple[Found, Array]]) -> list[Found]:
        """`solve` gives what it finds in a strip, and the positions where that is not trusted."""
        parts: list[list[Found]] = [[] for _ in self.signals]
        seams: dict[int, Array] = {}

        def collect(tile: _Tile, shift: int, found: Found) -> None:
            item, start, stop, *_ = tile
            # An event may start before its signal does.
            first, last = (start or 1 - self.model.atoms.shape[1]) + shift, stop + shift
            own = found.where(slice(*np.searchsorted(found.position, [first, last])))
            amplitude = own.amplitude * self.unit / self.model.norms[own.atom]
            parts[item].append(own._replace(position=own.position - shift, amplitude=amplitude))
            if start > 0 and not np.allclose(
                self._around(found, first), seams.pop(item), rtol=0, atol=_AGREEMENT
            ):
                self.unverified.add(item)
            if stop < len(self.signals[item]):
                seams[item] = self._around(found, last)

        self._run(lambda parts: solve(parts.whitened), collect)
        columns = [map(np.concatenate, zip(*each, strict=True)) for each in parts]
        return [type(parts[0][0])(*each) for each in columns]

    def _around(self, found: Activations | Events, seam: int) -> Array:
        """The activations that are felt across a seam, as a dense array."""
        near = found.where(
            slice(*np.searchsorted(found.position, [seam - self.length, seam + self.length]))
        )
        dense = np.zeros((2 * self.length, len(self.model.atoms)))
        dense[near.position - seam + self.length, near.atom] = near.amplitude
        return dense

    def _tiles(self) -> Iterator[_Tile]:
        margin, size = margin_of(self.model), _CORE_LENGTHS * self.length
        for item, signal in enumerate(self.signals):
            for start in range(0, len(signal), size):
                stop, first = min(start + size, len(signal)), max(start - margin, 0)
                yield _Tile(item, start, stop, first, signal[first : stop + margin])

    def _run(
        self, work: Callable[[Parts], tuple[Any, Array]], collect: Callable[[_Tile, int, Any], None]
    ) -> None:
        """`work` gets the parts of a strip, and gives a result and the positions where it failed.

        `collect` gets each of the strip's tiles in order, what to add to a position in the tile's
        signal to get that in the strip, and the result.
        """
        tiles = list(self._tiles())
        runs = group([tile.values for tile in tiles], self.length, _CORE_LENGTHS * self.length // 2)

        def work_on(run: slice) -> tuple[Array, Any, Array]:
            values = [self.not_data.as_nan(tile.values) for tile in tiles[run]]
            strip = make_strip(values, self.length, self.level, self.unit)
            parts, unfinished = find_parts(strip, self.model)
            result, failures = work(parts)
            return strip.bounds[:, 0], result, np.r_[unfinished, failures]

        def collect_all(run: slice, done: tuple[Array, Any, Array]) -> None:
            starts, result, failures = done
            for tile, start in zip(tiles[run], starts.tolist(), strict=True):
                collect(tile, shift := start - tile.first, result)
                first, last = tile.start - self.length, tile.stop + self.length
                if np.any((first + shift <= failures) & (failures < last + shift)):
                    self.unverified.add(tile.item)

        run_tasks(work_on, collect_all, list(runs), self.n_jobs, self.verbose)
        if self.unverified:
            whose = f"{len(self.unverified)} of {len(self.signals)} signals"
            warn_of_codes(whose, self.model.beta, self.unit)
