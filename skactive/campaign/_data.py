"""The pool of a campaign, and the check that it is the pool which the file was made for."""

import warnings
from collections.abc import Collection, Iterable
from itertools import chain, compress
from sqlite3 import Connection
from typing import Any

import numpy as np

from skactive._data import Pool, as_rows, check_same_order, column_names, n_rows, take
from skactive._data.rows import as_frame, is_in_another_order
from skactive._typing import IntArray, Rows
from skactive.campaign._file import get_setting, set_setting
from skactive.campaign._fingerprints import fingerprints
from skactive.campaign._ids import Id, Ids, some
from skactive.campaign._ledger import ever_held

_WITNESSES = 1000


class Data:
    """The rows, their ids, and what labellers see of them."""

    def __init__(self, X: Rows, ids: Any, display: Rows) -> None:
        self.X = as_rows(X)
        if not (size := n_rows(self.X)):
            raise ValueError("X has no rows. Pass the pool of rows to be labelled.")
        for name, values in (("ids", ids), ("display", display)):
            check_same_order(values, name, self.X)
            if is_in_another_order(values, self.X):
                warnings.warn(
                    f"{name} and X have the same pandas index in different orders, and go together "
                    f"by position. If they should go by index, pass {name}.loc[X.index]. If this "
                    "is meant, reset both indexes.",
                    stacklevel=3,
                )
        self.ids = Ids(ids, size)
        self.display = self.X if display is None else as_rows(display, "display")
        if n_rows(self.display) != size:
            raise ValueError(
                f"display must have one row for each of the {size} rows of X, got "
                f"{n_rows(self.display)}."
            )

    def take(self, ids: Collection[Id]) -> Rows:
        return take(self.X, self.ids.positions(ids))

    def adopt(self, db: Connection) -> None:
        """Make this the campaign's pool: fingerprint the rows in use, and a sample of the rest."""
        used = ever_held(db)
        self.ids.positions(used)
        unused = [row for row in db.execute("SELECT id FROM rows") if row[0] not in used]
        db.executemany("DELETE FROM rows WHERE id = ?", unused)
        set_setting(db, "n_rows", len(self.ids))
        set_setting(db, "columns", self._names())
        self.adopt_display(db)
        ids = list(used.union(self._witnesses()))
        db.executemany(
            "INSERT INTO rows VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET fingerprint = ?2",
            zip(ids, self.fingerprints(db, self.ids.positions(ids)), strict=True),
        )

    def adopt_display(self, db: Connection) -> None:
        if self.display is not self.X:
            ids = self._witnesses()
            prints = self._of_display(self.ids.positions(ids))
            set_setting(db, "display", list(zip(ids, prints, strict=True)))

    def check_display(self, db: Connection) -> bool:
        """Whether `display` is new to the file. It may change, but raises if it was reordered."""
        if self.display is self.X:
            return False
        known = dict(get_setting(db, "display") or ())
        positions = self.ids.find(known)
        present = list(compress(known, positions >= 0))
        found = dict(zip(present, self._of_display(positions[positions >= 0]), strict=True))
        if not (changed := [id_ for id_ in present if known[id_] != found[id_]]):
            return not present
        everywhere = set(self._of_display(np.arange(len(self.ids))))
        moved = [id_ for id_ in changed if known[id_] in everywhere]
        if len(moved) > max(1, len(changed) // 2):
            raise ValueError(
                f"display is in another order than before: what it showed for ids {some(moved)} "
                "now stands in other rows, so labellers would see the wrong ones. Pass it in the "
                "order of X. If this order is the right one, pass accept_changes=True."
            )
        return True

    def register(self, db: Connection, ids: Iterable[Id]) -> None:
        """Fingerprint rows that come into use."""
        new = list(ids)
        prints = self.fingerprints(db, self.ids.positions(new))
        db.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?)", zip(new, prints, strict=True))

    def check_size(self, db: Connection) -> None:
        """Positions identify rows only while the pool stays as it was."""
        if self.ids.are_positions and (size := get_setting(db, "n_rows")) != len(self.ids):
            raise ValueError(
                f"X is not this campaign's data: it has {len(self.ids):,} rows, and the campaign "
                f"was made for {size:,}. Pass the same X. A pool that grows needs ids: if rows "
                "were only appended, pass ids=range(len(X))."
            )

    def check_rows(self, db: Connection) -> None:
        """Raise unless each row that the file knows still has the same values."""
        known = dict(db.execute("SELECT id, fingerprint FROM rows"))
        positions = self.ids.find(known)
        present = list(compress(known, positions >= 0))
        if 2 * len(present) < len(known):
            raise ValueError(
                "X is not this campaign's data, or the ids are others: the campaign has ids such "
                f"as {some(self.ids.absent(known))}. Pass the same X and ids."
            )
        if len(present) < len(known):
            self.ids.positions(ever_held(db))
        found = self.fingerprints(db, positions[positions >= 0])
        if changed := [id_ for id_, new in zip(present, found, strict=True) if known[id_] != new]:
            raise ValueError(
                f"X is not this campaign's data: {len(changed):,} of the {len(present):,} rows "
                f"compared are different (ids {some(changed)}). Pass the same X; a pool that is "
                "reordered needs its ids. If each id is still the same item and only its features "
                "have changed, pass accept_changes=True."
            )

    def _witnesses(self) -> list[Id]:
        spread = np.linspace(0, len(self.ids) - 1, min(len(self.ids), _WITNESSES), dtype=np.intp)
        return self.ids.values[spread].tolist()

    def _of_display(self, positions: IntArray) -> list[str]:
        chunks = Pool(self.display).map(fingerprints, positions)
        return [each.hex() for each in chain.from_iterable(chunks)]

    def _names(self) -> list[str] | None:
        names = column_names(self.X)
        return None if names is None else [str(name) for name in names]

    def fingerprints(self, db: Connection, positions: IntArray) -> list[bytes]:
        names, first = self._names(), get_setting(db, "columns")
        is_reordered = names and first and names != first and sorted(names) == sorted(first)
        order = [names.index(name) for name in first] if names and is_reordered else None
        chunks = Pool(self.X).map(lambda rows: fingerprints(_columns(rows, order)), positions)
        return list(chain.from_iterable(chunks))


def _columns(X: Rows, order: list[int] | None) -> Rows:
    if order is None:
        return X
    if (frame := as_frame(X)) is not None:
        return frame[:, order].to_native()
    entries = list(X.items())
    return dict(entries[index] for index in order)
