"""A campaign's progress, as data and as a table for a terminal or a notebook."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from html import escape
from typing import Any, NamedTuple

import numpy as np

from skactive._checks import check_count, check_number
from skactive._learner.simulation import NO_ROWS_LEFT, budget_spent
from skactive._stats import MeanLoss
from skactive.campaign._answers import Answers, Recall
from skactive.campaign._cells import printable
from skactive.campaign._consensus import LabelerQuality
from skactive.campaign._model import stability_reason
from skactive.campaign._project import Project
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, class_name, values_of
from skactive.evaluation import estimate_score
from skactive.stopping import AnyOf, TargetRecall
from skactive.stopping._skill import beats_guessing

_LINES_SHOWN = 20


class Quality(NamedTuple):
    """The model's score on `n` audited rows, with a 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        spec = ".4g" if self.metric == "RMSE" else ".3f"
        value, low, high = (format(number, spec) for number in (self.value, self.low, self.high))
        return f"{self.metric} {value} (95% interval {low} to {high}, on {self.n:,} audited rows)"


@dataclass(frozen=True, repr=False)
class Status:
    """See :meth:`skactive.Campaign.status`."""

    name: str
    n_rows: int
    n_labeled: int
    n_pending: int
    n_skipped: int
    n_audit: int
    n_unlabeled: int
    n_audited: int
    class_counts: dict[Any, int]
    cold_start: str | None
    quality: Quality | None
    stop_reason: str | None
    n_again: int
    labelers: dict[str, LabelerQuality]
    # The defaults serve a status that release 0.1.0 pickled.
    undecided: Sequence[Id] = ()
    caveat: str | None = None
    recall: Recall | None = None
    audit_caveat: str | None = None

    def __repr__(self) -> str:
        lines = (f"  {name:<11} {text}" for name, text in self._lines())
        return printable("\n".join([f"Campaign {self.name}", *lines]))

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{name}</th><td {left}>{escape(text)}</td></tr>"
            for name, text in self._lines()
        )
        caption = f"<caption>Campaign {escape(self.name)}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'

    def _lines(self) -> list[tuple[str, str]]:
        lines = [
            ("rows", f"{self.n_rows:,}"),
            ("labelled", f"{self.n_labeled:,}"),
            ("pending", f"{self.n_pending:,}"),
            ("skipped", f"{self.n_skipped:,}"),
            ("unlabelled", f"{self.n_unlabeled:,}"),
        ]
        if self.n_again:
            lines.append(("again", f"{self.n_again:,} out for another answer"))
        if self.n_audit:
            lines.append(("audit", f"{self.n_audit:,} set aside, {self.n_audited:,} answered"))
        share = max(1, self.n_labeled)
        balance = {key: f"{n:>6,} {n / share:>4.0%}" for key, n in self.class_counts.items()}
        lines += [*_listing("classes", balance), *_listing("labellers", self.labelers)]
        lines += [("caution", text) for text in (self.caveat, self.audit_caveat) if text]
        if self.recall:
            lines.append(("recall", str(self.recall)))
        stop = f"yes: {self.stop_reason}" if self.stop_reason else "no rule has fired"
        return [*lines, ("quality", self._quality()), ("stop", stop)]

    def _quality(self) -> str:
        if self.quality:
            return str(self.quality)
        if self.cold_start:
            return f"no model yet: {self.cold_start}"
        remedy = "label the audit rows" if self.n_audit else "set rows aside with audit_size"
        return f"not measured: {remedy}"


def _listing(title: str, entries: dict[Any, Any]) -> list[tuple[str, str]]:
    names = {key: class_name(key) for key in entries}
    shown = list(entries)[:_LINES_SHOWN]
    width = max((len(names[key]) for key in shown), default=0)
    lines = [f"{names[key]:<{width}} {entries[key]}" for key in shown]
    if rest := len(entries) - len(shown):
        lines.append(f"and {rest:,} more")
    return [("" if i else title, text) for i, text in enumerate(lines)]


