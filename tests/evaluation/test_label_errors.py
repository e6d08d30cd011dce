import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skactive import ActiveLearner, ActivePipeline
from skactive._learner.base import trainer_of
from skactive.evaluation import find_label_errors
from skactive.evaluation._label_errors import rank_labels
from skactive.evaluation._neighbors import _RIDGE, left_out_predictions, neighbor_predictions

NAMES = np.array(["ant", "bee", "cat"])
WRONG = [3, 40, 77]
X, TRUTH = make_blobs(90, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
CODES = np.where(np.isin(np.arange(90), WRONG), (TRUTH + 1) % 3, TRUTH)
Y = NAMES[CODES]


class OnlyPredict(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_, self.classes_ = GaussianNB().fit(X, y), np.unique(y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def assert_found(order, wrong=WRONG):
    assert_array_equal(np.sort(order), np.arange(len(order)))
    assert set(order[: len(wrong)]) == set(wrong)


def ranked(estimator, X, y):
    return rank_labels(trainer_of(ActiveLearner(estimator, "random", random_state=0).teach(X, y)))


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        RandomForestClassifier(5),
        SVC(),
        OnlyPredict(),
        DummyClassifier(),
        GaussianNB().fit(X[:, :1], TRUTH == 0),
        make_pipeline(SelectKBest(k=2), GaussianNB()),
        GridSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=2),
        FrozenEstimator(make_pipeline(StandardScaler(), GaussianNB()).fit(X, NAMES[TRUTH])),
        ActiveLearner(GaussianNB(), budget=5, classes=[*NAMES, "dog"]),
        ActivePipeline([("scale", StandardScaler()), ("learner", ActiveLearner(GaussianNB()))]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_finds_the_errors_and_is_left_as_it_was(estimator):
    before = pickle.dumps(estimator)
    assert_found(find_label_errors(estimator, X, Y))
    assert pickle.dumps(estimator) == before


def test_a_net():
    skorch, torch = pytest.importorskip("skorch"), pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Softmax(dim=1))
    net = skorch.NeuralNetClassifier(module, max_epochs=3, lr=0.1, train_split=None, verbose=0)
    assert_found(find_label_errors(net, X, Y))
    options = {"max_epochs": 1, "train_split": None, "verbose": 0}
    plain = skorch.NeuralNet(torch.nn.Linear(2, 3), torch.nn.CrossEntropyLoss, **options)
    with pytest.raises(ValueError, match="such as NeuralNetClassifier"):
        find_label_errors(plain, X, CODES)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TfidfVectorizer(), LogisticRegression()),
        make_pipeline(HashingVectorizer(n_features=2**12), KNeighborsClassifier()),
        OneVsRestClassifier(make_pipeline(TfidfVectorizer(), RidgeClassifier())),  # no features
    ],
)
def test_texts(model):
    texts = [f"the {NAMES[k]} number w{i % 7}" for i, k in enumerate(TRUTH)]
    assert_found(find_label_errors(model, texts, list(Y)))


def test_sparse_rows_and_a_frame_with_strings_and_gaps():
    assert_found(find_label_errors(RidgeClassifier(), sparse.coo_matrix(X), Y))
    frame = pd.DataFrame({"a": X[:, 0], "kind": NAMES[TRUTH]}, index=np.arange(90)[::-1])
    frame.iloc[::9, 0] = np.nan
    steps = make_column_transformer((SimpleImputer(), ["a"]), (OneHotEncoder(), ["kind"]))
    labels = pd.Series(Y, index=frame.index, dtype="category")
    assert_found(find_label_errors(make_pipeline(steps, RidgeClassifier()), frame, labels))
    gaps = np.c_[X, frame["a"]]
    assert_found(find_label_errors(DecisionTreeClassifier(max_depth=2), gaps, Y))


