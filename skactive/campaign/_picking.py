"""Which rows to hand out: new ones, audit rows, or those that need another answer."""

from typing import Any

from skactive._data.rejected import RowError
from skactive.campaign._data import Data
from skactive.campaign._ids import Id
from skactive.campaign._ledger import Ledger
from skactive.campaign._model import SyncedLearner, rejection

# With no shared answers, every labeller looks alike and no row looks worth asking again.
_LEAST_SHARED = 20


def pick(
    model: SyncedLearner,
    data: Data,
    ledger: Ledger,
    n: int | None,
    *,
    audit: bool,
    labeler: str | None,
    again: Any,
) -> list[Id]:
    if audit and not ledger.audit:
        raise ValueError(
            "No rows are set aside for the audit. Open the Campaign with audit_size=100."
        )
    size = model.learner.batch_size if n is None else n
    if again is False:
        return _new_rows(model, data, ledger, size, audit)
    if again is not True and again != "auto":
        raise ValueError(f"again must be True, False or 'auto', got {again!r}.")
    if ledger.consensus is None:
        raise ValueError(
            "`again` needs a campaign in which a second answer joins the first, and here it would "
            "replace it. Open the Campaign with consensus=True."
        )
    if labeler is None:
        raise ValueError("`again` needs to know who is asked. Pass a name as `labeler`.")
    gains, new = ledger.consensus.gains(labeler)
    old = [id_ for id_ in gains if ledger.is_open(id_, labeler) and (id_ in ledger.audit) == audit]
    if again is True:
        return old[:size]
    on_the_way = sum(name == labeler and id_ in gains for id_, name in ledger.pending.items())
    n_checks = min((size + 1) // 2, _LEAST_SHARED - ledger.consensus.n_shared[labeler] - on_the_way)
    first = old[: min(size, max(n_checks, sum(gains[id_] > new for id_ in old)))]
    spare = [id_ for id_ in old[len(first) :] if gains[id_] > 0]  # for when no new row is left
    fresh = _new_rows(model, data, ledger, size - len(first), audit) if len(first) < size else []
    return [*first, *fresh, *spare][:size]


def _new_rows(model: SyncedLearner, data: Data, ledger: Ledger, n: int, audit: bool) -> list[Id]:
    if audit:
        return list(filter(ledger.is_waiting, ledger.audit))[:n]
    ids = data.ids
    # Another process may hold rows of a larger pool, which this one need not avoid.
    pending = ids.find(ledger.unanswered(ledger.pending))
    rejected = model.rejected(ledger, sorted(ledger.withdrawn))
    exclude = ids.find([*ledger.unanswered(ledger.skipped), *ledger.audit, *rejected])
    learner = model.current(ledger)
    try:
        picks = learner.query(
            data.X,
            n,
            labeled=ids.positions(ledger.training),
            pending=pending[pending >= 0],
            exclude=exclude[exclude >= 0],
        )
    except RowError as error:
        among = ids.array(ledger.training) if error.name == "X_" else ids.values
        at_fault = among[error.positions].tolist()
        raise rejection(at_fault, error.reason, ledger) from error.__cause__
    return ids.values[picks].tolist()


def again_hint(ledger: Ledger, labeler: str | None, audit: bool) -> str | None:
    """For a query that found no new row: how to get those that could use another answer."""
    if ledger.consensus is None:
        return None
    n = sum(
        ledger.is_open(id_, labeler) and (id_ in ledger.audit) == audit for id_ in ledger.latest
    )
    if not n:
        return None
    options = "again=True" if labeler else "again=True and a `labeler`"
    return f"No new rows are left, but {n:,} could get another answer. Pass {options} for those."
