"""Which stage a fit ends in."""

from ..large import choose as large
from ..plan import Plan
from ..schedule import SETTLING_STEPS
from ..state import Stage
from .em import EmStage
from .map import MapStage
from .marginal import MarginalStage


def final_stage(plan: Plan) -> Stage:
    if plan.is_large:
        return large.final_stage(plan)
    if plan.has_spike:
        return EmStage()
    if plan.fit_dict and not plan.marginal:
        return MapStage()
    return MarginalStage(
        settling=SETTLING_STEPS if plan.fit_dict and plan.learns_atom_widths else 0
    )
