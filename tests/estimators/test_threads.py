import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from joblib import cpu_count, effective_n_jobs, parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_sparse import PatchFeatures, SparseCodingImputer, SparseCodingLearner, _blas, _parallel
from sklearn_sparse._parallel import in_background, map_blocks, thread_count
from tests.helpers import fixed, planted, with_holes

X = planted(5000, 12, 40, 0.2, density=0.1)[0]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def require_serial_blas(model):
    assert blas_threads() == {1}
    return model.n_iter_ == 3


def fit_with_threads(seed):
    return SparseCodingLearner(tol=3, n_jobs=2, random_state=seed).fit(X[:600]).transform(X)


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize(("prior", "holes"), [("laplace", 0), ("cauchy", 0), ("laplace", 0.02)])
def test_results_do_not_depend_on_n_jobs(prior, holes):
    rows = with_holes(X, holes)
    one, two = (
        SparseCodingLearner(
            40, prior=prior, max_iter=6, batch_size=600, n_jobs=n_jobs, random_state=0
        ).fit(rows)
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(one.transform(rows), two.transform(rows))
    np.testing.assert_array_equal(one.score_samples(rows), two.score_samples(rows))


def test_blas_is_serial_inside_and_restored_after():
    with threadpool_limits(2):
        before = blas_threads()
        assert SparseCodingLearner(callback=require_serial_blas, n_jobs=2).fit(X).n_iter_ == 3
        assert blas_threads() == before


def test_overlapping_fits_are_all_limited_and_the_last_restores_blas():
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def first(model):
        first_is_in.set()
        assert second_is_in.wait(120)
        return blas_threads() == {1}

    def second(model):
        second_is_in.set()
        assert first_is_out.wait(120)
        return blas_threads() == {1}

    with threadpool_limits(4), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        early = pool.submit(SparseCodingLearner(callback=first).fit, X)
        assert first_is_in.wait(120)
        late = pool.submit(SparseCodingLearner(callback=second).fit, X)
        assert early.result().n_iter_ == 1
        first_is_out.set()
        assert late.result().n_iter_ == 1
        assert blas_threads() == before != {1}


def test_dasks_threads_leave_blas_as_they_found_it():
    with threadpool_limits(4):
        before, rows = blas_threads(), da.from_array(X, (250, 12))
        SparseCodingLearner(callback=require_serial_blas).fit(rows).transform(rows).compute()
        assert blas_threads() == before


def test_a_limit_that_belongs_to_one_thread_is_set_and_lifted_there(monkeypatch):
    class PerThread:
        limit = threading.local()

        def get_num_threads(self):
            return getattr(self.limit, "value", 4)

        def set_num_threads(self, value):
            self.limit.value = value

    library = PerThread()
    monkeypatch.setattr(_blas, "_libraries", lambda: [library])
    assert map_blocks(lambda block: library.get_num_threads(), 4, 1, n_jobs=2) == [1] * 4
    assert library.get_num_threads() == 4


def test_a_fit_keeps_its_threads_and_leaves_none_behind():
    before, seen = set(threading.enumerate()), set()

    def note_workers(model):
        seen.update(each for each in threading.enumerate() if "ThreadPool" in each.name)
        return model.n_iter_ == 5

    SparseCodingLearner(batch_size=600, callback=note_workers, n_jobs=2).fit(X)
    assert 1 <= len(seen - before) <= 2
    assert not any(each.is_alive() for each in seen - before)


def test_a_parallel_search_does_not_oversubscribe_blas():
    model = SparseCodingLearner(callback=require_serial_blas, random_state=0)
    search = GridSearchCV(model, {"beta": [1, 2]}, cv=2, error_score="raise")
    with threadpool_limits(2):
        one, two = (clone(search).set_params(n_jobs=n_jobs).fit(X[:600]) for n_jobs in (1, 2))
    assert two.best_score_ == one.best_score_


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_forked_and_spawned_workers_finish(method):
    expected = fit_with_threads(0)
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_with_threads, [0]).get(300), expected)


