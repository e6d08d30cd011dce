"""A classifier that starts from descriptions of the classes, and learns from the pool."""

from copy import copy
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Tags, check_array, check_consistent_length, get_tags
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_option
from skactive._data import as_rows, concat, loaded, n_rows
from skactive._numerics.matrices import dense, stack
from skactive._typing import FloatArray, Matrix, Rows
from skactive._utils import with_parameters
from skactive.adapters._base import FisherMixin, FitPolicy, Likelihood, Prior
from skactive.adapters._pipelines import check_texts, transform
from skactive.semi_supervised._descriptions import (
    about_descriptions,
    are_texts,
    check_spelling,
    described_rows,
    joined_like,
)
from skactive.semi_supervised._labels import (
    SemiSupervisedClassifier,
    checked_weights,
    encode_labels,
)
from skactive.semi_supervised._self_training import (
    PRIOR_VARIANCE,
    Evidence,
    placed,
    self_train,
)

_MAX_SPARSE_COLUMNS, _DIRECTIONS = 1_000, 400


class FewShotPolicy(FitPolicy):
    learns_from_pool = True

    def needs_labels(self, estimator: Any) -> bool:
        return len(self.known_classes(estimator)) < 2

    def known_classes(self, estimator: Any) -> list[Any]:
        return list(described_rows(estimator.descriptions))

    def wrap(self, estimator: Any, classes: Any) -> Any:
        for label in () if classes is None else self.known_classes(estimator):
            check_option(label, "class in descriptions,", list(np.asarray(classes).tolist()))
        return estimator


class FewShotAdapter(FisherMixin):
    """A softmax on the encoder's vectors, once those are centred and of unit length."""

    fit_policy = FewShotPolicy()
    likelihood = Likelihood()

    @classmethod
    def unfold(cls, estimator: Any, is_fitted: bool) -> tuple[list[Any], Any]:
        if estimator.encoder is None:
            return [], estimator
        last = copy(estimator)
        last.encoder = last.encoder_ = None
        if not is_fitted:
            return [estimator.encoder], last
        last.descriptions = estimator._encoded
        return [estimator.encoder_], last

    def embed(self, X: Rows) -> Rows:
        return self.estimator._features(X) if self.is_fitted else X

    def prior(self, n_labels: float) -> Prior:
        return Prior(1 / PRIOR_VARIANCE, has_intercept=True)


