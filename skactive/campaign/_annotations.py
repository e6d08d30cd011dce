"""Which annotations in a labelling tool's export are new, and storing those.

An export has any number of annotations for a row, and repeats those of every earlier export. So the
campaign records each that it has taken, and never takes it again, whatever became of the row since.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive.campaign._alignment import cell_hash
from skactive.campaign._cells import CellError
from skactive.campaign._exchange.sheet import Annotation, Entry
from skactive.campaign._matching import class_key
from skactive.campaign._project import Project
from skactive.campaign._store import records
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, preview, to_cell

_KIND = "annotations"  # of the record in the table of sheets, which has no name and no digest


class Receipt(NamedTuple):
    """The record of a verdict that was taken. See doc/guide/formats.rst."""

    id: Id
    task: str | None
    user: str | None  # as the tool knows them
    labeler: str | None
    time: float | None
    values: list[list[str]] | None  # of each different answer, or None for a skip


class Verdict(NamedTuple):
    """One answer or skip to store: a labeller's if answers are pooled, or else a whole task's."""

    receipt: Receipt
    where: str
    annotations: list[Annotation]


@dataclass
class Changes:
    """What an export does to the campaign, unless it has `problems`."""

    answers: list[tuple[Id, Any, str | None]] = field(default_factory=list)
    skips: dict[Id, str | None] = field(default_factory=dict)
    receipts: list[Receipt] = field(default_factory=list)
    outcomes: dict[Id, set[str]] = field(default_factory=lambda: defaultdict(set))
    problems: list[tuple[str, Any]] = field(default_factory=list)
    n_blank: int = 0


def receipts(db: Connection) -> dict[Id, list[Receipt]]:
    """Each row's receipts from the imports that were not undone, oldest first."""
    query = (
        "SELECT rows FROM sheets LEFT JOIN actions ON actions.id = action "
        "WHERE undone_by IS NULL AND sheets.kind = ? ORDER BY sheets.id"
    )
    found = defaultdict(list)
    for (rows,) in db.execute(query, (_KIND,)) if records.sheet_kinds(db, b"") else ():
        for row in json.loads(rows):
            found[row[0]].append(Receipt(*row))
    return found


def latest_annotations(entries: list[Entry], has_tags: bool) -> list[tuple[Entry, Annotation]]:
    """Of one row's tasks, each user's last annotation, oldest first.

    Within a task, the ground truth counts as the last. A skip replaces no answer to another task.
    An empty answer means no tags, or else nothing.
    """
    pairs = [(entry, each) for entry in entries for each in entry.annotations]
    pairs.sort(key=lambda pair: (pair[1].time or 0, len(task := pair[0].task or ""), task))
    truth_last = sorted(pairs, key=lambda pair: pair[1].is_ground_truth)
    in_task = {(entry, each.labeler or id(each)): id(each) for entry, each in truth_last}
    last = {
        (each.labeler or id(each), each.values is None): id(each)
        for entry, each in pairs
        if in_task[entry, each.labeler or id(each)] == id(each) and (each.values != () or has_tags)
    }
    kept = set(last.values())
    return [pair for pair in pairs if id(pair[1]) in kept]


