"""The saved form of the learning state.

The model is saved for good: the names in `_LASTING` are the format, and must not change. The
optimiser's memory is saved as it happens to be, under a stamp. With any other stamp it is dropped,
and the next step builds it anew.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from .._data.placeholders import Placeholders
from .._model.gains import GainPrior
from .moments import Moments
from .stages.em import EmStage
from .stages.lasso import LassoStage
from .stages.likelihood import LikelihoodStage
from .stages.whitening import Whitening
from .state import Progress, State
from .updates.gradient_ascent import Momentum
from .updates.hyperparameters import Memory
from .updates.record import Record
from .updates.widths import Anchor

_LASTING = (
    *("seed", "atoms", "origins", "prior", "beta", "widths", "sigma", "column_scales"),
    *("noise_share", "activity", "step", "converged", "losses", "explained_variance", "n_wild"),
)
_STAGES = {
    "warm-up": LassoStage(is_warm_up=True, began_at_random=True),
    "map": LassoStage(),
    "marginal": LikelihoodStage(),
    "em": EmStage(),
}
_MEMORY = ("stage", "progress", "mean_weights", "placeholders", "steps_owed")
_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(LassoStage, LikelihoodStage, EmStage, Progress, Placeholders),
        *(Anchor, Memory, Momentum, Record, Whitening),
    )
}


def _field_names(cls: Any) -> list[str]:
    return [field.name for field in fields(cls)] if is_dataclass(cls) else list(cls._fields)


# Raise the number if a field of the memory changes its meaning and keeps its name.
_STAMP = repr((1, _MEMORY, {name: _field_names(cls) for name, cls in _CLASSES.items()}))


def write(state: State) -> dict[str, Any]:
    """As dictionaries of arrays and numbers. Rows that wait for a full batch are left out."""
    return {name: getattr(state, name) for name in _LASTING} | {
        "moments": state.moments._asdict(),
        "gains": state.gains and state.gains._asdict(),
        "stage": state.stage.name,
        "level": state.progress.level,
        "memory": {"stamp": _STAMP} | {name: _plain(getattr(state, name)) for name in _MEMORY},
    }


def read(saved: dict[str, Any]) -> State:
    memory: dict[str, Any] = {
        "stage": _STAGES[saved["stage"]],
        "progress": Progress(saved["level"]),
    }
    if saved["memory"].get("stamp") == _STAMP:
        memory = {name: _rebuilt(saved["memory"][name]) for name in _MEMORY}
    gains = saved["gains"] and GainPrior(**saved["gains"])
    lasting = {name: saved[name] for name in _LASTING}
    return State(moments=Moments(**saved["moments"]), gains=gains, **lasting, **memory)


def _plain(value: Any) -> Any:
    if (kind := type(value).__name__) not in _CLASSES:
        return value
    return {"kind": kind} | {name: _plain(getattr(value, name)) for name in _field_names(value)}


def _rebuilt(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    cls = _CLASSES[saved["kind"]]
    return cls(**{name: _rebuilt(saved[name]) for name in _field_names(cls)})