@with_parameters
class FewShotClassifier(SemiSupervisedClassifier):
    """Classify embeddings from descriptions of the classes, unlabelled rows, and a few labels.

    With descriptions it predicts before the first label. Those that the labels contradict lose
    their weight. A learner or a campaign hands it the pool. See :doc:`/guide/head_start`.

    Parameters
    ----------
    encoder : transformer, optional
        Turns rows and descriptions into vectors. A clone is fitted on both, without labels. Each
        fit encodes every row, so wrap a slow one in :class:`~skactive.encoders.CachedEncoder`.
        By default X holds the vectors already.
    descriptions : dict or list, optional
        For each class a text, or a list of texts or of example rows. With no encoder they are
        vectors. They do not pass through the steps of a Pipeline that this model ends. A list of
        class names describes each by its name, with spaces for underscores. Other classes may
        still turn up in the labels.

    Attributes
    ----------
    classes_ : array
        Those that are described or labelled.
    encoder_ : transformer or None
    description_weights_ : dict
        For each described class, from 1 for a description that the labels have not contradicted
        down to 0 for one that is ignored.

    Notes
    -----
    The vectors are centred and scaled to unit length, and a description counts as one label. Each
    row is then mixed with its 10 nearest neighbours and theirs, and soft k-means moves each class's
    mean into the unlabelled rows. A logistic regression on those means and the labels gives every
    unlabelled row a soft label, and the final model is a logistic regression on all the rows. Its
    probabilities rank rows well, but are too confident.

    Sparse vectors with over 1,000 columns in use are cut to their 400 leading directions.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import TfidfVectorizer
    >>> from skactive.semi_supervised import FewShotClassifier
    >>> pool = ["refund my card", "card charged twice", "the app crashes", "app shows an error"]
    >>> descriptions = {"billing": "a refund or a charge", "bug": ["it crashes", "an error"]}
    >>> model = FewShotClassifier(TfidfVectorizer(), descriptions=descriptions)
    >>> model.fit(pool, [-1] * 4).predict(["my card", "the app"]).tolist()
    ['billing', 'bug']
    """

    _skactive_adapter = FewShotAdapter

    encoder: Any = None
    _: KW_ONLY
    descriptions: Any = None

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit on labelled and unlabelled rows. With descriptions, there need be neither.

        Parameters
        ----------
        X : rows for the encoder, or else an array of shape (n, n_features)
        y : array of shape (n,)
            Classes, and -1 for each unlabelled row. Among strings that needs `dtype=object`.
        sample_weight : array of shape (n,), optional
            A row of weight 2 counts as two copies of it.
        """
        described = described_rows(self.descriptions)
        vectors, encoded = self._fit_encoder(X, [*described.values()])
        self.classes_, codes = encode_labels(y, known=list(described))
        check_spelling(self.classes_, described)
        check_consistent_length(vectors, codes)
        weights = checked_weights(sample_weight, codes, needs_labels=not described)
        position = {label: index for index, label in enumerate(self.classes_.tolist())}
        sizes = [*map(n_rows, described.values())]
        owners = np.repeat(np.array([position[label] for label in described], dtype=int), sizes)
        used = np.flatnonzero(weights)
        vectors = stack([vectors[used], encoded])
        self._projection = _projection(vectors) if sparse.issparse(vectors) else None
        rows = Evidence.of(
            self._projected(vectors), codes[used], weights[used], owners, len(position)
        )
        self._sphere, trust = placed(rows, vectors.shape[1])
        self._coef, self._intercept = self_train(rows.on(self._sphere), trust)
        self._encoded = {label: encoded[owners == position[label]] for label in described}
        self.description_weights_ = {label: float(trust[position[label]]) for label in described}
        return self

    def predict_proba(self, X: Rows) -> FloatArray:
        """The probability of each class."""
        check_is_fitted(self, "description_weights_")
        return softmax(self._features(X) @ self._coef.T + self._intercept, axis=1)

    def predict(self, X: Rows) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if hasattr(self.encoder, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.encoder).input_tags
        return tags

    def _fit_encoder(self, X: Rows, parts: list[Rows]) -> tuple[Matrix, Matrix]:
        """The vectors of X, and those of the descriptions."""
        X = loaded(as_rows(X)) if parts or self.encoder is not None else X
        is_empty = bool(parts) and not n_rows(X)
        self._check_encoder(X, parts)
        described: Rows = joined_like(parts, X) if parts else None
        self.encoder_ = None
        if self.encoder is not None:
            with about_descriptions():
                seen = X if described is None else described if is_empty else concat([X, described])
            self.encoder_ = clone(self.encoder).fit(seen, None)
        steps = [] if self.encoder_ is None else [self.encoder_]
        if described is not None:
            with about_descriptions():
                described = check_array(transform(steps, described), accept_sparse="csr")
        X = described[:0] if is_empty else transform(steps, X)
        X = validate_data(self, X, accept_sparse="csr", ensure_min_samples=int(not is_empty))
        if described is not None and described.shape[1] != X.shape[1]:
            raise ValueError(
                f"A description has {described.shape[1]} features, but the rows have {X.shape[1]}. "
                "Encode both with the same model."
            )
        return X, X[:0] if described is None else described

    def _check_encoder(self, X: Rows, parts: list[Rows]) -> None:
        if self.encoder is not None:
            check_texts(self.encoder, X, "X")
        elif any(map(are_texts, parts)):
            raise ValueError(
                "The descriptions are texts, and there is no encoder to turn them into vectors. "
                "Pass the encoder to FewShotClassifier itself, not before it in a Pipeline, or "
                "describe each class by vectors."
            )
        elif are_texts(X):
            raise ValueError(
                "X holds texts, and FewShotClassifier needs vectors. Pass an encoder, such as "
                "CachedEncoder(TextEncoder()) from skactive.encoders."
            )

    def _features(self, X: Rows) -> FloatArray:
        if self.encoder_ is not None:
            check_texts(self.encoder_, X, "X")
            X = transform([self.encoder_], loaded(as_rows(X)))
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return self._sphere(self._projected(X))

    def _projected(self, vectors: Matrix) -> FloatArray:
        Z = vectors if self._projection is None else vectors @ self._projection
        return dense(Z).astype(float, copy=False)


def _projection(vectors: Matrix) -> Matrix:
    """The map from sparse vectors to dense ones: the columns in use, or the leading directions."""
    used = np.unique(vectors.indices) if vectors.nnz else np.zeros(1, dtype=int)
    columns = sparse.eye_array(vectors.shape[1], format="csc")[:, used]
    if len(used) <= _MAX_SPARSE_COLUMNS:
        return columns
    directions = randomized_svd(vectors @ columns, _DIRECTIONS, n_iter=2, random_state=0)[2]
    return columns @ sparse.csr_array(directions.T)
