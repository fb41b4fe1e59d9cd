"""Special functions written in plain arithmetic, so that loops over them vectorise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy.special import erfcx

from .compile import inline

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(8, -1, -1))
_BEND = 4.0


def _second_remainder(z: float) -> float:
    """``K₂``, where Mills's ratio is ``1 / (z + K₁)`` and ``Kᵢ = i / (z + Kᵢ₊₁)``."""
    if z < 2:
        return 1 / (1 / (math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))) - z) - z
    remainder = 0.0
    for i in range(200, 1, -1):
        remainder = i / (z + remainder)
    return remainder


def _fit_remainder() -> tuple[float, ...]:
    """``(z + 4) K₂(z)`` as a polynomial in ``(z − 4) / (z + 4)``, good to 1e-12 for all z ≥ 0."""
    y = np.cos(np.pi * (np.arange(20) + 0.5) / 20)  # Chebyshev's nodes
    values = [(z + _BEND) * _second_remainder(z) for z in _BEND * (1 + y) / (1 - y)]
    return tuple(float(term) for term in np.linalg.solve(np.vander(y), values))


def _polynomial(terms: tuple[float, ...]) -> Any:
    """Horner's rule, highest power first, with no loop left to stop a caller from vectorising."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.get_constant(types.float64, terms[0])
        for term in terms[1:]:
            product = builder.fmul(value, args[0], flags=["contract"])
            value = builder.fadd(
                product, context.get_constant(types.float64, term), flags=["contract"]
            )
        return value

    return intrinsic(lambda typing, y: (types.float64(types.float64), emit))


_remainder = _polynomial(_fit_remainder())
_taylor = _polynomial(_TAYLOR)


@inline
def exp_negative(x: float) -> float:
    """``exp(x)`` for ``x ≤ 0``, good to 1e-12 above −60 and below 1e-86 from −200 down."""
    value = _taylor(max(x, -200.0) / 1024)
    for _ in range(10):
        value *= value
    return value


@inline
def half_line(z: float) -> tuple[float, float, float, float]:
    """Mass, damping, mean and variance of ``exp(−z t − t² / 2)`` on ``t ≥ 0``.

    The mass comes multiplied by the damping, ``exp(−min(z, 0)² / 2)``, so that it cannot overflow.
    """
    size = abs(z)
    shrink = 1 / (size + _BEND)
    y = (size - _BEND) * shrink
    second = shrink * _remainder(y)
    first = 1 / (size + second)
    mills = 1 / (size + first)
    damping = exp_negative(-0.5 * z * z)
    mass = _ROOT_TWO_PI - damping * mills
    hazard = damping / mass
    mean, variance = hazard + size, 1 - hazard * (hazard + size)
    tail_variance = first * (second - first)
    return (
        mass if z < 0 else mills,
        damping if z < 0 else 1.0,
        mean if z < 0 else first,
        variance if z < 0 else tail_variance,
    )
