import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skactive.semi_supervised import FewShotClassifier
from skactive.semi_supervised._self_training import smooth

X, Y = load_digits(return_X_y=True)
ORDER = np.append(np.arange(10), 10 + np.random.default_rng(0).permutation(len(Y) - 10))
X, Y = X[ORDER], Y[ORDER]
X, X_TEST, Y, Y_TEST = X[:900], X[900:], Y[:900], Y[900:]
EXAMPLES = {digit: X[digit] for digit in range(10)}  # the first ten rows are 0 to 9
TEXTS = ["refund my card", "card charged twice", "the app crashes", "app shows an error"]
NAMES = {"billing": "a refund or a charge", "bug": ["it crashes", "an error"]}


def first(n, y=Y):
    return np.where(np.arange(len(y)) < n, y, -1)


def accuracy(descriptions, n_labels):
    return (
        FewShotClassifier(descriptions=descriptions).fit(X, first(n_labels)).score(X_TEST, Y_TEST)
    )


def test_the_pool_improves_on_the_descriptions_alone():
    alone = FewShotClassifier(descriptions=EXAMPLES).fit([], []).score(X_TEST, Y_TEST)
    assert alone > 0.5
    assert accuracy(EXAMPLES, 0) > alone + 0.08


@pytest.mark.parametrize("n", [10, 20])
def test_the_pool_improves_on_logistic_regression(n):
    plain = LogisticRegression(max_iter=1000).fit(X[:n], Y[:n]).score(X_TEST, Y_TEST)
    assert accuracy(None, n) > plain + 0.05


def test_labels_overrule_misleading_descriptions():
    swapped = {digit: X[(digit + 1) % 10] for digit in range(10)}
    assert accuracy(swapped, 0) < 0.2
    assert accuracy(swapped, 100) > accuracy(None, 100) - 0.01


def test_only_the_misleading_descriptions_lose_their_weight():
    means = {digit: X[digit == Y].mean(axis=0) for digit in range(10)}
    model = FewShotClassifier(descriptions=means | {0: means[1], 1: means[0]})
    assert set(model.fit(X, first(0)).description_weights_.values()) == {1.0}
    weights = model.fit(X, first(100)).description_weights_
    assert max(weights[0], weights[1]) < 0.1
    assert min(weights[digit] for digit in range(2, 10)) > 0.9


def test_with_some_labels_a_rare_class_does_not_swallow_a_common_one():
    kept = np.flatnonzero((Y == 3) | ((Y == 8) & (np.arange(900) < 60)))
    model = FewShotClassifier(descriptions={3: X[3], 8: X[8]}).fit(X[kept], first(30, Y[kept]))
    assert model.score(X[kept], Y[kept]) > 0.95


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
@pytest.mark.parametrize("encoder", [TfidfVectorizer(), HashingVectorizer()])
def test_texts_with_no_label(encoder, container):
    model = FewShotClassifier(encoder, descriptions=NAMES).fit(container(TEXTS), [-1] * 4)
    assert model.predict(container(["a refund", "it crashes"])).tolist() == ["billing", "bug"]
    assert not hasattr(encoder, "vocabulary_")
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(TEXTS), model.predict(TEXTS))


@pytest.mark.parametrize(
    ("encoder", "pool"),
    [
        (FrozenEstimator(TfidfVectorizer().fit([*TEXTS, "a refund"])), TEXTS),
        (make_column_transformer((TfidfVectorizer(), "text")), pd.DataFrame({"text": TEXTS})),
        (make_column_transformer((TfidfVectorizer(), "text")), pl.DataFrame({"text": TEXTS})),
        (
            make_pipeline(FunctionTransformer(lambda texts: texts.str.lower()), TfidfVectorizer()),
            pd.Series(TEXTS, index=[9, 9, 0, 3]).str.upper(),
        ),
    ],
)
def test_texts_reach_the_encoder_in_the_container_of_the_rows(encoder, pool):
    model = FewShotClassifier(encoder, descriptions=NAMES).fit(pool, [-1] * 4)
    assert model.predict(pool)[[0, 2]].tolist() == ["billing", "bug"]


def test_example_rows_are_aligned_by_name():
    frame = pd.DataFrame(X).add_prefix("x")
    examples = {digit: frame.iloc[[digit], ::-1] for digit in range(9)} | {9: frame.iloc[9, ::-1]}
    model = FewShotClassifier(descriptions=examples).fit(frame, first(0))
    expected = FewShotClassifier(descriptions=EXAMPLES).fit(X, first(0))
    assert_array_equal(model.predict(frame), expected.predict(X))


@pytest.mark.parametrize("wild", [-999, 1e12])
def test_one_wild_row_does_no_harm(wild):
    model = FewShotClassifier().fit(np.vstack([X, np.full(64, wild)]), [*first(50), -1])
    assert model.score(X_TEST, Y_TEST) > accuracy(None, 50) - 0.01


def test_class_names_describe_themselves():
    model = FewShotClassifier(TfidfVectorizer(), descriptions=["lost_card", "app_error"])
    assert model.fit([], []).predict(["my card", "the app"]).tolist() == ["lost_card", "app_error"]


