"""Importing a sheet, all or nothing: match it to the rows, find what is new, and store that."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive.campaign import _annotations
from skactive.campaign._alignment import ShownColumn, is_foreign, shown_columns, wrong_rows
from skactive.campaign._cells import CellError, clean, is_blank, loose_key
from skactive.campaign._data import Data
from skactive.campaign._exchange import read_sheet
from skactive.campaign._exchange.sheet import Entry, Sheet
from skactive.campaign._exchange.tasks import ID as TASK_ID
from skactive.campaign._matching import (
    IdMatcher,
    LabelOptions,
    NewClassError,
    annotation_reader,
    label_reader,
)
from skactive.campaign._project import Project, check_labeler
from skactive.campaign._store import records
from skactive.campaign._store.records import Ledger, PastAnswer
from skactive.campaign._values import Id, preview, to_cell, values_of

_PROBLEMS_SHOWN = 20
_OUTCOMES = ("added", "corrected", "unchanged", "outdated")
_IF_WRONG_ROWS = (
    "So the labels may belong to other rows: a column was sorted on its own, an id was changed, or "
    "the sheet is another campaign's. Put each id back beside its row. If the ids are right, "
    "delete the columns that differ and import the sheet again."
)
_CSV_NUMBER_WIDTH = 10  # characters that a spreadsheet keeps of a long number when it saves a CSV


@dataclass(frozen=True, repr=False)
class ImportReport:
    """What an import did. See :meth:`skactive.Campaign.import_labels`."""

    source: str
    added: list[Id]
    corrected: list[Id]
    unchanged: list[Id]
    outdated: list[Id]
    n_blank: int
    new_classes: list[Any]
    skipped: list[Id] = field(default_factory=list)

    def __repr__(self) -> str:
        skipped = f"{len(self.skipped):,} skipped, " if self.skipped else ""
        text = (
            f"{self.source}: {len(self.added):,} added, {len(self.corrected):,} corrected, "
            f"{len(self.unchanged):,} unchanged, {skipped}{self.n_blank:,} left blank."
        )
        if self.outdated:
            text += (
                f" Later corrections and withdrawals were kept: ids {preview(self.outdated)}. To "
                "change those, use teach."
            )
        if self.new_classes:
            text += f" New classes: {preview(self.new_classes, 20)}."
        return text


@dataclass(frozen=True)
class MatchedSheet:
    """A sheet's labels by id. `entries` are those whose id is known, labelled or not."""

    name: str
    digest: bytes
    labels: dict[Id, Any]
    entries: list[Entry]
    ids: list[Id]
    columns: list[ShownColumn]
    times: dict[Id, Any]  # if `export_labels` wrote it
    former_classes: dict[Id, tuple[str, CellError]]

    def check_storable(self, ids: Collection[Id]) -> None:
        """An old sheet may name a class that no row has any more, but may not restore it."""
        if problems := [each for id_, each in self.former_classes.items() if id_ in ids]:
            raise _import_error(self.name, problems)


def import_labels(
    project: Project, path: Path, labeler: str | None, encoding: str | None, options: LabelOptions
) -> ImportReport:
    check_labeler(labeler)
    model, sheet = project.model, read_campaign_sheet(project, path, encoding, options.new_classes)
    if sheet.tool:
        return _import_annotations(project, sheet, labeler, options)

    def match(db: Connection) -> tuple[Ledger, MatchedSheet]:
        ledger = project.read(db)
        read_label = label_reader(sheet, model, ledger, options)
        return ledger, match_sheet(db, project.data, sheet, read_label)

    with project.file.transaction() as db:  # a faulty sheet need not take the write lock
        version, (ledger, matched) = records.last_action(db), match(db)
    with project.file.transaction(write=True) as db:
        if records.last_action(db) != version:
            ledger, matched = match(db)
        if ledger.consensus and labeler is None:
            labeler = _infer_labeler(db, matched.labels, path.name)
        labelers = {id_: labeler or ledger.pending.get(id_) for id_ in matched.labels}
        diff = SheetDiff(db, ledger, matched, labelers)
        outcomes, to_store = diff.outcomes()
        matched.check_storable(to_store)
        action = project.store_answers(db, "import", path.name, to_store, labelers)
        is_known = "import" in records.sheet_kinds(db, sheet.digest)
        if to_store or (labelers and not is_known):
            rows = [(id_, label, labelers[id_]) for id_, label in diff.labels.items()]
            records.add_sheet(db, "import", path.name, sheet.digest, rows, action)
    new_classes = _new_classes(project, ledger, to_store.values())
    return ImportReport(path.name, **outcomes, n_blank=sheet.n_blank, new_classes=new_classes)


