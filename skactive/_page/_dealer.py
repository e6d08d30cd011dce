"""Which rows each tab of the browser gets next, while the model picks more behind it."""

import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from skactive._page import _jobs
from skactive._page._worker import Worker

_AUDIT_EVERY = 4
_FEWEST_PICKS, _MOST_PICKS = 20, 300
_FIRST_WAIT = 3.0  # seconds for the model's first picks, before other rows stand in
_LARGE_POOL = 50_000  # rows. Its first picks would come too late to wait for
_MOST_STAND_INS = 2
_TAB_LIFE = 150.0  # a browser may wake a hidden tab only once a minute
_IDLE_CHECK = 3.0
_SCORING_SHARE = 0.2  # of the worker's time, while labels are coming in


class Problem(NamedTuple):
    """Why the model cannot pick, and the rows that it rejects if that is the cause."""

    message: str
    ids: list[Any]


@dataclass
class _Hand:
    ids: list[Any]
    last_seen: float


class Dealer:
    """Deals the model's picks and the audit's rows, each to one tab.

    Nothing is handed out in the file, so a server that is killed leaves no row behind. If the
    picks run out while the model works, audit rows stand in for them, and then random ones.
    """

    def __init__(self, campaign: Any, worker: Worker) -> None:
        self.suggestions: dict[Any, Any] = {}
        self.random_ids: set[Any] = set()
        self.progress: dict[str, Any] | None = None
        self.problem: Problem | None = None
        self.is_working = True
        self._campaign, self._worker = campaign, worker
        self._picks: list[Any] = []
        self._hands: dict[str, _Hand] = {}
        self._n_dealt = 0
        is_large = len(campaign.search(n=_LARGE_POOL)) == _LARGE_POOL
        self._waits_until = 0.0 if is_large else time.monotonic() + _FIRST_WAIT
        self._lock, self._has_news = threading.Lock(), threading.Event()
        self._is_closed = False
        threading.Thread(target=self._keep_picking, daemon=True).start()

    def deal(self, tab: str, kept: list[Any] | None, n: int, audit_first: bool) -> list[Any]:
        """The tab's rows: those that it has `kept` (by default its last), and more up to `n`."""
        with self._lock:
            now = time.monotonic()
            last = self._hands.pop(tab, _Hand([], now)).ids
            self._picks[:0] = [id_ for id_ in last if kept is not None and id_ not in kept]
            for name, hand in list(self._hands.items()):
                if now - hand.last_seen > _TAB_LIFE:
                    self._picks[:0] = self._hands.pop(name).ids
            taken = set(self._in_hands())
            ids = [row.id for row in self._open(last if kept is None else kept, taken)]
            taken.update(ids)
            ids += islice(self._more(taken, len(ids), audit_first), max(0, n - len(ids)))
            self._hands[tab] = _Hand(ids, now)
            return ids

    @property
    def is_starting(self) -> bool:
        return time.monotonic() < self._waits_until

    def n_in_other_tabs(self, tab: str) -> int:
        with self._lock:
            return sum(len(hand.ids) for name, hand in self._hands.items() if name != tab)

    def leave(self, tab: str) -> None:
        """The tab is closing. If it is only reloading, it is back in time to keep its rows."""
        with self._lock:
            if tab in self._hands:
                self._hands[tab].last_seen = time.monotonic() - _TAB_LIFE + _IDLE_CHECK

    def wake(self) -> None:
        """Have the model learn what was just stored."""
        self._has_news.set()

    def close(self) -> None:
        self._is_closed = True
        self.wake()

    def _in_hands(self) -> list[Any]:
        return [id_ for hand in self._hands.values() for id_ in hand.ids]

    def _open(self, ids: list[Any], taken: set[Any]) -> list[Any]:
        rows = self._campaign.show([i for i in dict.fromkeys(ids) if i not in taken], columns=[])
        return [row for row in rows if row.state == "open"]

    def _more(self, taken: set[Any], n_held: int, audit_first: bool) -> Iterator[Any]:
        """Further rows for a hand of `n_held`, for as long as there are any."""
        campaign = self._campaign
        self._picks = [row.id for row in self._open(self._picks, taken) if not row.is_audit]
        audit = campaign.peek(_MOST_PICKS, audit=True, besides=list(taken)).tolist()
        while self._picks or not self.is_starting:
            is_audit_due = audit_first or self._n_dealt % _AUDIT_EVERY == _AUDIT_EVERY - 1
            if self._picks and not (audit and is_audit_due):
                self.random_ids.discard(id_ := self._picks.pop(0))
            elif not self._picks and n_held >= _MOST_STAND_INS and not (audit and audit_first):
                return
            elif audit:
                id_ = audit.pop(0)
            elif self.problem is None and (id_ := self._random_row(taken)) is not None:
                self.random_ids.add(id_)
            else:
                return
            taken.add(id_)
            self._n_dealt, n_held = self._n_dealt + 1, n_held + 1
            yield id_

    def _random_row(self, taken: set[Any]) -> Any:
        drawn = self._campaign.search(n=len(taken) + 1).tolist()
        return next((id_ for id_ in drawn if id_ not in taken), None)

    def _keep_picking(self) -> None:
        n, next_score = _FEWEST_PICKS, 0.0
        while not self._is_closed:
            self._has_news.clear()
            self.is_working, n_dealt, version = True, self._n_dealt, self._version()
            try:
                self._pick(n)
                # Enough for the next round, even if it is slower or the labeller faster.
                n = min(max(_FEWEST_PICKS, n // 2, 4 * (self._n_dealt - n_dealt)), _MOST_PICKS)
                if (start := time.monotonic()) >= next_score or not self._has_news.is_set():
                    self.progress = self._worker.submit(_jobs.progress).result()[0]
                    next_score = start + (time.monotonic() - start) / _SCORING_SHARE
            except Exception as error:
                self._report(error)
            else:
                self.problem = None
            self.is_working, self._waits_until = False, 0.0
            # Another program may import labels meanwhile.
            while not self._has_news.wait(_IDLE_CHECK) and self._version() == version:
                pass

    def _pick(self, n: int) -> None:
        with self._lock:
            besides = self._in_hands()
        (picks, suggestions), _ = self._worker.submit(_jobs.pick, n, besides).result()
        with self._lock:
            shown = {id_: self.suggestions.get(id_) for id_ in self._in_hands()}
            self._picks, self.suggestions, self._waits_until = picks, shown | suggestions, 0.0
            if not shown.keys() <= suggestions.keys() | set(besides):
                self.wake()  # rows were dealt meanwhile, which may lack a suggestion

    def _report(self, error: Exception) -> None:
        problem = problem_of(error)
        if problem != self.problem and not self._is_closed:
            print(f"The model has failed. All labels are safe. {problem.message}", file=sys.stderr)
        self.problem = problem

    def _version(self) -> int | None:
        path = self._campaign.path
        return path.stat().st_mtime_ns if path.exists() else None


def problem_of(error: BaseException) -> Problem:
    if ids := getattr(error, "ids", []):
        listed = ", ".join(map(repr, ids))
        reason = getattr(error, "reason", "")
        return Problem(f"It cannot take the row{'s' * (len(ids) > 1)} {listed}. {reason}", ids)
    is_ours = isinstance(error, ValueError | OSError)
    return Problem(str(error) if is_ours else f"{type(error).__name__}: {error}", [])
