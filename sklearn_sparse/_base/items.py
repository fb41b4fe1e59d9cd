"""From whatever the user passes to stacks of signals, pictures or volumes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._data.containers import read_numbers
from .._types import Array, Shape
from .warning import warn

MAX_AXES = 3
_MAX_GUESSED_CHANNELS = 4
# A table may be samples × channels if it has this many rows, and `_TALL` × its columns squared.
_SHORTEST_RECORDING, _TALL = 200, 10
ONE_ITEM = "Axis 0 counts the items, so pass one picture as picture[None]."


@dataclass(frozen=True, eq=False)
class Items:
    """The user's arrays, each with a first axis that counts items. A list gives one for each."""

    arrays: list[Array]
    is_list: bool
    input_shape: Shape | None

    @property
    def is_table(self) -> bool:
        return not self.is_list and self.arrays[0].ndim == 2

    @property
    def dtype(self) -> type:
        """Of the results."""
        return np.float32 if all(each.dtype == np.float32 for each in self.arrays) else np.float64

    @property
    def shapes(self) -> list[Shape]:
        """The shape of one item of each array."""
        return [self.input_shape or each.shape[1:] for each in self.arrays]

    def guess_n_axes(self) -> int:
        """How many of an item's axes are spatial, if a short last one holds channels."""
        n_axes = len(self.shapes[0])
        is_short = all(shape[-1] <= _MAX_GUESSED_CHANNELS for shape in self.shapes)
        return min(n_axes - (n_axes > 1 and is_short), MAX_AXES)

    def warn_if_one_recording(self, setting: str, guesses_axes: bool = False) -> None:
        """Call it from `fit` if `setting`, which would show what the user means, is not given."""
        if not self.is_table or self.input_shape:
            return
        n_rows, n_columns = self.arrays[0].shape
        if n_rows < max(_TALL * n_columns**2, _SHORTEST_RECORDING):
            return
        looks_like_picture = guesses_axes and n_columns > _MAX_GUESSED_CHANNELS
        warn(
            f"X was read as {n_rows} signals of {n_columns} sample(s) each. If that is right, set "
            f"{setting}. If it is one recording with a column for each channel, pass "
            f"np.asarray(X)[None]{f' and set {setting}=(16,)' * looks_like_picture}."
        )

    def stacks(self, n_axes: int) -> list[Array]:
        """Views of the arrays with the axes (item, *spatial, channel)."""
        for shape in set(self.shapes):
            if len(shape) not in (n_axes, n_axes + 1):
                advice = f" {ONE_ITEM} For flat rows, set input_shape." * (len(shape) < n_axes)
                raise ValueError(
                    f"Patches with {n_axes} axes need items with {n_axes} axes, or one more for "
                    f"channels, but X has items of shape {shape}.{advice}"
                )
        stacks = [
            array.reshape(len(array), *shape[:n_axes], -1)
            for array, shape in zip(self.arrays, self.shapes, strict=True)
        ]
        if len(channels := {stack.shape[-1] for stack in stacks}) > 1:
            raise ValueError(f"All items must have equally many channels, got {sorted(channels)}.")
        return stacks

    def one_by_one(self, n_axes: int) -> Sequence[Array]:
        """The same views, as one sequence of items."""
        stacks: list[Any] = self.stacks(n_axes)
        return [stack[0] for stack in stacks] if self.is_list else stacks[0]

    def empty_like(self) -> tuple[Any, "Items"]:
        """Room for results: in the form that the user gave, and as items that share its memory."""
        arrays: list[Array] = [np.empty(each.shape, self.dtype) for each in self.arrays]
        given = [each[0] for each in arrays] if self.is_list else arrays[0]
        return given, replace(self, arrays=arrays)


class ItemTransformerMixin(TransformerMixin):
    """scikit-learn's contract for a transformer of items. Only a 2D array of them has columns."""

    def _record_columns(self, X: Any, items: Items) -> None:
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if items.is_table:
            validate_data(self, X, skip_check_array=True)

    def _check_columns(self, X: Any, items: Items) -> None:
        try:
            if items.is_table:
                validate_data(self, X, reset=False, skip_check_array=True)
        except ValueError as error:
            advice = "" if hasattr(X, "columns") else " Pass signals of other lengths as list(X)."
            raise ValueError(f"{error}{advice}") from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def read_shape(name: str, value: Any, most_axes: int, otherwise: str = "None") -> Shape | None:
    if value is None:
        return None
    sides = tuple(value) if isinstance(value, tuple | list) or np.ndim(value) == 1 else ()
    are_integers = all(isinstance(n, Integral) and not isinstance(n, bool) for n in sides)
    if not (are_integers and 1 <= len(sides) <= most_axes and min(sides) > 0):
        raise ValueError(
            f"{name} must be {otherwise} or a tuple of 1 to {most_axes} positive integers, such "
            f"as (32,) or (8, 8), got {value!r}."
        )
    return tuple(map(int, sides))


def read_items(estimator: Any, X: Any, input_shape: Any = None) -> Items:
    """Check the container. Its values are checked later, as each tile is read."""
    input_shape = read_shape("input_shape", input_shape, MAX_AXES + 1)
    is_list = _is_list_of_items(X)
    arrays = (
        [_numbers(estimator, each)[None] for each in X] if is_list else [_numbers(estimator, X)]
    )
    for array in arrays:
        if array.ndim < 2:
            raise ValueError(
                f"X must hold items along axis 0, got shape {array.shape}. Reshape your data: "
                "pass one signal as signal[None]."
            )
        if not array.size:
            raise ValueError(f"X must not have an empty item, got one of shape {array.shape[1:]}.")
        if input_shape and array.shape[1:] not in (input_shape, (math.prod(input_shape),)):
            raise ValueError(
                f"input_shape={input_shape} needs items of that shape, or flat rows of "
                f"{math.prod(input_shape)} entries, but X has items of shape {array.shape[1:]}."
                + f" {ONE_ITEM}"
                * (array.shape == input_shape)
            )
    return Items(arrays, is_list, input_shape)


def _is_list_of_items(X: Any) -> bool:
    """Nested lists of one length are an array. Arrays in a list are items, whatever their sizes."""
    holds_objects = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    if not (isinstance(X, list | tuple) or holds_objects) or not len(X):
        return False
    if all(isinstance(each, list | tuple) for each in X):
        sizes = {(len(each), np.shape(each[:1])) for each in X}
        return holds_objects or len(sizes) > 1
    return all(np.ndim(each) > 0 for each in X)


def _numbers(estimator: Any, X: Any) -> Array:
    return read_numbers(X, estimator, ensure_2d=False, allow_nd=True)
