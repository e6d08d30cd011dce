"""Finding the adapter for a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from skactive.adapters import _boosting
from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.adapters._decisions import PropagationAdapter, ThresholdAdapter
from skactive.adapters._ensembles import EnsembleAdapter, ForestAdapter, TreesAdapter
from skactive.adapters._gaussian_process import (
    GaussianProcessAdapter,
    GaussianProcessRegressorAdapter,
)
from skactive.adapters._kernel import KernelAdapter, SupportVectorAdapter
from skactive.adapters._linear import (
    BayesianLinearAdapter,
    LinearAdapter,
    LogisticAdapter,
    PerceptronAdapter,
)
from skactive.adapters._pipelines import is_a, split
from skactive.adapters._samplers import SamplerAdapter

Adapter = TypeVar("Adapter", bound=type[ModelAdapter])

#: The first that handles a model is its adapter. Users' own are tried before these.
_BUILT_IN: list[type[ModelAdapter]] = [
    LogisticAdapter,
    GaussianProcessRegressorAdapter,
    GaussianProcessAdapter,
    KernelAdapter,
    SupportVectorAdapter,
    ForestAdapter,
    TreesAdapter,
    *_boosting.ADAPTERS,
    EnsembleAdapter,
    PerceptronAdapter,
    ThresholdAdapter,
    PropagationAdapter,
    SamplerAdapter,
    BayesianLinearAdapter,
    LinearAdapter,
    ModelAdapter,
]
_REGISTERED: dict[tuple[str, str], type[ModelAdapter]] = {}


def register_adapter(adapter: Adapter) -> Adapter:
    """Use an adapter for the models that it handles, before the built-in and earlier ones.

    It can be a class decorator. A class that is defined again, as in a notebook, replaces its
    earlier self. A learner takes its model's adapter along to workers, and into a pickle.

    Parameters
    ----------
    adapter : subclass of ModelAdapter
    """
    check_adapter_class(adapter)
    key = adapter.__module__, adapter.__qualname__
    _REGISTERED.pop(key, None)
    _REGISTERED[key] = adapter
    return adapter


def check_adapter_class(adapter: Any) -> None:
    if not (isinstance(adapter, type) and issubclass(adapter, ModelAdapter)):
        raise TypeError(f"adapter must be a subclass of ModelAdapter, got {adapter!r}.")
    missing = sorted(getattr(adapter, "__abstractmethods__", ()))
    if not any("handles" in vars(base) for base in adapter.__mro__ if base is not ModelAdapter):
        missing.insert(0, "the class method handles")
    if missing:
        raise TypeError(f"{adapter.__name__} must define {' and '.join(missing)}.")


def adapter_class(final: Any) -> type[ModelAdapter]:
    """The adapter for the last step of a pipeline."""
    adapters = _BUILT_IN
    if is_a(final, "NeuralNet", package="skorch"):  # so torch is there, and already loaded
        from skactive.adapters._nets.adapter import ADAPTERS

        adapters = [*ADAPTERS, *adapters]
    if hasattr(type(final), "_skactive_adapter"):  # our own estimators, which lie in a layer above
        adapters = [final._skactive_adapter]
    return next(
        each for each in [*reversed(_REGISTERED.values()), *adapters] if each.handles(final)
    )


def unfold(estimator: Any, is_fitted: bool = True) -> tuple[list[Any], Any]:
    """:func:`split`, which goes on to the steps that the final model holds within itself."""
    steps, final = split(estimator)
    inner, final = adapter_class(final).unfold(final, is_fitted)
    return [*steps, *inner], final


def fit_policy(estimator: Any) -> FitPolicy:
    """The policy of an estimator's last step."""
    return adapter_class(split(estimator)[1]).fit_policy


@contextmanager
def registered(adapter: type[ModelAdapter]) -> Iterator[None]:
    """Register an adapter for the length of a block."""
    before = dict(_REGISTERED)
    register_adapter(adapter)
    try:
        yield
    finally:
        _REGISTERED.clear()
        _REGISTERED.update(before)


class CarriesAdapter:
    """For an object with an `estimator`: its pickle registers that model's adapter, if a user's.

    Otherwise a worker process would use the default adapter, and give other picks.
    """

    estimator: Any

    def _is_model_open(self) -> bool:
        """Whether a search may yet put another model in, on a worker. All adapters then go."""
        return False

    def __getstate__(self) -> Any:
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        carried = list(_REGISTERED.values())
        if carried and not self._is_model_open():
            own = adapter_class(split(self.estimator)[1])
            carried = [own] if own in carried else []
        return state | {"_registered": carried} if carried else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for adapter in state.pop("_registered", ()):
            if adapter not in _REGISTERED.values():  # a worker may hold an earlier definition
                register_adapter(adapter)
        getattr(super(), "__setstate__", vars(self).update)(state)
