"""Fill the cache of compiled kernels: ``python -m sklearn_sparse.precompile``.

Otherwise each kernel compiles when it is first needed. This runs a tiny job of every kind.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np

from ._learner.audit import ais_log_likelihood
from ._learner.estimator import SparseCodingLearner
from ._patches.restorer import PatchRestorer
from ._tasks import progress_bar
from ._waveforms.estimator import ConvolutionalLearner

__all__ = ["main"]

_ROWS = np.random.default_rng(0).laplace(size=(300, 16))


def _learner(n_atoms: int, **options: Any) -> None:
    model = SparseCodingLearner(n_atoms, max_iter=3, random_state=0, **options).fit(_ROWS)
    model.transform(_ROWS[:2])
    model.score(_ROWS[:2])
    if n_atoms < len(_ROWS):
        model.posterior(_ROWS[:2])
        model.impute(np.where(_ROWS[:2] > 1, np.nan, _ROWS[:2]))
        ais_log_likelihood(model, _ROWS[:1], n_steps=10)
    if model.prior == "laplace":
        model.set_params(transform_method="omp").transform(_ROWS[:2])
        model.set_params(transform_method="refit").transform(_ROWS[:2])


def _sampled_gradient() -> None:
    SparseCodingLearner(256, prior="cauchy", max_iter=3, random_state=0).fit(np.tile(_ROWS, 16))


def _pictures() -> None:
    PatchRestorer(random_state=0).fit_transform(_ROWS.reshape(1, 60, 80)[:, :24, :24])


def _waveforms() -> None:
    signal = np.convolve(_ROWS.ravel() > 4, np.hanning(8))[None, : _ROWS.size] + _ROWS.ravel() / 50
    model = ConvolutionalLearner(1, atom_length=8, max_iter=3, random_state=0).fit(signal)
    model.inverse_transform(model.transform(signal))
    model.events(signal)


_JOBS = {
    "Laplace prior": partial(_learner, 4),
    "heavy tails": partial(_learner, 4, prior="cauchy"),
    "heavy tails with many features": _sampled_gradient,
    "little noise": partial(_learner, 4, prior="cauchy", sigma=1e-3, beta=2),
    "spike and slab": partial(_learner, 4, prior="spike_and_slab"),
    "large dictionaries": partial(_learner, 2100),
    "large spike and slab": partial(_learner, 2100, prior="spike_and_slab"),
    "pictures": _pictures,
    "waveforms": _waveforms,
}


def main() -> None:
    """Compile every kernel that is not in the cache yet, under a progress bar."""
    bar = progress_bar(True, "precompile", "jobs", iterable=_JOBS.items())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tiny fits do not converge
        for name, job in bar:
            bar.set_postfix_str(name)
            job()


if __name__ == "__main__":
    main()
