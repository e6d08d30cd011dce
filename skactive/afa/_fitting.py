"""From an estimator's parameters and checked data to a trained agent."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from skactive._checks import check_memory
from skactive._typing import BoolArray, FloatArray, IntArray, Seed
from skactive.afa._agent import Agent, Settings
from skactive.afa._basis import Basis, fit_basis
from skactive.afa._columns import is_missing
from skactive.afa._parameters import read_budget, read_cost_weight, read_device
from skactive.afa._prices import Prices
from skactive.afa._sample import Sample
from skactive.afa._training import Plan, Trainer
from skactive.afa._validation import hold_out

# Of two equally good orders, a slight discount prefers the one that learns sooner.
DISCOUNT = 0.8
WIDE_FROM = 32_000


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, IntArray]:
    """The classes, and each row's position among them."""
    if y is None:
        raise ValueError("AFAClassifier requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)} labels. Give one for each row.")
    if y.dtype.kind in "fO" and (missing := [i for i, label in enumerate(y) if is_missing(label)]):
        raise ValueError(f"y is NaN or None at position {missing[0]}. Drop rows with no label.")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}, but at least two are needed.")
    return classes, codes


def fit_agent(
    estimator: Any,
    X: FloatArray,
    categorical: BoolArray,
    classes: np.ndarray,
    y: IntArray,
    prices: Prices,
) -> Trainer:
    """Train an agent as the `estimator`'s parameters say, and return its trainer."""
    label_bits = len(X) * np.log2(len(classes))  # a measure of how much there is to learn
    plan, settings = _plan(estimator, label_bits, prices), _settings(estimator, label_bits)
    weights = _class_weights(estimator.class_weight, classes, y)[y]
    prior = np.maximum(np.bincount(y, weights) / weights.sum(), 1e-12)
    rng = _generator(estimator.random_state)
    held = hold_out(y, estimator.validation_fraction, rng)
    basis = fit_basis(X[~held], y[~held], categorical, curves=settings.encoder == "sum")
    _check_size(X, basis)
    scores, available = basis.standardize(X).astype(np.float32), ~np.isnan(X)
    train, held_out = (
        Sample(prices, scores[rows], available[rows], y[rows], weights[rows])
        for rows in (~held, held)
    )
    trainer = Trainer(Agent(settings, basis, prices, prior), train, held_out, plan, rng)
    trainer.run()
    return trainer


def _check_size(X: FloatArray, basis: Basis) -> None:
    # Copies of X, and for each input its share of a batch, of the weights and of Adam's state.
    check_memory(
        3 * X.size + 2000 * len(basis.input_owner),
        job=f"Training on {X.shape[0]:,} rows of {X.shape[1]:,} features",
        remedy="Fit on a sample of the rows, or on fewer features.",
    )


def _plan(estimator: Any, label_bits: float, prices: Prices) -> Plan:
    auto_steps = min(1300 * np.sqrt(label_bits * prices.n_groups), 1_500_000)
    return Plan(
        max_steps=int(auto_steps if estimator.max_steps == "auto" else estimator.max_steps),
        joint=bool(estimator.joint),
        cost_weight=read_cost_weight(estimator.cost_weight, prices),
        budget=read_budget(estimator.budget),
        patience=estimator.n_iter_no_change,
        device=read_device(estimator.device),
        verbose=bool(estimator.verbose),
    )


def _settings(estimator: Any, label_bits: float) -> Settings:
    return Settings(
        policy=estimator.policy,
        encoder="sum" if estimator.encoder == "auto" else estimator.encoder,
        reward=estimator.reward,
        width=128 if label_bits > WIDE_FROM else 64,
        discount=DISCOUNT if estimator.reward == "step" else 1.0,
    )


def _class_weights(class_weight: Any, classes: np.ndarray, y: IntArray) -> FloatArray:
    weights = compute_class_weight(class_weight, classes=classes, y=classes[y])
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, but is {class_weight}."
        )
    return weights


def _generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
