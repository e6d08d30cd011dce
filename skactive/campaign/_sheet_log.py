"""The record of the sheets that a campaign wrote and imported."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive.campaign._ids import Id
from skactive.campaign._ledger import STANDING_OR_WITHDRAWN, Ledger
from skactive.campaign._lists import frozen

# Described in doc/guide/campaign_format.rst. It is made when first needed, so a file that lacks it
# needs no upgrade.
_TABLE = """CREATE TABLE IF NOT EXISTS sheets (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    digest BLOB NOT NULL,
    last_answer INTEGER NOT NULL,
    action INTEGER REFERENCES actions,
    rows TEXT NOT NULL)"""
_IN_FORCE = "FROM sheets LEFT JOIN actions ON actions.id = action WHERE undone_by IS NULL"


class Import(NamedTuple):
    """All the labels that a file held, whether or not they changed anything."""

    name: str
    last_answer: int
    labels: dict[Id, Any]
    labelers: dict[Id, str | None]


def add(
    db: Connection, kind: str, name: str, digest: bytes, rows: Any = (), action: int = 0
) -> None:
    db.execute(_TABLE)
    db.execute(
        "INSERT INTO sheets (kind, name, digest, last_answer, action, rows) "
        "VALUES (?, ?, ?, (SELECT coalesce(max(id), 0) FROM answers), ?, ?)",
        (kind, name, digest, action or None, json.dumps(rows)),
    )


def kinds_with(db: Connection, digest: bytes) -> set[str]:
    """Whether a file with this digest was an import, or any kind of export."""
    query = f"SELECT sheets.kind {_IN_FORCE} AND digest = ?"
    return {kind for (kind,) in _select(db, query, digest)}


def last_written(db: Connection, name: str) -> str | None:
    """The kind of the last export under this name."""
    query = "SELECT kind FROM sheets WHERE kind != 'import' AND name = ? ORDER BY id DESC"
    return next((kind for (kind,) in _select(db, query, name)), None)


def last_exported_answer(db: Connection, name: str, digest: bytes) -> int:
    """The newest answer when labels were exported to this file.

    It is known by its bytes, or else by its name, and failing both is taken for the last.
    """
    seen = _select(db, "SELECT last_answer FROM sheets WHERE digest = ? ORDER BY id", digest)
    query = "SELECT last_answer FROM sheets WHERE kind = 'labels' ORDER BY name != ?, id DESC"
    return next((last for (last,) in chain(seen, _select(db, query, name))), 0)


def shown_cells(db: Connection, ids: Collection[Id]) -> dict[tuple[Id, str], set[str]]:
    """The hashes of what each batch showed in each column of these rows."""
    found, wanted = defaultdict(set), set(ids)
    for (rows,) in _select(db, "SELECT rows FROM sheets WHERE kind = 'batch'"):
        for id_, cells in json.loads(rows):
            for name, hashed in cells.items() if id_ in wanted else ():
                found[id_, name].add(hashed)
    return dict(found)


def imports(db: Connection, ledger: Ledger) -> list[Import]:
    """The imports that were not undone, oldest first."""

    def parsed(name: str, last_answer: int, rows: list[Any]) -> Import:
        labels = {id_: ledger.typed(frozen(label)) for id_, label, _ in rows}
        return Import(name, last_answer, labels, {id_: labeler for id_, _, labeler in rows})

    query = f"SELECT time, name, last_answer, rows {_IN_FORCE} AND sheets.kind = 'import'"
    logged = list(_select(db, f"{query} ORDER BY sheets.id"))
    found = [parsed(name, last, json.loads(rows)) for _, name, last, rows in logged]
    # Release 0.1.0 kept no such record, but the answers show what its imports changed.
    known, answers = {(time, name) for time, name, _, _ in logged}, defaultdict(list)
    for time, name, serial, id_, label, labeler in db.execute(
        "SELECT actions.time, actions.source, answers.id, row_id, label, labeler "
        f"FROM answers {STANDING_OR_WITHDRAWN} AND actions.kind = 'import' ORDER BY answers.id"
    ):
        if (time, name) not in known:
            answers[time, name].append((serial, (id_, json.loads(label), labeler)))
    found += [
        parsed(name, rows[-1][0], [row for _, row in rows]) for (_, name), rows in answers.items()
    ]
    return sorted(found, key=lambda each: each.last_answer)


def _select(db: Connection, query: str, *arguments: Any) -> Iterator[Any]:
    has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sheets'").fetchone()
    return db.execute(query, arguments) if has_table else iter(())
