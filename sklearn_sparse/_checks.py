"""Checks of single arguments. Each error names the argument and what it accepts."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._types import Seed


def _is(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _require(passed: bool, name: str, value: Any, accepted: str, options: tuple[Any, ...]) -> None:
    if passed or (isinstance(value, str | None) and value in options):
        return
    choices = [accepted] * bool(accepted) + [repr(option) for option in options]
    raise ValueError(f"{name} must be {' or '.join(choices)}, got {value!r}.")


def check_positive(name: str, value: Any, *options: str | None) -> None:
    """Accept a finite number above 0, or one of `options`."""
    _require(_is(Real, value) and 0 < value < math.inf, name, value, "a positive number", options)


def check_finite(name: str, value: Any, *options: str) -> None:
    """Accept a finite number, or one of `options`."""
    _require(_is(Real, value) and math.isfinite(value), name, value, "a finite number", options)


def check_non_negative(name: str, value: Any) -> None:
    """Accept a finite number from 0 up."""
    _require(_is(Real, value) and 0 <= value < math.inf, name, value, "a number >= 0", ())


def check_count(name: str, value: Any, *options: str | None, least: int = 1) -> None:
    """Accept an integer from `least` up, or one of `options`."""
    _require(
        _is(Integral, value) and value >= least, name, value, f"an integer >= {least}", options
    )


def check_flag(name: str, value: Any, *options: str) -> None:
    """Accept a boolean, or one of `options`."""
    _require(isinstance(value, bool | np.bool_), name, value, "True or False", options)


def check_option(name: str, value: Any, *options: str) -> None:
    """Accept one of `options`."""
    _require(False, name, value, "", options)


def check_n_jobs(value: Any) -> None:
    """Accept what joblib does."""
    _require(_is(Integral, value) and value != 0, "n_jobs", value, "a non-zero integer", (None,))


def check_verbose(value: Any) -> None:
    """Accept a boolean, or an integer from 0 up."""
    if not isinstance(value, bool):
        check_count("verbose", value, least=0)


def check_callback(value: Any) -> None:
    """Accept a function, or None."""
    _require(callable(value), "callback", value, "a function", (None,))


def draw_seed(random_state: Seed) -> int:
    """One integer from any accepted form of ``random_state``."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be an integer from 0 to 2**32 - 1, a RandomState, a Generator "
            f"or None, got {random_state!r}."
        ) from error
