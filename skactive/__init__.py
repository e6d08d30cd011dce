"""Active learning and feature acquisition for scikit-learn."""

from typing import TYPE_CHECKING, Any

from skactive import _moved
from skactive._learner import ActiveLearner, ActivePipeline, StreamLearner

if TYPE_CHECKING:
    from skactive.campaign import Campaign

__version__ = "0.9.0"
__all__ = ["ActiveLearner", "ActivePipeline", "Campaign", "StreamLearner"]

_moved.install()


def __getattr__(name: str) -> Any:
    if name == "Campaign":  # loaded on first use: most programs need neither it nor SQLite
        from skactive.campaign import Campaign

        return Campaign
    raise AttributeError(f"module 'skactive' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
