"""The public audit of the likelihood."""

from typing import Any

import numpy as np

from .._checks import check_count, draw_seed
from .._engines.gains.engine import engine_for
from .._engines.interface import Request, Task
from .._model.standard import StandardForm
from .._parallel import map_blocks
from .._types import Array, Seed
from .estimator import SparseCodingLearner


def ais_log_likelihood(
    model: SparseCodingLearner,
    X: Any,
    *,
    n_chains: int = 16,
    n_steps: int = 250,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Estimate each row's log-likelihood by annealed importance sampling.

    This is slow, and exact in the limit: the audit of `SparseCodingLearner.score_samples`. Too
    few steps bias it downwards, so raise `n_steps` until the estimate stands still. It uses the
    model's ``n_jobs``.

    Parameters
    ----------
    model : SparseCodingLearner
        A fitted model.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows. Missing entries are integrated out.
    n_chains : int, default=16
        Independent chains for each row, at least 2. Under learned gains each pair of them draws a
        gain of its own, and at least 4 are run.
    n_steps : int, default=250
        Annealing steps in each chain. A model with ``positive_code`` needs several times more.
    random_state : int, RandomState or Generator, default=None
        Seeds the chains.

    Returns
    -------
    estimate : ndarray of shape (n_samples,)
        ``log P(x)`` in nats.
    standard_error : ndarray of shape (n_samples,)
        From the spread of the chains. Above about 0.5 it understates the error.

    Examples
    --------
    >>> from sklearn_sparse import SparseCodingLearner, ais_log_likelihood
    >>> model = SparseCodingLearner(beta=1, sigma=1, dict_init=[[1.0]], fit_dict=False)
    >>> estimate, error = ais_log_likelihood(model.fit([[0.0]]), [[0.0]], random_state=0)
    >>> bool(abs(estimate[0] - -1.341022) < 4 * error[0] < 0.1)
    True
    """
    if not isinstance(model, SparseCodingLearner):
        raise ValueError(f"model must be a fitted SparseCodingLearner, got {type(model).__name__}.")
    check_count("n_chains", n_chains, least=2)
    check_count("n_steps", n_steps)
    data, seed = model._rows(X, needs_sizes=True), draw_seed(random_state)
    form = StandardForm(model._model())
    engine = engine_for(form, Request(Task.AUDIT, n_chains=n_chains, n_steps=n_steps))

    def of_row(block: slice) -> tuple[float, float]:
        row, rng = data.take(block), np.random.default_rng([seed, block.start])
        estimate, error = engine.audit(form.standard_rows(row)[0], rng)
        return estimate + form.log_jacobian(row)[0], error

    estimates, errors = np.array(map_blocks(of_row, data.n_rows, 1, model.n_jobs)).T
    return estimates, errors
