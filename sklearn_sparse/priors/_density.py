"""A shape and a beta together: the normalised density of one code."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._types import Array
from ._base import Prior
from ._mixture import Mixture, fit_mixture
from ._shapes import Cauchy, GeneralizedGaussian, LogCosh, Pareto

# Integrals over |s| use the trapezoid rule in log |s|, on this grid in units of the width.
_STEP = 1 / 32
_LOG_GRID = np.arange(-32, 120, _STEP)
_GRID = np.exp(_LOG_GRID)
_PROBES = 16.0 ** np.arange(-120, 121)


class _Integral(NamedTuple):
    log_normaliser: float  # of exp(−β (S(s) − S(0))) over the whole line
    masses: Array  # the probability of each cell of the grid
    log_survival: Array  # log P(|s| > the grid's point)
    tail_power: float  # past the grid, P(|s| > x) falls like x to minus this


@dataclass(frozen=True, eq=False)
class Density:
    """``exp(−β S(s)) / Z``, on the whole line or, if `positive`, on ``s ≥ 0``.

    Codes count in multiples of `unit`, so the shape is evaluated at ``unit * s``.
    """

    prior: Prior
    beta: float
    positive: bool = False
    unit: float = 1.0

    def cost(self, s: Array) -> Array:
        """``β (S(s) − S(0))``."""
        return self.beta * (self.prior.energy(self.unit * s) - self.prior.energy(np.zeros(1))[0])

    def cost_gradient(self, s: Array) -> Array:
        """``β S'(s)``."""
        return self.beta * self.unit * self.prior.derivative(self.unit * s)

    def log_density(self, s: Array) -> Array:
        if self.positive:
            return np.where(s >= 0, self._log_even(s) + np.log(2), -np.inf)
        return self._log_even(s)

    def _log_even(self, s: Array) -> Array:
        return -self.cost(s) - self._integral.log_normaliser

    @property
    def is_laplace(self) -> bool:
        return self.prior.degree == 1

    @property
    def has_exact_zeros(self) -> bool:
        """Whether MAP codes do: the cost's slope does not fade on the way to zero."""
        near, far = self.cost_gradient(self.width * np.array([1e-12, 1e-9]))
        return self.positive or bool(near > 0.99 * far > 0)

    @cached_property
    def _unstretched(self) -> Density | None:
        """A shared density of which this one is a stretched copy, and whose tables it can use."""
        shape: Any = type(self.prior)
        if self.prior.degree:
            shared = _shared_density(GeneralizedGaussian, float(self.prior.degree), 1.0)
        elif shape in (Cauchy, Pareto, LogCosh):
            shared = _shared_density(shape, 1.0, float(self.beta))
        else:
            return None
        return None if shared is self else shared

    @cached_property
    def width(self) -> float:
        """The code at which the density has fallen by a factor of e."""
        if self.prior.degree:
            return float(self.cost(np.ones(1))[0] ** (-1 / self.prior.degree))
        if self._unstretched:
            return self._unstretched.width * float(self.prior.scale) / self.unit
        with np.errstate(all="ignore"):
            first = np.argmax(self.cost(_PROBES) >= 1)
            if first == 0:
                raise self._improper()
            low, high = _PROBES[first - 1 : first + 1]
            return brentq(
                lambda s: min(self.cost(np.array([s]))[0], 9) - 1, low, high, xtol=1e-14 * low
            )

    def _improper(self) -> ValueError:
        return ValueError(
            f"prior={self.prior!r} has no finite normaliser at beta={self.beta:.4g}: "
            "exp(-beta S(s)) must come to fall faster than 1 / |s|, within 50 orders of magnitude. "
            "Raise beta, or make S grow faster."
        )

    @cached_property
    def _integral(self) -> _Integral:
        if shared := self._unstretched:
            log_normaliser = shared._integral.log_normaliser + np.log(self.width / shared.width)
            return shared._integral._replace(log_normaliser=float(log_normaliser))
        with np.errstate(all="ignore"):
            log_masses = _LOG_GRID - self.cost(self.width * _GRID)
        # An energy that overflows has left the density at zero long before.
        log_masses = np.nan_to_num(log_masses, nan=-1e300, neginf=-1e300)
        tail_power = (log_masses[-2] - log_masses[-1]) / _STEP if log_masses[-1] > -700 else np.inf
        if not tail_power > 1e-4:
            raise self._improper()
        masses = np.exp(log_masses)
        beyond = masses[-1] / np.expm1(min(tail_power * _STEP, 700))
        total = masses.sum() + beyond
        survival = (np.cumsum(masses[::-1])[::-1] - masses / 2 + beyond) / total
        return _Integral(
            float(np.log(2 * self.width * _STEP * total)),
            masses / total,
            np.log(np.maximum(survival, 1e-300)),
            tail_power,
        )

    def exceeded_with(self, probability: Array | float) -> Array:
        """The size that ``|s|`` exceeds with this probability."""
        depth, depths = -np.log(probability), -self._integral.log_survival
        beyond = np.maximum(depth - depths[-1], 0) / self._integral.tail_power
        return self.width * np.exp(np.interp(depth, depths, _LOG_GRID) + np.minimum(beyond, 200))

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        sizes = self.exceeded_with(1 - rng.random(shape))
        return sizes if self.positive else sizes * rng.choice([-1.0, 1.0], shape)

    def absolute_moment(self, power: int) -> float:
        """``E |s|**power``, which heavy tails make infinite."""
        masses, tail_power = self._integral.masses, self._integral.tail_power
        if tail_power <= power + 1e-9:
            return np.inf
        terms = masses * _GRID**power
        beyond = terms[-1] / np.expm1(min((tail_power - power) * _STEP, 700))
        return float((terms.sum() + beyond) * self.width**power)

    @property
    def summary(self) -> tuple[float, float]:
        """The mean (the median, where there is no mean) and the standard deviation."""
        first, second = self.absolute_moment(1), self.absolute_moment(2)
        if not self.positive:
            return 0.0, second**0.5
        if first == np.inf:
            return float(self.exceeded_with(0.5)), np.inf
        return first, (second - first**2) ** 0.5

    @cached_property
    def typical_variance(self) -> float:
        """The variance. Under heavy tails, that of a Laplace density as wide at 3% of its mass."""
        if self.log_concave:
            return self.summary[1] ** 2
        return float(2 * (self.exceeded_with(0.03) / np.log(0.03)) ** 2)

    @cached_property
    def log_concave(self) -> bool:
        if self.prior.degree:
            return self.prior.degree >= 1
        if self._unstretched:
            return self._unstretched.log_concave
        gradients = self.cost_gradient(self.width * np.geomspace(1e-3, 30, 60))
        return bool(np.all(gradients[1:] >= gradients[:-1] * (1 - 1e-6)))

    @cached_property
    def mixture(self) -> Mixture:
        """The two-sided density as a mixture of Gaussians."""
        if (shared := self._unstretched) and (self.prior.degree or 0) <= 2:
            variances, log_weights = shared.mixture
            return Mixture(variances * (self.width / shared.width) ** 2, log_weights)
        low, high = self.exceeded_with(np.array([1 - 1e-3, 1e-10]))
        points = np.geomspace(
            min(low, self.width / 10), min(high, 1e12 * max(low, self.width)), 320
        )
        log_survival = np.interp(
            np.log(points / self.width), _LOG_GRID, self._integral.log_survival
        )
        # An error matters less the further out, or the nearer to zero, it lies.
        importance = (4 * np.exp(log_survival) * np.maximum(-np.expm1(log_survival), 1e-3)) ** 0.25
        mixture = fit_mixture(self._log_even, self.cost_gradient, points, importance)
        if mixture is None:
            raise ValueError(
                f"prior={self.prior!r} at beta={self.beta:.4g} is not a mixture of Gaussians, "
                "which the likelihood and the posterior need. MAP codes do not: use "
                "fit_method='map' and transform_method='map', with numbers for beta and sigma."
            )
        return mixture

    def stretched(self, factor: float) -> Density:
        """The density of ``factor * s``. The shape must have a degree or a scale."""
        if self.prior.degree:
            return replace(self, beta=self.beta / factor**self.prior.degree)
        return replace(self, prior=with_scale(self.prior, self.prior.scale * factor))

    def check(self) -> None:
        """Raise ValueError unless the shape and beta make a density that inference can use."""
        prior = self.prior
        if self.beta <= prior.min_beta:
            raise ValueError(
                f"beta must be above {prior.min_beta:g} for prior={prior!r}, which has no finite "
                f"normaliser otherwise; got {self.beta:g}."
            )
        with np.errstate(all="ignore"):
            if not np.isfinite(prior.energy(np.zeros(1))[0]):
                raise ValueError(f"The energy of prior={prior!r} must be finite at 0.")
        s = self.width * np.geomspace(0.011, 19, 64)
        cost = self.cost(s)
        if not np.allclose(self.cost(-s), cost, rtol=1e-9, atol=1e-12):
            raise ValueError(f"The energy of prior={prior!r} must be even: S(-s) = S(s).")
        if not np.all(np.diff(cost, prepend=0) >= -1e-12):
            raise ValueError(f"The energy of prior={prior!r} must not fall as |s| grows.")
        s = np.concatenate([s, -s])
        h = 1e-5 * s
        expected = (self.cost(s + h) - self.cost(s - h)) / (2 * h)
        with np.errstate(over="ignore"):
            rounding = 1e-15 * self.beta * (1 + np.abs(prior.energy(s))) / np.abs(h)
        allowed = 1e-3 * np.abs(expected) + 1e-4 * np.abs(expected).max() + rounding
        if not np.all(np.abs(self.cost_gradient(s) - expected) <= allowed):
            raise ValueError(
                f"The derivative of prior={prior!r} disagrees with finite differences of S."
            )
        self._check_degree()
        self._integral  # noqa: B018  (raises if there is no normaliser)

    def check_posterior(self) -> None:
        """Raise ValueError unless the likelihood and the posterior can be computed."""
        if not self.is_laplace:
            self.mixture  # noqa: B018  (raises if the shape has none)

    def _check_degree(self) -> None:
        """Inference takes a stated degree on trust, and skips the shape itself where it can."""
        prior = self.prior
        if not prior.degree:
            return
        multiples = np.geomspace(1e-6, 1e6, 49)
        expected = multiples**prior.degree
        rounding = 1e-14 * self.beta * abs(prior.energy(np.zeros(1))[0])
        with np.errstate(all="ignore"):
            errors = np.abs(self.cost(self.width * multiples) - expected)
        if not np.all(errors <= 1e-6 * expected + rounding):
            raise ValueError(
                f"prior={prior!r} states degree={prior.degree:g}, but its energy is not a multiple "
                f"of |s|**{prior.degree:g}. Set degree to None unless S is a pure power."
            )


@lru_cache(maxsize=256)
def _shared_density(shape: Callable[[float], Prior], argument: float, beta: float) -> Density:
    return Density(shape(argument), beta)


def with_scale(prior: Prior, scale: float) -> Prior:
    """A copy of `prior` with another scale."""
    result = copy(prior)
    result.scale = float(scale)
    return result
