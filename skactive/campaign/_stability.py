"""The memory of `StablePredictions`, as plain data in the file, so that it outlives a restart."""

from sqlite3 import Connection
from typing import Any, TypedDict

import numpy as np

from skactive.campaign._data import Data
from skactive.campaign._file import get_setting, set_setting
from skactive.campaign._ids import Id
from skactive.campaign._ledger import Ledger
from skactive.campaign._lists import as_text, frozen
from skactive.campaign._model import SyncedLearner
from skactive.stopping import StablePredictions
from skactive.stopping._rules import agreement

_RULE = StablePredictions()


class Record(TypedDict):
    ids: list[Id]
    n_labels: int
    predictions: list[Any]
    agreements: list[float]


def load(db: Connection) -> Record | None:
    return get_setting(db, "stability")


def save(db: Connection, record: Record) -> None:
    set_setting(db, "stability", record)


def updated(
    record: Record | None, model: SyncedLearner, data: Data, ledger: Ledger
) -> Record | None:
    """The record after one more round, or None if no round has passed."""
    n_labels = len(ledger.training)
    if model.cold_start(ledger):
        return None
    if record and record["n_labels"] <= n_labels and not data.ids.absent(record["ids"]):
        if n_labels < record["n_labels"] + _RULE.step:
            return None
        ids, now = record["ids"], model.predict(ledger, record["ids"])
        pairs = zip(record["predictions"], now, strict=True)
        both = [(frozen(old), new) for old, new in pairs if old is not None and new is not None]
        if model.classifies:  # each combination of a list counts as one class
            both = [(repr(as_text(old)), repr(as_text(new))) for old, new in both]
        before, after = [old for old, _ in both], [new for _, new in both]
        is_alike = bool(both) and np.shape(before) == np.shape(after)
        latest = agreement(before, after, model.classifies) if is_alike else 0.0
        agreements = [*record["agreements"], latest][-_RULE.n_rounds :]
    else:
        size = min(_RULE.sample_size, len(data.ids))
        ids = np.random.default_rng(0).choice(data.ids.values, size, replace=False).tolist()
        now, agreements = model.predict(ledger, ids), []
    return Record(ids=ids, n_labels=n_labels, predictions=now, agreements=agreements)


def reason(record: Record | None, n_labels: int) -> str | None:
    """Why labelling can stop, or None."""
    if not record or record["n_labels"] > n_labels:
        return None
    return _RULE._verdict(record["agreements"])
