"""What the semi-supervised classifiers promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from skactive.semi_supervised import (
    CoTrainingClassifier,
    EntropyRegularizedClassifier,
    FewShotClassifier,
)

MODELS = [
    CoTrainingClassifier(n_rounds=2, random_state=0),
    EntropyRegularizedClassifier(),
    FewShotClassifier(),
]
X, Y = make_blobs(90, n_features=4, centers=3, cluster_std=2.0, random_state=0)
FEW = np.where(np.arange(90) < 20, Y, -1)
NAMES = np.array(["billing", "bug", "praise", -1], dtype=object)


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


@parametrize_with_checks(MODELS)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ == "check_classifiers_classes":  # which takes -1 for a class
        with pytest.raises(ValueError, match="rename a class that is called -1"):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
def test_other_containers_give_the_same_model(model, container):
    expected = clone(model).fit(X, FEW).predict_proba(X)
    assert_allclose(model.fit(container(X), FEW).predict_proba(container(X)), expected, atol=0.01)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_column_names(model, library):
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcd", X.T, strict=True)))
    expected = clone(model).fit(X, FEW).predict_proba(X)
    assert_allclose(model.fit(frame, FEW).predict_proba(frame), expected, atol=0.01)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize("column", [np.asarray, list, pd.Series])
def test_strings_with_minus_one(model, column):
    expected = NAMES[clone(model).fit(X, FEW).predict(X)]
    assert_array_equal(model.fit(X, column(NAMES[FEW])).predict(X), expected)
    assert model.classes_.tolist() == ["billing", "bug", "praise"]


@pytest.mark.parametrize("classes", [[False, True], [-2, 7], [0.0, 1.0]])
def test_classes_in_an_object_array_keep_their_type(model, classes):
    y = np.array([*classes, -1], dtype=object)[np.minimum(FEW, 1)]
    assert repr(model.fit(X, y).classes_.tolist()) == repr(classes)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (NAMES[FEW].astype(str), "dtype=object"),
        (np.full(90, -1), "0 classes"),
        (np.where(FEW == 0, 0, -1), "1 class"),
        ([None, *FEW[1:].tolist()], "None at position 0"),
        (["bug", *FEW[1:].tolist()], "mixes strings with numbers"),
        (FEW[:20], "inconsistent numbers of samples"),
    ],
)
def test_bad_labels_are_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_scores_ignore_unlabelled_rows(model):
    assert model.fit(X, FEW).score(X, FEW) == model.score(X[:20], Y[:20])
    assert cross_val_score(model, X, FEW, cv=KFold(2, shuffle=True, random_state=0)).mean() > 0.6
    with pytest.raises(ValueError, match="Score on labelled rows"):
        model.score(X[20:], FEW[20:])


def test_no_unlabelled_rows_are_needed(model):
    assert model.fit(X, Y).score(X, Y) > 0.9


def test_unlabelled_rows_help_where_both_assumptions_hold(model):
    gains = []
    for seed in range(4):
        rng, y = np.random.default_rng(seed), np.arange(600) % 2
        rows = rng.standard_normal((600, 30))
        rows[:, [0, -1]] += 2.5 * y[:, None] - 1.25
        base = LogisticRegression().fit(rows[:10], y[:10])
        model.fit(rows[:300], np.where(np.arange(300) < 10, y[:300], -1))
        gains.append(model.score(rows[300:], y[300:]) - base.score(rows[300:], y[300:]))
    assert np.mean(gains) > 0.03
