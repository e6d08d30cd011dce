"""A campaign's answers: shares, accepted predictions, a forecast, and the recall of a search."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np

from skactive._checks import check_share
from skactive._data import Pool
from skactive._data.rejected import RowError
from skactive._learner.base import trainer_of
from skactive._stats import Estimate
from skactive._typing import BoolArray
from skactive.adapters._model import Model
from skactive.campaign._model import load_stability
from skactive.campaign._project import Project
from skactive.campaign._sample import NoAnswerError, Sample, random_sample, why_outdated
from skactive.campaign._store import records
from skactive.campaign._values import Id, preview, to_target
from skactive.evaluation import Forecast
from skactive.evaluation._accept import accepted_rows
from skactive.evaluation._audit import AuditedPool
from skactive.evaluation._forecast import forecast_from
from skactive.evaluation._scoring import rows_for
from skactive.evaluation._shares import mean_of, shares_of
from skactive.stopping import TargetRecall
from skactive.stopping._recall import count_likely


class Recall(NamedTuple):
    """Where a search for one class stands. `low` is the recall that can be claimed, or None."""

    label: Any
    n_found: int
    n_unread: int
    low: float | None
    confidence: float
    caveat: str | None

    def __str__(self) -> str:
        counts = f"{self.n_found:,} found of class {self.label!r}, {self.n_unread:,} rows unread"
        claim = "not tested"
        if self.low is not None:
            percent = np.floor(1000 * self.low + 1e-9) / 10
            claim = f"at least {percent:g}%, with {100 * self.confidence:g}% confidence"
        return f"{claim} ({counts}){f'. {self.caveat}' if self.caveat else ''}"


class Answers:
    """The answers for the campaign as it was at one moment. They share their fits."""

    def __init__(self, project: Project) -> None:
        self.project, self._ids = project, project.data.ids
        with project.file.transaction() as db:
            self.ledger, self.stability = project.read(db), load_stability(db)
            self.outdated = why_outdated(db, self.ledger, self._ids)

    @cached_property
    def sample(self) -> Sample:
        if self.outdated:
            raise NoAnswerError(self.outdated)
        return random_sample(self.ledger)

    @property
    def audited(self) -> dict[Id, Any]:
        """The labels that the model is scored on, which need not be all of `sample`."""
        if self.outdated or len(self.ledger.audited) < 2:
            _ = self.sample  # which raises, and says what the audit lacks
        return self.ledger.audited

    def shares(self, confidence: float) -> dict[Any, Estimate]:
        check_share(confidence, "confidence")
        with self._naming_ids():
            return shares_of(self._audited, confidence)

    def mean(self, confidence: float) -> Estimate:
        check_share(confidence, "confidence")
        with self._naming_ids():
            return mean_of(self._audited, confidence)

    def accepted(self, max_error: float, confidence: float) -> BoolArray:
        """Whether each row of the pool has no label, and a prediction that is accepted."""
        ledger = self.ledger
        with self._naming_ids():
            audited = self._audited
            # Such as skipped rows, and audit rows that do not count.
            done = self._ids.positions({*ledger.latest, *ledger.skipped})
            ids = self._ids.values[closed := np.intersect1d(done, audited.unlabeled)].tolist()
            pairs = zip(ids, self.project.model.predict(ledger, ids), strict=True)
            is_wrong = [ledger.labels.get(id_, guess) != guess for id_, guess in pairs]
            accepted = accepted_rows(
                audited, max_error, confidence, dict(zip(closed.tolist(), is_wrong, strict=True))
            )
        accepted[done] = False
        return accepted

    def forecast(self, n_labels: int | None, scoring: Any, confidence: float) -> Forecast:
        ids, now = list(self.audited), len(self.ledger.training)
        if n_labels is None and now:
            n_labels = min(2 * now, len(self._ids) - len(self.ledger.audit))
        if scoring is None and not self.project.model.classifies:
            scoring = "neg_root_mean_squared_error"
        learner, X = self.project.model.current(self.ledger), self.project.data.take(ids)
        with self._naming_ids():
            y = self._targets(ids)
            return forecast_from(learner, X, y, n_labels, scoring, confidence, is_held_out=True)

    def recall(self, rule: TargetRecall) -> tuple[Recall, str | None]:
        """Where the search stands, and why it can stop, or None.

        Rows count in the order in which they were handed out, whatever a sheet was sorted by.
        """
        ledger, model = self.ledger, self.project.model
        self._check_rule(rule)
        with self.project.file.transaction() as db:
            order = [id_ for id_ in records.reading_order(db) if id_ not in ledger.audit]
        read = [id_ for id_ in order if id_ in ledger.latest]
        found = np.array([ledger.labels[id_] == rule.label for id_ in read], dtype=bool)
        n_found = sum(label == rule.label for label in ledger.labels.values())
        done = self._ids.positions({*ledger.latest, *ledger.skipped})
        unread = np.delete(np.arange(len(self._ids)), done)
        counts = rule.label, n_found, len(unread)
        # These rows are not among the least likely, as the test takes the unread rows to be.
        earlier = dropwhile(lambda id_: id_ not in ledger.latest, reversed(order))
        if waiting := [
            id_ for id_ in (*ledger.audit, *[*earlier][::-1]) if not ledger.is_done(id_)
        ]:
            caveat = (
                "First label or skip the rows that are in the audit, or were handed out before the "
                f"last that was read: ids {preview(waiting)}."
            )
            return Recall(*counts, None, rule.confidence, caveat), None

        def n_predicted() -> int:
            with self._naming_ids():
                return count_likely(model.current(ledger), rule.label, model.data.X, unread)

        test = rule._test(found, len(unread), n_found - int(found.sum()), n_predicted)
        n_skipped = len(ledger.skipped.keys() - ledger.latest.keys())
        skipped = f"Skipped rows are left out: {n_skipped:,}." if n_skipped else None
        return Recall(*counts, test.recall_bound, rule.confidence, skipped), test.reason

    def _check_rule(self, rule: TargetRecall) -> None:
        model, ledger = self.project.model, self.ledger
        if not isinstance(rule, TargetRecall):
            raise TypeError(f"recall must be a rule such as TargetRecall('yes'), got {rule!r}.")
        rule._check_settings()
        if not model.classifies or ledger.has_lists:
            raise ValueError("recall needs a classifier, and one class for each row. Leave it out.")
        rule._check_label(model.fixed_classes, np.array(list(ledger.labels.values())))

    @cached_property
    def _audited(self) -> AuditedPool:
        ledger, data, drawn = self.ledger, self.project.data, self.sample.ids
        self.project.model.check_warm(ledger)
        learner = self.project.model.current(ledger)
        model = Model(learner.estimator_)
        rejected = self.project.model.rejected(ledger, sorted(ledger.dropped - {*ledger.latest}))
        ids = [id_ for id_ in drawn if id_ not in rejected]
        some = next(id_ for id_ in ids if id_ in ledger.latest)
        is_taught = bool(ledger.training) and model.supports("refit")
        return AuditedPool(
            model=model,
            pool=Pool(rows_for(learner, data.X), learner.chunk_size, learner.n_jobs),
            X=rows_for(learner, data.take(ids)),
            y=self._targets([id_ if id_ in ledger.latest else some for id_ in ids]),
            is_skipped=np.array([id_ not in ledger.latest for id_ in ids]),
            audit_at=self._ids.positions(ids),
            trainer=trainer_of(learner) if is_taught else None,
            taught_at=self._ids.positions(ledger.training if is_taught else ()),
            left_out=self._ids.positions(rejected),
            names=ledger.tags,
            more_classes=self.project.model.classes(ledger),
        )

    def _targets(self, ids: list[Id]) -> np.ndarray:
        return np.array([to_target(self.ledger.labels[id_], self.ledger.tags) for id_ in ids])

    @contextmanager
    def _naming_ids(self) -> Iterator[None]:
        """Around work on the pool: name by id any rows that the model rejects."""
        try:
            yield
        except RowError:
            ids = [id_ for id_ in self._ids.values.tolist() if id_ not in self.ledger.dropped]
            self.project.model.check_predictable(self.ledger, ids)
            raise
