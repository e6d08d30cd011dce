import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skactive.semi_supervised import AssistedClassifier, FewShotClassifier

X, Y = load_digits(return_X_y=True)
X, TEST, RNG = X / 16, slice(900, None), np.random.default_rng(0)
RANDOM = RNG.integers(10, size=len(Y))
IS_SURE = RNG.random(len(Y)) < 0.7
NOISY = np.where(IS_SURE, Y, RANDOM)
TICKETS = pd.DataFrame(
    {
        "text": ["refund my card", "card charged twice", "the app crashes", "app shows errors"] * 5,
        "guess": ["billing", "billing", "bug", "billing"] * 5,
        "sure": [0.9, 0.8, 0.9, 0.6] * 5,
    }
)
TRUTH = ["billing", "billing", "bug", "bug"] * 5


def assisted(estimator=None, **settings):
    estimator = LogisticRegression() if estimator is None else estimator
    return AssistedClassifier(estimator, **{"guess": 0, **settings})


def first(n):
    return np.where(np.arange(900) < n, Y[:900], -1)


def accuracy(guesses, n_labels, estimator=None):
    table = np.column_stack([guesses, X])
    return assisted(estimator).fit(table[:900], first(n_labels)).score(table[TEST], Y[TEST])


def column(*values):
    return {"guess": list(values), "x": np.zeros((len(values), 1))}


@parametrize_with_checks([assisted()])
@pytest.mark.filterwarnings("ignore:.*name no class")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_with_no_label_it_predicts_the_guesses_and_is_surer_of_the_confident_ones():
    table = np.column_stack([NOISY, 100 * IS_SURE, X])
    model = assisted(confidence=1).fit(table[:900], first(0))
    assert_array_equal(model.predict(table), NOISY)
    sureness = model.predict_proba(table).max(axis=1)
    assert sureness[IS_SURE].min() > sureness[~IS_SURE].max()


@pytest.mark.parametrize("n", [1, 5, 10, 20, 50])
def test_a_few_labels_do_no_harm(n):
    assert accuracy(NOISY, n) >= np.mean(NOISY[TEST] == Y[TEST]) - 0.01


def test_it_beats_both_the_guesses_and_the_estimator():
    plain = LogisticRegression().fit(X[:100], Y[:100]).score(X[TEST], Y[TEST])
    assert accuracy(NOISY, 100) > max(plain, np.mean(NOISY == Y)) + 0.03


def test_it_learns_a_class_that_the_guesser_never_names():
    table = np.column_stack([np.where(Y == 3, 8, Y), X])
    predicted = assisted().fit(table[:900], first(100)).predict(table[TEST])
    assert np.mean(predicted[Y[TEST] == 3] == 3) > 0.7
    assert np.mean(predicted == Y[TEST]) > np.mean(table[TEST, 0] == Y[TEST]) + 0.03


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        RidgeClassifier(),
        KNeighborsClassifier(),
        RandomForestClassifier(30, random_state=0),
    ],
)
def test_random_guesses_cost_nothing(estimator):
    plain = estimator.fit(X[:200], Y[:200]).score(X[TEST], Y[TEST])
    assert accuracy(RANDOM, 200, estimator) > plain - 0.01


def test_a_supervised_step_does_not_make_noise_look_useful():
    rng = np.random.default_rng(0)
    y, noise = np.arange(1060) % 2, rng.normal(size=(1060, 1000))
    table = np.column_stack([np.where(rng.random(1060) < 0.7, y, 1 - y), noise])
    model = assisted(make_pipeline(SelectKBest(k=20), LogisticRegression())).fit(table[:60], y[:60])
    assert model.score(table[60:], y[60:]) > np.mean(table[60:, 0] == y[60:]) - 0.02


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        (["lost_card", "other"], ["Lost-card.", ' "OTHER" ']),
        ([0, 1], [0.0, "1"]),
        (["0", "1"], [0, 1.0]),
        ([False, True], ["false", 1]),
        (["A", "a"], ["A", "a"]),
        (["C", "C++"], ["c", "c++"]),
    ],
)
def test_a_guess_need_not_be_written_exactly(classes, written):
    model = assisted(guess="guess", classes=classes).fit(column(*written), [-1, -1])
    assert model.predict(column(*written)).tolist() == classes


@pytest.mark.parametrize("junk", [None, np.nan, pd.NA, "", "I cannot say", 3.5, ["a"]])
def test_a_missing_guess_and_one_that_is_no_class_count_as_none(junk):
    model = assisted(guess="guess").fit(column("a", "b", junk, junk), ["a", "b", "a", "b"])
    assert model.classes_.tolist() == ["a", "b"]
    assert_allclose(model.predict_proba(column(junk)), model.predict_proba(column(None)))


