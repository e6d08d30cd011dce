from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skactive.afa import AFAClassifier


def make_patients(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(np.array(["anemia", "healthy", "thyroid"], dtype=object), n, p=[0.2, 0.5, 0.3])
    anemia, thyroid = y == "anemia", y == "thyroid"
    X = pd.DataFrame(
        {
            "age": rng.normal(50 + 5 * thyroid, 10),
            "skin": np.where(rng.random(n) < 0.2 + 0.6 * anemia, "pale", "normal"),
            "iron": rng.normal(-2.0 * anemia),
            "ferritin": rng.lognormal(-2.0 * anemia),
            "tsh": 1e9 * rng.lognormal(3.0 * thyroid),
            "noise": rng.random(n),
        }
    )
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.fixture(scope="session")
def clinic():
    """A model with every kind of price, and fresh rows with categories and missing cells."""
    model = AFAClassifier(
        costs={"age": 0, "skin": 1, "iron": 4, "ferritin": 5, "tsh": 6, "noise": 2},
        groups={"iron panel": ["iron", "ferritin"]},
        shared_costs=[(["iron", "ferritin", "tsh"], 2)],
        max_steps=80_000,
        random_state=0,
    ).fit(*make_patients(1500, 0))
    X, y = make_patients(1000, 1)
    return SimpleNamespace(model=model, X=X, y=y)


@pytest.fixture
def blobs():
    """Two classes that the first of three features separates."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    return rng.normal(size=(60, 3)) + np.outer(y, [5, 0, 0]), y


@pytest.fixture
def quick():
    """Makes models that train for a moment."""
    return lambda **params: AFAClassifier(**{"max_steps": 1000, "random_state": 0, **params})
