"""Keeping a large model's engine from one call to the next.

Setting it up takes far longer than coding one row. It is kept beside the estimator and not in it,
since `transform` may not change the estimator. Each call compares the fitted attributes with what
was kept, so changing one of them, even in place, takes effect at once.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np

from .._engines.gains.engine import engine_for
from .._engines.interface import Engine, Request
from .._engines.large.size import is_large
from .._model.model import Model
from .._model.standard import StandardForm


class _Kept:
    def __init__(self, model: Model) -> None:
        self.form = StandardForm(model)
        self.engine: Engine | None = None  # the last one asked for


# By id, since a subclass may be unhashable. The weak reference removes its own entry.
_BY_ESTIMATOR: dict[int, tuple[_Kept, ref[Any]]] = {}
_BY_MODEL: WeakValueDictionary[int, _Kept] = WeakValueDictionary()


def own_copy(estimator: Any, view: Model) -> Model:
    """A model with float64 atoms of its own, from a `view` of the estimator's attributes."""
    key = id(estimator)
    entry = _BY_ESTIMATOR.get(key)
    if entry and _are_equal(entry[0].form.model, view):
        return entry[0].form.model
    _BY_ESTIMATOR.pop(key, None)
    atoms = np.array(view.atoms, dtype=float, order="C")
    if not is_large(*atoms.shape):
        return replace(view, atoms=atoms)
    model = replace(deepcopy(replace(view, atoms=atoms[:0])), atoms=atoms)
    kept = _BY_MODEL[id(model)] = _Kept(model)
    _BY_ESTIMATOR[key] = kept, ref(estimator, lambda _: _BY_ESTIMATOR.pop(key, None))
    return model


def form_and_engine(model: Model, request: Request) -> tuple[StandardForm, Engine]:
    kept = _BY_MODEL.get(id(model)) or _Kept(model)
    engine = kept.engine
    if engine is None or engine.request != request:
        engine = kept.engine = engine_for(kept.form, request)
    return kept.form, engine


def _are_equal(first: Model, second: Model) -> bool:
    left, right = _parts(first), _parts(second)
    return len(left) == len(right) and all(map(np.array_equal, left, right))


def _parts(model: Model) -> list[Any]:
    density = model.density
    prior = [type(density.prior), *density.prior.get_params().values()]
    rest = density.beta, density.positive, getattr(density, "activity", None)
    return [*prior, *rest, model.sigma, model.mean, model.widths, model.atoms, *(model.gains or ())]