def test_common_guesses_are_classes_until_the_labels_refute_them():
    rows = column(*["unsure"] * 10, *["a"] * 30, *["b"] * 20, "A.", "As an AI", None)
    model = assisted(guess="guess")
    assert model.fit(rows, [-1] * 63).classes_.tolist() == ["a", "b", "unsure"]
    assert model.fit(rows, [*"abab", *[-1] * 59]).classes_.tolist() == ["a", "b", "unsure"]
    assert model.fit(rows, [*"ababa", *[-1] * 58]).classes_.tolist() == ["a", "b"]


def test_a_rare_second_class_is_known_before_its_first_label():
    rows = column(*["no"] * 99, "yes")
    assert assisted(guess="guess").fit(rows, ["no", *[-1] * 99]).predict(rows)[-1] == "yes"


def test_minus_one_as_a_class():
    rows = column(-1, 0, 1)
    assert assisted(guess="guess").fit(column(-1, 1), [-1, 1]).classes_.tolist() == [-1, 1]
    assert assisted(guess="guess").fit(column(0, 1), [-1, 1]).classes_.tolist() == [0, 1]
    assert assisted(guess="guess").fit(column(2, 1), [-1, 1]).classes_.tolist() == [1, 2]
    model = assisted(guess="guess", classes=[-1, 0, 1]).fit(rows, [-1, 0, 1])
    assert model.predict(rows).tolist() == [-1, 0, 1]
    assert model.score(rows, [-1, -1, 1]) == 2 / 3
    assert assisted(guess="guess").fit(rows, [-1, None, 1]).classes_.tolist() == [-1, 0, 1]
    with pytest.raises(ValueError, match="Pass `classes`"):
        assisted(guess="guess").fit(rows, [-1, 0, 1])


def test_guesses_that_name_no_class_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="like 'positive', and the classes like 'neg'"):
        assisted(guess="guess").fit(column("pos", "positive", "no"), ["pos", "pos", "neg"])


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        lambda frame: frame.to_dict("list"),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(TfidfVectorizer(), LogisticRegression()),
        GridSearchCV(
            make_pipeline(TfidfVectorizer(), LogisticRegression()),
            {"logisticregression__C": [1]},
            cv=2,
        ),
        FewShotClassifier(TfidfVectorizer()),
    ],
)
def test_a_vectoriser_gets_the_column_of_texts(estimator, container):
    model = assisted(estimator, guess="guess", confidence="sure").fit(container(TICKETS), TRUTH)
    assert model.predict(container(TICKETS)).tolist() == TRUTH


def test_the_estimator_gets_the_other_columns_by_name():
    columns = make_column_transformer((TfidfVectorizer(), "text"), remainder="passthrough")
    model = assisted(make_pipeline(columns, LogisticRegression()), guess="guess", confidence=-1)
    model.fit(TICKETS, TRUTH)
    assert model.estimator_[-1].n_features_in_ == 10  # the words, and no guess
    with pytest.raises(ValueError, match="feature names"):
        model.predict(TICKETS[["guess", "text", "sure"]])


def test_a_search_reaches_the_estimator():
    model = assisted(make_pipeline(StandardScaler(), KNeighborsClassifier()))
    grid = {"estimator__kneighborsclassifier__n_neighbors": [60, 1]}
    search = GridSearchCV(model, grid, cv=2).fit(np.column_stack([RANDOM, X])[:200], Y[:200])
    assert search.best_estimator_.estimator_[-1].n_neighbors == 1


def test_a_row_of_weight_zero_teaches_nothing():
    rows, y = column(*"ab" * 20), list("ba" * 15 + "ab" * 5)
    model = assisted(guess="guess")
    assert model.fit(rows, y).predict(column("a")) == ["b"]
    assert model.fit(rows, y, sample_weight=[0] * 30 + [1] * 10).predict(column("a")) == ["a"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"guess": "gues"}, "Did you mean 'guess'"),
        (
            {"guess": "guess", "estimator": make_pipeline(TfidfVectorizer(), RidgeClassifier())},
            "'sure'",
        ),
        ({"guess": 3}, "has 3 feature"),
        ({"guess": TICKETS["guess"]}, "Put its values into X"),
        ({"guess": "guess", "confidence": "guess"}, "both name"),
        ({"guess": "guess", "confidence": "text"}, "must hold numbers"),
        ({"guess": "guess", "classes": ["billing", "other"]}, "'bug' at position 2 is not in"),
        ({"guess": "guess", "estimator": Ridge()}, "must be a classifier"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        assisted(**settings).fit(TICKETS, TRUTH)