def test_scores_follow_the_order_and_the_alternative_is_the_true_class():
    order, scores = find_label_errors(GaussianNB(), X, Y, return_scores=True)
    assert (np.diff(scores) <= 0).all()
    assert scores[2] > 0.9 > 0.1 > scores[3]
    suspects = ranked(GaussianNB(), X, Y)
    assert_array_equal(suspects.scores[order], scores)
    assert_array_equal(suspects.alternatives[WRONG], NAMES[TRUTH[WRONG]])
    assert (suspects.alternatives != Y).all()


def test_the_same_input_gives_the_same_ranking():
    def run(**options):
        return find_label_errors(ActiveLearner(RandomForestClassifier(2)), X, Y, **options)

    assert_array_equal(run(), run())
    assert (run() != run(random_state=1)).any()


def test_a_taught_learner_is_ranked_with_its_weights_and_left_stale():
    def run(weights):
        learner = ActiveLearner(GaussianNB(), refit="lazy", min_labels=200)
        order = find_label_errors(learner.teach(X, Y, sample_weight=weights))
        assert trainer_of(learner).is_stale
        return order

    assert_array_equal(run(np.ones(90)), find_label_errors(GaussianNB(), X, Y))
    assert (run(np.ones(90)) != run(1 + 9 * (X[:, 0] > 0))).any()
    steps = [("scale", StandardScaler()), ("learner", ActiveLearner(GaussianNB()))]
    assert_found(find_label_errors(ActivePipeline(steps).teach(X, Y)))


def test_steps_do_not_run_for_each_fold():
    seen = []
    step = FunctionTransformer(lambda rows: seen.append(len(rows)) or rows)
    find_label_errors(make_pipeline(step, StandardScaler(), GaussianNB()), X, Y)
    assert sum(seen) < 3 * len(X)


def test_a_supervised_step_does_not_vouch_for_the_labels_that_it_saw():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(60, 2000)), np.arange(60) % 2
    model = make_pipeline(SelectKBest(k=30), GaussianNB())
    assert np.median(find_label_errors(model, noise, y, return_scores=True)[1]) > 0.05


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(), SVC()])
def test_tiny_classes_are_suspect_only_inside_another_class(model):
    rows = np.r_[X, [[9, 9], [-7, -7], [-7, -6], [8, 0]]]
    order = find_label_errors(model, rows, [*Y, "dog", "eel", "eel", "bea"])
    assert_found(order, [*WRONG, 93])


def test_of_duplicates_that_conflict_the_wrong_one_comes_first():
    rows, y = np.r_[X, X[WRONG]], NAMES[np.r_[TRUTH, CODES[WRONG]]]
    assert_found(find_label_errors(DecisionTreeClassifier(), rows, y), [90, 91, 92])


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
def test_very_few_or_identical_rows(model, y):
    for rows in (X[: len(y)], np.ones((len(y), 2))):
        order, scores = find_label_errors(model, rows, y, return_scores=True)
        assert sorted(order) == list(range(len(y)))
        assert ((scores >= 0) & (scores <= 1)).all()


def test_a_frozen_model_may_know_other_classes():
    frozen, kept = FrozenEstimator(GaussianNB().fit(X, NAMES[TRUTH])), TRUTH != 2
    rows, y = np.r_[[[0, 8]], X[kept]], np.r_[["ant"], NAMES[TRUTH[kept]]]
    suspects = ranked(frozen, rows, y)
    assert suspects.order[0] == 0
    assert suspects.alternatives[0] == "cat"


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(GaussianNB()),
        MultiOutputClassifier(GaussianNB()),
        KNeighborsClassifier(),
        RidgeClassifier(),
    ],
)
def test_tags(model):
    tags = np.eye(3, dtype=int)[TRUTH]
    given = tags.copy()
    given[WRONG, [0, 1, 2]] ^= 1
    suspects = ranked(model, X, given)
    assert_found(suspects.order)
    assert_array_equal(suspects.alternatives[WRONG], tags[WRONG])


def test_each_output_keeps_to_its_own_classes():
    y = np.c_[Y, np.where(TRUTH == 0, "yes", "no"), ["same"] * 90]
    suspects = ranked(KNeighborsClassifier(), X, y)
    assert_found(suspects.order)
    assert all(set(new) <= set(old) for new, old in zip(suspects.alternatives.T, y.T, strict=True))