def test_a_class_with_no_description_can_be_labelled():
    model = FewShotClassifier(TfidfVectorizer(), descriptions=NAMES)
    model.fit([*TEXTS, "thank you"], [-1, -1, -1, -1, "praise"])
    assert model.predict(["thank you", "a refund"]).tolist() == ["praise", "billing"]


def test_every_form_of_one_description_gives_one_model():
    forms = [X[0], X[0].tolist(), [X[0]], X[:1], sparse.csr_array(X[:1]), pd.Series(X[0])]
    found = [
        FewShotClassifier(descriptions={0: form, 1: X[1]}).fit(X[:60], first(0)[:60])
        for form in forms
    ]
    for model in found[1:]:
        assert_allclose(model.predict_proba(X_TEST), found[0].predict_proba(X_TEST), atol=0.02)


def test_wide_sparse_vectors():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    words = rng.integers(1500, size=(400, 20))
    words[:, :6] = rng.integers(10, size=(400, 6)) + 10 * y[:, None]
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    model = FewShotClassifier(TfidfVectorizer(), descriptions={0: "w0 w1", 1: "w10 w11"})
    assert model.fit(texts, [-1] * 400).score(texts, y) > 0.95


def test_the_order_of_the_rows_and_a_pools_copy_of_a_labelled_row_change_nothing():
    expected = FewShotClassifier().fit(X[:200], first(30)[:200]).predict_proba(X_TEST)
    rows, y = np.vstack([X[:200], X[:30]])[::-1], np.append(first(30)[:200], [-1] * 30)[::-1]
    assert_allclose(FewShotClassifier().fit(rows, y).predict_proba(X_TEST), expected)


def test_a_search_over_descriptions():
    grid = {"descriptions": [{0: X[1], 1: X[0]}, {0: X[0], 1: X[1]}]}
    rows = np.flatnonzero(Y < 2)[2:]
    y = np.where(np.arange(len(rows)) < 6, Y[rows], -1)
    search = GridSearchCV(FewShotClassifier(), grid, cv=[(np.arange(6, len(rows)), np.arange(6))])
    assert search.fit(X[rows], y).cv_results_["mean_test_score"].tolist() == [0, 1]


def test_smoothing_equals_the_sum_written_out():
    Z = np.random.default_rng(0).normal(size=(120, 5))
    Z /= np.linalg.norm(Z, axis=1, keepdims=True)
    cosines, links = Z @ Z.T - 9 * np.eye(120), np.zeros((120, 120))
    for row in range(120):
        nearest = np.argsort(cosines[row])[-10:]
        links[row, nearest] = cosines[row, nearest] ** 3
    walk = (links + links.T) / (links + links.T).sum(axis=1, keepdims=True)
    powers = [np.linalg.matrix_power(0.75 * walk, step) for step in range(9)]
    mixed = (0.25 * sum(powers[:8]) + powers[8]) @ Z
    assert_allclose(smooth(Z, np.arange(120)), mixed / np.linalg.norm(mixed, axis=1)[:, None])


@pytest.mark.parametrize(
    ("model", "rows", "y", "message"),
    [
        (FewShotClassifier(descriptions=NAMES), X, first(0), "no encoder"),
        (FewShotClassifier(descriptions={0: X[0], 1: X[1]}), X[:, :9], first(0), "64 features"),
        (FewShotClassifier(descriptions={"a": X[0], "b": X[1]}), X, first(9), "all strings or all"),
        (FewShotClassifier(descriptions={-1: X[0], 1: X[1]}), X, first(0), "called -1"),
        (FewShotClassifier(descriptions={0: X[0]}), X, first(0), "two classes"),
        (FewShotClassifier(descriptions={0: X[0], 1: []}), X, first(0), "of 1 is empty"),
        (FewShotClassifier(descriptions={"a": " ", "b": None}), X, first(0), "of 'a' is empty"),
        (FewShotClassifier(descriptions="billing"), X, first(0), "must be a dict"),
        (FewShotClassifier(descriptions={"A": X[0], "B": X[1]}), X[:2], ["a", -1], "Write both"),
        (FewShotClassifier(TfidfVectorizer(), descriptions=EXAMPLES), TEXTS, [-1] * 4, "The descr"),
        (
            FewShotClassifier(
                make_column_transformer((TfidfVectorizer(), "a")), descriptions=NAMES
            ),
            pd.DataFrame({"a": TEXTS, "b": 0}),
            [-1] * 4,
            "has the columns",
        ),
        (FewShotClassifier(), TEXTS, [0, 0, 1, 1], "Pass an encoder"),
        (
            FewShotClassifier(TfidfVectorizer(), descriptions=NAMES),
            pd.DataFrame({"text": TEXTS}),
            [-1] * 4,
            "is a table",
        ),
        (
            make_pipeline(TfidfVectorizer(), FewShotClassifier(descriptions=NAMES)),
            TEXTS,
            [-1] * 4,
            "not before it in a Pipeline",
        ),
    ],
)
def test_bad_input(model, rows, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(rows, y)
