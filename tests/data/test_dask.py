"""Against a real cluster of two worker processes on loopback."""

import os

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream, wait
from distributed.utils import get_mp_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner import batches
from tests.helpers import matched_cosines, planted, with_holes

X, ATOMS = planted(4000, 10, 12, 0.1, density=0.2)


def learner(**params):
    return SparseCodingLearner(12, random_state=0, **params)


@pytest.fixture(scope="module")
def local():
    return learner().fit(X)


@pytest.fixture(scope="module")
def client(local):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    # Forked from a server that has imported everything, a worker starts or restarts in a moment.
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        get_mp_context().set_forkserver_preload(["distributed", "dask.array", "sklearn_sparse"])
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            yield client


def kill_a_worker(client):
    pids = client.run(os.getpid)
    os.kill(min(pids.values()), 9)
    return set(pids.values())


@pytest.mark.parametrize("chunks", [(1000, 10), (240, 5)])
def test_workers_compute_a_large_fit_as_well_as_this_process(client, local, chunks, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_LOCAL_SIZE", 0)
    rows = da.from_array(X, chunks).persist()
    wait(rows)
    with get_task_stream(client) as stream, pytest.warns(ConvergenceWarning):
        model = learner(batch_size=1500, max_iter=30).fit(rows)
    assert len(stream.data) > model.n_iter_
    assert len({task["worker"] for task in stream.data}) == 2
    assert model.score(X) > local.score(X) - 0.03
    assert matched_cosines(model.components_, ATOMS).mean() > 0.97


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
@pytest.mark.parametrize("room", [len(X), 3000])
def test_a_small_model_fetches_many_batches_at_once(client, monkeypatch, room, weights):
    monkeypatch.setattr(batches, "MAX_ENTRIES", room * X.shape[1])
    rows = da.from_array(X, (2000, 10)).persist()
    wait(rows)
    with get_task_stream(client) as stream:
        model = learner(tol=2, batch_size=256).fit(rows, sample_weight=weights)
    with get_task_stream(client) as start_and_end, pytest.warns(ConvergenceWarning):
        learner(max_iter=1).fit(rows, sample_weight=weights)
    assert len(stream.data) - len(start_and_end.data) < model.n_iter_ / 2
    in_memory = learner(tol=2, batch_size=256).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.components_, in_memory.components_, atol=1e-6)


def test_results_are_lazy_and_equal_the_local_ones(client, local):
    holed = with_holes(X[:600], 0.02).astype(np.float32)
    rows = da.from_array(holed, (250, 4))
    with get_task_stream(client) as stream:
        codes = local.transform(rows)
        lazy = [codes, local.score_samples(rows), local.impute(rows), *local.posterior(rows)]
        lazy.append(local.inverse_transform(codes))
    assert not stream.data
    expected = [local.transform(holed), local.score_samples(holed), local.impute(holed)]
    expected += [*local.posterior(holed), local.inverse_transform(expected[0])]
    for result, values in zip(lazy, expected, strict=True):
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        np.testing.assert_allclose(result.compute(), values, atol=1e-6)


def test_filtered_rows_with_unknown_and_empty_chunks_work(client, local):
    keep = (np.arange(len(X)) >= 1000) & (X[:, 0] < 1)
    rows = da.from_array(X, (1000, 10))[da.from_array(keep, 1000)]
    np.testing.assert_allclose(local.transform(rows).compute(), local.transform(X[keep]), atol=1e-9)
    np.testing.assert_allclose(
        learner(callback=lambda model: True).fit(rows).mean_, X[keep].mean(0)
    )
    np.testing.assert_allclose(
        learner().partial_fit(rows).components_, learner().partial_fit(X[keep]).components_
    )


def test_bad_data_on_a_worker_is_named(client):
    with pytest.raises(ValueError, match="infinity"):
        learner().fit(da.from_array(np.vstack([X, np.full(10, np.inf)]), (1000, 10)))


def test_a_search_runs_under_the_dask_backend(client):
    search = GridSearchCV(
        learner(tol=2), {"beta": [0.3, 3]}, cv=2, n_jobs=2, refit=False, error_score="raise"
    )
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        remote = search.fit(X[:1000]).best_score_
    assert stream.data
    assert remote == pytest.approx(search.set_params(n_jobs=1).fit(X[:1000]).best_score_)


@pytest.mark.parametrize(("limit", "value"), [("_MAX_LOCAL_SIZE", 0), ("MAX_ENTRIES", 30_000)])
def test_losing_a_worker_mid_fit_loses_nothing(client, monkeypatch, limit, value):
    monkeypatch.setattr(batches, limit, value)
    before = []

    def callback(model):
        if model.n_iter_ == 15:
            before.append(kill_a_worker(client))

    rows = da.from_array(X, (2000, 10)).persist()
    with pytest.warns(ConvergenceWarning):
        model = learner(max_iter=45, tol=0, callback=callback).fit(rows)
        in_memory = learner(max_iter=45, tol=0).fit(X)
    client.wait_for_workers(2, timeout=120)
    assert set(client.run(os.getpid).values()) != before[0]
    assert model._state.stage.name == "marginal"
    np.testing.assert_allclose(model.components_, in_memory.components_, atol=1e-6)


def die_once(block, marker):
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return block
    os._exit(1)


def test_losing_a_worker_mid_transform_loses_nothing(client, local, tmp_path):
    marker = tmp_path / "died"
    rows = da.from_array(X, (250, 10)).map_blocks(die_once, str(marker), meta=X[:0])
    np.testing.assert_allclose(local.transform(rows).compute(), local.transform(X), atol=1e-9)
    assert marker.exists()
