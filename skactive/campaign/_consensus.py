"""One label for each row from several labellers' answers, and what that says of the labellers."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skactive._typing import FloatArray
from skactive._utils import counted
from skactive.campaign._values import Id, Tags, from_target, preview, to_target, values_of
from skactive.labelers import DawidSkene

_MIN_CHECKS = 5  # answers for settled rows, from which a labeller counts as checked


class LabelerQuality(NamedTuple):
    """A labeller's errors, judged by the `n_shared` answers that can be checked against others."""

    n_answers: int
    n_shared: int
    accuracy: float | None = None
    confusion: Any = None
    rmse: float | None = None
    trusted: bool = False

    def __str__(self) -> str:
        counts = f"{self.n_answers:,} answers, {self.n_shared:,} shared"
        if self.trusted:
            return f"trusted ({counts})"
        if self.accuracy is not None:
            return f"accuracy {self.accuracy:.2f} ({counts})"
        return f"{'not known' if self.rmse is None else f'RMSE {self.rmse:.4g}'} ({counts})"


@dataclass(frozen=True)
class Consensus:
    """Dawid-Skene for classes and the median for numbers, output by output, done when needed."""

    votes: dict[tuple[Id, str], Any]  # each labeller's last answer for a row
    settled: dict[Id, Any]  # the last answer with no labeller, or a trusted one
    settled_by: dict[Id, str | None]
    trusted: frozenset[str]
    classifies: bool
    tags: Tags

    @classmethod
    def of(
        cls,
        answers: list[tuple[Id, str | None, Any]],
        trusted: Iterable[str],
        classifies: bool,
        tags: Tags,
    ) -> "Consensus":
        """From each answer's id, labeller and label, oldest first."""
        trusted = frozenset(trusted)
        votes, settled, settled_by = {}, {}, {}
        for id_, name, label in answers:
            if name is None or name in trusted:
                settled[id_], settled_by[id_] = label, name
            else:
                votes[id_, name] = label
        return cls(votes, settled, settled_by, trusted, classifies, tags)

    @cached_property
    def by_row(self) -> dict[Id, dict[str, Any]]:
        rows: dict[Id, dict[str, Any]] = defaultdict(dict)
        for (id_, labeler), label in self.votes.items():
            rows[id_][labeler] = label
        return dict(sorted(rows.items()))  # as DawidSkene orders its items

    @cached_property
    def labels(self) -> dict[Id, Any]:
        if self.classifies:
            rows = list(zip(*(model.labels_.tolist() for model in self._models), strict=True))
        else:
            rows = [_median(list(answers.values())) for answers in self.by_row.values()]
        are_lists = isinstance(next(iter(self.votes.values()), None), tuple)
        labels = (from_target(row, self.tags) if are_lists else row[0] for row in rows)
        return dict(zip(self.by_row, labels, strict=True)) | self.settled

    @cached_property
    def confidence(self) -> dict[Id, float]:
        """The probability that a classifier's label is right in every output."""
        right = np.ones(len(self.by_row))
        for model in self._models:
            right *= model.proba_[model.labels_[:, None] == model.classes_]
        found = dict(zip(self.by_row, right.tolist(), strict=True))
        return found | dict.fromkeys(self.undecided, 0.5) | dict.fromkeys(self.settled, 1.0)

    @cached_property
    def undecided(self) -> list[Id]:
        """The rows on which two labellers disagree, with nothing to show who is right."""
        return [
            id_
            for id_, row in self.by_row.items()
            if id_ not in self.settled and len(set(row.values())) > 1
            if row.keys() <= self._confounded
        ]

    @property
    def caveat(self) -> str | None:
        if not (n := len(self.undecided)):
            return None
        names = sorted({name for id_ in self.undecided for name in self.by_row[id_]})
        return (
            f"{preview(names)} disagree on {counted(n, 'row')}, and two labellers alone "
            "cannot be told apart, so the choice between them is arbitrary. Have a third answer "
            "the same rows, or name the better one: Campaign(..., trusted=[name])."
        )

    @cached_property
    def _confounded(self) -> set[str]:
        """The labellers whose error rates are not identifiable from the rows that they share.

        Agreement only shows the product of two labellers' skills. It fixes each one's if the
        overlaps form a cycle of odd length, such as a triangle, or reach a labeller who has been
        checked against settled rows.
        """
        if not self.classifies:
            return set()
        peers: dict[str, set[str]] = defaultdict(set)
        for names in {frozenset(row) for row in self.by_row.values() if len(row) > 1}:
            for name in names:
                peers[name] |= names - {name}
        checks = Counter(name for id_, name in self.votes if id_ in self.settled)
        found: set[str] = set()
        unseen = set(peers)
        while unseen:
            sides, queue = {(first := unseen.pop()): False}, [first]
            for name in queue:
                queue += (new := peers[name] - sides.keys())
                sides |= dict.fromkeys(new, not sides[name])
            unseen -= sides.keys()
            is_bipartite = all(sides[name] != sides[peer] for name in sides for peer in peers[name])
            if is_bipartite and max(checks[name] for name in sides) < _MIN_CHECKS:
                found |= sides.keys()
        return found

    @cached_property
    def n_shared(self) -> Counter[str]:
        shared = (row for id_, row in self.by_row.items() if len(row) > 1 or id_ in self.settled)
        trusted = (name for id_, name in self.settled_by.items() if name and id_ in self.by_row)
        return Counter(labeler for row in shared for labeler in row) + Counter(trusted)

    def gains(self, labeler: str) -> tuple[dict[Id, float], float]:
        """The gain of this labeller's answer for each row, most wanted first, and for a new row."""
        if not self.classifies or not self.votes:
            # For least squares, a second answer never tells more than one for a new row.
            again, new, uncertainty = np.zeros(len(self.by_row)), np.inf, self._spreads()
        else:
            by_output = (model.gains(labeler) for model in self._models)
            each_again, each_new = zip(*by_output, strict=True)
            again, new = np.sum(each_again, axis=0), sum(each_new)
            uncertainty = 1 - np.array([self.confidence[id_] for id_ in self.by_row])
            if labeler in self.trusted:  # their answer settles the row
                again = uncertainty
        ids = list(self.by_row)
        # Ties go in a fixed but mixed order, since the ids may be sorted by topic.
        order = np.lexsort((np.random.default_rng(0).random(len(ids)), -uncertainty, -again))
        return {ids[row]: again[row] for row in order}, new

    def quality(self) -> dict[str, LabelerQuality]:
        counts = sorted(Counter(labeler for _, labeler in self.votes).items())
        found, unscored = {}, {name for id_ in self.undecided for name in self.by_row[id_]}
        for index, (name, n_answers) in enumerate(counts):
            scores = {}
            if self.n_shared[name] and name not in unscored:
                scores = self._accuracy(index) if self.classifies else self._error(name)
            found[name] = LabelerQuality(n_answers, self.n_shared[name], **scores)
        for name, n_answers in sorted(Counter(filter(None, self.settled_by.values())).items()):
            found[name] = LabelerQuality(n_answers, self.n_shared[name], trusted=True)
        return found

    @cached_property
    def _models(self) -> list[DawidSkene]:
        """One for each output."""
        if not self.votes:
            return []
        ids, labelers = zip(*self.votes, strict=True)
        known = {id_: values_of(to_target(label, self.tags)) for id_, label in self.settled.items()}
        answers = (values_of(to_target(label, self.tags)) for label in self.votes.values())
        # A campaign has no max_iter to raise.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return [
                DawidSkene().fit(ids, labelers, column, known={i: known[i][output] for i in known})
                for output, column in enumerate(zip(*answers, strict=True))
            ]

    def _accuracy(self, index: int) -> dict[str, Any]:
        tables = [
            _table(model.classes_.tolist(), model.confusion_[index]) for model in self._models
        ]
        by_output = dict(zip(self.tags or range(len(tables)), tables, strict=True))
        return {
            "accuracy": float(np.mean([model.accuracy_[index] for model in self._models])),
            "confusion": by_output if len(tables) > 1 else tables[0],
        }

    def _error(self, labeler: str) -> dict[str, Any]:
        errors = []
        for id_, row in self.by_row.items():
            others = [label for name, label in row.items() if name != labeler]
            others = [self.settled[id_]] if id_ in self.settled else others
            if labeler in row and others:
                errors.append(np.subtract(values_of(row[labeler]), _median(others), dtype=float))
        return {"rmse": float(np.sqrt(np.mean(np.square(errors))))}

    def _spreads(self) -> FloatArray:
        """The variance of each row's mean. A typical row's spread counts as one more answer."""
        rows = [np.array(list(row.values()), dtype=float) for row in self.by_row.values()]
        squares = np.array([((row - row.mean(axis=0)) ** 2).sum() for row in rows])
        sizes = np.array([len(row) for row in rows])
        typical = squares.sum() / max(1, (sizes - 1).sum()) or 1.0
        return (squares + typical) / sizes**2


def _median(labels: list[Any]) -> tuple[Any, ...]:
    if len(labels) == 1:
        return values_of(labels[0])
    return tuple(np.median(np.array(list(map(values_of, labels)), dtype=float), axis=0).tolist())


def _table(classes: list[Any], confusion: FloatArray) -> dict[Any, dict[Any, float]]:
    rows = (dict(zip(classes, row, strict=True)) for row in confusion.tolist())
    return dict(zip(classes, rows, strict=True))
