"""ScreeningClassifier: its features, the forms of X that it takes, and how it ranks."""

import pickle
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from skactive import ActiveLearner, Campaign
from skactive.semi_supervised import ScreeningClassifier
from skactive.semi_supervised._screening import _Terms
from skactive.strategies import RareClass


def papers(n=150):
    rng, y = np.random.default_rng(0), (np.arange(n) % 10 == 0).astype(int)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 7)) for _ in range(200)]
    topic = [["imaging", "genetics", "history"], ["chelation", "chelating", "chelators"]]
    titles = [f"{rng.choice(topic[label])} {rng.choice(words)}" for label in y]
    abstracts = [" ".join([*rng.choice(words, 8), rng.choice(topic[label])]) for label in y]
    abstracts[3::7] = [None] * len(abstracts[3::7])
    return {"title": titles, "abstract": abstracts}, y


COLUMNS, Y = papers()
TEXTS = [" ".join(filter(None, row)) for row in zip(*COLUMNS.values(), strict=True)]
FEW = np.where(np.arange(150) < 12, Y, -1)


def probabilities(X, y=FEW, label=1):
    return ScreeningClassifier(label).fit(X, y).predict_proba(X)


@parametrize_with_checks([ScreeningClassifier(1)])
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ == "check_classifiers_classes":  # whose classes are strings
        with pytest.raises(ValueError, match="Give the class as it is taught"):
            check(estimator)
    else:
        check(estimator)


def test_hashed_terms_equal_plain_tf_idf():
    def stems(text):
        own = [word[:6] for word in re.findall(r"\w\w+", text)]
        return [*own, *map(" ".join, pairwise(own))]

    texts, settings = TEXTS[:12] + TEXTS[:1] * 2, {"sublinear_tf": True}
    texts[0] += " " + texts[0]
    words = TfidfVectorizer(analyzer=stems, **settings).fit_transform(texts)
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), **settings).fit_transform(texts)
    Z = _Terms().fit_transform(np.array(texts, dtype=object), None)
    expected = (2 * words @ words.T + grams @ grams.T) / 3
    assert_allclose((Z @ Z.T).toarray(), expected.toarray(), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.array(TEXTS),
        lambda: pd.Series(TEXTS),
        lambda: COLUMNS,
        lambda: pd.DataFrame(COLUMNS).assign(empty=np.nan),
        lambda: pd.DataFrame(COLUMNS, dtype="string"),
        lambda: pd.DataFrame(COLUMNS).to_numpy(),
        lambda: pytest.importorskip("polars").DataFrame(COLUMNS),
    ],
)
def test_every_form_of_the_texts_gives_the_same_model(make):
    assert_allclose(probabilities(make()), probabilities(TEXTS))


def test_empty_texts_get_a_score():
    model = pickle.loads(pickle.dumps(ScreeningClassifier(1).fit(TEXTS, FEW)))
    assert_array_equal(model.predict([None, "", "?", np.nan, TEXTS[0]]), [0, 0, 0, 0, 1])
    assert_allclose(probabilities(["", "?"], [0, 1]), 0.5)


def test_texts_and_numbers_do_not_mix():
    with pytest.raises(ValueError, match="column 'year' holds 2020"):
        probabilities(pd.DataFrame(COLUMNS).assign(year=2020))
    with pytest.raises(ValueError, match="fitted on texts"):
        ScreeningClassifier(1).fit(TEXTS, FEW).predict(np.ones((2, 2)))


def test_the_label_decides_which_class_is_sought():
    names = np.array(["out", "in", -1], dtype=object)[FEW]
    names[1] = "maybe"
    assert_allclose(probabilities(TEXTS, names, "in")[:, 0], probabilities(TEXTS)[:, 1])


def test_as_many_labelled_rows_are_predicted_relevant_as_are():
    assert ScreeningClassifier(1).fit(TEXTS, Y).predict(TEXTS).sum() == Y.sum()


def test_a_loop_and_a_simulation_read_the_relevant_rows_first():
    frame, labeled = pd.DataFrame(COLUMNS), [0, 1]
    learner = ActiveLearner(ScreeningClassifier(1), RareClass(1), batch_size=5, random_state=0)
    learner.teach(frame.iloc[labeled], Y[labeled])
    for _ in range(3):
        picks = learner.query(frame, labeled=labeled)
        learner.teach(frame.iloc[picks], Y[picks])
        labeled.extend(picks)
    assert Y[labeled].sum() == Y.sum()
    assert_array_equal(
        learner.set_params(budget=15).fit(frame, Y, labeled=[0, 1]).queried_, labeled[2:]
    )


def test_a_campaign_starts_cold_on_a_frame(tmp_path):
    learner = ActiveLearner(ScreeningClassifier(1), RareClass(1), random_state=0)
    campaign, read = Campaign(tmp_path / "review.db", learner, pd.DataFrame(COLUMNS)), []
    for _ in range(5):
        ids = campaign.query(10)
        campaign.teach(ids, Y[ids])
        read.extend(ids)
    assert Y[read].sum() == Y.sum()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_numbers_are_ranked_whatever_their_scale(form):
    X, y = make_blobs([190, 10], centers=[[0] * 4, [3] * 4], random_state=0)
    few = np.where(np.isin(np.arange(200), [y.argmin(), y.argmax()]), y, -1)
    scores = probabilities(form(X), few)[:, 1]
    assert y[np.argsort(-scores)[:12]].sum() == 10
    assert_allclose(probabilities(form(1000 * X), few)[:, 1], scores)


def test_a_learner_waits_for_the_class_but_not_for_a_misspelt_one():
    learner = ActiveLearner(ScreeningClassifier("yes"), RareClass("yes"))
    assert "no label of class 'yes'" in learner.teach(TEXTS[:2], ["no", "maybe"]).cold_start
    with pytest.raises(ValueError, match="Did you mean the class 'Yes'"):
        learner.teach(TEXTS[2:3], ["Yes"])
