"""The base class of strategies, and the door at which names and functions become one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator

from skactive._checks import check_option
from skactive._typing import FloatArray, IntArray, Rows
from skactive.adapters._model import Model

#: What `select` returns: the positions, and their scores if the strategy has any.
Picks = tuple[IntArray, FloatArray | None]

_FORMS = ("select", "prepare", "score_rows")
_NAMED: dict[str, "Strategy"] = {}
_SCREENS: list[tuple[Any, Any]] = []


class Strategy(BaseEstimator):
    """A base class for strategy objects, which hold parameters and no fitted state.

    A subclass defines at least one of three methods, which each take a :class:`Context`:

    `prepare(context)`
        Returns a function `(estimator, X) -> scores`, which is run on chunks of the pool.
    `score_rows(context, positions)`
        Returns the scores of these pool positions, for a strategy that does its own chunking.
    `select(context, n)`
        Returns `n` eligible positions, best first, or a pair of those and their gains.

    Any `BaseEstimator` with one of them is a strategy too. This class adds the defaults below.

    Attributes
    ----------
    requires : tuple of str
        The :ref:`capabilities <capabilities>` that the model must have. Others are refused.
    needs_model : bool
        Set it to False if the strategy works before there is a fitted model.
    needs_labels : bool
        Set it to True if the strategy refits the model or reads its labelled rows. It then waits
        for the first labels even if the model has :doc:`a head start </guide/head_start>`.
    """

    requires: tuple[str, ...] = ()
    needs_model: bool = True
    needs_labels: bool = False

    def check(self, model: Model) -> None:
        """Raise if a parameter is invalid, or if `model` will not do. It may be unfitted."""

    def sub_strategies(self, model: Model) -> list[Any]:
        """The strategies that this one runs. They are then checked along with it, before a fit."""
        return []

    def needs_fit(self, model: Model) -> bool:
        """Whether the strategy must wait for a fitted model. Until then, the learner explores."""
        parts = map(as_strategy, self.sub_strategies(model))
        return self.needs_model or any(part.needs_fit(model) for part in parts)


class _Wrapped(Strategy):
    """A function, or an object of another class, with whichever of the methods it has."""

    def __init__(self, original: Any) -> None:
        self.original = original
        if callable(original):
            self.prepare = partial(_bind_model, original)
        for name in (*_FORMS, "check", "needs_fit"):
            if hasattr(original, name):
                setattr(self, name, getattr(original, name))
        self.requires = getattr(original, "_requires", ())


def as_strategy(strategy: Any) -> Any:
    """The Strategy that a name, a function or an object stands for."""
    if isinstance(strategy, str):
        check_option(strategy, "strategy", _NAMED)
        return _NAMED[strategy]
    if isinstance(strategy, type):
        raise TypeError(f"strategy must be an instance, not a class. Pass {strategy.__name__}().")
    if not (callable(strategy) or any(hasattr(strategy, form) for form in _FORMS)):
        raise TypeError(
            "strategy must be a name, a function (estimator, X) -> scores, or an object with "
            f"prepare(context) or select(context, n), got {strategy!r}."
        )
    return (
        strategy
        if isinstance(strategy, Strategy) and not callable(strategy)
        else _Wrapped(strategy)
    )


def compatible_strategy(strategy: Any, model: Model) -> Any:
    """:func:`as_strategy`, which raises if a parameter is invalid or the model will not do."""
    resolved = as_strategy(strategy)
    requires = resolved.requires
    for capability in [requires] if isinstance(requires, str) else requires:
        model.require(capability, describe(strategy))
    for part in resolved.sub_strategies(model):
        compatible_strategy(part, model)
    resolved.check(model)
    return resolved


def reads_labels(strategy: Any, model: Model) -> bool:
    """Whether the strategy, or any that it runs, has `needs_labels`."""
    resolved = as_strategy(strategy)
    parts = resolved.sub_strategies(model)
    return resolved.needs_labels or any(reads_labels(part, model) for part in parts)


def describe(strategy: Any) -> str:
    """A strategy's name, for messages."""
    if isinstance(strategy, str):
        return repr(strategy)
    return getattr(strategy, "__name__", type(strategy).__name__)


def register_names(strategies: Mapping[str, Any]) -> None:
    """Let these names stand for strategies. The engine itself knows none."""
    _NAMED.update({name: as_strategy(strategy) for name, strategy in strategies.items()})


def model_function(*requires: str) -> Any:
    """Mark a function `(estimator, X)` that also takes a Model, and say what that must support."""

    def mark(function: Any) -> Any:
        function._requires = requires
        return function

    return mark


def screens(function: Any) -> Any:
    """Mark `screen(model, X)`, which gives a quick bound on `function` for chunks of X, or None."""

    def register(screen: Any) -> Any:
        _SCREENS.append((function, screen))
        return screen

    return register


def screen_of(strategy: Any, model: Model, X: Rows) -> Callable[[Rows], FloatArray] | None:
    """A function of a chunk of X that no score of a row-wise strategy exceeds, if it has one."""
    original = strategy.original if isinstance(strategy, _Wrapped) else None
    return next((screen(model, X) for function, screen in _SCREENS if function is original), None)


def _bind_model(function: Any, context: Any) -> Any:
    model = context.model if hasattr(function, "_requires") else context.estimator
    return partial(_call, function, model)


def _call(function: Any, model: Any, X: Rows) -> Any:
    return function(model, X)