def _import_annotations(
    project: Project, sheet: Sheet, labeler: str | None, options: LabelOptions
) -> ImportReport:
    """As `import_labels`, for the export of a labelling tool."""

    def compare(db: Connection) -> tuple[Ledger, _annotations.Changes]:
        ledger = project.read(db)
        if ledger.has_lists and ledger.tags is None:
            finding = "its annotations are not in the order of this campaign's outputs."
            raise _import_error(sheet.name, [(str(sheet.tool), finding)], "Use a sheet.")
        matched, tasks = match_sheet(db, project.data, sheet, str), defaultdict(list)
        for entry, id_ in zip(matched.entries, matched.ids, strict=True):
            tasks[id_].append(entry)
        name = _pooled_labeler(db, tasks, sheet.name, labeler) if ledger.consensus else labeler
        read_label = annotation_reader(sheet, project.model, ledger, options)
        changes = _annotations.ExportDiff(db, ledger, tasks, read_label, name).find_changes()
        if changes.problems:
            raise _import_error(sheet.name, changes.problems)
        return ledger, changes

    with project.file.transaction() as db:  # a large or faulty export need not hold the write lock
        version, (ledger, changes) = records.last_action(db), compare(db)
    with project.file.transaction(write=True) as db:
        if records.last_action(db) != version:
            ledger, changes = compare(db)
        action = _annotations.store(project, db, ledger, sheet.name, changes)
        is_known = "import" in records.sheet_kinds(db, sheet.digest)
        if action or not is_known:
            records.add_sheet(db, "import", sheet.name, sheet.digest, changes.answers, action)
    # A row is listed once. Unless answers are pooled, one that is current outweighs older ones.
    ranked = ["corrected", "added", *("outdated", "unchanged")[:: 1 if ledger.consensus else -1]]
    outcomes: dict[str, list[Id]] = {name: [] for name in _OUTCOMES}
    for id_, own in changes.outcomes.items():
        outcomes[min(own, key=ranked.index)].append(id_)
    return ImportReport(
        sheet.name,
        **outcomes,
        n_blank=changes.n_blank,
        new_classes=_new_classes(project, ledger, [label for _, label, _ in changes.answers]),
        skipped=list(changes.skips),
    )


def _pooled_labeler(
    db: Connection, tasks: dict[Id, list[Entry]], source: str, labeler: str | None
) -> str | None:
    """The one name to store an export's answers under, or None if each names its own user."""
    users = {
        id_: {
            each.labeler for entry in own for each in entry.annotations if each.values is not None
        }
        for id_, own in tasks.items()
    }
    named = sorted({name for own in users.values() for name in own if name is not None})
    unnamed = [id_ for id_, own in users.items() if None in own]
    if (labeler is not None and len(named) > 1) or (labeler is None and named and unnamed):
        finding = f"it has the answers of {preview(named)}{' and of others' * bool(unnamed)}"
        remedy = "Leave out `labeler`" if labeler else "Export each labeller's answers apart"
        raise ValueError(
            f"Nothing was imported from {source}: {finding}, and a consensus keeps each one's "
            f"apart. {remedy}."
        )
    return labeler or _infer_labeler(db, unnamed, source)


def _new_classes(project: Project, ledger: Ledger, labels: Collection[Any]) -> list[Any]:
    given = {value for label in labels for value in values_of(label)}
    classes = given.difference(project.model.classes(ledger)) if project.model.classifies else ()
    return sorted(classes, key=lambda label: (isinstance(label, str), label))


def undo_import(project: Project) -> list[Id]:
    with project.file.transaction(write=True) as db:
        if (action := records.last_import(db)) is None:
            raise ValueError("There is no import to undo. To change a label, teach its id again.")
        return list(dict.fromkeys(records.undo(db, action)))


def read_campaign_sheet(
    project: Project, path: Path, encoding: str | None = None, named: Any = None
) -> Sheet:
    """Read a sheet, with the campaign's classes and ids to help detect its encoding."""
    ledger = project.ledger()
    words = [*project.model.classes(ledger), *(named if isinstance(named, Collection) else ())]
    return read_sheet(path, encoding, [*words, *ledger.pending])


