"""One row's purchases, and the prediction after each of them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skactive._typing import BoolArray, FloatArray, Rows
from skactive.afa._agent import STOP
from skactive.afa._classifier import AFAClassifier, check_model
from skactive.afa._wording import Wording, amount, lines_of

N_CLASSES_SHOWN = 6


class Path(NamedTuple):
    """The states of one row, from before its first purchase to after its last."""

    values: FloatArray  # (features,)
    names: list[str]  # (purchases,)
    known: BoolArray  # (purchases + 1, features)
    cost: FloatArray  # (purchases + 1,)
    proba: FloatArray  # (purchases + 1, classes)
    prediction: Any


def trace(classifier: AFAClassifier, X: Rows, row: int) -> Path:
    check_model(classifier)
    agent, values = classifier._agent, classifier._encode(X)
    if not (isinstance(row, Integral) and -len(values) <= row < len(values)):
        raise ValueError(f"row must be a position from 0 to {len(values) - 1}, got {row!r}.")
    episode = classifier._start(values[[row]], None, None)
    result = classifier._finish(episode, values[[row]])
    bought = result.order[0, result.order[0] != STOP]
    steps = range(len(bought) + 1)
    known = result.mask & [np.isin(agent.prices.group_of, bought[:step]) for step in steps]
    log_proba = agent.classify(episode.scores.repeat(len(known), axis=0), known).numpy()
    proba = classifier._conclude(values[[row] * len(known)], known, log_proba)
    names = [classifier.group_names_[group] for group in bought]
    return Path(values[row], names, known, agent.prices.cost_of(known), proba, result.prediction[0])


def export_path(
    classifier: AFAClassifier, X: Rows, *, row: int = 0, units: Mapping[Any, str] | None = None
) -> str:
    """What one row bought, in what order, and how each purchase moved the prediction.

    Parameters
    ----------
    classifier : AFAClassifier
        A fitted model. Its present settings are used.
    X : array-like or data frame of shape (n_samples, n_features)
        The values that purchases reveal.
    row : int, default=0
        The position of the row in `X`.
    units : mapping of column to str, default=None
        What to write after a column's values.

    Returns
    -------
    str
        A table with a line for each purchase, and the six classes that became likeliest.

    Examples
    --------
    >>> import pandas as pd
    >>> from skactive.afa import AFAClassifier, export_path
    >>> X = pd.DataFrame({"fever": [36.5, 37, 39, 40] * 20})
    >>> clf = AFAClassifier(random_state=0).fit(X, ["well", "well", "ill", "ill"] * 20)
    >>> print(export_path(clf, X, row=2, units={"fever": "°C"}))
    Bought         Cost so far  P(ill)  P(well)
    nothing yet              0   0.500    0.500
    fever = 39 °C            1   0.8...   0.1...
    Predict ill, at a cost of 1.
    """
    path = trace(classifier, X, row)
    wording = Wording.of(classifier._columns, units)
    shown = np.sort(np.argsort(-path.proba.max(axis=0), kind="stable")[:N_CLASSES_SHOWN])
    found = [
        ", ".join(wording.cell(j, path.values[j]) for j in np.flatnonzero(new).tolist())
        for new in path.known[1:] & ~path.known[:-1]
    ]
    table = [["Bought", "Cost so far", *(f"P({label})" for label in classifier.classes_[shown])]]
    for cells, cost, proba in zip(["nothing yet", *found], path.cost, path.proba, strict=True):
        table.append([cells, amount(cost), *(f"{p:.3f}" for p in proba[shown])])
    verdict = f"Predict {path.prediction}, at a cost of {amount(path.cost[-1])}."
    if path.prediction != classifier.classes_[path.proba[-1].argmax()]:
        verdict += " It is not the likeliest class, but the safest by mistake_costs."
    return "\n".join([*lines_of(table), verdict])
