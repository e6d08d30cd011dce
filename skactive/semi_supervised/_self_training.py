"""The array maths of FewShotClassifier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax
from sklearn.preprocessing import normalize

from skactive._numerics.matrices import blocks, with_ones
from skactive._numerics.softmax import fit_softmax
from skactive._typing import FloatArray, IntArray

_NEIGHBORS, _SEARCHED_ROWS = 10, 10_000
_SMOOTHING, _SMOOTHING_STEPS = 0.75, 8  # the share of a row that comes from its neighbours
_MEAN_ROUNDS, _MEAN_SHARPNESS = 6, 30
_POOL_WEIGHT = 6.5  # in a class mean, the labels that a class's unlabelled rows are worth
_FULL_CLASS = 20  # with fewer unlabelled rows for each class, the pool is worth less
_MEAN_WEIGHT, _SMOOTHED_WEIGHT, _LABEL_WEIGHT = 2.0, 0.5, 3.0
_PSEUDO_WEIGHT, _PSEUDO_SHARPNESS = 65.0, 2.0  # the first is for each class
_BALANCE, _EVEN_COUNT = 0.4, 5
_PRIOR_TRUST, _LEAST_TRUST = 0.9, 0.1
_WILD = 5  # times the median distance from the middle
#: The prior variance of a coefficient, as C is in LogisticRegression.
PRIOR_VARIANCE = 10.0


@dataclass(frozen=True)
class Sphere:
    """Centres rows and scales them to unit length.

    A constant column keeps each row's distance from the centre, which matters in few dimensions.
    """

    center: FloatArray
    height: float

    @classmethod
    def around(cls, Z: FloatArray, known: FloatArray, width: int) -> Self:
        """Half way from the mean row to the mean class: the first could split a dominant class."""
        counts = known.sum(axis=0)
        shares = (known / np.maximum(counts, 1)).sum(axis=1)
        center = (Z.mean(axis=0) + shares @ Z / shares.sum()) / 2
        return cls(center, (np.sqrt(Z.var(axis=0).sum()) or 1.0) * min(1, 4 / width**0.5))

    def __call__(self, Z: FloatArray) -> FloatArray:
        return normalize(np.column_stack([Z - self.center, np.full(len(Z), self.height)]))


@dataclass(frozen=True)
class Evidence:
    """Distinct rows, and the weight with which each is a label, a description or unlabelled."""

    Z: FloatArray
    labels: FloatArray  # (n, K)
    descriptions: FloatArray  # (n, K)
    unlabeled: FloatArray  # (n,)

    @classmethod
    def of(
        cls, Z: FloatArray, codes: IntArray, weights: FloatArray, owners: IntArray, n_classes: int
    ) -> Self:
        """From rows with `codes`, -1 if unlabelled, and then descriptions of the classes `owners`.

        Copies are merged, as they would be each other's only neighbours.
        """
        Z = np.ascontiguousarray(Z)
        as_bytes = Z.view((np.void, Z.shape[1] * Z.itemsize)).ravel()
        _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
        labels, described = np.zeros((len(first), n_classes + 1)), np.zeros((len(first), n_classes))
        np.add.at(labels, (inverse[: len(codes)], codes), weights)
        np.add.at(described, (inverse[len(codes) :], owners), np.bincount(owners)[owners] ** -0.5)
        labels, unlabeled = labels[:, :-1], labels[:, -1]
        return cls(Z[first], labels, described, unlabeled * ~labels.any(axis=1))

    def on(self, sphere: Sphere) -> Self:
        return replace(self, Z=sphere(self.Z).astype(np.float32))


def placed(rows: Evidence, width: int) -> tuple[Sphere, FloatArray]:
    """The sphere for vectors of this width, and each class's :func:`description_trust`."""
    # One wild row could move the mean past all the others, so such rows are drawn in.
    middle = np.median(rows.Z[:: 1 + len(rows.Z) // 500], axis=0)
    lengths = np.linalg.norm(rows.Z - middle, axis=1, keepdims=True)
    limit = _WILD * np.median(lengths) or np.inf
    tame = middle + (rows.Z - middle) / np.maximum(lengths / limit, 1)
    trust = description_trust(rows.on(Sphere.around(tame, rows.labels + rows.descriptions, width)))
    return Sphere.around(tame, rows.labels + rows.descriptions * trust, width), trust


def description_trust(rows: Evidence) -> FloatArray:
    """For each class, the chance that its description is apt: 1 before any labels.

    A class's labelled rows are nearer to an apt description than to most others, and are anywhere
    for one that is not. The share of apt ones is learned too, so it judges classes with no label.
    """
    is_described = rows.descriptions.any(axis=0)
    trust = np.zeros(rows.descriptions.shape[1])
    if not is_described.any():
        return trust
    is_labeled = rows.labels.any(axis=1)
    centers = normalize(rows.descriptions[:, is_described].T @ rows.Z)
    cosines = rows.Z[is_labeled] @ centers.T
    # In standard units, so that descriptions which are all alike are refuted as quickly.
    scores = cosines / (cosines.std(axis=1, keepdims=True) + 1e-9)
    nearness = softmax(np.sqrt(np.log(len(centers))) * scores, axis=1)
    ratios = 0.2 + 0.8 * len(centers) * nearness  # even an apt description misses some rows
    log_ratios = (rows.labels[is_labeled][:, is_described] * np.log(ratios)).sum(axis=0)
    share = _PRIOR_TRUST
    for _ in range(50):
        chances = expit(logit(share) + log_ratios)
        share = (chances.sum() + 2 * _PRIOR_TRUST) / (len(chances) + 2)
    trust[is_described] = np.minimum(chances / expit(logit(_PRIOR_TRUST)), 1)
    trust *= min(2 * share, 1) ** 2  # where most mislead, the others may just be of a like class
    return trust * (trust > _LEAST_TRUST)


def self_train(rows: Evidence, trust: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The coefficients (K, d) and intercepts of a softmax that has also learned from the pool."""
    Z, known = rows.Z, rows.labels + rows.descriptions * trust
    is_known, counts = known.any(axis=1), known.sum(axis=0)
    if not rows.unlabeled.any():
        return _logistic([(Z[is_known], known[is_known] * _LABEL_WEIGHT)])
    presence = np.minimum(counts, 1)  # of a class that only a doubtful description stands for
    shares = counts + _EVEN_COUNT * presence + 1e-9
    weights = rows.unlabeled[:, None] / max(rows.unlabeled.sum() / presence.sum(), _FULL_CLASS)
    smoothed = smooth(Z, np.flatnonzero(rows.labels.any(axis=1) | (rows.unlabeled > 0)))

    means = normalize(own := known.T @ smoothed)
    for _ in range(_MEAN_ROUNDS):
        logits = _MEAN_SHARPNESS * smoothed @ means.T + 4 * np.log(presence + 1e-9)
        assigned = _POOL_WEIGHT * weights * _balanced(logits, weights, shares)
        means = normalize(own + assigned.T.astype(Z.dtype) @ smoothed)

    coef, intercept = _logistic(
        [
            (Z[is_known], known[is_known]),
            (smoothed[is_known], known[is_known] * _SMOOTHED_WEIGHT),
            (means, np.diag(presence * _MEAN_WEIGHT / (1 + rows.labels.sum(axis=0)))),
        ]
    )
    logits = _PSEUDO_SHARPNESS * (smoothed @ coef.T + intercept)
    pseudo_labels = _PSEUDO_WEIGHT * weights * _balanced(logits, weights, shares)
    coef, intercept = _logistic([(Z, known * _LABEL_WEIGHT + pseudo_labels)], max_iter=30)
    return coef / _PSEUDO_SHARPNESS, intercept / _PSEUDO_SHARPNESS


def smooth(Z: FloatArray, pool: IntArray) -> FloatArray:
    """Each row, mixed with its neighbours among the `pool` rows, and with theirs in turn."""
    searched = pool[:: -(-len(pool) // _SEARCHED_ROWS)]
    if not (k := min(_NEIGHBORS, len(searched) // 10)):
        return Z
    nearest, targets = np.empty((len(Z), k), dtype=np.intp), Z[searched]
    strengths = np.empty((len(Z), k), dtype=Z.dtype)
    for span in blocks(len(Z), len(searched), cells=2**22):
        cosines = Z[span] @ targets.T
        cosines[np.arange(len(Z))[span, None] == searched] = -1
        nearest[span] = np.argpartition(cosines, -k, axis=1)[:, -k:]
        strengths[span] = np.take_along_axis(cosines, nearest[span], axis=1)
    index = searched[nearest].ravel(), np.arange(len(Z) + 1) * k
    values = np.maximum(strengths.ravel(), 1e-3) ** 3
    links = sparse.csr_array((values, *index), shape=(len(Z), len(Z)))
    is_pool = np.isin(np.arange(len(Z)), pool).astype(Z.dtype)
    walk = normalize(links + links.T * is_pool, "l1")  # no row is drawn to a description
    mixed = Z
    for _ in range(_SMOOTHING_STEPS):
        mixed = _SMOOTHING * (walk @ mixed) + (1 - _SMOOTHING) * Z
    return normalize(mixed)


def _balanced(logits: FloatArray, weights: FloatArray, shares: FloatArray) -> FloatArray:
    """Probabilities whose totals are part of the way to `shares`, so no class swallows another."""
    p, shift = softmax(logits, axis=1), np.zeros(logits.shape[1])
    for _ in range(5):
        totals = (weights * p).sum(axis=0) + 1e-6
        shift = _BALANCE * (shift + np.log(shares / totals))
        p = softmax(logits + shift.astype(logits.dtype), axis=1)
    return p


def _logistic(
    parts: list[tuple[FloatArray, FloatArray]], max_iter: int = 100
) -> tuple[FloatArray, FloatArray]:
    Z, counts = (np.vstack(each) for each in zip(*parts, strict=True))
    scale = PRIOR_VARIANCE**0.5
    Z = with_ones(Z).astype(np.float32) * scale
    W = fit_softmax(Z, counts, max_iter=max_iter)[0] * scale
    return W[:-1].T, W[-1]