@dataclass
class ExportDiff:
    """Compares the `tasks` of each row with the campaign.

    `labeler` is the name that the caller gave, or in a consensus, that of annotations with none.
    """

    db: Connection
    ledger: Ledger
    tasks: dict[Id, list[Entry]]
    read_label: Callable[[Any], Any]
    labeler: str | None
    changes: Changes = field(default_factory=Changes)

    def find_changes(self) -> Changes:
        for id_, entries in self.tasks.items():
            pairs = latest_annotations(entries, self.ledger.tags is not None)
            answers = [pair for pair in pairs if pair[1].values is not None]
            stored = self._take_answers(id_, answers)
            answered = {entry for entry, _ in answers}
            for entry, each in pairs:
                if each.values is None and entry not in answered:
                    self._take_skip(self._verdict(id_, entry, [each]), is_answered=stored)
            self.changes.n_blank += not pairs
        return self.changes

    def _take_answers(self, id_: Id, pairs: list[tuple[Entry, Annotation]]) -> bool:
        """Add the row's new answers to the changes, and say whether there were any."""
        changes, new = self.changes, []
        for verdict in self._verdicts(id_, pairs):
            if not self._is_old(verdict.receipt):
                new.append(verdict)
            else:
                is_current = self._is_current(verdict)
                changes.outcomes[id_].add("unchanged" if is_current else "outdated")
        changes.receipts += [verdict.receipt for verdict in new]
        by_labeler = defaultdict(list)
        for verdict in new:
            by_labeler[verdict.receipt.labeler if self.ledger.consensus else None].append(verdict)
        n_before = len(changes.answers)
        for verdicts in by_labeler.values():
            try:
                self._take_one_label(id_, verdicts)
            except CellError as error:
                changes.problems.append((verdicts[-1].where, error))
        return len(changes.answers) > n_before

    def _take_one_label(self, id_: Id, verdicts: list[Verdict]) -> None:
        annotations = [each for verdict in verdicts for each in verdict.annotations]
        labels = [self._label(each) for each in annotations]
        if len(set(labels)) > 1:
            if self.ledger.is_under_review(id_) or not self._was_taught(id_):
                raise self._conflict(id_, annotations, labels)
            self.changes.outcomes[id_].add("outdated")
            return
        if all(each.may_be_copied for each in annotations):
            self._check_not_suggested(id_, labels[0])
        labeler = verdicts[0].receipt.labeler
        before = self._label_now(id_, labeler)
        is_same = before == self.ledger.typed(labels[0])
        outcome = "added" if before is None else "unchanged" if is_same else "corrected"
        self.changes.outcomes[id_].add(outcome)
        self.changes.answers.append((id_, labels[0], labeler))

    def _take_skip(self, verdict: Verdict, is_answered: bool) -> None:
        if self._is_old(receipt := verdict.receipt):
            return
        self.changes.receipts.append(receipt)
        ledger, id_ = self.ledger, receipt.id
        is_awaited = id_ not in ledger.latest or ledger.is_under_review(id_)
        if is_awaited and not is_answered and id_ not in ledger.skipped:
            self.changes.skips.setdefault(id_, receipt.labeler)

    def _verdicts(self, id_: Id, pairs: list[tuple[Entry, Annotation]]) -> Iterator[Verdict]:
        if self.ledger.consensus:
            for entry, each in pairs:
                yield self._verdict(id_, entry, [each])
                if each.is_ground_truth:  # an answer with no labeller settles its row
                    verdict = self._verdict(id_, entry, [each])
                    receipt = verdict.receipt._replace(user=None, labeler=None)
                    yield verdict._replace(receipt=receipt)
            return
        for entry in dict.fromkeys(entry for entry, _ in pairs):
            own = [each for task, each in pairs if task is entry]
            yield self._verdict(id_, entry, [x for x in own if x.is_ground_truth] or own)

    def _verdict(self, id_: Id, entry: Entry, annotations: list[Annotation]) -> Verdict:
        user = annotations[0].labeler
        time = max((each.time for each in annotations if each.time is not None), default=None)
        answers = (each.values for each in annotations if each.values is not None)
        keys = sorted(map(list, {tuple(sorted(map(class_key, values))) for values in answers}))
        receipt = Receipt(id_, entry.task, user, self._name(id_, user), time, keys or None)
        return Verdict(receipt, entry.where, annotations)

    def _name(self, id_: Id, user: str | None) -> str | None:
        if not self.ledger.consensus:
            return self.labeler or user or self.ledger.pending.get(id_)
        if user is None or self.labeler is not None:
            return self.labeler or user
        if len(names := self._aliases.get(user, {user})) > 1:
            raise ValueError(
                f"Nothing was imported: the tool's user {user!r} has stood for each of "
                f"{preview(sorted(names))}. Pass the right name as `labeler`."
            )
        return min(names)

    def _is_old(self, new: Receipt) -> bool:
        """Whether this verdict, or one that has replaced it, was taken before."""
        earlier = [x for x in self._receipts[new.id] if (x.values is None) == (new.values is None)]
        if self.ledger.consensus and new.values is not None:
            earlier = [x for x in earlier if x.labeler == new.labeler or _is_renamed(x, new)]
        if new.time is not None and any((x.time or 0) > new.time for x in earlier):
            return True
        own = [x for x in earlier if x.task == new.task or None in (x.task, new.task)]
        # With no times, an answer that was changed back looks just like an old export.
        return any(x.values == new.values for x in (own if new.time is None else own[-1:]))

    def _is_current(self, verdict: Verdict) -> bool:
        try:
            labels = {self.ledger.typed(self._label(each)) for each in verdict.annotations}
        except CellError:  # a class that no row has any more
            return False
        receipt = verdict.receipt
        twins = (x.labeler for x in self._receipts[receipt.id] if _is_renamed(x, receipt))
        return any(labels == {self._label_now(receipt.id, x)} for x in (receipt.labeler, *twins))

    def _label(self, annotation: Annotation) -> Any:
        values = annotation.values or ()
        if self.ledger.tags is not None:
            return self.read_label(values)
        if len(values) != 1:
            raise CellError(
                f"{preview(values) or 'nothing'} is chosen, but a row has one label. Choose one, "
                "or open the Campaign with tags=[...]."
            )
        return self.read_label(values[0])

    def _label_now(self, id_: Id, labeler: str | None) -> Any:
        if (consensus := self.ledger.consensus) is None:
            return self.ledger.latest.get(id_)
        if labeler is None or labeler in consensus.trusted:
            return consensus.settled.get(id_)
        return consensus.votes.get((id_, labeler))

    def _was_taught(self, id_: Id) -> bool:
        """Whether the row's last answer was given in the campaign itself, and not in a file."""
        query = (
            "SELECT kind FROM answers JOIN actions ON actions.id = action "
            "WHERE undone_by IS NULL AND row_id = ? ORDER BY answers.id DESC"
        )
        return self.db.execute(query, (id_,)).fetchone() == ("teach",)

    def _conflict(self, id_: Id, annotations: list[Annotation], labels: list[Any]) -> CellError:
        given = dict.fromkeys(
            repr(to_cell(label)) + (f" by user {each.labeler!r}" if each.labeler else "")
            for each, label in zip(annotations, labels, strict=True)
        )
        pool = (
            "" if self.ledger.consensus else " open the Campaign with consensus=True to pool them,"
        )
        return CellError(
            f"the answers for id {id_!r} conflict: {', '.join(list(given)[:5])}. Correct one in "
            f"the tool,{pool} or teach the row and import again."
        )

    def _check_not_suggested(self, id_: Id, label: Any) -> None:
        if cell_hash(to_cell(label)) in self._shown.get((id_, "suggestion"), ()):
            raise CellError(
                "it repeats the suggestion and has no lead time, so it may be a prediction that "
                "nobody has checked. Export as JSON, which tells the two apart."
            )

    @cached_property
    def _shown(self) -> dict[tuple[Id, str], set[str]]:
        return records.shown_cells(self.db, self.tasks)

    @cached_property
    def _receipts(self) -> dict[Id, list[Receipt]]:
        return receipts(self.db)

    @cached_property
    def _aliases(self) -> dict[str, set[str]]:
        """The names under which each of the tool's users has been stored."""
        found = defaultdict(set)
        for own in self._receipts.values():
            for each in own:
                if each.user and each.labeler:
                    found[each.user].add(each.labeler)
        return dict(found)


