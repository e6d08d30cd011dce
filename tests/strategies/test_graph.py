"""V- and Sigma-optimal picks on graphs."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import kneighbors_graph

from skactive import ActiveLearner
from skactive.strategies import Graph
from tests.problems import greedy_by_definition

CRITERIA = {"sigma": np.sum, "variance": np.trace}


def query(strategy, size, n, **arguments):
    learner = ActiveLearner(DummyClassifier(), strategy, random_state=0)
    return learner.query(np.zeros((size, 1)), n, **arguments)


def risk(W, criterion, known, ridge=1e-6):
    Q = np.diag(W.sum(axis=1) + ridge * W[W > 0].mean()) - W
    free = np.setdiff1d(np.arange(len(W)), known)
    return CRITERIA[criterion](np.linalg.inv(Q[np.ix_(free, free)]))


def neighbours(size, n_features, seed=0):
    edges = kneighbors_graph(np.random.default_rng(seed).random((size, n_features)), 6)
    return edges.maximum(edges.T)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(3))
def test_picks_and_gains_equal_brute_force(criterion, seed):
    W = np.triu(neighbours(25, 2, seed).toarray() * np.random.default_rng(seed).random((25, 25)))
    W += W.T
    strategy = Graph(sparse.coo_array(W), criterion=criterion)
    picks, gains = query(strategy, 25, 6, labeled=[23], pending=[24], return_scores=True)
    expected = greedy_by_definition(lambda Q: -risk(W, criterion, [23, 24, *Q]), 23, 6)
    assert_array_equal(picks, expected[0])
    assert_allclose(gains, expected[1])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("n_features", [1, 20], ids=["chains", "tangles"])
def test_the_first_picks_reach_every_component(criterion, exact, n_features):
    sizes = [200, 60, 10, 2, 1]
    chains = [sparse.eye_array(size, k=1) if size > 1 else np.zeros((1, 1)) for size in sizes]
    parts = chains if n_features == 1 else [neighbours(200, 20), neighbours(60, 20), *chains[2:]]
    picks = query(Graph(sparse.block_diag(parts), criterion=criterion, exact=exact), 273, 5)
    assert sorted(np.repeat(range(5), sizes)[picks]) == list(range(5))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_features", [2, 20], ids=["direct", "iterative"])
def test_probes_keep_most_of_the_exact_gain(criterion, n_features):
    W = neighbours(400, n_features).toarray()
    exact, sketched = (
        risk(W, criterion, [0]) - risk(W, criterion, [0, *picks])
        for flag in (True, False)
        for picks in [query(Graph(W, criterion=criterion, exact=flag), 400, 40, labeled=[0])]
    )
    assert sketched > 0.97 * exact


def test_the_default_graph_joins_neighbours_and_counts_the_taught_rows():
    X, y = make_blobs(90, centers=[[0, 0], [30, 0], [0, 30]], random_state=0)
    learner = ActiveLearner(DummyClassifier(), "graph", random_state=0)
    assert sorted(y[learner.query(X, 3)]) == [0, 1, 2]
    assert sorted(y[learner.teach([[0.0, 0.0]], [0]).query(X, 2)]) == [1, 2]


def test_a_sparse_pool_never_holds_all_its_distances_and_picks_as_a_dense_one():
    X = sparse.csr_array(sparse.random(5000, 30, density=0.3, random_state=0))
    learner = ActiveLearner(DummyClassifier(), "graph", random_state=0)
    tracemalloc.start()
    try:
        picks = learner.query(X, 3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 5000**2 / 2
    assert_array_equal(picks, learner.query(X.toarray(), 3))


def test_a_graph_of_your_own_needs_the_positions_of_the_labels():
    learner = ActiveLearner(DummyClassifier(), Graph(np.ones((4, 4)))).teach([[0]], [0])
    with pytest.raises(ValueError, match="labeled=") as error:
        learner.query(np.zeros((4, 1)))
    assert not hasattr(error.value, "__notes__")  # more labels would not help


@pytest.mark.parametrize(
    ("adjacency", "message"),
    [(np.ones((3, 3)), "4 rows"), (-np.ones((4, 4)), "negative"), (np.eye(4) * np.nan, "finite")],
)
def test_a_bad_adjacency(adjacency, message):
    with pytest.raises(ValueError, match=message):
        query(Graph(adjacency), 4, 1)
