"""Entropy-regularised logistic regression: the estimator, and its loss and gradient."""

import warnings
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax, xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from skactive._checks import check_count, check_number
from skactive._typing import FloatArray, IntArray, Matrix
from skactive._utils import with_parameters
from skactive.semi_supervised._labels import (
    UNLABELED,
    SemiSupervisedClassifier,
    checked_weights,
    encode_labels,
)

# The objective has many optima. Raising the entropy weight in steps tracks the supervised one.
_ANNEALING_SCHEDULE = (0, 0.01, 0.1, 0.3, 1)


class Objective:
    """A function of `theta`, the flattened rows of [coefficients, offset].

    The offset is the logit at `center`, which conditions the problem as centring X would, and
    keeps a sparse X sparse.
    """

    def __init__(
        self,
        X: Matrix,
        codes: IntArray,
        weights: FloatArray,
        C: float,
        entropy_weight: float,
        balance: float,
    ) -> None:
        L = np.flatnonzero(codes != UNLABELED)
        U = np.flatnonzero((codes == UNLABELED) & (weights > 0))
        self.X, self.codes, self.weights = X[L], codes[L], weights[L]
        self.X_unlabeled, self.C, self.balance = X[U], C, balance
        self.mass = weights[U] / weights[U].sum()  # each unlabelled row's share of their weight
        self.strength = entropy_weight * weights[U].sum()  # the weight of their mean entropy
        self.center = X.T @ weights / weights.sum()

    def coefficients(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        rows = theta.reshape(-1, len(self.center) + 1)
        return rows[:, :-1], rows[:, -1] - rows[:, :-1] @ self.center

    def __call__(self, theta: FloatArray) -> tuple[float, FloatArray]:
        coef, intercept = self.coefficients(theta)
        loss = (coef**2).sum() / (2 * self.C)
        gradient = np.column_stack([coef / self.C, np.zeros(len(coef))])
        terms = [(self._labeled, self.X), (self._unlabeled, self.X_unlabeled)]
        for term, X in terms if self.strength else terms[:1]:
            value, d_logits = term(log_softmax(_class_logits(X, coef, intercept), axis=1))
            d_logits = d_logits[:, -len(coef) :]  # (n, free logits)
            total = d_logits.sum(axis=0)
            loss += value
            gradient += np.column_stack([(X.T @ d_logits).T - np.outer(total, self.center), total])
        return loss, gradient.ravel()

    def _labeled(self, log_p: FloatArray) -> tuple[float, FloatArray]:
        """The log loss, and its derivatives by the logits."""
        truth = np.arange(len(log_p)), self.codes
        d_logits = np.exp(log_p)
        d_logits[truth] -= 1
        return float(-self.weights @ log_p[truth]), self.weights[:, None] * d_logits

    def _unlabeled(self, log_p: FloatArray) -> tuple[float, FloatArray]:
        """The entropy and the imbalance, and their derivatives by the logits."""
        p, mass = np.exp(log_p), self.mass[:, None]
        entropy = -(p * log_p).sum(axis=1, keepdims=True)
        shares = np.bincount(self.codes, self.weights) / self.weights.sum()
        log_mean = logsumexp(log_p, b=mass, axis=0)
        imbalance = (xlogy(shares, shares) - shares * log_mean).sum()
        pull = shares * np.exp(log_p - log_mean)
        d_imbalance = p * pull.sum(axis=1, keepdims=True) - pull
        d_logits = self.balance * d_imbalance - p * (log_p + entropy)
        value = (mass * entropy).sum() + self.balance * imbalance
        return self.strength * value, self.strength * mass * d_logits


def _class_logits(X: Matrix, coef: FloatArray, intercept: FloatArray) -> FloatArray:
    """A column for each class. Of two classes, the first has logit 0."""
    logits = X @ coef.T + intercept
    return np.column_stack([np.zeros(len(logits)), logits]) if len(coef) == 1 else logits


@with_parameters
class EntropyRegularizedClassifier(SemiSupervisedClassifier):
    r"""Logistic regression whose boundary keeps away from unlabelled rows.

    With L the labelled rows, U the rows whose `y` is -1 and H the entropy, it minimises

    .. math:: -\sum_L \log p(y|x) + \frac{\|w\|^2}{2C} + \lambda \sum_U H(p(\cdot|x))
              + \beta \lambda |U| \, KL(s \| \bar p),

    where s holds the class shares in L, and :math:`\bar p` is the mean prediction on U.
    That helps where a gap separates the classes, and harms where they overlap. With no unlabelled
    rows it is `LogisticRegression(C=C)`. Scale the features first. For text and frames, make it
    the last step of a Pipeline.

    Parameters
    ----------
    entropy_weight : float or "auto", default="auto"
        The weight :math:`\lambda` of one unlabelled row. `"auto"` gives all of them together the
        weight of the labelled rows, and none more than half that of a labelled row.
    balance : float, default=1.0
        The weight :math:`\beta` of keeping the predicted class shares near those of the labels. 0
        gives the published objective, which putting every row in one class can minimise.
    C : float, default=1.0
        The prior variance of each coefficient, as in `LogisticRegression`. Intercepts are free.
    max_iter : int, default=1000
        The most L-BFGS iterations in each stage. The first stage fits the labels alone, and the
        others raise the weight step by step.
    tol : float, default=1e-4
        Stop at this size of gradient, for each labelled row.

    Attributes
    ----------
    classes_ : array
    coef_, intercept_ : arrays
        As in `LogisticRegression`: one row for each class, or one in all for two classes.
    entropy_weight_ : float
        The weight that was used.
    n_iter_ : int
        The iterations of all stages.

    References
    ----------
    Grandvalet and Bengio, "Semi-supervised learning by entropy minimization", NeurIPS 2004.

    Examples
    --------
    >>> from skactive.semi_supervised import EntropyRegularizedClassifier
    >>> X = [[-4], [1], [-3], [-2], [-1], [1], [2], [3]]
    >>> y = ["low", "high", -1, -1, -1, -1, -1, -1]
    >>> model = EntropyRegularizedClassifier(entropy_weight=1).fit(X, y)
    >>> model.predict([[-2], [2]]).tolist()
    ['low', 'high']
    """

    _: KW_ONLY
    entropy_weight: float | str = "auto"
    balance: float = 1.0
    C: float = 1.0
    max_iter: int = 1000
    tol: float = 1e-4

    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit on labelled and unlabelled rows.

        Parameters
        ----------
        X : array, sparse matrix or numeric frame of shape (n, n_features)
        y : array of shape (n,)
            Classes, and -1 for each unlabelled row. Among strings that needs `dtype=object`.
        sample_weight : array of shape (n,), optional
            Multiplies each row's log loss, or its entropy.
        """
        self._check_settings()
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        classes, codes = encode_labels(y)
        check_consistent_length(X, codes)
        weights = checked_weights(sample_weight, codes)
        self.entropy_weight_ = self._entropy_weight(weights, codes == UNLABELED)
        objective = Objective(X, codes, weights, self.C, self.entropy_weight_, self.balance)
        theta, self.n_iter_ = self._anneal(objective, 1 if len(classes) == 2 else len(classes))
        self.coef_, self.intercept_ = objective.coefficients(theta)
        self.classes_ = classes
        return self

    def decision_function(self, X: Matrix) -> FloatArray:
        """The logit of each class, or for two classes the log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Matrix) -> FloatArray:
        """The probability of each class. They are too confident by design."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Matrix) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self._logits(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _logits(self, X: Matrix) -> FloatArray:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return _class_logits(X, self.coef_, self.intercept_)

    def _check_settings(self) -> None:
        check_number(self.entropy_weight, "entropy_weight", zero=True, auto=True)
        check_number(self.balance, "balance", zero=True)
        check_number(self.C, "C")
        check_count(self.max_iter, "max_iter")
        check_number(self.tol, "tol", zero=True)

    def _entropy_weight(self, weights: FloatArray, is_unlabeled: np.ndarray) -> float:
        if self.entropy_weight != "auto":
            return float(self.entropy_weight)
        labeled, unlabeled = weights[~is_unlabeled].sum(), weights[is_unlabeled].sum()
        return float(min(0.5, labeled / unlabeled)) if unlabeled else 0.0

    def _anneal(self, objective: Objective, n_outputs: int) -> tuple[FloatArray, int]:
        theta, n_iter = np.zeros(n_outputs * (len(objective.center) + 1)), 0
        gtol = self.tol * objective.weights.sum()
        options = {"maxiter": self.max_iter, "gtol": gtol, "ftol": 1e-14, "maxls": 50}
        full_strength = objective.strength
        for share in _ANNEALING_SCHEDULE if full_strength else (0,):
            objective.strength = share * full_strength
            result = minimize(objective, theta, method="L-BFGS-B", jac=True, options=options)
            theta, n_iter = result.x, n_iter + result.nit
        if result.status == 1:
            warnings.warn(
                f"The fit did not converge in max_iter={self.max_iter} iterations. Scale the "
                "features, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return theta, n_iter
