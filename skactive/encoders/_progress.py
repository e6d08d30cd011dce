"""One progress bar for the outermost encoding, once it has taken long enough to matter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DELAY = 3  # seconds
_HAS_BAR = ContextVar("has_bar", default=False)


@contextmanager
def counting_rows(total: int, *, show: bool) -> Iterator[Callable[[int], object]]:
    """Gives the function to call with each number of rows that are done."""
    if not show or _HAS_BAR.get():
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    token = _HAS_BAR.set(True)
    try:
        with tqdm(total=total, desc="Encoding", unit="row", delay=DELAY, leave=False) as bar:
            yield bar.update
    finally:
        _HAS_BAR.reset(token)
