"""The saved form of the learning state, field by field.

The strings in this module are the format, and must not change. The Python names beside them may.
"""

from typing import Any

from .._model.gains import GainPrior
from .large.lasso import LassoStage
from .large.record import Record
from .large.spike_slab import SupportStage, SupportWarmUp
from .moments import Moments
from .stages.em import EmStage
from .stages.map import MapStage
from .stages.marginal import MarginalStage
from .stages.warm_up import WarmUp
from .stages.whitening import Whitening
from .state import Backlog, Progress, State
from .updates.ascent import Momentum
from .updates.descent import RunningStatistics
from .updates.expectations import Expectations
from .updates.hyperparameters import ShapeMemory
from .updates.surplus import Tally

_LASSO = {
    "clip_norm": "clip_norm",
    "trusts_atoms": "trusts_atoms",
    "record": "record",
    "loss": "loss",
}
# For each class: its saved name, and the attribute behind each saved field.
_LAYOUT: dict[type, tuple[str, dict[str, str]]] = {
    State: (
        "state",
        {
            "seed": "seed",
            "moments": "moments",
            "atoms": "atoms",
            "origins": "origins",
            "prior": "prior",
            "beta": "beta",
            "widths": "widths",
            "first_widths": "first_widths",
            "sigma": "sigma",
            "column_scales": "column_scales",
            "stage": "stage",
            "clipped_rms_ratio": "clipped_rms_ratio",
            "activity": "activity",
            "gains": "gains",
            "mean_weights": "mean_weights",
            "step": "step",
            "progress": "progress",
            "converged": "converged",
            "losses": "losses",
            "explained_variance": "explained_variance",
            "n_wild": "n_wild",
            "backlog": "backlog",
        },
    ),
    Moments: (
        "moments",
        {
            "n_rows": "n_rows",
            "weight": "weight",
            "counts": "counts",
            "means": "means",
            "scatter": "scatter",
        },
    ),
    GainPrior: (
        "gain prior",
        {"weights": "weights", "centres": "centres", "spreads": "spreads", "offset": "offset"},
    ),
    Progress: (
        "progress",
        {"level": "level", "window_start": "window_start", "window_gains": "window_gains"},
    ),
    WarmUp: (
        "warm-up",
        {
            "statistics": "statistics",
            "shape": "shape",
            "clip_norm": "clip_norm",
            "whitening": "whitening",
        },
    ),
    MapStage: ("map", {"statistics": "statistics", "shape": "shape"}),
    MarginalStage: (
        "marginal",
        {
            "momentum": "momentum",
            "shape": "shape",
            "settling": "settling",
            "holds_widths": "holds_widths",
        },
    ),
    RunningStatistics: ("statistics", {"code_products": "code_products", "gradient": "gradient"}),
    Momentum: ("momentum", {"velocity": "velocity", "squares": "squares", "weight": "weight"}),
    EmStage: (
        "em",
        {
            "expectations": "expectations",
            "tally": "tally",
            "n_steps": "n_steps",
            "is_lean": "is_lean",
        },
    ),
    Expectations: (
        "expectations",
        {
            "code_products": "code_products",
            "gradient": "gradient",
            "activations": "activations",
        },
    ),
    LassoStage: ("lasso", _LASSO),
    SupportWarmUp: ("support warm-up", _LASSO),
    SupportStage: ("support", {"record": "record", "n_steps": "n_steps", "is_lean": "is_lean"}),
    Record: (
        "record",
        {
            "n_rows": "n_rows",
            "uses": "uses",
            "energies": "energies",
            "worths": "worths",
            "inertia": "inertia",
        },
    ),
    Tally: ("tally", {"n_rows": "n_rows", "worths": "worths"}),
    Whitening: ("whitening", {"axes": "axes", "gains": "gains", "power_ratio": "power_ratio"}),
    Backlog: ("backlog", {"rows": "rows", "weights": "weights", "steps": "steps"}),
    ShapeMemory: ("shape", {"mean_square": "mean_square"}),
}
_CLASSES = {kind: cls for cls, (kind, _) in _LAYOUT.items()}


def write(value: Any) -> Any:
    """A state as nested dictionaries, each with its "kind". Arrays and numbers stay as they are."""
    if type(value) not in _LAYOUT:
        return value
    kind, fields = _LAYOUT[type(value)]
    return {"kind": kind} | {field: write(getattr(value, name)) for field, name in fields.items()}


def read(saved: Any) -> Any:
    """The inverse of `write`. Fields that only older formats have are passed over."""
    if not isinstance(saved, dict):
        return saved
    cls = _CLASSES[saved["kind"]]
    return cls(**{name: read(saved[field]) for field, name in _LAYOUT[cls][1].items()})