def status(
    answers: Answers, budget: int | None, target: float | None, rule: TargetRecall | None
) -> Status:
    """Count the rows. The model is fitted only to score it, or to confirm the advice to stop."""
    check_count(budget, "budget", optional=True)
    project, ledger, outdated = answers.project, answers.ledger, answers.outdated
    _check_target(target, ledger, project.model.classifies)
    model, n_rows, training = project.model, len(project.data.ids), ledger.training
    pending, skipped = ledger.unanswered(ledger.pending), ledger.unanswered(ledger.skipped)
    n_unlabeled = n_rows - len({*training, *pending, *skipped, *ledger.audit})
    cold_start = model.cold_start(ledger)
    quality = None if cold_start else _quality(project, ledger)
    rule = _recall_rule(model.learner.stopping) if rule is None else rule
    recall, is_found = (None, None) if rule is None else answers.recall(rule)
    # A search is not over when the predictions are stable, nor while audit rows may be relevant.
    stable = not (cold_start or rule) and stability_reason(answers.stability, len(training))
    has_skill = cache(partial(model.has_skill, ledger))
    reasons = (
        budget and len(ledger.labels) >= budget and budget_spent(budget),
        not outdated
        and _meets(quality, target, ledger, has_skill)
        and f"the audit shows that the target of {target} is reached",
        is_found,
        not (recall.n_unread if recall else n_unlabeled + len(pending)) and NO_ROWS_LEFT,
        stable if stable and has_skill() else None,
    )
    return Status(
        name=project.file.path.name,
        n_rows=n_rows,
        n_labeled=len(training),
        n_pending=len(pending),
        n_skipped=len(skipped),
        n_audit=len(ledger.audit),
        n_unlabeled=n_unlabeled,
        n_audited=len(ledger.audit.keys() & ledger.latest.keys()),
        class_counts=_class_counts(project, ledger) if model.classifies else {},
        cold_start=cold_start,
        quality=quality,
        stop_reason=next((reason for reason in reasons if isinstance(reason, str)), None),
        n_again=len(ledger.pending.keys() & ledger.latest.keys()),
        labelers=ledger.consensus.quality() if ledger.consensus else {},
        undecided=list(ledger.consensus.undecided) if ledger.consensus else [],
        caveat=ledger.caveat,
        recall=recall,
        audit_caveat=outdated,
    )


def _recall_rule(rule: Any) -> TargetRecall | None:
    if isinstance(rule, AnyOf):
        return next(filter(None, map(_recall_rule, rule.rules)), None)
    return rule if isinstance(rule, TargetRecall) else None


def _class_counts(project: Project, ledger: Ledger) -> dict[Any, int]:
    labels = ledger.training.values()
    if ledger.has_lists and ledger.tags is None:
        return dict(sorted(Counter(pair for label in labels for pair in enumerate(label)).items()))
    counts = Counter(dict.fromkeys(project.model.classes(ledger), 0))
    counts.update(value for label in labels for value in values_of(label))
    return dict(counts.most_common())


def _check_target(target: float | None, ledger: Ledger, classifies: bool) -> None:
    check_number(target, "target", optional=True)
    if target is not None and classifies and target > 1:
        raise ValueError(f"target is an accuracy between 0 and 1, such as 0.9, got {target}.")
    if target is not None and not ledger.audit:
        raise ValueError("target needs an audit. Open the Campaign with audit_size=100.")


def _meets(
    quality: Quality | None, target: float | None, ledger: Ledger, has_skill: Callable[[], bool]
) -> bool:
    if quality is None or target is None:
        return False
    if quality.metric == "RMSE":
        return quality.high <= target
    return quality.low >= target and beats_guessing(quality, ledger.audited.values(), has_skill)


def _quality(project: Project, ledger: Ledger) -> Quality | None:
    audited = ledger.audited
    if (n := len(audited)) < 2:
        return None
    if ledger.has_lists:
        return _quality_of_lists(project, ledger)
    learner, X, y = project.model.current(ledger), project.data.take(audited), [*audited.values()]
    scoring = "accuracy" if project.model.classifies else "neg_root_mean_squared_error"
    try:
        score = estimate_score(learner, X, y, scoring=scoring)
    except Exception:
        project.model.check_predictable(ledger, audited)
        raise
    if project.model.classifies:
        return Quality("accuracy", score.value, score.low, score.high, n)
    return Quality("RMSE", -score.value, -score.high, -score.low, n)


def _quality_of_lists(project: Project, ledger: Ledger) -> Quality:
    """A row is one draw, since its outputs are not independent."""
    audited = ledger.audited
    predictions = project.model.predict(ledger, audited)
    if None in predictions:
        project.model.check_predictable(ledger, audited)
    pairs = list(zip(predictions, audited.values(), strict=True))
    if project.model.classifies:
        wrong = np.array([set(a) != set(b) if ledger.tags else a != b for a, b in pairs], float)
        least, most = (error := MeanLoss.from_draws(wrong, None, None)).share_interval(0.95)
        return Quality("subset accuracy", 1 - error.value, 1 - most, 1 - least, len(pairs))
    squares = np.array([np.mean(np.subtract(a, b, dtype=float) ** 2) for a, b in pairs])
    least, most = (error := MeanLoss.from_draws(squares, None, None)).skewed_interval(0.95)
    return Quality("RMSE", error.value**0.5, least**0.5, most**0.5, len(pairs))
