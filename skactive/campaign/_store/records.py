"""The records of actions, answers, holds and sheets, and the `Ledger` that they add up to.

A hold marks a row as pending, skipped or in the audit. See doc/guide/formats.rst.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain, takewhile
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive.campaign._consensus import Consensus
from skactive.campaign._store.file import get_setting
from skactive.campaign._values import Id, Tags, as_hashable, as_text, values_of

_IN_FORCE = "JOIN actions ON actions.id = action WHERE undone_by IS NULL"
_WITH_UNDOING = (
    "JOIN actions ON actions.id = action "
    "LEFT JOIN actions AS undoing ON undoing.id = actions.undone_by"
)
_WITHDRAWN = f"{_WITH_UNDOING} WHERE undoing.kind = 'withdraw'"
_IN_FORCE_OR_WITHDRAWN = f"{_WITH_UNDOING} WHERE coalesce(undoing.kind = 'withdraw', 1)"

# Described in doc/guide/formats.rst. It is made when first needed, so a file that lacks it
# needs no upgrade.
_SHEETS_TABLE = """CREATE TABLE IF NOT EXISTS sheets (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    digest BLOB NOT NULL,
    last_answer INTEGER NOT NULL,
    action INTEGER REFERENCES actions,
    rows TEXT NOT NULL)"""
_SHEETS_IN_FORCE = "FROM sheets LEFT JOIN actions ON actions.id = action WHERE undone_by IS NULL"


class Answer(NamedTuple):
    """One label that was given for one row."""

    id: Id
    label: Any
    labeler: str | None
    time: datetime
    source: str | None
    undone: bool


class PastAnswer(NamedTuple):
    """An answer that is in force, or was until its row was withdrawn."""

    serial: int
    label: Any
    labeler: str | None
    time: str
    is_withdrawn: bool


@dataclass(frozen=True)
class Ledger:
    """The state of every row that is not simply unlabelled. Holds map an id to its labeller."""

    latest: dict[Id, Any]  # each row's last answer, in the order of its first
    pending: dict[Id, str | None]
    skipped: dict[Id, str | None]
    audit: dict[Id, str | None]
    tags: Tags
    consensus: Consensus | None
    withdrawn: frozenset[Id]  # and not labelled since
    rechecked: frozenset[Id]  # rows with more than one answer
    audit_order: list[Id]  # as drawn from the latest pool, which may leave out older audit rows
    asked_for_audit: frozenset[Id]  # rows that were handed out after they had been set aside
    added_classes: tuple[Any, ...]  # known whether or not a row has them

    @classmethod
    def read(cls, db: Connection, classifies: bool, cached: Consensus | None = None) -> "Ledger":
        """The state now. A `cached` consensus is kept if it is of the same answers."""
        query = f"SELECT row_id, labeler, label FROM answers {_IN_FORCE} ORDER BY answers.id"
        answers = db.execute(query).fetchall()
        values = {text: _parse_label(text) for text in {text for _, _, text in answers}}
        tags, is_pooled = as_hashable(get_setting(db, "tags")), get_setting(db, "consensus")
        counting = {(id_, name if is_pooled else None): text for id_, name, text in answers}
        kinds = {
            isinstance(x, str) for text in set(counting.values()) for x in values_of(values[text])
        }
        added = tuple(get_setting(db, "classes") or ())
        kinds.update(isinstance(name, str) for name in added)
        if len(kinds) > 1:  # a class with a name has joined numbered ones
            values, added = {text: as_text(x) for text, x in values.items()}, as_text(added)
        consensus = None
        if is_pooled:
            given = [(id_, name, values[text]) for id_, name, text in answers]
            consensus = Consensus.of(given, get_setting(db, "trusted") or (), classifies, tags)
        pending, skipped, audit = (open_holds(db, kind) for kind in ("pending", "skipped", "audit"))
        latest = {id_: values[text] for id_, _, text in answers}
        consensus = cached if cached == consensus else consensus
        withdrawn = _ever_withdrawn(db).difference(latest)
        n_answers = Counter(id_ for id_, _, _ in answers) if len(answers) > len(latest) else {}
        rechecked = frozenset(id_ for id_, n in n_answers.items() if n > 1)
        asked = _asked_for_audit(db) if audit else frozenset()
        order = (get_setting(db, "audit_pool") or {}).get("sample") or list(audit)
        holds = pending, skipped, audit
        return cls(latest, *holds, tags, consensus, withdrawn, rechecked, order, asked, added)

    def typed(self, label: Any) -> Any:
        """A label from the history, as text if the classes have become text since."""
        first = values_of(next(iter(self.latest.values()), ()))
        return as_text(label) if first and isinstance(first[0], str) else label

    @property
    def dropped(self) -> set[Id]:
        """The rows that were skipped or withdrawn, which the model is allowed to reject."""
        return {*self.skipped, *self.withdrawn}

    @cached_property
    def labels(self) -> dict[Id, Any]:
        if self.consensus is None:
            return self.latest
        return {id_: self.consensus.labels[id_] for id_ in self.latest}

    @property
    def counted_answers(self) -> list[Any]:
        """The answers that count, outvoted ones included."""
        if self.consensus is None:
            return list(self.latest.values())
        settled, votes = self.consensus.settled, self.consensus.votes
        return [*settled.values(), *(each for (i, _), each in votes.items() if i not in settled)]

    @property
    def caveat(self) -> str | None:
        """Why some pooled labels are arbitrary, or None."""
        return self.consensus.caveat if self.consensus else None

    @property
    def has_lists(self) -> bool:
        return self.tags is not None or isinstance(next(iter(self.latest.values()), None), tuple)

    @property
    def training(self) -> dict[Id, Any]:
        """The labels that the model may see."""
        return {id_: label for id_, label in self.labels.items() if id_ not in self.audit}

    @property
    def audited(self) -> dict[Id, Any]:
        """The audit's labels, without any that a row has only because someone picked it.

        A picked row that falls in the audit counts once all that were drawn before it are done.
        """
        counts = self.asked_for_audit.union(takewhile(self.is_done, self.audit_order))
        return {i: self.labels[i] for i in self.audit_order if i in self.labels and i in counts}

    def is_done(self, id_: Id) -> bool:
        return id_ in self.latest or id_ in self.skipped

    def is_under_review(self, id_: Id) -> bool:
        """Whether the row has a label, and is out for another look."""
        return id_ in self.latest and id_ in self.pending

    def is_open(self, id_: Id, labeler: str | None) -> bool:
        """Whether the row can be handed to this labeller, for a first answer or for another."""
        if id_ in self.pending or id_ in self.skipped:
            return False
        if id_ not in self.latest or self.consensus is None:
            return id_ not in self.latest
        return id_ not in self.consensus.settled and (id_, labeler) not in self.consensus.votes

    def unanswered(self, held: Iterable[Id]) -> list[Id]:
        """Those of the rows that have no label, and are outside the audit."""
        return [id_ for id_ in held if id_ not in self.latest and id_ not in self.audit]


def _parse_label(text: str) -> Any:
    return as_hashable(json.loads(text))


def history(db: Connection, ids: Iterable[Id] | None = None) -> list[Answer]:
    """Every answer, or those for `ids`, oldest first."""
    select = (
        "SELECT answers.id, row_id, label, labeler, time, source, undone_by IS NOT NULL "
        "FROM answers JOIN actions ON actions.id = action"
    )
    if ids is None:
        found = db.execute(select).fetchall()
    else:
        found = [
            row for id_ in set(ids) for row in db.execute(f"{select} WHERE row_id = ?", (id_,))
        ]
    return [
        Answer(id_, _parse_label(text), name, datetime.fromisoformat(time), source, bool(undone))
        for _, id_, text, name, time, source, undone in sorted(found)
    ]


def past_answers(db: Connection, ledger: Ledger, ids: Iterable[Id]) -> dict[Id, list[PastAnswer]]:
    """Each row's answers that were not undone, oldest first."""
    query = (
        "SELECT answers.id, label, labeler, actions.time, undoing.id IS NOT NULL "
        f"FROM answers {_IN_FORCE_OR_WITHDRAWN} AND row_id = ? ORDER BY answers.id"
    )
    found = defaultdict(list)
    for id_ in ids:
        for serial, text, *rest in db.execute(query, (id_,)):
            found[id_].append(PastAnswer(serial, ledger.typed(_parse_label(text)), *rest))
    return found


