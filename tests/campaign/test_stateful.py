"""Any order of a campaign's actions gives the labels that a plain dictionary expects."""

import shutil
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from skactive import ActiveLearner, Campaign
from tests.campaign.sheets import edit
from tests.campaign.tickets import IDS, TEXTS, text_learner

CLASSES = ["bug", "billing", "café", "login", "praise", "spam"]
labels, choices = st.sampled_from(CLASSES), st.integers(0, 99)


@dataclass
class Sheet:
    path: Path
    cells: dict  # each id's label, or None
    imported: dict = field(default_factory=dict)  # what the campaign has had from this sheet


def pick(items, choice):
    return list(items)[choice % len(items)]


class Labelling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp()), count()
        self.expected, self.pending, self.sheets, self.n_answers = {}, set(), [], 0
        self.ever_given = set()
        self.reopen(backwards=False)

    def teardown(self):
        shutil.rmtree(self.folder)

    def hand_out(self, ids):
        assert not set(ids) & (self.pending | set(self.expected))
        self.pending |= set(ids)

    def answer(self, id_, label):
        self.expected[id_] = label
        self.pending.discard(id_)
        self.n_answers += 1

    @rule(backwards=st.booleans())
    def reopen(self, backwards):
        learner = ActiveLearner(text_learner().estimator, "random", classes=CLASSES, random_state=0)
        rows = slice(11, None, -1) if backwards else slice(12)
        self.campaign = Campaign(self.folder / "labels.db", learner, TEXTS[rows], ids=IDS[rows])

    @rule()
    def query(self):
        self.hand_out(self.campaign.query(1))

    @rule(suffix=st.sampled_from([".csv", ".csv", ".xlsx"]), label=labels)
    def export(self, suffix, label):
        path = self.folder / f"batch {next(self.numbers)}{suffix}"
        self.hand_out(ids := self.campaign.export_batch(path, 3))
        if len(ids):
            self.sheets.append(Sheet(path, dict.fromkeys(ids)))
            for row in range(len(ids) - 1):
                self.edit(len(self.sheets) - 1, row, label)

    @precondition(lambda self: self.sheets)
    @rule(which=choices, row=choices, label=labels)
    def edit(self, which, row, label):
        sheet = pick(self.sheets, which)
        id_ = pick(sheet.cells, row)
        # Going back to a row's earlier label cannot be told from an old copy of the sheet.
        if (id_, label) not in self.ever_given:
            sheet.cells[id_] = label
            self.ever_given.add((id_, label))
            edit(sheet.path, label=list(sheet.cells.values()))

    @precondition(lambda self: self.sheets)
    @rule(which=choices, renamed=st.booleans())
    def import_twice(self, which, renamed):
        sheet = pick(self.sheets, which)
        copy = self.folder / f"copy {next(self.numbers)}{sheet.path.suffix}"
        self.campaign.import_labels(shutil.copy(sheet.path, copy) if renamed else sheet.path)
        for id_, label in sheet.cells.items():
            if label not in (None, sheet.imported.get(id_), self.expected.get(id_)):
                self.answer(id_, label)
        sheet.imported = dict(sheet.cells)
        again = self.campaign.import_labels(sheet.path)
        assert again.added == again.corrected == []

    @precondition(lambda self: self.expected)
    @rule(row=choices, label=labels)
    def correct(self, row, label):
        id_ = pick(self.expected, row)
        if all(label != each.cells.get(id_) or each.imported == each.cells for each in self.sheets):
            self.campaign.teach([id_], [label])
            self.answer(id_, label)
            self.ever_given.add((id_, label))

    @precondition(lambda self: self.expected)
    @rule(row=choices)
    def withdraw(self, row):
        self.campaign.withdraw([id_ := pick(self.expected, row)])
        del self.expected[id_]

    @precondition(lambda self: self.sheets)
    @rule(which=choices)
    def export_over_new_answers(self, which):
        sheet = pick(self.sheets, which)
        stored = {(each.id, each.label) for each in self.campaign.history()}
        if any(label and (id_, label) not in stored for id_, label in sheet.cells.items()):
            with pytest.raises(FileExistsError):
                self.campaign.export_batch(sheet.path, 3)

    @invariant()
    def agrees(self):
        assert self.campaign.labels == self.expected
        assert set(self.campaign.pending) == self.pending
        assert len(self.campaign.history()) == self.n_answers


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=15, stateful_step_count=40, phases=[Phase.generate])
