"""The maths of AssistedClassifier: logits that start at the guesses, and move with labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.linear_model import Ridge

from skactive._data import n_rows, take
from skactive._data.columns import FeatureMap
from skactive._numerics.matrices import dense, squared_norms
from skactive._numerics.softmax import fit_softmax
from skactive._typing import FloatArray, IntArray, Matrix, Rows
from skactive.adapters._pipelines import transform
from skactive.semi_supervised._guesses import NO_CLASS

#: The log odds that a guess is right: at the median confidence, and the rise to the highest.
_ODDS, _RISE = 1.1, 0.8
#: The prior variance of a logit's correction, from the features and from each fact of the guess.
_FEATURE_VARIANCE, _GUESS_VARIANCE, _INTERCEPT_VARIANCE = 0.6, 0.3, 0.1
#: The prior of the factors of: the guess's odds, its confidence, like rows' guesses, the estimator.
_MEANS, _SPREADS = np.array([1.0, 0, 0, 0]), np.array([0.4, 0.3, 0.3, 0.3])
_LIKENESS = 0.6  # how much the guesses for like rows count within the first of those
_CONFUSION_SPREAD = 0.3
_RELEVANT = 0.4  # the first factor, below which the guesses are in doubt
_ROUNDS = 4
_FEW_LABELS = 30  # until about this many, the priors are narrower: a few rows can mislead
_SAMPLE_ROWS = 2_000
_FAR = 10  # standard deviations


@dataclass(frozen=True)
class Scaler:
    """Maps any model inputs to centred features of a fixed total variance, or to no columns."""

    mapping: FeatureMap | None
    center: Any = 0.0
    spreads: Any = 1.0
    scale: float = 1.0

    @classmethod
    def fit(cls, embed: Callable[[Rows], Rows] | None, inputs: Rows) -> Self:
        """`embed` serves only for inputs that are not numbers, as it may have seen the labels."""
        if not (n := n_rows(inputs)):
            return cls(None)
        sample = take(inputs, slice(None, None, 1 + n // _SAMPLE_ROWS))
        mapping = FeatureMap.fit(partial(transform, []), sample)
        if (mapping := mapping or (embed and FeatureMap.fit(embed, sample))) is None:
            return cls(None)
        if sparse.issparse(Z := mapping(sample)):
            return cls(mapping, scale=(_FEATURE_VARIANCE / (squared_norms(Z).mean() or 1)) ** 0.5)
        spreads = (Z - Z[0]).std(axis=0, dtype=float)
        if not spreads.any():
            return cls(None)
        floored = np.maximum(spreads, np.median(spreads[spreads > 0]) / 3)  # for rare indicators
        scale = _FEATURE_VARIANCE**0.5 / np.linalg.norm(spreads / floored)
        return cls(mapping, Z.mean(axis=0, dtype=float), floored, float(scale))

    def __call__(self, inputs: Rows, n: int) -> Matrix:
        if self.mapping is None:
            return np.empty((n, 0))
        if sparse.issparse(Z := self.mapping(inputs)):
            return Z * self.scale
        return np.clip((Z - self.center) / self.spreads, -_FAR, _FAR) * self.scale


class Correction:
    """A softmax of the guess's log odds, the estimator's evidence, and a linear correction.

    It is made from all the rows, and :meth:`fit` then takes the labelled ones.
    """

    def __init__(
        self, n_classes: int, embed: Any, rows: Mapping[str, Rows], unlabeled: IntArray
    ) -> None:
        self.n_classes, self.scaler = n_classes, Scaler.fit(embed, rows["inputs"])
        known = rows["confidence"][np.isfinite(rows["confidence"]) & (rows["guess"] != NO_CLASS)]
        self.levels, first = np.unique(known, return_index=True)
        self.ranks = (2 * rankdata(known)[first] - 1) / max(len(known), 1) - 1
        self.like_rows: Ridge | None = None
        guessed = unlabeled[rows["guess"][unlabeled] != NO_CLASS]
        if len(guessed) > 1 and self.scaler.mapping is not None:
            some = take(rows, guessed)
            odds = self._odds(*self._indicators(some))
            features = self.scaler(some["inputs"], len(guessed))
            self.like_rows = Ridge().fit(features, odds - odds.mean(axis=0))

    def fit(self, rows: Mapping[str, Rows], counts: FloatArray, evidence: FloatArray) -> Self:
        """`evidence` is the estimator's, out of fold, and `counts` are the weighted labels."""
        self.unit = (evidence.std() if len(evidence) else 0) or np.inf
        room = ((len(counts) + 1) / (len(counts) + _FEW_LABELS)) ** 0.5
        self.factors, self.likeness, self.relevance = _MEANS, _LIKENESS * room**2, 1.0
        self.coef: FloatArray | None = None
        self.confusions = np.zeros((self.n_classes, self.n_classes))
        if len(counts):
            self._fit_labels(rows, counts, evidence, room)
        if abs(self.factors[0]) < _RELEVANT:  # guesses that say little should move little
            self.relevance = abs(self.factors[0]) / _RELEVANT
            self._fit_labels(rows, counts, evidence, room)
        return self

    def _fit_labels(
        self, rows: Mapping[str, Rows], counts: FloatArray, evidence: FloatArray, room: float
    ) -> None:
        """`room` narrows every prior."""
        Z, terms = self._design(rows, evidence)
        guess = sparse.csr_array(self._indicators(rows)[0])
        pairs = sparse.kron(guess, sparse.eye_array(self.n_classes))
        free = sparse.hstack([sparse.csr_array(terms.reshape(counts.size, -1)), pairs], "csr")
        spreads = narrowest = room * np.append(_SPREADS, np.full(pairs.shape[1], _CONFUSION_SPREAD))
        for _ in range(_ROUNDS):  # EM for priors with heavy tails, which give way to evidence
            scaled = free @ sparse.diags_array(spreads)
            coef, v = fit_softmax(Z * room, counts, offsets=terms @ _MEANS, terms=scaled)
            changes = spreads * v
            spreads = np.hypot(narrowest, room**2 * changes)
            # An estimator looks worse than chance only as its folds lack the held-out rows.
            spreads[len(_MEANS) - 1] *= changes[len(_MEANS) - 1] > 0
        self.coef, self.factors = coef * room, _MEANS + changes[: len(_MEANS)]
        self.confusions = changes[len(_MEANS) :].reshape(self.confusions.shape)

    def probabilities(self, rows: Mapping[str, Rows], evidence: FloatArray) -> FloatArray:
        Z, terms = self._design(rows, evidence)
        logits = terms @ self.factors + self._indicators(rows)[0] @ self.confusions
        return softmax(logits if self.coef is None else logits + Z @ self.coef, axis=1)

    def features(self, rows: Mapping[str, Rows]) -> Matrix:
        """Those in which the correction is linear, scaled so that each has a prior of 1."""
        return self._joined(self.scaler(rows["inputs"], n_rows(rows)), *self._indicators(rows))

    def _design(self, rows: Mapping[str, Rows], evidence: FloatArray) -> tuple[Matrix, FloatArray]:
        Z, (guess, sureness) = self.scaler(rows["inputs"], n_rows(rows)), self._indicators(rows)
        like = 0 * guess if self.like_rows is None else self.like_rows.predict(Z)
        odds = self._odds(guess, sureness) + self.likeness * like
        terms = [odds, self.relevance * sureness, self.relevance * like, evidence / self.unit]
        return self._joined(Z, guess, sureness), np.stack(terms, axis=-1)

    def _indicators(self, rows: Mapping[str, Rows]) -> tuple[FloatArray, FloatArray]:
        """1 at the guessed class; and there the rank of the confidence, from -1 to 1."""
        guess = (rows["guess"][:, None] == np.arange(self.n_classes)).astype(float)
        if not len(self.levels):
            return guess, 0 * guess
        ranks = np.nan_to_num(np.interp(rows["confidence"], self.levels, self.ranks))
        return guess, guess * ranks[:, None]

    def _odds(self, guess: FloatArray, sureness: FloatArray) -> FloatArray:
        return (_ODDS + np.log(self.n_classes - 1)) * guess + _RISE * sureness

    def _joined(self, Z: Matrix, guess: FloatArray, sureness: FloatArray) -> Matrix:
        constant = np.full((len(guess), 1), _INTERCEPT_VARIANCE**0.5)
        scale = self.relevance * _GUESS_VARIANCE**0.5
        own = np.hstack([guess * scale, sureness * scale, constant])
        if sparse.issparse(Z):
            return sparse.hstack([Z, sparse.csr_array(own)], format="csr")
        return np.hstack([dense(Z), own])