NO_CACHE = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError("read-only")
tempfile.TemporaryFile = refuse  # how numba tries a folder; root may write to any
import pickle, sys
from sklearn_sparse._engines.omp import _pursue_rows  # the quickest kernel to compile
assert _pursue_rows.stats.cache_path is None
print(pickle.load(sys.stdin.buffer).transform([[3.5]])[0, 0])
assert _pursue_rows.signatures
"""


def test_the_library_runs_where_no_cache_can_be_written():
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    model = pickle.dumps(fixed([[2.0]], transform_method="omp"))
    printed = subprocess.check_output([sys.executable, "-c", NO_CACHE], cwd=root, input=model)
    assert float(printed) == 1.75


def test_wrappers_that_fit_in_threads_leave_the_warning_filters_alone(monkeypatch):
    """The inner fits begin together, where any filter set around them would be active."""
    together, seen, fit = threading.Barrier(2, timeout=60), [], SparseCodingLearner._fit

    def filters():
        # scikit-learn's check of an array sets one for ComplexWarning while it runs.
        return [each for each in warnings.filters if each[2] is not np.exceptions.ComplexWarning]

    waited = set()

    def fit_together(learner, *arguments):
        if threading.get_ident() not in waited:  # a wrapper may fit its learner twice
            waited.add(threading.get_ident())
            together.wait()
            seen.append(filters())
        return fit(learner, *arguments)

    rows = planted(40, 12, 3, 0.1)[0]
    wrappers = SparseCodingImputer(random_state=0), PatchFeatures(patch_shape=(3,), random_state=0)
    for wrapper in wrappers:
        wrapper.fit(rows)  # compiling a kernel does change the filters for a while
    monkeypatch.setattr(SparseCodingLearner, "_fit", fit_together)
    before = filters()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda wrapper: wrapper.fit(rows), wrappers))
    assert seen == [before, before] and filters() == before


def test_n_jobs_counts_local_threads_whatever_joblibs_backend():
    with parallel_config(n_jobs=3):
        assert [thread_count(n_jobs) for n_jobs in (None, 1, -1)] == [3, 1, cpu_count()]
    cluster = {"n_workers": 2, "threads_per_worker": 4, "dashboard_address": None}
    with Client(processes=False, protocol="inproc://", **cluster), parallel_config("dask"):
        assert effective_n_jobs(None) == 8
        assert [thread_count(n_jobs) for n_jobs in (None, 2, -1)] == [1, 2, cpu_count()]


def test_two_jobs_are_two_threads_in_a_multiprocessing_worker(monkeypatch):
    """Such a worker is a daemon, in which joblib counts one job because it may not fork."""
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    together = threading.Barrier(2, timeout=60)
    assert sorted(map_blocks(lambda block: together.wait(), 2, 1, n_jobs=2)) == [0, 1]


def test_a_limit_that_another_thread_lifts_during_a_call_stays_lifted():
    with threadpool_limits(4):
        before, other = blas_threads(), threadpool_limits(2)
        with _blas.serial_blas():
            other.restore_original_limits()
        assert blas_threads() == before


AFTER_MAIN = """
import threading, numpy
from sklearn_sparse import SparseCodingLearner, _blas
from threadpoolctl import threadpool_limits
X, has_begun = numpy.random.default_rng(0).laplace(size=(1200, 4)), threading.Event()

def outlive_main(model):
    has_begun.set()
    threading.main_thread().join()
    return model.n_iter_ == 2

def fit_twice():
    model = SparseCodingLearner(batch_size=600, n_jobs=2, callback=outlive_main, random_state=0)
    first = model.fit(X).components_
    _blas._limit_is_shared.cache_clear()
    print((model.fit(X).components_ == first).all())

threadpool_limits(2)
threading.Thread(target=fit_twice).start()
has_begun.wait()
"""


def test_a_fit_may_outlive_the_main_thread():
    assert subprocess.check_output([sys.executable, "-c", AFTER_MAIN], text=True) == "True\n"


def test_ctrl_c_while_the_threads_start_ends_the_work(monkeypatch):
    has_begun, begun = threading.Event(), []

    def start_and_interrupt(work, n_jobs):
        in_background(work, n_jobs)
        assert has_begun.wait(60)
        raise KeyboardInterrupt

    def until_interrupted(block):
        begun.append(block.start)
        has_begun.set()
        _parallel._THIS_THREAD.stop.wait(60)

    monkeypatch.setattr(_parallel, "in_background", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        map_blocks(until_interrupted, 10, 1, n_jobs=2)
    assert begun == [0]


ENDLESS = """
import os, signal, threading
from sklearn_sparse import ais_log_likelihood
from tests.helpers import fixed
signal.signal(signal.SIGINT, signal.default_int_handler)
model, rows = fixed([[1.0, 2.0]], prior="spike_and_slab"), [[1.0, 1.0]] * 3
ais_log_likelihood(model, rows, n_steps=1)
for model.n_jobs in 1, 2:
    (timer := threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])).start()
    try:
        ais_log_likelihood(model, rows, n_steps=10**15)
    except KeyboardInterrupt:
        timer.join()
        n_workers = str(threading.enumerate()).count("Pool")
        print(n_workers, len(ais_log_likelihood(model, rows, n_steps=1)[0]))
"""


@pytest.mark.skipif(os.name == "nt", reason="os.kill cannot send Ctrl-C there")
def test_ctrl_c_stops_a_kernel_that_would_run_for_years_and_leaves_no_thread():
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    printed = subprocess.check_output([sys.executable, "-c", ENDLESS], cwd=root, timeout=300)
    assert printed.split() == [b"0", b"3"] * 2
