"""The MAP penalty ``φ(s) = β S(s)`` as a table, so that any shape runs in compiled code.

The table holds the slope ``φ'`` as cubics, 32 to the octave, which are good to about 1e-8. A
code's segment is read off the bits of its floating-point form. Codes found with the table are
checked against the shape's own derivative afterwards.
"""

from typing import NamedTuple

import numpy as np

from ..._kernels.compile import inline, kernel
from ..._kernels.simd import float_bits
from ..._model.standard import Problem
from ..._types import Array

_MARGIN = 44  # octaves to either side of the noise and the prior's width
_SHIFT = 52 - 5  # leaves the exponent and five bits of the mantissa
_FIRST = int(np.array([2.0**-_MARGIN]).view(np.int64)[0] >> _SHIFT) - 1
_NODES = np.linspace(0, 1, 4)
_INTERPOLATE = np.linalg.inv(np.vander(_NODES, increasing=True)).T
_LEVELS_PER_OCTAVE = 64


class Table(NamedTuple):
    """A row of `segments` is (start, φ(start), and φ' as a cubic in ``|s| − start``)."""

    segments: Array
    per_unit: float
    kink: float  # φ'(0+): the correlation at which a code leaves zero
    concave: bool


def flat_table(penalty: float) -> Table:
    """The lasso's penalty, which needs no segments."""
    return Table(np.zeros((0, 6)), 1.0, penalty, True)


def tabulate(problem: Problem) -> Table:
    unit = problem.finest_scale
    span = abs(np.log2(problem.density.width))
    octaves = unit * 2.0 ** np.arange(-_MARGIN, _MARGIN + span)
    starts, lengths = np.outer(octaves, 1 + np.arange(32) / 32).ravel(), np.repeat(octaves / 32, 32)
    with np.errstate(all="ignore"):
        slopes = problem.density.cost_gradient(starts[:, None] + np.outer(lengths, _NODES))
    count = np.argmin(np.append(np.isfinite(slopes).all(axis=1), False))
    starts, lengths, slopes = starts[:count], lengths[:count], slopes[:count]
    cubics = slopes @ _INTERPOLATE
    areas = lengths * (cubics @ (1 / np.arange(1, 5)))
    has_kink = slopes[0, 0] > 0 and slopes[0, 0] >= slopes[32, 0] * (1 - 1e-6)
    kink = slopes[0, 0] if has_kink else 0.0

    segments = np.zeros((count + 1, 6))
    segments[0, 2:4] = kink, (slopes[0, 0] - kink) / starts[0]
    segments[1:, 0] = starts
    segments[1:, 1] = starts[0] * (kink + slopes[0, 0]) / 2 + np.cumsum(areas) - areas
    segments[1:, 2] = cubics[:, 0]
    for power in (1, 2, 3):  # one division at a time, since lengths**3 can leave the range
        cubics[:, power:] /= lengths[:, None]
    segments[1:-1, 3:] = cubics[:-1, 1:]  # the last segment runs on with a constant slope
    concave = has_kink and np.all(slopes[1:, 0] <= slopes[:-1, 0] * (1 + 1e-6))
    return Table(segments, 1 / unit, float(kink), bool(concave))


@inline
def evaluate(table: Table, size: float) -> tuple[float, float, float]:
    """``φ``, ``φ'`` and ``φ''`` at ``size ≥ 0``."""
    rows = table.segments
    i = min(max((float_bits(size * table.per_unit) >> _SHIFT) - _FIRST, 0), len(rows) - 1)
    t = size - rows[i, 0]
    a, b, c, d = rows[i, 2], rows[i, 3], rows[i, 4], rows[i, 5]
    return (
        rows[i, 1] + t * (a + t * (b / 2 + t * (c / 3 + t * d / 4))),
        a + t * (b + t * (c + t * d)),
        b + t * (2 * c + t * 3 * d),
    )


def entry_rules(table: Table, squared_norms: Array, exact: bool) -> tuple[Array, Array]:
    """For atoms of these squared norms: the correlation at which a code jumps, and ``φ'`` there.

    With a non-convex penalty, ``d s² / 2 − c s + φ(s)`` can have a small and a large minimum.
    The large one is the lower from a threshold on ``c``. Unless `exact`, norms are rounded up to
    a ladder, which bounds the work and can only raise the threshold.
    """
    density = 1e9 if exact else _LEVELS_PER_OCTAVE
    rungs = np.ceil(np.log2(np.maximum(squared_norms, 1e-300)) * density - 1e-3)
    levels, index = np.unique(rungs, return_inverse=True)
    rules = np.empty((2, len(levels)))
    _find_jumps(table, 2.0 ** (levels / density), np.empty(len(table.segments), np.intp), rules)
    thresholds, slopes = rules[:, index.reshape(squared_norms.shape)]
    return np.ascontiguousarray(thresholds), np.ascontiguousarray(slopes)


@inline
def _chord(rows: Array, d: float, low: int, high: int) -> float:
    """The slope of ``d s² / 2 + φ(s)`` between the starts of two segments."""
    rise = (rows[high, 1] - rows[low, 1]) / (rows[high, 0] - rows[low, 0])
    return d * (rows[high, 0] + rows[low, 0]) / 2 + rise


@kernel
def _find_jumps(table: Table, squared_norms: Array, hull: Array, rules: Array) -> None:
    """The jump is the longest edge of the convex hull of ``d s² / 2 + φ(s)`` that skips points."""
    rows = table.segments
    for level, d in enumerate(squared_norms):
        hull[0], size = 0, 1
        for i in range(1, len(rows)):
            while size > 1:
                last = hull[size - 1]
                if _chord(rows, d, last, i) > _chord(rows, d, hull[size - 2], last):
                    break
                size -= 1
            hull[size] = i
            size += 1
        rules[0, level] = rules[1, level] = table.kink if table.kink > 0 else np.inf
        longest = 1
        for edge in range(1, size):
            low, high = hull[edge - 1], hull[edge]
            if high - low > longest and rows[high, 3] < 0:  # rounding skips points too
                longest = high - low
                rules[0, level], rules[1, level] = _chord(rows, d, low, high), rows[high, 2]
