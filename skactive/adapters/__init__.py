"""Teach the library about a family of models. See :doc:`/guide/extending`."""

from skactive.adapters._base import FitPolicy, ModelAdapter
from skactive.adapters._capabilities import (
    FisherMixin,
    LeavesMixin,
    Likelihood,
    MembersMixin,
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
