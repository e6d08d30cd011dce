"""Finding the adapter for a model."""

from typing import Any

from skactive.adapters._base import Head
from skactive.adapters._decisions import Propagation, Thresholded
from skactive.adapters._ensembles import Ensemble, Trees
from skactive.adapters._kernel import GaussianProcess, PairwiseKernel
from skactive.adapters._linear import Generalized, Linear, Logistic, Perceptron
from skactive.adapters._pipelines import is_a

#: The first that suits a model is its adapter.
FAMILIES: tuple[type[Head], ...] = (
    Logistic,
    Generalized,
    GaussianProcess,
    PairwiseKernel,
    Trees,
    Ensemble,
    Perceptron,
    Thresholded,
    Propagation,
    Linear,
    Head,
)


def family_of(final: Any) -> type[Head]:
    """The class of the adapter for a model."""
    families = FAMILIES
    if is_a(final, "NeuralNet", package="skorch"):  # so torch is there, and already loaded
        from skactive.adapters._nets.adapter import Net

        families = (Net, *families)
    return next(family for family in families if family.suits(final))


def head_of(final: Any, *, is_fitted: bool) -> Head:
    """The adapter for the last step of a pipeline."""
    return family_of(final)(final, is_fitted=is_fitted)
