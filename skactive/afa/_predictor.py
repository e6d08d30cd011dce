"""The user's own classifier, which makes the final prediction from the cells that were bought."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from skactive._typing import BoolArray, FloatArray, Rows
from skactive.adapters._fitting import set_seeds
from skactive.afa._agent import HORIZON, Agent, Episodes, tempered
from skactive.afa._base import TrainingData
from skactive.afa._columns import OTHER, Columns
from skactive.afa._experience import draw_terms
from skactive.afa._rows import LabeledRows
from skactive.afa._validation import fit_sharpness

N_REPEATS = 8  # how often the predictor sees each row, each time as another setting leaves it
MAX_ROWS = 200_000  # with the repeats; a longer table is seen once
MIN_SHOWN = 8  # cells of a column; histogram boosting fails on one that is all NaN
N_TRIAL_ROWS = 40  # of each class, to fail before the long training and not after it


@dataclass(eq=False)
class Predictor:
    """A classifier that takes the user's columns, with NaN for what was not bought."""

    source: Any  # the user's own, which stays as it is
    estimator: Any
    columns: Columns
    library: Any  # the name of the library of the user's data frame, or None for an array
    prior: FloatArray
    sharpness: float = 1.0

    def fit(
        self,
        agent: Agent,
        train: LabeledRows,
        held_out: LabeledRows,
        terms: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        """Learn from rows as the policy leaves them, often under `terms`: weight and budget."""
        rows = train.by_weight(max(min(N_REPEATS * len(train), MAX_ROWS), len(train)))
        known = np.empty((len(rows), train.values.shape[1]), dtype=bool)
        slots = rng.permutation(len(rows))
        weights, budgets = draw_terms(agent, slots, len(slots), *terms, rng)
        for chunk in agent.chunks(len(rows)):
            known[chunk] = _bought(agent, train.start(rows[chunk], weights[chunk], budgets[chunk]))
        # Users may also bring cells that the policy would not have bought.
        unguided = rng.random(len(rows)) < 1 / N_REPEATS
        known[unguided] = train.random_masks(rows[unguided], rng)
        scarce = known.sum(axis=0) < MIN_SHOWN
        known[:, scarce] = train.available[:, scarce][rows]
        self.estimator.fit(self._table(train.values[rows], known), train.y[rows])
        if held_out.weights.sum() > 0:
            log_proba = self._log_proba(held_out.values, _bought(agent, held_out.start_all(*terms)))
            self.sharpness = fit_sharpness(log_proba[None], held_out, self.prior)

    def predict_proba(self, values: FloatArray, known: BoolArray) -> FloatArray:
        proba = tempered(self._log_proba(values, known), self.prior, self.sharpness)
        return np.where(known.any(axis=1, keepdims=True), proba, self.prior)

    def _log_proba(self, values: FloatArray, known: BoolArray) -> FloatArray:
        proba = np.zeros((len(values), len(self.prior)))
        proba[:, self.estimator.classes_] = self.estimator.predict_proba(self._table(values, known))
        return np.log(proba.clip(min=1e-6))

    def _table(self, values: FloatArray, known: BoolArray) -> Rows:
        shown = np.where(known, values, np.nan)
        if self.library is None:
            return shown
        series = {}
        for name, levels, column in zip(
            self.columns.names, self.columns.categories, shown.T, strict=True
        ):
            if levels is None:
                series[name] = nw.new_series(name, column, backend=self.library)
            else:
                cells = np.array([*levels, None])[np.nan_to_num(column, nan=OTHER).astype(int)]
                series[name] = nw.new_series(
                    name, cells.tolist(), nw.Enum(levels), backend=self.library
                )
        return nw.from_dict(series).to_native()


def conclude(
    agent: Agent,
    predictor: Predictor | None,
    values: FloatArray,
    known: BoolArray,
    log_proba: FloatArray,
) -> FloatArray:
    """The final probabilities: the predictor's, or else the network's `log_proba`, calibrated."""
    if predictor is None:
        return agent.calibrated(log_proba)
    return predictor.predict_proba(values, known)


def _bought(agent: Agent, episodes: Episodes) -> BoolArray:
    agent.run_episodes(episodes, horizon=HORIZON)
    return episodes.known


def make_predictor(
    estimator: Any, X: Rows, data: TrainingData, prior: FloatArray, rng: np.random.Generator
) -> Predictor | None:
    """An unfitted copy of `estimator`, once a trial has shown that it can do the job."""
    if estimator is None:
        return None
    if isinstance(estimator, FrozenEstimator):
        raise ValueError(
            "predictor is frozen, but it must be trained here, on rows that lack what was not "
            "bought. Pass the estimator itself."
        )
    if not (hasattr(estimator, "predict_proba") and is_classifier(estimator)):
        raise ValueError(
            "predictor must be a classifier with predict_proba, such as "
            f"HistGradientBoostingClassifier(), got {estimator!r}."
        )
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    library = frame.implementation.value if isinstance(frame, nw.DataFrame) else None
    predictor = Predictor(
        estimator, _copy(estimator, data.classes, rng), data.columns, library, prior
    )
    members = (np.flatnonzero(data.y == label) for label in range(len(data.classes)))
    rows = np.concatenate([rng.choice(each, N_TRIAL_ROWS) for each in members])
    known = rng.random((len(rows), data.values.shape[1])) < 0.8
    values = data.values[rows]
    for j in np.flatnonzero(np.sum(known & ~np.isnan(values), axis=0) < MIN_SHOWN):
        present = data.values[~np.isnan(data.values[:, j]), j]
        values[:, j] = np.resize(present, len(rows)) if len(present) else np.nan
    try:
        clone(predictor.estimator).fit(predictor._table(values, known), data.y[rows])
    except (ValueError, TypeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"predictor failed on a trial ({reason}). It gets the columns of X, with NaN for what "
            "was not bought and a categorical type for categories. HistGradientBoostingClassifier, "
            "LightGBM and XGBoost take that; put another model in a Pipeline that imputes."
        ) from error
    return predictor


def _copy(estimator: Any, classes: np.ndarray, rng: np.random.Generator) -> Any:
    """A seeded clone for the classes 0 to K - 1, which is all that XGBoost takes."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    changes: dict[str, Any] = {}
    for name, value in estimator.get_params().items():
        if name.endswith(("class_weight", "class_weights")) and isinstance(value, Mapping):
            if unknown := [label for label in value if label not in codes]:
                raise ValueError(f"The predictor's {name} has {unknown}, which y does not have.")
            changes[name] = {codes[label]: weight for label, weight in value.items()}
    fresh = clone(estimator).set_params(**changes)
    set_seeds(fresh, (int(rng.integers(2**31 - 1)) for _ in count()))
    return fresh