def test_numbers_where_one_huge_error_spoils_the_model():
    truth = X @ [1.0, 2.0] + np.random.default_rng(0).normal(0, 0.1, 90)
    y = truth.copy()
    y[WRONG] += [1e6, 12, -12]
    suspects = ranked(Ridge(), X, y)
    assert_found(suspects.order)
    assert_allclose(suspects.alternatives[WRONG], truth[WRONG], atol=3)
    assert_found(find_label_errors(Ridge(), X, np.c_[1e4 * truth, y]))


@pytest.mark.parametrize("strategy", ["random", "margin"])
def test_it_beats_plain_cross_validation_on_digits(strategy):
    pool, truth = load_digits(return_X_y=True)
    rng, pool = np.random.default_rng(0), pool / 16
    is_wrong = rng.random(len(truth)) < 0.2
    y = np.where(is_wrong, (truth + 1) % 10, truth)
    learner, rows = ActiveLearner(LogisticRegression(tol=1e-2), strategy, random_state=0), []
    for _ in range(6):
        picks = learner.query(pool, 50, labeled=rows)
        learner.teach(pool[picks], y[picks])
        rows += list(picks)
    order, scores = find_label_errors(learner, return_scores=True)
    p = cross_val_predict(learner.estimator, pool[rows], y[rows], method="predict_proba")
    plain, is_wrong = np.argsort(p[np.arange(300), y[rows]]), is_wrong[rows]
    assert is_wrong[order[: is_wrong.sum()]].sum() > is_wrong[plain[: is_wrong.sum()]].sum()
    assert scores.sum() == pytest.approx(is_wrong.sum(), rel=0.3)


def test_many_labels():
    rows, y = make_blobs(6000, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    y[::100] = (y[::100] + 1) % 3
    assert_found(find_label_errors(DummyClassifier(), rows, y), range(0, 6000, 100))


def test_the_closed_form_equals_a_refit_without_each_row():
    kernel, targets, asked = laplacian_kernel(X[:30]), np.eye(3)[CODES[:30]], X[:30, 0] > 1
    slow = []
    for row in np.flatnonzero(asked):
        rest = np.delete(np.arange(30), row)
        model = KernelRidge(_RIDGE, kernel="precomputed").fit(kernel[rest][:, rest], targets[rest])
        slow.append(model.predict(kernel[[row]][:, rest])[0])
    assert_allclose(left_out_predictions(kernel, targets, asked), slow, atol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("block_size", [30, 90])
def test_a_label_has_no_say_in_its_own_prediction(container, block_size):
    before, after = (
        neighbor_predictions(container(X), np.eye(3)[codes], block_size, seed=0)
        for codes in (TRUTH, np.r_[(TRUTH[0] + 1) % 3, TRUTH[1:]])
    )
    assert_allclose(before[0], after[0], atol=1e-6)
    assert np.mean(before.argmax(axis=1) == TRUTH) > 0.95


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((GaussianNB(),), TypeError, "needs both X and y"),
        ((ActiveLearner(GaussianNB()), X), TypeError, "needs both X and y"),
        ((ActiveLearner(GaussianNB()),), ValueError, "it has no labels"),
        ((GaussianNB(), X, ["a"] * 90), ValueError, "all of one class"),
        ((GaussianNB(), X, Y[1:]), ValueError, "90 rows and 89 labels"),
        ((GaussianNB(), X, [None, *Y[1:]]), ValueError, "missing label"),
        ((GaussianNB(), X, X[:, 0]), ValueError, "Use a regressor"),
        ((GaussianNB, X, Y), TypeError, "must be an instance"),
        ((StandardScaler(), X, Y), TypeError, "a classifier or a regressor"),
        ((FrozenEstimator(GaussianNB().fit(X, TRUTH)), X, Y), ValueError, "the model's names"),
        (
            (CalibratedClassifierCV(GaussianNB(), cv=2), X, ["dog", "dog", *Y[2:]]),
            ValueError,
            "Leave out the smallest classes",
        ),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        find_label_errors(*arguments)
