"""Which stage a large fit begins in, and which it ends in."""

from ..plan import Plan
from ..state import Stage
from .lasso import LassoStage
from .spike_slab import SupportStage, SupportWarmUp


def first_stage(plan: Plan, clip_norm: float, any_drawn: bool) -> Stage:
    if not plan.has_spike:
        return LassoStage(clip_norm, trusts_atoms=not any_drawn)
    return SupportWarmUp(clip_norm, trusts_atoms=False) if any_drawn else SupportStage()


def final_stage(plan: Plan) -> Stage:
    return SupportStage() if plan.has_spike else LassoStage()
