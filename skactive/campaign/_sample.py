"""The audit: drawing its rows, and which of them are a random sample of the pool as it is now."""

from itertools import islice, takewhile
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from skactive._utils import counted
from skactive.campaign._store.file import get_setting, set_setting
from skactive.campaign._store.records import Ledger, open_holds
from skactive.campaign._values import Id, Ids, preview


class NoAnswerError(ValueError):
    """The campaign cannot answer a question yet. The message says what it lacks."""


class Sample(NamedTuple):
    """The audit rows that count, answered or skipped, and why any other answered ones do not."""

    ids: list[Id]
    caveat: str | None


def draw(db: Connection, ids: Ids, size: int, seed: int) -> list[Id]:
    """More rows for an audit of `size`, from the whole pool: a strategy leaves the easy ones."""
    audit, before = open_holds(db, "audit"), _record(db)
    sample = before["sample"] if _is_of(before, ids) else [] if audit else None
    rng, n = np.random.default_rng([seed, len(audit), size]), size - len(audit)
    if sample is None:
        others = np.delete(ids.values, ids.positions(audit))
        drawn = rng.choice(others, n, replace=False).tolist()
    else:  # the rows of an earlier pool's audit belong to this one too, and may be drawn again
        order = rng.permutation(np.delete(ids.values, ids.positions(sample))).tolist()
        drawn = list(islice((id_ for id_ in order if id_ not in audit), n))
        sample += order[: order.index(drawn[-1]) + 1]
    set_setting(db, "audit_pool", {"n_rows": len(ids), "ids": ids.digest, "sample": sample})
    return drawn


def keep_pool_size(db: Connection) -> None:
    """Before the file's `n_rows` is replaced, which is all that an old file has on its audit."""
    if open_holds(db, "audit"):
        set_setting(db, "audit_pool", _record(db))


def random_sample(ledger: Ledger) -> Sample:
    """The rows in the order drawn, up to the first that is neither answered nor skipped.

    Later ones may have been answered because they were easy, or because a strategy picked them.
    """
    if not ledger.audit:
        raise NoAnswerError(
            "An audit is needed, as picked rows cannot stand for the pool. Open the Campaign with "
            "audit_size=300, and label the rows from query(audit=True)."
        )
    drawn = ledger.audit_order
    sample = list(takewhile(ledger.is_done, drawn))
    waiting = [id_ for id_ in drawn if not ledger.is_done(id_)]
    remedy = (
        f"Label or skip the audit rows that are pending: ids {preview(pending)}."
        if (pending := list(takewhile(ledger.pending.__contains__, waiting)))
        else "Label more rows from query(audit=True)."
    )
    if (n := sum(id_ in ledger.latest for id_ in sample)) < 2:
        raise NoAnswerError(
            f"The audit counts in the order drawn, and has {counted(n, 'answer')} so far. {remedy}"
        )
    n_unused = len(ledger.audited.keys() & drawn[len(sample) :])
    unused = (
        f"{n_unused:,} answered audit rows do not count yet, as earlier ones are open. {remedy}"
    )
    return Sample(sample, unused if n_unused else None)


def why_outdated(db: Connection, ledger: Ledger, ids: Ids) -> str | None:
    if not ledger.audit or _is_of(_record(db), ids):
        return None
    return (
        f"The pool has changed since the audit was drawn, so its {len(ledger.audit):,} rows do not "
        "stand for this one. Open the Campaign with the pool as it was, or with "
        f"audit_size={len(ledger.audit) + 300} and label the new rows from query(audit=True)."
    )


def _record(db: Connection) -> dict[str, Any]:
    old = {"n_rows": get_setting(db, "n_rows"), "ids": None, "sample": None}
    return get_setting(db, "audit_pool") or old


def _is_of(record: dict[str, Any], ids: Ids) -> bool:
    return record["n_rows"] == len(ids) and (not record["ids"] or record["ids"] == ids.digest)