def match_sheet(
    db: Connection, data: Data, sheet: Sheet, read_label: Callable[[Any], Any]
) -> MatchedSheet:
    """The sheet's labels by id. Raises with every problem and its row."""
    if sheet.ids_may_be_the_tools:
        _check_ids_are_ours(db, data, sheet)
    labels, known, former = _read_entries(db, data, sheet, read_label)
    entries, ids = list(known), list(known.values())
    columns = shown_columns(db, data, entries, ids, may_be_garbled=sheet.encoding_is_guessed)
    if problems := wrong_rows(db, data, entries, ids, columns):
        raise _import_error(sheet.name, problems, _IF_WRONG_ROWS)
    is_identified = (column.identifies(row) for column in columns for row in range(len(ids)))
    if labels and is_foreign(db, data, sheet, ids) and not any(is_identified):
        finding = "another campaign wrote it, in which the same ids stand for other data."
        remedy = "Import it there. If they are the same items, save it as CSV and import that."
        raise _import_error(sheet.name, [("the workbook", finding)], remedy)
    headers = {name.lower() for entry in entries[:1] for name in entry.others}
    is_export = "audit" in headers and not headers.isdisjoint({"time", "labeler"})
    times = {id_: entry.other("time") for entry, id_ in known.items()} if is_export else {}
    return MatchedSheet(sheet.name, sheet.digest, labels, entries, ids, columns, times, former)


def _check_ids_are_ours(db: Connection, data: Data, sheet: Sheet) -> None:
    """A tool's own numbers are often valid ids too, so only the data can show whose they are."""
    entries = [entry for entry in sheet.entries if entry.is_answered]
    try:
        ids = list(map(IdMatcher(data.ids, sheet, ()), (entry.id for entry in entries)))
    except CellError:
        is_ours = not sheet.tool
    else:
        columns = shown_columns(db, data, entries, ids, may_be_garbled=sheet.encoding_is_guessed)
        # What may be a sheet that was edited by hand is left to the usual, more lenient check.
        is_ours = not ids or any(column.proves_ids or not sheet.tool for column in columns)
    if is_ours:
        return
    raise ValueError(
        f"Nothing was imported from {sheet.name}: its 'id' may be {sheet.tool or 'doccano'}'s own "
        "numbering, since its texts do not show that these are the rows with those ids. If they "
        f"are this campaign's ids, rename that key to {TASK_ID!r}, as export_batch names it."
    )


def _read_entries(
    db: Connection, data: Data, sheet: Sheet, read_label: Callable[[Any], Any]
) -> tuple[dict[Id, Any], dict[Entry, Id], dict[Id, tuple[str, CellError]]]:
    """The labels, the id of each entry, and the rows whose label was a class once."""
    read_id = IdMatcher(data.ids, sheet, records.ever_held(db))
    former: dict[Id, tuple[str, CellError]] = {}
    labels: dict[Id, Any] = {}
    known: dict[Entry, Id] = {}
    places: dict[Id, str] = {}
    problems: list[tuple[str, Any]] = []
    for entry in sheet.entries:
        try:
            known[entry] = read_id(entry.id)
        except CellError as error:
            problems += [(entry.where, error)] if entry.is_answered else []
        if is_blank(entry.label):
            continue
        try:
            label = read_label(entry.label)
        except NewClassError as error:
            if entry not in known or (label := _given_before(db, known[entry], entry)) is None:
                problems.append((entry.where, error))
                continue
            former[known[entry]] = entry.where, error
        except CellError as error:
            problems.append((entry.where, error))
            continue
        if (id_ := known.get(entry)) is None:
            continue
        first = places.setdefault(id_, entry.where)
        if labels.setdefault(id_, label) != label:
            conflict = f"the id {id_!r} is {label!r} here, but {labels[id_]!r} in {first}."
            problems.append((entry.where, f"{conflict} Keep one of the conflicting labels."))
    if problems:
        raise _import_error(sheet.name, problems)
    return labels, known, former


def _given_before(db: Connection, id_: Id, entry: Entry) -> Any:
    """The label in the row's history that the entry spells, or None."""
    labels = (answer.label for answer in records.history(db, [id_]))
    spelt = loose_key(entry.label)
    return next((label for label in labels if loose_key(to_cell(label)) == spelt), None)


