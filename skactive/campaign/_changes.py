"""Which labels of a sheet are news, and which only repeat what has been corrected since."""

import math
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive.campaign import _ledger, _sheet_log
from skactive.campaign._cells import clean
from skactive.campaign._ids import Id
from skactive.campaign._importing import Matched
from skactive.campaign._ledger import Given, Ledger
from skactive.campaign._lists import parts

_SHOWN_WIDTH = 10  # characters that a spreadsheet keeps of a long number when it saves a CSV


class _Earlier(NamedTuple):
    sheet: _sheet_log.Import
    is_copy: bool  # it had just the labels of the present sheet
    is_covered: bool  # the present sheet has all of its rows


@dataclass
class Changes:
    """A sheet beside the campaign's answers. If those are pooled, beside its labeller's only."""

    db: Connection
    ledger: Ledger
    sheet: Matched
    labelers: dict[Id, str | None]

    @cached_property
    def labels(self) -> dict[Id, Any]:
        """The sheet's labels. A number that lost digits on the way is the one that went out."""
        found = {}
        for id_, label in self.sheet.labels.items():
            stored = [each.label for each in reversed(self._trail[id_])]
            if self.ledger.consensus and stored and isinstance(parts(label)[0], float):
                stored.append(self.ledger.labels.get(id_))
            is_exact = label in stored
            found[id_] = label if is_exact else next((x for x in stored if _shows(label, x)), label)
        return found

    def sort(self) -> tuple[dict[str, list[Id]], dict[Id, Any]]:
        """The ids sorted into the report's four lists, and the labels that are worth storing."""
        outcomes: dict[str, list[Id]] = {
            name: [] for name in ("added", "corrected", "unchanged", "outdated")
        }
        news = {}
        for id_, label in self.labels.items():
            labeler = self.labelers.get(id_)
            trail = [
                each
                for each in self._trail[id_]
                if not self.ledger.consensus or each.labeler == labeler
            ]
            answers = [each for each in trail if not each.is_withdrawn]
            if answers and answers[-1].label == self.ledger.typed(label):
                outcome = "unchanged"
            elif self._is_outdated(id_, trail):
                outcome = "outdated"
            else:
                outcome = "corrected" if answers else "added"
            outcomes[outcome].append(id_)
            own = [each.label for each in answers if labeler in (None, each.labeler)]
            agrees_anew = outcome == "unchanged" and own[-1:] != [self.ledger.typed(label)]
            if outcome in ("added", "corrected") or agrees_anew:
                news[id_] = label
        return outcomes, news

    def are_stored(self) -> bool:
        """Whether the campaign has had every label of the sheet, whoever gave them."""
        if not self.ledger.consensus:
            outcomes, _ = self.sort()
            return not outcomes["added"] and not outcomes["corrected"]
        return all(
            label == self.ledger.labels.get(id_)
            or (self._is_old_export(id_) if self._is_export else self._was_given(id_))
            for id_, label in self.labels.items()
        )

    def _is_outdated(self, id_: Id, trail: list[Given]) -> bool:
        """Whether this sheet had said the same before the row was corrected or withdrawn."""
        if self._is_export and self._is_old_export(id_):
            return True
        if not trail or (self._is_export and self._saw_last_answer(id_)):
            return False
        last = None if trail[-1].is_withdrawn else trail[-1]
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
        if namesakes := [each for each, _, _ in before if each.name == name]:
            return namesakes[-1].labels[id_] == label
        # A sheet that shows the data went out before the row's first answer, however it came back.
        own = [each.label for each in trail if labeler is None or each.labeler in (None, labeler)]
        return repeats_one or (bool(self.sheet.columns) and label in own)

    def _is_old_export(self, id_: Id) -> bool:
        """Whether `export_labels` wrote this label before the row's last answer or withdrawal."""
        if self._saw_last_answer(id_) or self.labels[id_] == self.ledger.labels.get(id_):
            return False
        is_median = bool(self.ledger.consensus and not self.ledger.consensus.classifies)
        return self._was_given(id_) or (is_median and bool(self._trail[id_]))

    def _saw_last_answer(self, id_: Id) -> bool:
        """For a file from `export_labels`, which gives the second of each row's last answer."""
        if not (trail := self._trail[id_]) or trail[-1].is_withdrawn:
            return False
        time = clean(self.sheet.times.get(id_))[:19].replace(" ", "T")
        at_that_time = [each for each in trail if each.time[:19] == time]
        if len(at_that_time) == 1 or (at_that_time and trail[-1] not in at_that_time):
            return trail[-1] in at_that_time
        return self._last_exported >= trail[-1].serial

    def _was_given(self, id_: Id) -> bool:
        return any(each.label == self.labels[id_] for each in self._trail[id_])

    @cached_property
    def _is_export(self) -> bool:
        """By its columns, or else by its name."""
        last_written = _sheet_log.last_written(self.db, self.sheet.name)
        return bool(self.sheet.times) or last_written == "labels"

    @cached_property
    def _last_exported(self) -> int:
        return _sheet_log.last_exported_answer(self.db, self.sheet.name, self.sheet.digest)

    @cached_property
    def _trail(self) -> dict[Id, list[Given]]:
        return _ledger.trail(self.db, self.ledger, self.sheet.labels)

    @cached_property
    def _imports(self) -> list[_Earlier]:
        listed = set(self.sheet.ids)
        return [
            _Earlier(each, each.labels == self.labels, each.labels.keys() <= listed)
            for each in _sheet_log.imports(self.db, self.ledger)
        ]

    @cached_property
    def _sent_again(self) -> dict[Id, str | None]:
        """Withdrawn rows and the name of their new sheet, if the new sheets hold all these rows."""
        names, batches = _ledger.sent_after_withdrawal(self.db, self.labels)
        return names if self.labels.keys() <= batches else {}


def _shows(label: Any, stored: Any) -> bool:
    """Whether `label` is a `stored` number, or list of numbers, after a trip through a sheet."""
    own, others = parts(label), parts(stored)
    return len(own) == len(others) and all(map(_is_rounding_of, own, others))


def _is_rounding_of(number: Any, stored: Any) -> bool:
    if not (isinstance(number, float) and isinstance(stored, int | float)):
        return False
    if math.isclose(number, stored, rel_tol=1e-14):
        return True
    digits = repr(abs(number)).partition("e")[0].removesuffix(".0")
    n_significant = max(len(digits.replace(".", "").lstrip("0")), 1)
    is_long = len(repr(abs(number))) >= _SHOWN_WIDTH and not number.is_integer()
    return is_long and float(f"{stored:.{n_significant}g}") == number
