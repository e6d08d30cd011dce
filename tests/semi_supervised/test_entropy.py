"""The entropy regulariser against its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import entr, rel_entr, softmax
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from skactive.semi_supervised import EntropyRegularizedClassifier
from skactive.semi_supervised._entropy import Objective


def problem(K):
    X, y = make_blobs(40, n_features=3, centers=K, cluster_std=6.0, random_state=0)
    return X / 5, np.where(np.arange(40) < 18, y, -1)


def formula(coef, intercept, X, y, weights, C, weight, balance):
    logits = X @ coef.T + intercept
    p = softmax(np.c_[np.zeros(len(X)), logits] if len(coef) == 1 else logits, axis=1)
    L, U = y >= 0, y < 0
    shares = np.bincount(y[L], weights[L]) / weights[L].sum()
    imbalance = rel_entr(shares, np.average(p[U], axis=0, weights=weights[U])).sum()
    unlabeled = weights[U] @ entr(p[U]).sum(axis=1) + balance * weights[U].sum() * imbalance
    return -weights[L] @ np.log(p[L, y[L]]) + (coef**2).sum() / (2 * C) + weight * unlabeled


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("balance", [0.0, 1.5])
@pytest.mark.parametrize("K", [2, 4])
def test_the_loss_is_the_formula_and_the_gradient_is_its_slope(K, balance, container):
    (X, y), rng = problem(K), np.random.default_rng(0)
    weights, theta = rng.uniform(0.5, 2, len(y)), rng.standard_normal(4 if K == 2 else 4 * K)
    objective = Objective(container(X), y, weights, 2.0, 0.7, balance)
    loss, gradient = objective(theta)
    assert_allclose(loss, formula(*objective.coefficients(theta), X, y, weights, 2.0, 0.7, balance))
    steps = 1e-5 * np.eye(len(theta))
    slopes = [(objective(theta + step)[0] - objective(theta - step)[0]) / 2e-5 for step in steps]
    assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("K", [2, 4])
def test_with_no_unlabelled_rows_or_no_weight_it_is_logistic_regression(K):
    X, y = problem(K)
    expected = LogisticRegression(C=3, tol=1e-9).fit(X[:18], y[:18])
    for model in (
        EntropyRegularizedClassifier(C=3, tol=1e-9).fit(X[:18], y[:18]),
        EntropyRegularizedClassifier(C=3, tol=1e-9, entropy_weight=0).fit(X, y),
    ):
        assert_allclose(model.coef_, expected.coef_, atol=1e-4)
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_the_boundary_moves_into_the_gap():
    X = np.r_[-2.5, 0.9, np.linspace(-3, -0.8, 30), np.linspace(0.8, 3, 30)][:, None]
    y = np.r_[0, 1, np.full(60, -1)]
    assert LogisticRegression().fit(X[:2], y[:2]).predict([[-0.6]]) == 1
    assert EntropyRegularizedClassifier().fit(X, y).predict([[-0.6], [0.6]]).tolist() == [0, 1]


def test_too_few_iterations_warn():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        EntropyRegularizedClassifier(max_iter=1).fit(*problem(4))


@pytest.mark.parametrize(
    "settings", [{"entropy_weight": "high"}, {"balance": -1}, {"C": 0}, {"max_iter": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        EntropyRegularizedClassifier(**settings).fit(*problem(2))


def test_bad_weights_are_refused():
    X, y = problem(2)
    with pytest.raises(ValueError, match="unlabelled ones included"):
        EntropyRegularizedClassifier().fit(X, y, sample_weight=np.ones(18))
    with pytest.raises(ValueError, match="every labelled row is zero"):
        EntropyRegularizedClassifier().fit(X, y, sample_weight=y < 0)