def _infer_labeler(db: Connection, ids: Collection[Id], source: str) -> str | None:
    """The one labeller whose sheet this can be, in a campaign that pools answers."""
    if not ids:
        return None
    rows: dict[str, set[Id]] = defaultdict(set)
    by_sheet: dict[str, set[Id]] = defaultdict(set)
    for id_, labeler, sheet in records.ever_asked(db, ids):
        rows[labeler].add(id_)
        by_sheet[labeler].update([id_] if sheet == source else [])
    for asked in (by_sheet, rows):
        names = sorted(name for name in asked if len(asked[name]) == len(ids))
        if len(names) == 1:
            return names[0]
    reason = f"they went to each of {preview(names)}" if names else "nobody was handed them all"
    raise ValueError(
        f"Nothing was imported from {source}: a consensus needs to know who labelled its rows, "
        f"and {reason}. Pass that name as `labeler`."
    )


def _import_error(name: str, problems: Sequence[tuple[str, Any]], *remedy: str) -> ValueError:
    # Only the problems that are shown are formatted, which is slow for an unknown class.
    lines = [f"{where}: {problem}" for where, problem in problems[:_PROBLEMS_SHOWN]]
    if rest := len(problems) - len(lines):
        lines.append(f"and {rest:,} more")
    return ValueError("\n  ".join([f"Nothing was imported from {name}:", *lines, *remedy]))


class _EarlierImport(NamedTuple):
    sheet: records.Import
    is_copy: bool  # it had just the labels of the present sheet
    is_covered: bool  # the present sheet has all of its rows


