"""A stock net takes the rows and labels that scikit-learn's models take."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier
from skorch.callbacks import EpochScoring, InputShapeSetter
from skorch.dataset import Dataset
from skorch.helper import SliceDict
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from skactive import ActiveLearner
from tests.nn.nets import MLP, QUICK, binary, blobs, built, classifier, plane, regressor

X, y = blobs()
NAMES = np.array(["pear", "apple", "fig"])


def read_only(X):
    X = X.astype(np.float32)
    X.flags.writeable = False
    return X


CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "list": np.ndarray.tolist,
    "list of tensors": lambda X: list(torch.tensor(X)),
    "tensor": torch.tensor,
    "tensor with a gradient": lambda X: torch.tensor(X, requires_grad=True),
    "sparse": sparse.csr_array,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1]),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcd")),
    "dict": lambda X: {"X": X},
    "SliceDict": lambda X: SliceDict(X=X),
}


def simulated(net, X, y, strategy="badge", **settings):
    return ActiveLearner(net, strategy, budget=30, random_state=0, **settings).fit(X, y)


@pytest.fixture(scope="module")
def on_array():
    return simulated(classifier(), X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_picks_and_model_of_an_array(container, on_array):
    rows = CONTAINERS[container](X)
    learner = simulated(classifier(), rows, y)
    assert_array_equal(learner.queried_, on_array.queried_)
    assert_allclose(learner.predict_proba(rows), on_array.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [NAMES[y], y.astype(np.int32), y + 1, 10.0 * y - 10, pd.Series(NAMES[y], dtype="category")],
    ids=["strings", "int32", "from one", "floats", "categories"],
)
def test_labels_come_back_as_they_were_given(labels):
    learner = ActiveLearner(classifier(), random_state=0).fit(X, labels)
    assert_array_equal(learner.classes_, np.unique(labels))
    assert (learner.predict(X) == labels).mean() > 0.9
    assert_array_equal(learner.classes_[learner.predict_proba(X).argmax(1)], learner.predict(X))


@pytest.mark.parametrize("labels", [torch.tensor(y), list(torch.tensor(y))])
def test_labels_may_be_tensors(labels):
    learner = ActiveLearner(classifier(), random_state=0).teach(X, labels)
    assert_array_equal(learner.y_, y)
    assert learner.score(X, torch.tensor(y)) > 0.9


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [-1, 1]])
def test_a_binary_net_takes_any_two_labels_and_keeps_its_threshold(classes):
    X, y = blobs(n_classes=2)
    labels = np.array(classes)[y]
    assert simulated(binary(), X, labels).score(X, labels) > 0.9
    assert set(simulated(binary(threshold=1.0), X, labels).predict(X)) == {classes[0]}


@pytest.mark.filterwarnings("error")  # torch warns when a loss broadcasts
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_regressor_takes_flat_or_column_targets(shape):
    X, y = plane()
    learner = simulated(regressor(max_epochs=40), X, y.reshape(shape), "variance_reduction")
    assert learner.predict(X).shape == y.shape
    assert learner.score(X, y) > 0.8
    assert not hasattr(learner, "predict_proba")


def test_outputs_that_do_not_match_the_targets_are_refused():
    with pytest.raises(ValueError, match=r"outputs of shape \(2,\).*targets have shape \(\)"):
        ActiveLearner(regressor(module__n_outputs=2)).fit(*plane())


def test_images_may_be_bytes():
    images = np.random.default_rng(0).integers(4, size=(60, 1, 4, 4), dtype=np.uint8)
    module = built(lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 3)))
    net = classifier(module, lr=0.01)
    expected = simulated(net, images.astype(float), y).predict_proba(images.astype(float))
    assert_allclose(simulated(net, images, y).predict_proba(images), expected, atol=1e-6)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mlp = nn.Embedding(3, 2), MLP(n_inputs=6)

    def forward(self, tokens, numbers):
        return self.mlp(torch.cat([self.words(tokens).mean(dim=1), numbers], dim=1))


@pytest.mark.parametrize("strategy", ["auto", "core_set", "variance_reduction", "learning_loss"])
def test_a_dict_may_mix_tokens_with_numbers(strategy):
    rows = {"tokens": torch.tensor(y[:, None].repeat(2, axis=1)), "numbers": X}
    assert simulated(classifier(TwoInputs), rows, NAMES[y], strategy).score(rows, NAMES[y]) > 0.9


@pytest.mark.parametrize("contain", [list, tuple])
def test_a_list_of_inputs_is_refused_in_favour_of_a_dict(contain):
    inputs = {"tokens": y[:, None].repeat(2, axis=1), "numbers": X}
    warm = ActiveLearner(classifier(TwoInputs)).fit(inputs, y)
    cold, frozen = (
        ActiveLearner(classifier(TwoInputs)),
        ActiveLearner(FrozenEstimator(warm.estimator_)),
    )
    for learner in (cold, warm, frozen):
        with pytest.raises(ValueError, match="dict"):
            learner.query(contain(inputs.values()), 5)
        with pytest.raises(ValueError, match="dict"):
            learner.teach(contain(inputs.values()), y)
        assert len(learner.query(inputs, 5)) == 5


def test_a_frozen_net_takes_a_short_list_of_rows(on_array):
    assert len(ActiveLearner(FrozenEstimator(on_array.estimator_)).query([X[0], X[1]], 5)) == 2


def test_a_float64_module_gets_float64_rows():
    learner = simulated(classifier(built().double()), X.astype(np.float32), y)
    assert learner.predict_proba(X).dtype == np.float64


def test_a_frame_is_read_by_the_names_of_its_columns():
    frame = CONTAINERS["pandas"](X)
    learner = simulated(classifier(), frame, y)
    assert_array_equal(learner.predict_proba(frame[list("dcba")]), learner.predict_proba(frame))


class ByColumn(MLP):
    def forward(self, d, c, b, a):
        return super().forward(torch.cat([a, b, c, d], dim=1))


def test_a_module_with_an_argument_for_each_column_still_gets_them(on_array):
    frame, expected = CONTAINERS["pandas"](X), on_array.predict_proba(X)
    assert_allclose(simulated(classifier(ByColumn), frame, y).predict_proba(frame), expected)


def test_text_needs_an_encoder_and_works_behind_one():
    texts = [f"{name} number {index}" for index, name in enumerate(NAMES[y])]
    with pytest.raises(TypeError, match=r"rows of numbers.*encoder"):
        ActiveLearner(classifier()).fit(texts, y)
    net = classifier(callbacks=[InputShapeSetter("n_inputs")], max_epochs=20, lr=1.0)
    assert simulated(make_pipeline(TfidfVectorizer(), net), texts, y).score(texts, y) > 0.9


class Lookup(Dataset):
    """Rows are names, as they are for images on disk."""

    def transform(self, name, label):
        return super().transform(X[int(name)].astype(np.float32), label)


def test_a_dataset_of_the_users_own_loads_the_rows():
    names = [str(index) for index in range(len(X))]
    learner = ActiveLearner(classifier(dataset=Lookup), "core_set", random_state=0)
    expected = ActiveLearner(classifier(), "core_set", random_state=0).fit(X[:30], y[:30])
    assert_array_equal(learner.fit(names[:30], y[:30]).query(names), expected.query(X))


def test_a_dataset_without_labels_and_a_list_of_dicts_are_rows(on_array):
    rows, net = torch.tensor(X).float(), on_array.estimator_
    for container in (torch.utils.data.Subset(rows, range(60)), [{"X": row} for row in X]):
        assert_allclose(net.predict_proba(container), net.predict_proba(X), atol=1e-6)


def padded(rows):
    sequences, labels = zip(*rows, strict=True)
    return pad_sequence(list(map(torch.as_tensor, sequences)), True), torch.tensor(labels)


def test_sequences_of_any_length_reach_the_users_collate_function():
    sequences = [[label + 1] * (1 + index % 4) for index, label in enumerate(y)]
    module = built(lambda: nn.Sequential(nn.EmbeddingBag(4, 4, padding_idx=0), nn.Linear(4, 3)))
    net = classifier(module, iterator_train__collate_fn=padded, iterator_valid__collate_fn=padded)
    assert simulated(net, sequences, y).score(sequences, y) == 1


def test_a_module_that_works_in_place_leaves_the_pool_alone():
    rows = X.astype(np.float32)
    simulated(classifier(nn.Sequential(nn.ReLU(inplace=True), built())), rows, y).query(rows)
    assert_array_equal(rows, X.astype(np.float32))


@pytest.mark.parametrize("batch_size", [7, -1])
def test_slices_predict_what_skorchs_loader_does(batch_size):
    rows = X.astype(np.float32)
    net = classifier(built(norm=True, dropout=0.5), batch_size=batch_size).fit(rows, y)
    assert_array_equal(
        ActiveLearner(FrozenEstimator(net)).predict_proba(X), net.predict_proba(rows)
    )


class Tempered(NeuralNetClassifier):
    def infer(self, x, **params):
        return super().infer(x, **params) / 1000


def test_a_subclass_keeps_its_type_and_its_methods():
    learner = simulated(classifier(kind=Tempered), X, y)
    assert isinstance(learner.estimator_, Tempered)
    assert_allclose(learner.predict_proba(X), 1 / 3, atol=0.01)


@pytest.mark.parametrize("use_caching", [True, False])
def test_callbacks_score_a_net_with_string_labels(use_caching):
    scoring = EpochScoring("f1_macro", lower_is_better=False, use_caching=use_caching)
    learner = ActiveLearner(classifier(callbacks=[scoring]), random_state=0).fit(X, NAMES[y])
    assert min(learner.estimator_.history[-1, ("f1_macro", "valid_acc")]) > 0.9


@pytest.mark.parametrize("ending", [nn.Identity(), nn.LogSoftmax(dim=1)])
def test_outputs_that_are_not_probabilities_name_the_criterion_to_set(ending):
    net = NeuralNetClassifier(nn.Sequential(built(), ending), **QUICK)
    with pytest.raises(ValueError, match=r"not probabilities.*criterion=torch.nn.CrossEntropyLoss"):
        ActiveLearner(net).fit(X, y)
    with pytest.raises(ValueError, match="not probabilities"):
        ActiveLearner(FrozenEstimator(net.initialize()), "margin").query(X)


def test_the_default_criterion_works_with_a_softmax():
    net = NeuralNetClassifier(nn.Sequential(built(), nn.Softmax(dim=1)), **QUICK)
    assert simulated(make_pipeline(StandardScaler(), net), X, y).score(X, y) > 0.9


def test_missing_values_and_divergence_are_errors():
    learner = ActiveLearner(classifier(), "core_set").fit(X, y)
    with pytest.raises(ValueError, match="imputer"):
        learner.predict(np.full((1, 4), np.nan))
    with pytest.raises(ValueError, match="Lower lr"):
        ActiveLearner(regressor(lr=1e6)).fit(*plane())


def test_sample_weight_is_refused_before_it_is_stored():
    learner = ActiveLearner(classifier())
    with pytest.raises(TypeError, match=r"no sample_weight.*criterion__weight"):
        learner.teach(X[:1], y[:1], sample_weight=[2.0])
    assert not hasattr(learner, "y_")