def sent_after_withdrawal(
    db: Connection, ids: Iterable[Id]
) -> tuple[dict[Id, str | None], set[Id]]:
    """The sheet of each row handed out since its withdrawal, and all the rows of those sheets."""
    query = (
        f"SELECT action, source FROM holds {_IN_FORCE} AND holds.kind = 'pending' AND row_id = ?1 "
        f"AND action > (SELECT max(undoing.id) FROM answers {_WITHDRAWN} AND row_id = ?1) "
        "ORDER BY action"
    )
    found = [(id_, action, name) for id_ in ids for action, name in db.execute(query, (id_,))]
    rows = "SELECT row_id FROM holds WHERE action = ?"
    actions = {action for _, action, _ in found}
    batches = {id_ for action in actions for (id_,) in db.execute(rows, (action,))}
    return {id_: name for id_, _, name in found}, batches


def ever_asked(db: Connection, ids: Iterable[Id]) -> list[tuple[Id, str, str | None]]:
    """Who was ever handed these rows or answered them, and the name of the sheet if any."""
    query = (
        "SELECT row_id, labeler, source FROM ("
        "SELECT row_id, labeler, action FROM holds WHERE row_id = ?1 AND kind = 'pending' UNION "
        "SELECT row_id, labeler, action FROM answers WHERE row_id = ?1"
        f") {_IN_FORCE} AND labeler IS NOT NULL"
    )
    return [row for id_ in ids for row in db.execute(query, (id_,))]


