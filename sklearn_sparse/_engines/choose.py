"""The one place that picks an engine."""

from .._model.standard import Problem
from .ais import AnnealedImportanceSampling
from .ep.engine import ExpectationPropagation
from .ep.shortcut import SharedFactorisation
from .gaussian import GaussianConditional
from .gibbs import BlockGibbs
from .interface import Engine, Request
from .large.lasso import ShortlistLasso
from .large.pursuit import ShortlistPursuit
from .low_rank import LowRankConditional
from .map.engine import MapSolver
from .omp import MatchingPursuit
from .spike_slab.engine import SupportSampler


def choose_engine(problem: Problem, request: Request) -> Engine:
    """The first engine that offers the task and handles the problem."""
    for engine in (
        ShortlistPursuit,
        MatchingPursuit,
        SupportSampler,
        ShortlistLasso,
        MapSolver,
        SharedFactorisation,
        BlockGibbs,
        LowRankConditional,
        GaussianConditional,
        ExpectationPropagation,
        AnnealedImportanceSampling,
    ):
        if request.task in engine.tasks and engine.handles(problem, request):
            return engine(problem, request)
    raise ValueError(
        f"prior={problem.density.prior!r} does not offer the {request.task.name.lower()}."
    )
