"""Teach the library about a family of models. See :doc:`/guide/adapters`."""

from skactive.adapters._base import (
    FisherMixin,
    FitPolicy,
    LeavesMixin,
    Likelihood,
    MembersMixin,
    ModelAdapter,
    Prior,
)
from skactive.adapters._check import check_adapter
from skactive.adapters._registry import register_adapter

__all__ = [
    "FisherMixin",
    "FitPolicy",
    "LeavesMixin",
    "Likelihood",
    "MembersMixin",
    "ModelAdapter",
    "Prior",
    "check_adapter",
    "register_adapter",
]
