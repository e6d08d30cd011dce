"""Small nets and data for the tests."""

import numpy as np
import torch
from skorch import NeuralNetBinaryClassifier, NeuralNetClassifier, NeuralNetRegressor
from torch import nn

QUICK = {"max_epochs": 8, "lr": 0.3, "verbose": 0}


class MLP(nn.Module):
    def __init__(self, n_inputs=4, n_outputs=3, n_units=8, dropout=0.0, norm=False):
        super().__init__()
        self.first = nn.Linear(n_inputs, n_units)
        self.norm = nn.BatchNorm1d(n_units) if norm else nn.Identity()
        self.drop = nn.Dropout(dropout)
        self.last = nn.Linear(n_units, n_outputs)

    def hidden(self, X):
        return self.drop(torch.tanh(self.norm(self.first(X))))

    def forward(self, X):
        return self.last(self.hidden(X))


def built(make=MLP, *args, **kwargs):
    """A module instance whose weights are the same in every run."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return make(*args, **kwargs)


def classifier(module=MLP, kind=NeuralNetClassifier, **params):
    return kind(module, **{"criterion": nn.CrossEntropyLoss, **QUICK, **params})


def binary(**params):
    return NeuralNetBinaryClassifier(MLP, **{"module__n_outputs": 1, **QUICK, **params})


def regressor(kind=NeuralNetRegressor, **params):
    return kind(MLP, **{"module__n_outputs": 1, **QUICK, "lr": 0.05, **params})


def blobs(n=60, n_classes=3):
    """Well-separated classes in four float64 features."""
    y = np.arange(n) % n_classes
    return np.random.default_rng(0).normal(size=(n, 4)) + 4 * np.eye(4)[y], y


def plane(n=60):
    X = np.random.default_rng(0).normal(size=(n, 4))
    return X, X @ [1.0, -0.5, 0.5, 0.0]


def weights(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def same_weights(module, expected):
    return all(torch.equal(value, expected[name]) for name, value in weights(module).items())


def segmenter(n_outputs=3, *ending, conv=nn.Conv2d):
    layers = conv(3, 8, 1), nn.ReLU(), nn.Dropout(0.1), conv(8, n_outputs, 1)
    return nn.Sequential(*layers, *ending)


class Tagger(nn.Module):
    def __init__(self, padding_idx=0, classes_first=False):
        super().__init__()
        self.words, self.last = nn.Embedding(10, 8, padding_idx), nn.Linear(8, 3)
        self.drop, self.classes_first = nn.Dropout(0.1), classes_first

    def forward(self, input_ids, attention_mask=None):
        logits = self.last(self.drop(self.words(input_ids)))
        return logits.transpose(1, 2) if self.classes_first else logits