@dataclass
class SheetDiff:
    """Which labels of a sheet are new, and which only repeat what has been corrected since.

    If answers are pooled, the sheet is compared with those of its own labeller only.
    """

    db: Connection
    ledger: Ledger
    sheet: MatchedSheet
    labelers: dict[Id, str | None]

    @cached_property
    def labels(self) -> dict[Id, Any]:
        """The sheet's labels. A number that a spreadsheet rounded becomes the stored one."""
        found = {}
        for id_, label in self.sheet.labels.items():
            stored = [each.label for each in reversed(self._past_answers[id_])]
            if self.ledger.consensus and stored and isinstance(values_of(label)[0], float):
                stored.append(self.ledger.labels.get(id_))
            rounded = (each for each in stored if _is_rounded(label, each))
            found[id_] = label if label in stored else next(rounded, label)
        return found

    def outcomes(self) -> tuple[dict[str, list[Id]], dict[Id, Any]]:
        """The ids sorted into the report's four lists, and the labels that are worth storing."""
        outcomes: dict[str, list[Id]] = {name: [] for name in _OUTCOMES}
        to_store = {}
        for id_, label in self.labels.items():
            labeler = self.labelers.get(id_)
            past = [
                each
                for each in self._past_answers[id_]
                if not self.ledger.consensus or each.labeler == labeler
            ]
            answers = [each for each in past if not each.is_withdrawn]
            is_review = bool(answers) and self._is_review(id_)
            if answers and answers[-1].label == self.ledger.typed(label):
                outcome = "unchanged"
            elif not is_review and self._is_outdated(id_, past):
                outcome = "outdated"
            else:
                outcome = "corrected" if answers else "added"
            outcomes[outcome].append(id_)
            own = [each.label for each in answers if labeler in (None, each.labeler)]
            confirms = outcome == "unchanged" and own[-1:] != [self.ledger.typed(label)]
            if outcome in ("added", "corrected") or confirms or is_review:
                to_store[id_] = label
        return outcomes, to_store

    def are_stored(self) -> bool:
        """Whether the campaign has had every label of the sheet, whoever gave them."""
        if not self.ledger.consensus:
            return not self.outcomes()[1]
        return all(
            label == self.ledger.labels.get(id_)
            or (self._is_old_export(id_) if self._is_export else self._was_given(id_))
            for id_, label in self.labels.items()
        )

    def _is_review(self, id_: Id) -> bool:
        """Whether the sheet gives the second look that the row is out for, even if it agrees."""
        if not self.ledger.is_under_review(id_) or not self._may_be_review:
            return False
        return not self.ledger.consensus or self.ledger.pending[id_] == self.labelers.get(id_)

    @cached_property
    def _may_be_review(self) -> bool:
        """Whether the sheet is new, and has only rows that are or were out for a second look."""
        ledger = self.ledger
        if not all(ledger.is_under_review(i) or i in ledger.rechecked for i in self.labels):
            return False
        if self._is_export:
            return False
        is_known = "import" in records.sheet_kinds(self.db, self.sheet.digest)
        return not is_known or self.sheet.name in records.pending_sheets(self.db, self.labels)

    def _is_outdated(self, id_: Id, past: list[PastAnswer]) -> bool:
        """Whether this sheet gave the same label before the row was corrected or withdrawn."""
        if self._is_export and self._is_old_export(id_):
            return True
        if not past or (self._is_export and self._saw_last_answer(id_)):
            return False
        last = None if past[-1].is_withdrawn else past[-1]
        label, labeler, name = self.labels[id_], self.labelers.get(id_), self.sheet.name
        before = [
            (each, is_copy, is_covered)
            for each, is_copy, is_covered in self._imports
            if id_ in each.labels and (last is None or each.last_answer < last.serial)
            if labeler in (None, each.labelers[id_]) or (is_copy and not self.ledger.consensus)
        ]
        # Whatever its name, it is an earlier sheet if it still has all of that sheet's rows.
        repeats_one = any(
            is_covered and each.labels[id_] == label for each, _, is_covered in before
        )
        if last is None and id_ in self._sent_again:
            return self._sent_again[id_] != name and repeats_one
        if any(is_copy for _, is_copy, _ in before):
            return True
        if same_name := [each for each, _, _ in before if each.name == name]:
            return same_name[-1].labels[id_] == label
        # A sheet that shows the data went out before the row's first answer, however it came back.
        own = [each.label for each in past if labeler is None or each.labeler in (None, labeler)]
        return repeats_one or (bool(self.sheet.columns) and label in own)

    def _is_old_export(self, id_: Id) -> bool:
        """Whether `export_labels` wrote this label before the row's last answer or withdrawal."""
        if self._saw_last_answer(id_) or self.labels[id_] == self.ledger.labels.get(id_):
            return False
        is_median = bool(self.ledger.consensus and not self.ledger.consensus.classifies)
        return self._was_given(id_) or (is_median and bool(self._past_answers[id_]))

    def _saw_last_answer(self, id_: Id) -> bool:
        """Whether an export of labels, by its `time` column, includes the row's last answer."""
        if not (past := self._past_answers[id_]) or past[-1].is_withdrawn:
            return False
        time = clean(self.sheet.times.get(id_))[:19].replace(" ", "T")
        at_that_time = [each for each in past if each.time[:19] == time]
        if len(at_that_time) == 1 or (at_that_time and past[-1] not in at_that_time):
            return past[-1] in at_that_time
        return self._last_exported >= past[-1].serial

    def _was_given(self, id_: Id) -> bool:
        return any(each.label == self.labels[id_] for each in self._past_answers[id_])

    @cached_property
    def _is_export(self) -> bool:
        """Whether `export_labels` wrote the sheet, judging by its columns or else by its name."""
        last_written = records.last_export_kind(self.db, self.sheet.name)
        return bool(self.sheet.times) or last_written == "labels"

    @cached_property
    def _last_exported(self) -> int:
        return records.last_exported_answer(self.db, self.sheet.name, self.sheet.digest)

    @cached_property
    def _past_answers(self) -> dict[Id, list[PastAnswer]]:
        return records.past_answers(self.db, self.ledger, self.sheet.labels)

    @cached_property
    def _imports(self) -> list[_EarlierImport]:
        listed = set(self.sheet.ids)
        return [
            _EarlierImport(each, each.labels == self.labels, each.labels.keys() <= listed)
            for each in records.imports(self.db, self.ledger)
        ]

    @cached_property
    def _sent_again(self) -> dict[Id, str | None]:
        """Withdrawn rows and the name of their new sheet, if the new sheets hold all these rows."""
        names, batches = records.sent_after_withdrawal(self.db, self.labels)
        return names if self.labels.keys() <= batches else {}


def _is_rounded(label: Any, stored: Any) -> bool:
    """Whether `label` is a `stored` number, or list of numbers, after a trip through a sheet."""
    own, others = values_of(label), values_of(stored)
    return len(own) == len(others) and all(map(_is_rounding_of, own, others))


def _is_rounding_of(number: Any, stored: Any) -> bool:
    if not (isinstance(number, float) and isinstance(stored, int | float)):
        return False
    if math.isclose(number, stored, rel_tol=1e-14):
        return True
    digits = repr(abs(number)).partition("e")[0].removesuffix(".0")
    n_significant = max(len(digits.replace(".", "").lstrip("0")), 1)
    is_long = len(repr(abs(number))) >= _CSV_NUMBER_WIDTH and not number.is_integer()
    return is_long and float(f"{stored:.{n_significant}g}") == number
