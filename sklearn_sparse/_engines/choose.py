"""The one place that picks an engine."""

from dataclasses import replace

from .._model.standard import Problem
from .ais import AnnealedImportanceSampling
from .ep.engine import ExpectationPropagation
from .ep.shortcut import SharedFactorisation
from .gaussian import GaussianConditional
from .gibbs import BlockGibbs
from .interface import Engine, Request, Task
from .large.lasso import ShortlistLasso
from .large.pursuit import ShortlistPursuit
from .large.size import MAX_GRAM_ATOMS
from .large.spectrum import SharedSpectrum
from .large.spike_slab import ShortlistSupports
from .low_rank import LowRankConditional
from .map.engine import MapSolver
from .omp import MatchingPursuit
from .refit import Refit
from .spike_slab.engine import SupportSampler


def choose_engine(problem: Problem, request: Request) -> Engine:
    """The first engine that offers the task and handles the problem."""
    if problem.ridge and not (problem.density.is_laplace and request.task is Task.CODES):
        raise ValueError("A ridge term serves only for MAP codes under the Laplace prior.")
    if request.task is Task.REFIT:
        return Refit(choose_engine(problem, replace(request, task=Task.CODES)), request)
    for large in (ShortlistPursuit, ShortlistSupports, ShortlistLasso, SharedSpectrum):
        if request.task in large.tasks and large.handles(problem, request):
            return large(problem, request)
    if len(problem.atoms) > MAX_GRAM_ATOMS:
        raise ValueError(
            f"The {request.task.name.lower()} under prior={problem.density.prior!r} needs "
            f"n_components of at most {MAX_GRAM_ATOMS:,}, got {len(problem.atoms)}."
        )
    for engine in (
        MatchingPursuit,
        SupportSampler,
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
