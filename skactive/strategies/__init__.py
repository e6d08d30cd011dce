"""Query strategies, and what is needed to write and check a new one."""

from skactive._query import Context, GreedyStrategy, Strategy
from skactive._query.strategy import register_names
from skactive.strategies._auto import Auto
from skactive.strategies._check import check_strategy
from skactive.strategies._combinators import Shortlist, Subsample, Switch
from skactive.strategies._committees.committee import BALD, EPIG, BatchBALD, Committee
from skactive.strategies._design.boundary import BoundaryDesign
from skactive.strategies._design.optimal import AOptimal, DOptimal, VarianceReduction
from skactive.strategies._design.smooth import KernelVarianceReduction, RobustDesign
from skactive.strategies._diversity.balls import ProbCover
from skactive.strategies._diversity.clusters import DropQuery, TypiClust
from skactive.strategies._diversity.coverage import (
    FacilityLocation,
    LogDeterminant,
    MaxHerding,
    UncertaintyHerding,
)
from skactive.strategies._diversity.density import InformationDensity
from skactive.strategies._diversity.distance import BADGE, LCMD, CoreSet
from skactive.strategies._diversity.graph import Graph
from skactive.strategies._diversity.hierarchical import Hierarchical
from skactive.strategies._diversity.submodular import SubmodularGreedy
from skactive.strategies._expected_error import Disagreement, ExpectedError
from skactive.strategies._imbalance import ClassBalanced, CostSensitiveMargin, RareClass
from skactive.strategies._learning_loss import LearningLoss, LossHerding
from skactive.strategies._optimization.criteria import (
    ExpectedImprovement,
    ThompsonSampling,
    UpperConfidenceBound,
)
from skactive.strategies._random import Random, Stochastic
from skactive.strategies._uncertainty import (
    class_probabilities,
    entropy,
    least_confident,
    margin,
    predictive_std,
)

__all__ = [
    "BADGE",
    "BALD",
    "EPIG",
    "LCMD",
    "AOptimal",
    "Auto",
    "BatchBALD",
    "BoundaryDesign",
    "ClassBalanced",
    "Committee",
    "Context",
    "CoreSet",
    "CostSensitiveMargin",
    "DOptimal",
    "Disagreement",
    "DropQuery",
    "ExpectedError",
    "ExpectedImprovement",
    "FacilityLocation",
    "Graph",
    "GreedyStrategy",
    "Hierarchical",
    "InformationDensity",
    "KernelVarianceReduction",
    "LearningLoss",
    "LogDeterminant",
    "LossHerding",
    "MaxHerding",
    "ProbCover",
    "Random",
    "RareClass",
    "RobustDesign",
    "Shortlist",
    "Stochastic",
    "Strategy",
    "SubmodularGreedy",
    "Subsample",
    "Switch",
    "ThompsonSampling",
    "TypiClust",
    "UncertaintyHerding",
    "UpperConfidenceBound",
    "VarianceReduction",
    "check_strategy",
    "class_probabilities",
    "entropy",
    "get_strategy_names",
    "least_confident",
    "margin",
    "predictive_std",
]

_NAMED = {
    "auto": Auto(),
    "random": Random(),
    "least_confident": least_confident,
    "margin": margin,
    "entropy": entropy,
    "predictive_std": predictive_std,
    "a_optimal": AOptimal(),
    "variance_reduction": VarianceReduction(),
    "d_optimal": DOptimal(),
    "committee": Committee(),
    "disagreement": Disagreement(),
    "expected_error": ExpectedError(),
    "density": InformationDensity(),
    "hierarchical": Hierarchical(),
    "graph": Graph(),
    "facility_location": FacilityLocation(),
    "log_determinant": LogDeterminant(),
    "core_set": CoreSet(),
    "max_herding": MaxHerding(),
    "uncertainty_herding": UncertaintyHerding(),
    "badge": BADGE(),
    "lcmd": LCMD(),
    "typiclust": TypiClust(),
    "prob_cover": ProbCover(),
    "drop_query": DropQuery(),
    "bald": BALD(),
    "batch_bald": BatchBALD(),
    "epig": EPIG(),
    "learning_loss": LearningLoss(),
}
# These seek one best row, so they are no choice for a loop over ways to train a model.
_OPTIMIZERS = {
    "expected_improvement": ExpectedImprovement(),
    "upper_confidence_bound": UpperConfidenceBound(),
    "thompson_sampling": ThompsonSampling(),
}
register_names(_NAMED | _OPTIMIZERS)


def get_strategy_names() -> list[str]:
    """The names of the strategies for training a model, sorted.

    Each stands for a function or an object of this module, with default parameters. To
    :doc:`maximise a result </guide/experiments>`, `ActiveLearner(strategy=...)` also accepts
    `"expected_improvement"`, `"upper_confidence_bound"` and `"thompson_sampling"`.

    Examples
    --------
    >>> from skactive.strategies import get_strategy_names
    >>> "margin" in get_strategy_names()
    True
    """
    return sorted(_NAMED)
