"""check_adapter: the contract that every adapter keeps."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
from joblib import wrap_non_picklable_objects
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

from skactive._data import as_rows, n_rows, take
from skactive._numerics.matrices import dense
from skactive._typing import Rows
from skactive.adapters._base import ModelAdapter
from skactive.adapters._fitting import fit_copy, fresh_copy
from skactive.adapters._model import Model
from skactive.adapters._pipelines import split
from skactive.adapters._registry import adapter_class, check_adapter_class, registered

_CLASSES = np.array(["c", "a", "b"])


def check_adapter(
    adapter: type[ModelAdapter], estimator: Any, X: Rows = None, y: Any = None
) -> None:
    """Raise AssertionError unless the adapter keeps its contract for this estimator.

    It must handle the estimator before and after a fit, and a fit must be repeatable. Each
    capability must give finite results of the right shape, which for a row do not depend on the
    other rows, and which survive a pickle. No method may change the model or the data.

    Parameters
    ----------
    adapter : subclass of ModelAdapter
        It need not be registered, and is not afterwards unless it was.
    estimator : estimator
        An unfitted model of its family, or a pipeline that ends in one.
    X, y : rows and labels, optional
        By default, 120 rows of four numbers, with three classes that are strings, or a number.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from skactive.adapters import ModelAdapter, check_adapter
    >>> class NoSpread(ModelAdapter):
    ...     @classmethod
    ...     def handles(cls, estimator):
    ...         return isinstance(estimator, DummyRegressor)
    ...     def spread(self, X):
    ...         return 0.0
    >>> check_adapter(NoSpread, DummyRegressor())
    Traceback (most recent call last):
    AssertionError: NoSpread.spread must give one finite result for each row: ...
    """
    check_adapter_class(adapter)
    if X is None:
        X, y = toy_data(is_classifier(estimator), 120)
        y = _CLASSES[y] if is_classifier(estimator) else y
    X, y, name = as_rows(X), np.asarray(y), adapter.__name__
    with registered(adapter):
        with must(f"{name}.handles must be true for the estimator, before and after a fit"):
            expect(adapter_class(split(estimator)[1]) is adapter, "it is false before")
        with must(f"The estimator must fit these rows and labels, under {name}.fit_policy"):
            model, again = (Model(fit_copy(estimator, X, y, {}, seed=0)) for _ in range(2))
        with must(f"{name}.handles must be true for the estimator, before and after a fit"):
            expect(adapter_class(split(model.estimator)[1]) is adapter, "it is false after")
        outputs, rows = model.outputs(X), joblib.hash(X)
        with must(f"{name}.fit_policy must give the same model for the same seed"):
            assert_allclose(again.outputs(X), outputs, rtol=1e-5, atol=1e-7)
        for method in _methods(model):
            _check_method(f"{name}.{method}", method, model, X)
        if adapter.embed is not ModelAdapter.embed:
            _check_method(f"{name}.embed", "embed", model, X)
            cold = Model(fresh_copy(estimator, seed=0), is_fitted=False).with_unsupervised_steps(X)
            with must(f"{name}.embed must work before a fit, when is_fitted is false"):
                expect(n_rows(cold.embed(X)) == n_rows(X), "it gave another number of rows")
        _check_meanings(name, model, X, y)
        with must(f"{name} must change neither the model nor the data"):
            expect(joblib.hash(X) == rows, "the rows differ")
            assert_allclose(model.outputs(X), outputs)


@contextmanager
def must(rule: str) -> Iterator[None]:
    """Turn any error into an AssertionError that states the broken rule."""
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{rule}: {error}") from error


def expect(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def toy_data(classify: bool, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Three overlapping classes that take turns, or a noisy linear function."""
    rng, classes = np.random.default_rng(0), np.arange(n) % 3
    X = rng.normal(size=(n, 4)) + 1.5 * np.eye(3, 4)[classes]
    return X, classes if classify else X @ [1.0, -2.0, 0.5, 0.0] + rng.normal(size=n)


def _methods(model: Model) -> list[str]:
    by_capability = {
        "confidence": ["probabilities", "margins"],
        "spread": ["spread"],
        "members": ["member_predictions"],
        "leaves": ["leaf_features"],
        "fisher": ["fisher_features", "fisher_weights"],
    }
    return [name for each, names in by_capability.items() if model.supports(each) for name in names]


def _by_row(method: str, model: Model, X: Rows) -> np.ndarray:
    values = np.asarray(dense(getattr(model, method)(X)), dtype=float)
    return values.swapaxes(0, 1) if method == "member_predictions" else values


def _check_method(name: str, method: str, model: Model, X: Rows) -> None:
    name = name.replace("leaf_features", "leaves")
    with must(f"{name} must give one finite result for each row"):
        values = _by_row(method, model, X)
        expect(values.shape[:1] == (n_rows(X),), f"got shape {values.shape} for {n_rows(X)} rows")
        expect(np.isfinite(values).all(), "got NaN or infinity")
    with must(f"{name} must give a row the same result in any chunk"):
        for rows in (np.array([n_rows(X) - 1]), np.arange(n_rows(X))[::-3]):
            assert_allclose(
                _by_row(method, model, take(X, rows)), values[rows], rtol=1e-4, atol=1e-6
            )
    with must(f"{name} must give the same result on a worker"):
        sent = pickle.loads(pickle.dumps(wrap_non_picklable_objects(model, keep_wrapper=False)))
        assert_allclose(_by_row(method, sent, X), values, rtol=1e-6, atol=1e-9)


def _check_meanings(name: str, model: Model, X: Rows, y: np.ndarray) -> None:
    shape = model.outputs(X).shape
    if model.supports("confidence") and y.ndim == 1:
        with must(f"{name}.probabilities must be a distribution over the sorted classes"):
            expect(np.array_equal(model.classes, np.unique(y)), f"classes_ is {model.classes}")
            _check_distribution(model.probabilities(X), model, X)
    if model.supports("spread"):
        with must(f"{name}.spread must be a standard deviation for each prediction"):
            spread = model.spread(X)
            expect(spread.shape == shape and spread.min() >= 0, f"got {spread[:3]}")
    if model.supports("members"):
        with must(f"{name}.member_predictions must stack two or more members' outputs"):
            found = model.member_predictions(X).shape
            expect(found[0] > 1 and found[1:] == shape, f"got shape {found}, not (m, *{shape})")
        if model.is_classifier and y.ndim == 1:
            with must(f"{name}.member_predictions must be distributions over the sorted classes"):
                _check_distribution(model.member_predictions(X).mean(axis=0), model, X)
    if model.supports("fisher") and y.ndim == 1:
        with must(f"{name} must give Fisher terms and a prior"):
            Z, weights = model.fisher_terms(X)
            expect(Z.ndim == 2, f"the features have shape {Z.shape}")
            expect(weights.shape in (shape[:1], shape) and weights.min() >= 0, "bad Fisher weights")
            expect(model.prior(len(y)).precision >= 0, "the prior's precision is negative")


def _check_distribution(p: np.ndarray, model: Model, X: Rows) -> None:
    expect(p.shape[1:] == model.classes.shape and p.min() >= 0, f"got {p[0]} for a row")
    assert_allclose(p.sum(axis=1), 1, rtol=1e-4)
    share = np.mean(model.classes[p.argmax(axis=1)] == np.ravel(model.estimator.predict(X)))
    expect(share >= 0.5, f"the likeliest class is the predicted one in only {share:.0%} of rows")
