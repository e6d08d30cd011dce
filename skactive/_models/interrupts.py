"""Ctrl-C during a fit."""

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SWALLOWED = "Training interrupted by user"


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt even if the model swallows it and returns half trained.

    scikit-learn's perceptrons and skorch's nets both do. skorch's early stopping raises the same
    exception and must stay swallowed, so it is the signal that is watched.
    """
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupts: list[KeyboardInterrupt] = []

    def record(*arguments: Any) -> None:
        try:
            previous(*arguments)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    signal.signal(signal.SIGINT, record)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _SWALLOWED)
            yield
    except UserWarning as warning:
        if not str(warning).startswith(_SWALLOWED):
            raise
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        raise KeyboardInterrupt
