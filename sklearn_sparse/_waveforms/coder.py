"""Applying a model to signals of any length, a tile at a time.

A tile is solved with a margin on each side, which is wide enough for the baseline and the codes in
its core to be those of the whole signal. Neighbouring tiles must agree where they meet.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tasks import run_tasks
from .._types import Array
from .baseline import REACH
from .events import bound_terms, find_baseline, find_events
from .lasso import solve_lasso
from .model import Model
from .occurrences import occurrences
from .products import Activations
from .strips import Piece, Strip, group, read_strip

_CORE_LENGTHS = 1024  # a tile's core, in atom lengths
_MARGIN_LENGTHS = 32  # its margin, beyond the baseline's reach
_AGREEMENT = 1e-4  # between two tiles' amplitudes, in sigmas


def margin_of(model: Model) -> int:
    """The samples beyond which a signal has no effect on a result, in whole atom lengths."""
    length = model.atoms.shape[1]
    return (math.ceil(REACH * (model.time or 0) / length) + _MARGIN_LENGTHS) * length


class _Tile(NamedTuple):
    core: Piece
    piece: Piece  # the core and its margins


class Coder:
    """Takes and gives values in the signals' units, and works in sigmas."""

    def __init__(
        self, model: Model, level: Array, signals: Sequence[Array], n_jobs: int | None, verbose: int
    ) -> None:
        self.model = model._replace(sigma=1.0, spread=model.spread / model.sigma)
        self.unit, self.level, self.length = model.sigma, level, model.atoms.shape[1]
        self.signals, self.n_jobs, self.verbose = signals, n_jobs, verbose

    def codes(self) -> tuple[list[Activations], set[int]]:
        """Each signal's lasso codes, and the signals whose codes could not be verified."""
        model = self.model
        return self._activations(
            lambda strip: solve_lasso(strip, model.atoms, model.penalty, model.positive)
        )

    def events(self, joined: Array) -> tuple[list[Activations], set[int]]:
        """Each signal's events, and the signals where the search fell short. See `joined_lags`."""

        def find(strip: Strip) -> tuple[Activations, Array]:
            found, unfinished = find_events(strip, self.model)
            return occurrences(strip, self.model, found, joined), unfinished

        return self._activations(find)

    def baselines(self, results: Sequence[Array]) -> None:
        """Write each signal's baseline to its result."""

        def collect(tile: _Tile, shift: int, baseline: Array) -> None:
            item, start, stop = tile.core
            results[item][start:stop] = (
                self.level + self.unit * baseline[start + shift : stop + shift]
            )

        self._run(lambda strip, baseline: baseline, collect)

    def bounds(self) -> Array:
        """A lower bound on each signal's log-likelihood."""
        totals = np.zeros(len(self.signals))

        def work(strip: Strip, baseline: Array) -> Array:
            events, _ = find_events(strip.less(baseline), self.model)
            jacobian = strip.observed.sum(axis=1) * math.log(self.unit)
            return bound_terms(strip, baseline, self.model, events) - jacobian

        def collect(tile: _Tile, shift: int, terms: Array) -> None:
            totals[tile.core.item] += terms[
                self._first(tile) + shift : tile.core.stop + shift
            ].sum()

        self._run(work, collect)
        return totals

    def _activations(
        self, solve: Callable[[Strip], tuple[Activations, Array]]
    ) -> tuple[list[Activations], set[int]]:
        """`solve` gives a strip's activations, and the positions at which they are not trusted."""
        parts: list[list[Activations]] = [[] for _ in self.signals]
        doubtful: set[int] = set()
        seams: dict[int, Array] = {}

        def collect(tile: _Tile, shift: int, result: tuple[Activations, Array]) -> None:
            (found, failures), (item, start, stop) = result, tile.core
            first, last = self._first(tile) + shift, stop + shift
            own = found.between(first, last)
            parts[item].append(
                Activations(own.position - shift, own.atom, own.amplitude * self.unit)
            )
            disagrees = start > 0 and not np.allclose(
                self._around(found, first), seams.pop(item), rtol=0, atol=_AGREEMENT
            )
            if disagrees or np.any((first <= failures) & (failures < last)):
                doubtful.add(item)
            if stop < len(self.signals[item]):
                seams[item] = self._around(found, last)

        self._run(lambda strip, baseline: solve(strip.less(baseline)), collect)
        joined = [Activations(*map(np.concatenate, zip(*each, strict=True))) for each in parts]
        return joined, doubtful

    def _around(self, found: Activations, seam: int) -> Array:
        """The activations that are felt across a seam, as a dense array."""
        near = found.between(seam - self.length, seam + self.length)
        dense = np.zeros((2 * self.length, len(self.model.atoms)))
        dense[near.position - seam + self.length, near.atom] = near.amplitude
        return dense

    def _first(self, tile: _Tile) -> int:
        """The first position that belongs to a tile. An event may start before its signal does."""
        return tile.core.start or 1 - self.length

    def _tiles(self) -> Iterator[_Tile]:
        margin, size = margin_of(self.model), _CORE_LENGTHS * self.length
        for item, signal in enumerate(self.signals):
            for start in range(0, len(signal), size):
                stop = min(start + size, len(signal))
                piece = Piece(item, max(start - margin, 0), min(stop + margin, len(signal)))
                yield _Tile(Piece(item, start, stop), piece)

    def _run(
        self, work: Callable[[Strip, Array], Any], collect: Callable[[_Tile, int, Any], None]
    ) -> None:
        """`work` gets a strip and its baseline. `collect` gets each of the strip's tiles in order,
        what to add to a position in the tile's signal to get that in the strip, and the result.
        """
        tiles = list(self._tiles())
        runs = group((tile.piece for tile in tiles), self.length, _CORE_LENGTHS * self.length // 2)
        in_order = iter(tiles)

        def work_on(pieces: list[Piece]) -> tuple[Array, Any]:
            strip = read_strip(self.signals, pieces, self.length, self.level, self.unit)
            return strip.bounds[:, 0], work(strip, find_baseline(strip, self.model))

        def collect_all(pieces: list[Piece], done: tuple[Array, Any]) -> None:
            for piece, start in zip(pieces, done[0].tolist(), strict=True):
                collect(next(in_order), start - piece.start, done[1])

        run_tasks(work_on, collect_all, list(runs), self.n_jobs, self.verbose)
