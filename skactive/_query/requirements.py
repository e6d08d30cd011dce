"""What strategies can need of a model, and what to tell a user whose model lacks it."""

from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.base import is_regressor

from skactive.adapters import Model
from skactive.adapters._pipelines import is_frozen

#: Given a model, returns None if it will do, else "X, but Y. Try Z."
Need = Callable[[Model], str | None]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def needs(*requirements: Need) -> Callable[[_Function], _Function]:
    """Declare what a row-wise function needs of the model."""

    def declare(function: _Function) -> _Function:
        function._needs = requirements  # type: ignore[attr-defined]
        return function

    return declare


def classifier(model: Model) -> str | None:
    if model.is_classifier:
        return None
    kind = "a regressor" if is_regressor(model.head.estimator) else "not one"
    return f"a classifier, but {model.name} is {kind}. Try {_alternative(model)}."


def regressor(model: Model) -> str | None:
    if not model.is_classifier:
        return None
    return f"a regressor, but {model.name} is a classifier. Try {_alternative(model)}."


def one_output(model: Model) -> str | None:
    if not model.is_multi_output:
        return None
    return (
        "one label or number for each row, but these targets are multi-label or multi-output. "
        "Try 'auto', 'committee' or 'core_set'."
    )


def one_output_or_net(model: Model) -> str | None:
    return None if model.head.has_layers else one_output(model)


def probabilities(model: Model) -> str | None:
    if not model.is_classifier or model.head.has_probabilities:
        return classifier(model)
    return f"predict_proba, but {model.name} has none. Wrap it in CalibratedClassifierCV."


def confidence(model: Model) -> str | None:
    if not model.is_classifier or model.head.has_confidence:
        return classifier(model)
    return (
        f"predict_proba or decision_function, but {model.name} has neither. "
        f"Try {_alternative(model)}."
    )


def spread(model: Model) -> str | None:
    if model.is_classifier or model.head.has_spread:
        return regressor(model)
    return (
        f"predict(return_std=True) or an ensemble's members, but {model.name} has neither. "
        f"Try {_alternative(model)}."
    )


def fisher(model: Model) -> str | None:
    if model.head.has_fisher:
        return one_output_or_net(model)
    return (
        "a model with features of its own (a linear model, a kernel, trees or a net), but "
        f"{model.name} offers none, and design on raw inputs can be worse than random. "
        f"Try {_alternative(model)}."
    )


def least_squares(model: Model) -> str | None:
    head = model.head
    is_gaussian = head.variance_power == 0 and head.fisher_is_label_free
    if head.has_weights and is_gaussian and not model.is_classifier:
        return one_output(model)
    return f"a linear least-squares regressor, but {model.name} is not one. Try 'auto'."


def refits(model: Model) -> str | None:
    if not is_frozen(model.estimator):
        return None
    return (
        f"a model that can be refitted, but this {model.name} is frozen. Try {_alternative(model)}."
    )


def members(model: Model) -> str | None:
    if model.head.has_members:
        return None
    if model.head.has_layers:
        return refits(model)
    return (
        f"a forest, bagging, voting, AdaBoost or a net, but {model.name} has no such members. "
        "Try members='bootstrap'."
    )


def dropout(model: Model) -> str | None:
    if model.head.has_layers:
        return None
    return f"a skorch net with dropout, but {model.name} is not one. Try members='auto'."


def losses(model: Model) -> str | None:
    return None if model.head.predicts_loss else refits(model) or one_output_or_net(model)


def weights(model: Model) -> str | None:
    if model.head.has_weights:
        return one_output(model)
    return (
        f"a linear model with a likelihood, or a net, but {model.name} is neither. "
        "Leave the option at 'auto'."
    )


def likelihood(model: Model) -> str | None:
    if model.head.variance_power == 0 or model.head.has_log_link:
        return weights(model)
    return f"a log link, but this {model.name} has the identity. Try members='laplace'."


def _alternative(model: Model) -> str:
    """A strategy that works with this model."""
    if model.is_classifier and model.head.has_confidence:
        return "'margin' or 'auto'"
    return "'variance_reduction' or 'auto'" if _suits_fisher(model) else "'auto'"


def _suits_fisher(model: Model) -> bool:
    return model.head.has_fisher and not model.is_multi_output