def ever_held(db: Connection) -> set[Id]:
    """The rows that were ever handed out, labelled, skipped or set aside."""
    return {
        id_ for (id_,) in db.execute("SELECT row_id FROM holds UNION SELECT row_id FROM answers")
    }


def last_action(db: Connection) -> int | None:
    return db.execute("SELECT max(id) FROM actions").fetchone()[0]


def version(db: Connection) -> tuple[Any, ...]:
    """What changes whenever the `Ledger` does."""
    last = db.execute("SELECT id, time FROM actions ORDER BY id DESC LIMIT 1").fetchone()
    query = "SELECT * FROM settings WHERE name IN ('tags', 'consensus', 'trusted', 'classes')"
    return last, *db.execute(query)


def last_import(db: Connection) -> int | None:
    query = "SELECT max(id) FROM actions WHERE kind = 'import' AND undone_by IS NULL"
    return db.execute(query).fetchone()[0]


def add_action(db: Connection, kind: str, source: str | None = None) -> int:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    query = "INSERT INTO actions (kind, time, source) VALUES (?, ?, ?)"
    return db.execute(query, (kind, time, source)).lastrowid or 0


def add_answers(
    db: Connection, action: int, labels: Mapping[Id, Any], labelers: Mapping[Id, str | None]
) -> None:
    db.executemany(
        "INSERT INTO answers (row_id, label, labeler, action) VALUES (?, ?, ?, ?)",
        (
            (id_, json.dumps(label, ensure_ascii=False, allow_nan=False), labelers[id_], action)
            for id_, label in labels.items()
        ),
    )
    if not get_setting(db, "consensus"):
        close_holds(db, action, labels)
        return
    db.executemany(  # a row that is pending for someone else stays so
        "UPDATE holds SET closed_by = ?1 WHERE row_id = ?2 AND closed_by IS NULL "
        "AND (kind = 'skipped' OR kind = 'pending' AND coalesce(labeler = ?3, 1))",
        ((action, id_, labelers[id_]) for id_ in labels),
    )


def add_holds(
    db: Connection, action: int, ids: Iterable[Id], kind: str, labeler: str | None
) -> None:
    db.executemany(
        "INSERT INTO holds (row_id, kind, labeler, action) VALUES (?, ?, ?, ?)",
        ((id_, kind, labeler, action) for id_ in ids),
    )


def close_holds(db: Connection, action: int, ids: Iterable[Id]) -> None:
    """The rows are no longer pending or skipped. A row never leaves the audit."""
    db.executemany(
        "UPDATE holds SET closed_by = ? WHERE row_id = ? AND closed_by IS NULL AND kind != 'audit'",
        ((action, id_) for id_ in ids),
    )


