import os
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from joblib import cpu_count, parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from skactive._data import run_tasks
from skactive.strategies import margin
from tests.problems import blobs, fitted

X, y = blobs(400)


def test_quick_work_starts_no_workers():
    def where(_):
        return os.getpid(), threading.get_ident()

    for threads in (False, True):
        assert set(run_tasks(where, range(5), 5, n_jobs=2, threads=threads)) == {where(0)}


@pytest.mark.parametrize("threads", [False, True])
def test_workers_share_the_cores(threads, monkeypatch):
    def blas_threads(_):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(cpu_count()):
        _, *counts = run_tasks(blas_threads, range(5), 5, n_jobs=2, insist=True, threads=threads)
        assert max(counts) <= max(1, cpu_count() // 2)
        assert blas_threads(0) == cpu_count()


@pytest.mark.parametrize("backend", [None, "loky"])
def test_a_forest_picks_the_same_on_threads_and_on_processes(backend):
    learner = fitted(RandomForestClassifier(5), "margin", X[:40], y[:40])
    expected = learner.query(X)
    with parallel_config(**({"backend": backend} if backend else {})):
        assert_array_equal(learner.set_params(n_jobs=2, chunk_size=30).query(X), expected)


def test_a_dead_worker_leaves_the_learner_as_it_was(tmp_path):
    parent, fuse = os.getpid(), tmp_path / "fuse"

    def fatal(estimator, rows):
        if os.getpid() != parent and fuse.exists():
            os._exit(1)
        return margin(estimator, rows)

    learner = fitted(SGDClassifier(), fatal, X[:40], y[:40], n_jobs=2, chunk_size=50)
    expected, before = learner.query(X), pickle.dumps(learner._state)
    fuse.touch()
    with pytest.raises(TerminatedWorkerError):
        learner.query(X)
    fuse.unlink()
    assert pickle.dumps(learner._state) == before
    assert_array_equal(learner.query(X), expected)


class Interrupted(SGDClassifier):
    """Is interrupted after it has changed its weights, if a row holds 99."""

    def fit(self, X, y):
        return self._then_interrupt(super().fit(X, y), X)

    def partial_fit(self, X, y, classes=None):
        return self._then_interrupt(super().partial_fit(X, y, classes), X)

    def decision_function(self, X):
        return self._then_interrupt(super().decision_function(X), X)

    def _then_interrupt(self, result, X):
        if (X == 99).any():
            raise KeyboardInterrupt
        return result


@pytest.mark.parametrize("refit", ["scratch", "incremental"])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_an_interrupt_leaves_the_learner_as_it_was(refit, n_jobs):
    settings = {"refit": refit, "n_jobs": n_jobs, "chunk_size": 50}
    learner, marked = fitted(Interrupted(), "margin", X[:40], y[:40], **settings), X.copy()
    marked[-1] = 99
    expected, weights = learner.query(X), learner.estimator_.coef_.copy()
    with pytest.raises(KeyboardInterrupt):
        learner.teach(marked[-5:], y[-5:])
    with parallel_config(backend="threading"), pytest.raises(KeyboardInterrupt):
        learner.query(marked)
    assert len(learner.y_) == 40
    assert_array_equal(learner.estimator_.coef_, weights)
    assert_array_equal(learner.query(X), expected)


@pytest.mark.usefixtures("low_limits")
@pytest.mark.parametrize("name", ["margin", "variance_reduction", "badge", "core_set", "lcmd"])
def test_a_float32_memory_map_is_neither_copied_nor_widened(name, tmp_path):
    rows = np.random.default_rng(0).standard_normal((600_000, 16), dtype=np.float32)
    np.save(tmp_path / "pool.npy", rows)
    learner = fitted(LogisticRegression(), name, rows[:40], y[:40] % 2)
    tracemalloc.start()
    try:
        picks = learner.query(np.load(tmp_path / "pool.npy", mmap_mode="r"))
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 3
    finally:
        tracemalloc.stop()
    assert_array_equal(picks, learner.query(rows))
