"""Each fast path against a slow, obvious one, on drawn problems."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from skactive._numerics.distances import as_points, largest_squared_distance
from skactive._numerics.greedy import Batch, Greedy, random_keys, sample, top
from skactive.strategies._design.fisher import (
    FisherRows,
    contrasts,
    design_gains,
    fisher_factors,
    information_root,
)
from skactive.strategies._diversity.coverage import EuclideanCoverage, GaussianCoverage

generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(generators, st.integers(3, 6), st.sampled_from([1e-3, 1.0]))
def test_softmax_factors_multiply_to_the_fisher_matrix(rng, n_classes, concentration):
    p = rng.dirichlet(np.full(n_classes, concentration), 5)
    S = contrasts(n_classes).T @ fisher_factors(p, full=True)
    assert_allclose(S @ S.swapaxes(1, 2), [np.diag(q) - np.outer(q, q) for q in p], atol=1e-12)


@given(generators, st.integers(1, 4), st.integers(1, 9), st.integers(1, 5))
def test_information_root_squares_to_the_sum(rng, r, n, d):
    rows = FisherRows(rng.normal(size=(n, d)), rng.normal(size=(n, r, r)))
    R = information_root(rows)
    expected = sum(np.kron(S @ S.T, np.outer(z, z)) for z, S in zip(rows.Z, rows.S, strict=True))
    assert_allclose(R.T @ R, expected, atol=1e-9)


@given(generators, st.integers(1, 6))
def test_gains_equal_lapacks(rng, r):
    A, B = (G @ G.swapaxes(1, 2) for G in rng.normal(size=(2, 7, r, r)))
    assert_allclose(design_gains(A, None), np.linalg.slogdet(np.eye(r) + A)[1], atol=1e-12)
    assert_allclose(design_gains(A, B), np.linalg.solve(np.eye(r) + A, B).trace(axis1=1, axis2=2))


@given(generators, st.integers(1, 40))
def test_top_equals_a_full_sort(rng, n):
    scores, positions = rng.integers(5, size=30) / 3, rng.permutation(1000)[:30]
    expected = np.lexsort((random_keys(7, positions), -scores))[:n]
    assert_array_equal(top(scores * (1 + 1e-15 * rng.random(30)), positions, n, 7), expected)


def test_keys_are_splitmix64_and_samples_nest():
    assert random_keys(0, np.arange(1))[0] == (0xE220A8397B1DCDAF >> 11) / 2**53
    assert set(sample(np.arange(99), 9, 3)) < set(sample(np.arange(99), 30, 3))


@given(generators, st.sampled_from([np.asarray, sparse.csr_array]))
def test_distances_equal_scipys(rng, container):
    A, B = rng.normal(size=(700, 3)) ** 3, rng.normal(size=(300, 3))
    rows, centres = as_points(container(A), container(B))
    D = cdist(A, B, "sqeuclidean")
    assert_allclose(rows.nearest(centres), D.min(axis=1), atol=1e-9)
    assert_array_equal(rows.assign(centres)[0], D.argmin(axis=1))
    assert_allclose(largest_squared_distance(rows), pdist(A).max() ** 2)


@given(generators, st.sampled_from([1e-20, 1.0, 1e25]), st.booleans(), st.booleans())
def test_lazy_greedy_equals_plain(rng, scale, is_gaussian, by_cost):
    Z = scale * (rng.integers(4, size=(60, 3)) + 30.0)
    rows, chosen = as_points(Z, Z[: rng.integers(3)])
    weights, costs = rng.integers(1, 3, size=60) * 1.0, rng.integers(1, 4, size=60) * 1.0
    baskets = [Batch(np.arange(60), 20, 0, costs, 30) for _ in range(2)]
    for batch, optimizer in zip(baskets, ("lazy", "plain"), strict=True):
        parts = rows, rows, chosen, weights
        objective = GaussianCoverage(*parts, scale**2) if is_gaussian else EuclideanCoverage(*parts)
        list(Greedy(objective, batch, by_cost).steps(optimizer))
    assert_allclose(baskets[0].gains, baskets[1].gains, rtol=1e-8)
    assert baskets[0].picks == baskets[1].picks