def undo(db: Connection, action: int) -> list[Id]:
    """Undo an action, and return the rows that it had answered."""
    undoing = add_action(db, "undo")
    db.execute("UPDATE actions SET undone_by = ? WHERE id = ?", (undoing, action))
    db.execute(
        "UPDATE holds SET closed_by = NULL WHERE closed_by = ? "
        f"AND row_id NOT IN (SELECT row_id FROM answers {_IN_FORCE})",
        (action,),
    )
    if get_setting(db, "consensus"):
        db.execute(  # a row that others have answered is pending again for whoever has not
            "UPDATE holds SET closed_by = NULL WHERE closed_by = ? "
            f"AND NOT EXISTS (SELECT 1 FROM answers {_IN_FORCE} AND answers.row_id = holds.row_id "
            "AND coalesce(answers.labeler = holds.labeler, 1)) "
            f"AND NOT EXISTS (SELECT 1 FROM holds AS other {_IN_FORCE} AND other.kind != 'audit' "
            "AND other.row_id = holds.row_id AND other.closed_by IS NULL)",
            (action,),
        )
    answered = db.execute("SELECT row_id FROM answers WHERE action = ? ORDER BY id", (action,))
    return [id_ for (id_,) in answered]


def withdraw(db: Connection, ids: Iterable[Id]) -> None:
    """Undo the rows' answers."""
    withdrawal, rows = add_action(db, "withdraw"), defaultdict(list)
    for id_ in ids:
        query = f"SELECT DISTINCT action FROM answers {_IN_FORCE} AND row_id = ?"
        for (action,) in db.execute(query, (id_,)):
            rows[action].append(id_)
    for action, own in rows.items():
        copy = _split_off(db, action, own)
        db.execute("UPDATE actions SET undone_by = ? WHERE id = ?", (withdrawal, copy))


def last_step(db: Connection, id_: Id, labeler: str | None) -> tuple[int, str] | None:
    """The action, and its kind, in which this labeller last answered or skipped the row."""
    query = (
        "SELECT action, actions.kind FROM ("
        "SELECT action FROM answers WHERE row_id = ?1 AND labeler IS ?2 UNION SELECT action FROM "
        "holds WHERE row_id = ?1 AND labeler IS ?2 AND kind = 'skipped' AND closed_by IS NULL"
        f") {_IN_FORCE} ORDER BY action DESC"
    )
    return db.execute(query, (id_, labeler)).fetchone()


def undo_rows(db: Connection, action: int, ids: list[Id]) -> None:
    """Undo what an action did to these rows."""
    copy = _split_off(db, action, ids)
    query = "UPDATE holds SET action = ? WHERE action = ? AND row_id = ?"
    db.executemany(query, ((copy, action, id_) for id_ in ids))
    undo(db, copy)


def _split_off(db: Connection, action: int, ids: list[Id]) -> int:
    """Only a whole action can be undone, so move the rows' share of one to a copy of it."""
    columns = "kind, time, source"
    query = f"INSERT INTO actions ({columns}) SELECT {columns} FROM actions WHERE id = ?"
    copy = db.execute(query, (action,)).lastrowid or 0
    moves = [(copy, action, id_) for id_ in ids]
    db.executemany("UPDATE answers SET action = ? WHERE action = ? AND row_id = ?", moves)
    db.executemany("UPDATE holds SET closed_by = ? WHERE closed_by = ? AND row_id = ?", moves)
    return copy


def _ever_withdrawn(db: Connection) -> frozenset[Id]:
    if not db.execute("SELECT 1 FROM actions WHERE kind = 'withdraw'").fetchone():
        return frozenset()
    return frozenset(id_ for (id_,) in db.execute(f"SELECT row_id FROM answers {_WITHDRAWN}"))


def _asked_for_audit(db: Connection) -> frozenset[Id]:
    query = (
        "SELECT row_id FROM holds AS drawn JOIN holds AS asked USING (row_id) "
        "WHERE drawn.kind = 'audit' AND asked.kind = 'pending' AND asked.id > drawn.id"
    )
    return frozenset(id_ for (id_,) in db.execute(query))


def pending_sheets(db: Connection, ids: Iterable[Id]) -> set[str | None]:
    """The names of the sheets in which these rows are out."""
    query = (
        f"SELECT source FROM holds {_IN_FORCE} AND holds.kind = 'pending' AND closed_by IS NULL "
        "AND row_id = ?"
    )
    return {name for id_ in ids for (name,) in db.execute(query, (id_,))}


def reading_order(db: Connection) -> list[Id]:
    """The rows as they were handed out for their first answer, or at all if they have none."""
    query = (
        f"SELECT row_id FROM holds {_IN_FORCE} AND holds.kind = 'pending' AND coalesce(("
        f"SELECT min(action) FROM answers {_IN_FORCE} AND answers.row_id = holds.row_id"
        ") = coalesce(closed_by, 0), 1) ORDER BY holds.id"
    )
    return list(dict.fromkeys(id_ for (id_,) in db.execute(query)))