def _is_renamed(old: Receipt, new: Receipt) -> bool:
    """Whether it is the very same annotation, imported under another labeller's name."""
    is_known = None not in (new.time, new.user)
    return is_known and (old.task, old.user, old.time) == (new.task, new.user, new.time)


def store(project: Project, db: Connection, ledger: Ledger, source: str, changes: Changes) -> int:
    """Store the changes as one action, and return it, or 0 if no row changes."""
    action = records.add_action(db, "import", source) if changes.answers or changes.skips else 0
    answered = dict.fromkeys(id_ for id_, _, _ in changes.answers)
    project.data.register(db, [*answered, *changes.skips])
    misnamed = _held_under_another_name(db, ledger, changes) if ledger.consensus else []
    by_labeler: dict[str | None, dict[Id, Any]] = defaultdict(dict)
    for id_, label, labeler in changes.answers:
        by_labeler[labeler if ledger.consensus else None][id_] = label
    names = {id_: labeler for id_, _, labeler in changes.answers}
    for labeler, labels in by_labeler.items():
        labelers = dict.fromkeys(labels, labeler) if ledger.consensus else names
        records.add_answers(db, action, labels, labelers)
    records.close_holds(db, action, [*misnamed, *changes.skips])
    for id_, labeler in changes.skips.items():
        records.add_holds(db, action, [id_], "skipped", labeler)
    if changes.receipts:
        records.add_sheet(db, _KIND, "", b"", changes.receipts, action)
    return action


def _held_under_another_name(db: Connection, ledger: Ledger, changes: Changes) -> list[Id]:
    """The answered rows that went to a tool for a labeller whom it has never called so."""
    known = {name for (name,) in db.execute("SELECT DISTINCT labeler FROM answers")}
    known |= {labeler for _, _, labeler in changes.answers}
    return [
        id_
        for id_, _, _ in changes.answers
        if id_ in ledger.pending and ledger.pending[id_] not in known
        if any(
            str(x).lower().endswith((".json", ".jsonl")) for x in records.pending_sheets(db, [id_])
        )
    ]
