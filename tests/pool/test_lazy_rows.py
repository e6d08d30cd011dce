"""Anything with a length and row access is a pool, and is loaded a part at a time."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skactive import ActiveLearner, ActivePipeline, Campaign, StreamLearner
from skactive.evaluation import compare_strategies, estimate_score
from skactive.stopping import StablePredictions
from skactive.strategies import get_strategy_names
from tests.problems import blobs, fitted, sentences, text_model

torch = pytest.importorskip("torch")
from skorch.helper import SliceDataset  # noqa: E402
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset  # noqa: E402

from tests.nn.nets import classifier  # noqa: E402

X, y = blobs(60)
X = X.astype(np.float32)


class ByRow:
    def __init__(self, rows):
        self.rows, self.reads = rows, []

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        assert type(index) is int
        self.reads.append(index)
        return self.rows[index]


class Items(ByRow, Dataset):
    pass


CONTAINERS = {
    "plain class": lambda: ByRow(X),
    "inputs alone": lambda: Items(torch.from_numpy(X)),
    "one tensor": lambda: TensorDataset(torch.from_numpy(X)),
    "wrong labels": lambda: TensorDataset(torch.from_numpy(X), torch.zeros(len(X))),
    "tuples of numbers": lambda: Items(list(map(tuple, X.tolist()))),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_picks_and_predictions_are_those_of_the_array(kind):
    rows = CONTAINERS[kind]()
    for name in sorted(set(get_strategy_names()) - {"predictive_std", "disagreement"}):
        if kind != "wrong labels" and name not in ("auto", "margin", "core_set", "committee"):
            continue
        own, plain = (fitted(LogisticRegression(), name, each, y, budget=20) for each in (rows, X))
        assert_array_equal(own.queried_, plain.queried_, name)
    assert_allclose(own.predict_proba(rows), plain.predict_proba(X), atol=1e-4)
    assert own.score(rows, y) == plain.score(X, y)


@pytest.mark.parametrize("name", ["auto", "margin", "badge", "bald", "d_optimal", "learning_loss"])
def test_a_net_is_taught_subsets_and_picks_as_from_the_array(name):
    rows = CONTAINERS["wrong labels"]()
    own, plain = (ActiveLearner(classifier(max_epochs=2), name, random_state=0) for _ in range(2))
    labeled = []
    for turn in range(3):
        picks = own.query(rows, 8, labeled=labeled)
        assert_array_equal(picks, plain.query(X, 8, labeled=labeled))
        own.teach(X[picks] if turn == 1 else Subset(rows, picks), y[picks])
        plain.teach(X[picks], y[picks])
        labeled += picks.tolist()
    own = pickle.loads(pickle.dumps(own))
    assert_allclose(own.predict_proba(rows), plain.predict_proba(X), atol=1e-6)


def test_a_net_reads_its_rows_in_every_epoch_so_augmentation_works():
    rows = Items(X.astype(float))
    ActiveLearner(classifier(max_epochs=7)).teach(Subset(rows, range(30, 60)), y[30:])
    assert rows.reads.count(59) == 7
    assert min(rows.reads) == 30


def test_a_dict_of_inputs_reaches_the_arguments_of_forward():
    class Pair(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.last = torch.nn.Linear(4, 3)

        def forward(self, left, right):
            return self.last(torch.cat([left, right], dim=1))

    rows = Items([({"left": row[:2], "right": row[2:]}, -1) for row in torch.from_numpy(X)])
    columns = {"left": X[:, :2], "right": X[:, 2:]}
    net = classifier(Pair, max_epochs=2)
    own, plain = (fitted(net, "auto", each, y, budget=20) for each in (rows, columns))
    assert_array_equal(own.queried_, plain.queried_)


def test_texts_and_records_stay_lists():
    texts, topics = sentences(40)
    records = [dict.fromkeys(text.split(), 1) for text in texts]
    by_words = make_pipeline(DictVectorizer(), LogisticRegression())
    for model, rows in [(text_model(), texts), (by_words, records)]:
        pairs = Items(list(zip(rows, topics, strict=True)))
        own, plain = (fitted(model, "auto", each, topics, budget=20) for each in (pairs, rows))
        assert_array_equal(own.queried_, plain.queried_)
        assert_array_equal(own.predict(ByRow(rows)), plain.predict(rows))


class Images(Dataset):
    def __len__(self):
        return 3000

    def __getitem__(self, index):
        return torch.full((3, 128, 128), index % 97 / 97), -1


@pytest.mark.parametrize("name", ["auto", "margin", "core_set"])
def test_a_pool_of_images_is_never_in_memory(name):
    nn, rows = torch.nn, Images()
    module = nn.Sequential(nn.MaxPool2d(1, stride=64), nn.Flatten(), nn.Linear(12, 2))
    learner = ActiveLearner(classifier(module, max_epochs=1, batch_size=32), name)
    tracemalloc.start()
    learner.teach(Subset(rows, range(1000)), np.arange(1000) % 2)
    learner.query(rows, 5)
    learner.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) * rows[0][0].nbytes / 5


def test_workers_pipelines_streams_campaigns_and_evaluation_take_a_dataset(tmp_path):
    def outcomes(rows, name):
        model = LogisticRegression()
        learner = fitted(model, "margin", rows, y, budget=20, stopping=StablePredictions())
        workers = learner.set_params(n_jobs=2, chunk_size=7).query(rows)
        last = ActiveLearner(model, random_state=0)
        pipeline = ActivePipeline([("pca", PCA(2)), ("learner", last)]).query(rows)
        cold = ActiveLearner(make_pipeline(FunctionTransformer(np.tanh), model), random_state=0)
        stream = StreamLearner(model, rate=0.3, random_state=0).fit(rows, y).query(rows)
        compared = compare_strategies(model, rows, y, "margin", budget=20, cv=2, random_state=0)
        with Campaign(tmp_path / name, last, rows) as campaign:
            campaign.teach(first := campaign.query(12), y[first])
            second = campaign.query(5)
        scores = [estimate_score(learner, rows, y).value, *compared.scores["margin"].ravel()]
        return np.concatenate([workers, pipeline, cold.query(rows), stream, second, scores])

    assert_allclose(outcomes(CONTAINERS["wrong labels"](), "a.db"), outcomes(X, "b.db"))


def test_a_row_that_the_model_rejects_is_named():
    gaps = X.copy()
    gaps[41, 0] = np.nan
    learner = fitted(LogisticRegression(), "margin", X, y)
    with pytest.raises(ValueError, match="position 41 of X_pool"):
        learner.query(Items(gaps))
    assert 41 not in learner.query(Items(gaps), exclude=[41])


def test_what_cannot_be_read_as_rows_is_refused():
    learner, inputs = ActiveLearner(LogisticRegression()), torch.from_numpy(X)
    with pytest.raises(ValueError, match=r"3 parts.*Return \(inputs, label\)"):
        learner.query(TensorDataset(inputs, inputs, inputs))
    with pytest.raises(TypeError, match="of a DataLoader pass its dataset"):
        learner.query(DataLoader(TensorDataset(inputs)))


@pytest.mark.parametrize("model", [LogisticRegression(), classifier()], ids=["linear", "net"])
def test_a_sliced_dataset_goes_through_cross_validation_as_its_arrays_do(model):
    rows = SliceDataset(TensorDataset(torch.tensor(X), torch.zeros(len(X))))
    learner = ActiveLearner(model, "margin", budget=20, random_state=0)
    found, expected = (cross_val_predict(learner, each, y, cv=2) for each in (rows, X))
    assert_array_equal(found, expected)