def open_holds(db: Connection, kind: str) -> dict[Id, str | None]:
    """The rows that have a hold of this kind, with their labellers."""
    query = (
        f"SELECT row_id, labeler FROM holds {_IN_FORCE} AND closed_by IS NULL AND holds.kind = ? "
        "ORDER BY holds.id"
    )
    return dict(db.execute(query, (kind,)))


class Import(NamedTuple):
    """All the labels that a file held, whether or not they changed anything."""

    name: str
    last_answer: int
    labels: dict[Id, Any]
    labelers: dict[Id, str | None]


def add_sheet(
    db: Connection, kind: str, name: str, digest: bytes, rows: Any = (), action: int = 0
) -> None:
    db.execute(_SHEETS_TABLE)
    db.execute(
        "INSERT INTO sheets (kind, name, digest, last_answer, action, rows) "
        "VALUES (?, ?, ?, (SELECT coalesce(max(id), 0) FROM answers), ?, ?)",
        (kind, name, digest, action or None, json.dumps(rows)),
    )


def sheet_kinds(db: Connection, digest: bytes) -> set[str]:
    """Whether a file with this digest was an import, or any kind of export."""
    query = f"SELECT sheets.kind {_SHEETS_IN_FORCE} AND digest = ?"
    return {kind for (kind,) in _select_sheets(db, query, digest)}


def last_export_kind(db: Connection, name: str) -> str | None:
    """The kind of the last export under this name."""
    query = "SELECT kind FROM sheets WHERE kind != 'import' AND name = ? ORDER BY id DESC"
    return next((kind for (kind,) in _select_sheets(db, query, name)), None)


def last_exported_answer(db: Connection, name: str, digest: bytes) -> int:
    """The newest answer when labels were exported to this file.

    The export is found by its digest, or else by its name, or else is the latest one.
    """
    seen = _select_sheets(db, "SELECT last_answer FROM sheets WHERE digest = ? ORDER BY id", digest)
    query = "SELECT last_answer FROM sheets WHERE kind = 'labels' ORDER BY name != ?, id DESC"
    return next((last for (last,) in chain(seen, _select_sheets(db, query, name))), 0)


def shown_cells(db: Connection, ids: Collection[Id]) -> dict[tuple[Id, str], set[str]]:
    """The hashes of what each batch showed in each column of these rows."""
    found, wanted = defaultdict(set), set(ids)
    for (rows,) in _select_sheets(db, "SELECT rows FROM sheets WHERE kind = 'batch'"):
        for id_, cells in json.loads(rows):
            for name, hashed in cells.items() if id_ in wanted else ():
                found[id_, name].add(hashed)
    return dict(found)


def imports(db: Connection, ledger: Ledger) -> list[Import]:
    """The imports that were not undone, oldest first."""

    def parsed(name: str, last_answer: int, rows: list[Any]) -> Import:
        labels = {id_: ledger.typed(as_hashable(label)) for id_, label, _ in rows}
        return Import(name, last_answer, labels, {id_: labeler for id_, _, labeler in rows})

    query = f"SELECT time, name, last_answer, rows {_SHEETS_IN_FORCE} AND sheets.kind = 'import'"
    logged = list(_select_sheets(db, f"{query} ORDER BY sheets.id"))
    found = [parsed(name, last, json.loads(rows)) for _, name, last, rows in logged]
    # Release 0.1.0 kept no such record, but the answers show what its imports changed.
    known, answers = {(time, name) for time, name, _, _ in logged}, defaultdict(list)
    for time, name, serial, id_, label, labeler in db.execute(
        "SELECT actions.time, actions.source, answers.id, row_id, label, labeler "
        f"FROM answers {_IN_FORCE_OR_WITHDRAWN} AND actions.kind = 'import' ORDER BY answers.id"
    ):
        if (time, name) not in known:
            answers[time, name].append((serial, (id_, json.loads(label), labeler)))
    found += [
        parsed(name, rows[-1][0], [row for _, row in rows]) for (_, name), rows in answers.items()
    ]
    return sorted(found, key=lambda each: each.last_answer)


def _select_sheets(db: Connection, query: str, *arguments: Any) -> Iterable[Any]:
    has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sheets'").fetchone()
    return db.execute(query, arguments) if has_table else ()
