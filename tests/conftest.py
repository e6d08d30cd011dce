import signal

import pytest
from hypothesis import settings

from skactive.strategies._design.optimal import FisherLimits

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def low_limits(monkeypatch):
    """Send pools of a few hundred rows down the paths for millions."""
    limits = {
        "_data.pool.CandidateSet.LARGE": 100,
        "_query.preselection._ONE_STAGE_CELLS": 1000,
        "_query.preselection._SHORTLIST_ROWS": 60,
        "strategies._design.optimal.LIMITS": FisherLimits(feature_cells=1000),
    }
    for name, value in limits.items():
        monkeypatch.setattr(f"skactive.{name}", value)


@pytest.fixture
def ctrl_c():
    """Python's usual handler of Ctrl-C, which a job in the background lacks."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.default_int_handler
    signal.signal(signal.SIGINT, previous)
