"""Which labels of a sheet are news, and which only repeat what has been corrected since."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection
from typing import Any

from skactive.campaign import _ledger, _sheet_log
from skactive.campaign._cells import clean
from skactive.campaign._ids import Id
from skactive.campaign._importing import Matched
from skactive.campaign._ledger import Given, Ledger
from skactive.campaign._lists import parts

_SHOWN_WIDTH = 10  # characters that a spreadsheet keeps of a long number when it saves a CSV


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
            labeler = self.labelers[id_]
            trail = [
                each
                for each in self._trail[id_]
                if not self.ledger.consensus or each.labeler == labeler
            ]
            answers = [each for each in trail if not each.is_withdrawn]
            if answers and answers[-1].label == self.ledger.typed(label):
                outcome = "unchanged"
            elif trail and self._is_outdated(id_, trail):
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
        """Whether the campaign's history has every label of the sheet."""
        now = self.ledger.labels if self.ledger.consensus else {}
        given = defaultdict(list)
        for answer in _ledger.history(self.db, self.labels):
            given[answer.id].append(self.ledger.typed(answer.label))
        return all(label in [*given[id_], now.get(id_)] for id_, label in self.labels.items())

    def _is_outdated(self, id_: Id, trail: list[Given]) -> bool:
        """Whether this sheet had said the same before the row was corrected or withdrawn."""
        last = None if trail[-1].is_withdrawn else trail[-1]
        label, labeler, name = self.labels[id_], self.labelers[id_], self.sheet.name
        # `export_labels` writes each label beside the time of its answer, to the second.
        time = clean(self.sheet.times.get(id_))[:19].replace(" ", "T")
        exported = [each for each in trail if each.time[:19] == time]
        if last and last in exported and (len(exported) == 1 or self._last_exported >= last.serial):
            return False  # whoever changed the label saw the present one
        if any(each.label == label for each in exported):
            return True
        before = [
            (each, is_copy)
            for each, is_copy in self._imports
            if id_ in each.labels and (last is None or each.last_answer < last.serial)
            if labeler in (None, each.labelers[id_]) or (is_copy and not self.ledger.consensus)
        ]
        # Whatever its name, it is an earlier sheet if it still has all of that sheet's rows.
        repeats_one = any(each.labels[id_] == label and self._covers(each) for each, _ in before)
        if last is None and id_ in self._sent_again:
            return self._sent_again[id_] != name and repeats_one
        if any(is_copy for _, is_copy in before):
            return True
        namesakes = [each for each, _ in before if each.name == name]
        return namesakes[-1].labels[id_] == label if namesakes else repeats_one

    def _covers(self, earlier: _sheet_log.Import) -> bool:
        return earlier.labels.keys() <= self._listed

    @cached_property
    def _listed(self) -> set[Id]:
        return set(self.sheet.ids)

    @cached_property
    def _last_exported(self) -> int:
        return _sheet_log.last_exported_answer(self.db, self.sheet.digest)

    @cached_property
    def _trail(self) -> dict[Id, list[Given]]:
        return _ledger.trail(self.db, self.ledger, self.sheet.labels)

    @cached_property
    def _imports(self) -> list[tuple[_sheet_log.Import, bool]]:
        """The earlier imports, and whether each had just the labels of this one."""
        imports = _sheet_log.imports(self.db, self.ledger)
        return [(each, each.labels == self.labels) for each in imports]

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
