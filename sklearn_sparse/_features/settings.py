"""What goes into learning features, and what comes out."""

from __future__ import annotations

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._learner.estimator import SparseCodingLearner
from .._types import Array
from .coder import Coder
from .warp import Warp

_SERVED = (
    *("n_components", "beta", "sigma", "positive_code", "split_sign", "sparse_output"),
    *("fit_method", "max_iter", "batch_size", "tol", "n_jobs", "random_state", "verbose"),
)
_MOST_ATOMS = 4096  # training multiplies matrices of atoms × atoms
USUAL_ATOMS = 256
USUAL_SIGMA = 0.5  # what "scale" means, in rows whose entries have an RMS of 1


class Style(NamedTuple):
    penalty: float
    ridge: float
    reach: float  # the rows' RMS length before they are lifted. Less makes codes more linear.
    rank_share: float  # of ranks, in the first warp
    warp_rate: float = 0.02  # about how far one step moves the logarithm of a warp's slope


SHARP = Style(0.1, 0.5, 1.0, 0.5)  # about 30 of 256 atoms a row, for fine boundaries
UNWARPED = Style(0.1, 0.5, 1.0, 0.0, 0.0)  # as sharp, for rows in which every column matters
SMOOTH = Style(0.05, 2.0, 0.5, 0.5)  # more atoms a row, for few or noisy rows
LINEAR = Style(0.05, 2.0, 0.4, 0.0)  # for a linear model with a bend
UNLABELLED = Style(0.1, 1.0, 1.0, 0.0)  # in between, since nothing says which is right


class Settings(NamedTuple):
    n_atoms: int
    beta: float | None  # None leaves it to the style
    sigma: float
    positive: bool
    max_steps: int
    batch_size: int
    n_jobs: int | None
    seed: int

    def penalty(self, style: Style, n_axes: int) -> float:
        """The lasso's penalty on rows of unit length."""
        if self.beta is None:
            return style.penalty * (self.sigma / USUAL_SIGMA) ** 2
        return self.beta * self.sigma**2 / row_length(n_axes)

    def ridge(self, style: Style) -> float:
        """Fewer atoms get less, or every code would be spread over most of them."""
        return style.ridge * min(self.n_atoms / USUAL_ATOMS, 1)


def read_settings(learner: SparseCodingLearner, usual: SparseCodingLearner) -> Settings:
    """What is still at a plain learner's default is first set, in place, as it is in `usual`."""
    defaults, wanted = SparseCodingLearner().get_params(), usual.get_params()
    if learner.split_sign:  # the one use for signed codes
        wanted["positive_code"] = False
    for name, value in learner.get_params(deep=False).items():
        if np.array_equal(value, defaults[name]):
            learner.set_params(**{name: wanted[name]})
        elif name not in _SERVED:
            raise ValueError(
                f"SparseCodingFeatures cannot use a learner's {name}={value!r}. It uses only "
                f"{', '.join(_SERVED)}."
            )
    checks.check_n_jobs(learner.n_jobs)
    checks.check_count("n_components", learner.n_components)
    checks.check_positive("beta", learner.beta, "learn")
    checks.check_positive("sigma", learner.sigma, "scale")
    for name in "positive_code", "split_sign", "sparse_output":
        checks.check_flag(name, getattr(learner, name))
    checks.check_option("fit_method", learner.fit_method, "marginal", "map")
    checks.check_non_negative("tol", learner.tol)
    checks.check_count("max_iter", learner.max_iter)
    checks.check_count("batch_size", learner.batch_size)
    if (n_atoms := int(learner.n_components or USUAL_ATOMS)) > _MOST_ATOMS:
        raise ValueError(f"n_components must be at most {_MOST_ATOMS:,} here, got {n_atoms:,}.")
    return Settings(
        n_atoms=n_atoms,
        beta=None if isinstance(learner.beta, str) else float(learner.beta),
        sigma=float(learner.sigma) if isinstance(learner.sigma, Real) else USUAL_SIGMA,
        positive=bool(learner.positive_code),
        max_steps=int(learner.max_iter),
        batch_size=int(learner.batch_size),
        n_jobs=learner.n_jobs,
        seed=checks.draw_seed(learner.random_state),
    )


def row_length(n_axes: int) -> float:
    """Beta and sigma refer to lifted rows of this length, whose entries have an RMS of 1."""
    return math.sqrt(n_axes + 1)


class Result(NamedTuple):
    axes: Array  # from standardised rows to inputs
    warp: Warp | None  # from those to the coordinates that `coder` takes
    coder: Coder
    length: float  # the RMS length that a row of features should have
    n_steps: int
    losses: list[float]
