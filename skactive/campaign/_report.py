"""The report: a campaign's answers, and what to do next, as one HTML file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import combinations, islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from skactive._stats import number_format
from skactive._utils import counted, draft_of
from skactive.campaign._answers import Answers
from skactive.campaign._cells import cell_value
from skactive.campaign._html import (
    PREAMBLE,
    interval_bar,
    lead,
    learning_curve,
    note,
    page,
    table,
    tag,
)
from skactive.campaign._project import Project
from skactive.campaign._sample import NoAnswerError
from skactive.campaign._status import Status, status
from skactive.campaign._store import records
from skactive.campaign._values import Id, class_name, to_cell
from skactive.evaluation._accept import check_limits, why_too_small
from skactive.stopping import TargetRecall

_CONFIDENCE = 0.95
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN = 15, 6, 300
_MATRIX_CLASSES = 10
_WORTH_SHOWING, _LIKELY = 0.2, 0.5
_WIDE = 0.1  # an interval for the accuracy that calls for a larger audit
_POOR_AGREEMENT, _MIN_SHARED = 0.8, 10


def write_report(
    project: Project, path: Path, columns: Any, max_error: float, rule: TargetRecall | None
) -> None:
    check_limits(max_error, _CONFIDENCE)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The file name must end in .html, got {path.name!r}.")
    project.data.shown(project.data.ids.values[:1].tolist(), columns)  # before any work
    with draft_of(path) as draft:
        _check_replaceable(path)
        answers = Answers(project)
        report = Report(answers, status(answers, None, None, rule), columns, max_error)
        draft.write_bytes(report.page())


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(PREAMBLE)) not in (b"", PREAMBLE.encode()):
                raise FileExistsError(
                    f"{path} exists, and is not a campaign's report. Choose another name, or move "
                    "or remove the file."
                )


@dataclass
class Report:
    """Each section yields its parts, and adds to the advice."""

    answers: Answers
    status: Status
    columns: Any
    max_error: float
    advice: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.project, self.ledger = self.answers.project, self.answers.ledger
        self._n_open = self.status.n_rows - len(self.ledger.latest)

    def page(self) -> bytes:
        classifies = self.project.model.classifies
        # A screening reads all that it keeps, so it has no use for an audit.
        audits = bool(self.ledger.audit) or not self.status.recall
        contents: dict[str, Callable[[], Iterator[Element]] | bool] = {
            "Progress": self._progress,
            "Audited score": audits and self._score,
            "Learning curve and forecast": not self.status.recall and self._forecast,
            "Shares of the pool": audits and classifies and self._shares,
            "Mean of the pool": not (classifies or self.ledger.has_lists) and self._mean,
            "Accepted predictions": audits and classifies and self._n_open > 0 and self._accepted,
            "Confusions" if classifies else "Largest errors": audits and self._confusions,
            "Agreement between labellers": self._agreement,
            "Suspect labels": self._suspects,
        }
        sections = [
            self._section(title, each) for title, each in contents.items() if callable(each)
        ]
        advice = (tag("li", text) for text in dict.fromkeys(self.advice))
        written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        return page(
            f"Campaign {self.status.name}",
            note(f"Written on {written}. Every figure takes the labels to be right."),
            tag("section", tag("h2", "What to do next"), tag("ol", *advice)),
            *sections,
        )

    def _section(self, title: str, parts: Callable[[], Iterator[Element]]) -> Element:
        try:
            return tag("section", tag("h2", title), *parts())
        except NoAnswerError as error:
            self.advice.append(str(error))
            return tag("section", tag("h2", title), note(f"Not known yet. {error}"))

    def _progress(self) -> Iterator[Element]:
        now = self.status
        counts = {
            "rows": now.n_rows,
            "labelled": now.n_labeled,
            "in the audit": now.n_audit,
            "pending": now.n_pending,
            "skipped": now.n_skipped,
            "unlabelled": now.n_unlabeled,
        }
        yield table(list(counts), [[f"{n:,}" for n in counts.values()]])
        if now.recall:
            yield lead(f"Recall: {now.recall}")
            yield note("This assumes that the likelier rows were read first.")
        if now.stop_reason:
            self.advice.append(f"Labelling can stop: {now.stop_reason}.")
        elif now.recall:
            self.advice.append(
                now.recall.caveat
                if now.recall.low is None and now.recall.caveat
                else "Keep reading: the recall has not been shown yet."
            )
        elif not now.cold_start:
            self.advice.append("Go on labelling: no rule says that it can stop.")
        if n := len(self.ledger.pending):
            self.advice.append(f"Collect or release the {counted(n, 'pending row')}.")

    def _score(self) -> Iterator[Element]:
        self.project.model.check_warm(self.ledger)
        n, quality = len(self.answers.audited), self.status.quality
        assert quality is not None
        yield lead(str(quality)[0].upper() + str(quality)[1:])
        yield note(
            f"{n:,} of the audit's {self.status.n_audit:,} rows count so far. "
            "They were drawn at random, and the model never learns from them."
        )
        if self.project.model.classifies and quality.high - quality.low > _WIDE and self._n_open:
            is_full = self.status.n_audited == self.status.n_audit
            self.advice.append(
                f"{'Raise audit_size, and label' if is_full else 'Label'} more audit rows: the "
                f"{quality.metric} is known only to within "
                f"{100 * (quality.high - quality.low) / 2:.0f} points. Four times as many "
                "halve that."
            )

    def _forecast(self) -> Iterator[Element]:
        self.project.model.check_warm(self.ledger)
        forecast = self.answers.forecast(None, None, 0.8)
        name, sign = ("accuracy", 1) if self.project.model.classifies else ("RMSE", -1)
        if sign < 0 and self.ledger.has_lists:
            name = "mean RMSE of the outputs"  # where the audited score pools them
        if forecast.n_labels == forecast.n_labels_now > 0:
            yield note("Every row outside the audit has a label.")
        elif forecast.gain is None:
            yield note(f"There is no forecast: {forecast.too_early}.")
        else:
            _, value, *bounds = sign * np.array(forecast.path[-1])
            spec, gain = number_format([value]), forecast.gain
            yield lead(
                f"At {forecast.n_labels:,} labels, expect {name} {value:{spec}} (80% interval "
                f"{min(bounds):{spec}} to {max(bounds):{spec}})"
            )
            self.advice.append(
                f"Another {forecast.n_labels - forecast.n_labels_now:,} labels should improve "
                f"the {name} by about {gain.value:{spec}} ({gain.low:{spec}} to "
                f"{gain.high:{spec}}). Weigh that against their cost."
            )
        if len(forecast.sizes) > 1:
            yield learning_curve(forecast, name, sign)
            yield note(
                "Each dot is the audit's score for a model that has only the labels up to there. A "
                "forecast assumes that labelling goes on in the same way."
            )

    def _shares(self) -> Iterator[Element]:
        shares = self.answers.shares(_CONFIDENCE)
        most, counts = max(share.high for share in shares.values()), self.status.class_counts
        yield table(
            ["class", "share", "95% interval", "", "labels outside the audit"],
            (
                [
                    "(cannot be labelled)" if key is None else class_name(key),
                    f"{s.value:.1%}",
                    f"{s.low:.1%} to {s.high:.1%}",
                    interval_bar(s, most),
                    f"{counts.get(key, 0):,}",
                ]
                for key, s in sorted(shares.items(), key=lambda item: -item[1].value)
            ),
        )
        yield self._basis("Each interval holds on its own, however poor the model is.")

    def _mean(self) -> Iterator[Element]:
        yield lead(str(self.answers.mean(_CONFIDENCE)).capitalize())
        yield self._basis("The interval is too narrow if the audit missed rare, huge values.")

    def _basis(self, remark: str) -> Element:
        sample = self.answers.sample
        self.advice += filter(None, [sample.caveat])
        return note(f"From the model's predictions and {len(sample.ids):,} random rows. {remark}")

    def _accepted(self) -> Iterator[Element]:
        n = int(self.answers.accepted(self.max_error, _CONFIDENCE).sum())
        n_open, limit = self._n_open, f"{100 * self.max_error:g}%"
        yield lead(f"{n:,} of the {n_open:,} rows with no label can go out unchecked")
        if n:
            yield note(
                f"With 95% confidence, at most {limit} of their predictions are wrong. Within one "
                "class, more may be."
            )
            self.advice.append(
                f"Export the {n:,} accepted predictions, with export_predictions(path, "
                f"max_error={self.max_error}). That leaves {n_open - n:,} rows open."
            )
        else:
            yield note(
                why_too_small(len(self.answers.sample.ids), self.max_error, _CONFIDENCE)
                or f"The audit does not show that even the surest are wrong at most {limit} of the "
                "time. A better model or a larger audit may."
            )

    def _confusions(self) -> Iterator[Element]:
        self.project.model.check_warm(self.ledger)
        labels, model = self.answers.audited, self.project.model
        predicted = dict(zip(labels, model.predict(self.ledger, labels), strict=True))
        pairs = {i: (labels[i], predicted[i]) for i in labels if predicted[i] is not None}
        classes = {label for pair in pairs.values() for label in pair}
        if not model.classifies:
            worst = sorted(pairs, key=lambda i: -np.abs(np.subtract(*pairs[i])).max())
            yield table(
                ["id", "label", "prediction"],
                ([i, *map(_cell, pairs[i])] for i in worst[:_ROWS_SHOWN]),
            )
        elif self.ledger.has_lists or len(classes) > _MATRIX_CLASSES:
            wrong = Counter(pair for pair in pairs.values() if pair[0] != pair[1])
            yield table(
                ["label", "predicted as", "rows"],
                ([*map(_cell, pair), n] for pair, n in wrong.most_common(_ROWS_SHOWN)),
            )
        else:
            counts, names = Counter(pairs.values()), sorted(classes)
            yield table(
                ["label", *(f"predicted {name}" for name in names)],
                (
                    [a, *(tag("b" if a == b else "span", counts[a, b] or "·") for b in names)]
                    for a in names
                ),
            )
        yield note(f"Among the {len(pairs):,} audited rows.")

    def _agreement(self) -> Iterator[Element]:
        if self.status.labelers:
            yield table(["labeller", "quality"], self.status.labelers.items())
        if caveat := self.status.caveat:
            yield note(caveat)
            self.advice.append(caveat)
        shared = self._shared_answers()
        if not shared:
            yield note("No row has answers from two named labellers, so agreement is not known.")
            return
        classifies, rows = self.project.model.classifies, []
        for names, pairs in sorted(shared.items(), key=lambda item: -len(item[1])):
            if classifies:
                figure = np.mean([a == b for a, b in pairs])
                if figure < _POOR_AGREEMENT and len(pairs) >= _MIN_SHARED:
                    self.advice.append("Go over the guidelines: some labellers often disagree.")
            else:
                figure = np.sqrt(np.mean([np.square(np.subtract(a, b)) for a, b in pairs]))
            rows.append([*names, f"{len(pairs):,}", f"{figure:{'.0%' if classifies else '.4g'}}"])
        yield table(
            ["labeller", "and", "shared rows", "agree" if classifies else "RMS difference"],
            rows[: 2 * _ROWS_SHOWN],
        )
        yield note("Rows that went out again because they were in doubt lower these figures.")

    def _shared_answers(self) -> dict[tuple[str, str], list[tuple[Any, Any]]]:
        """For each two labellers, their last answers for the rows that both have answered."""
        by_row: dict[Id, dict[str, Any]] = defaultdict(dict)
        with self.project.file.transaction() as db:
            for answer in records.history(db, self.ledger.rechecked):
                if answer.labeler and not answer.undone:
                    by_row[answer.id][answer.labeler] = self.ledger.typed(answer.label)
        shared = defaultdict(list)
        for answers in by_row.values():
            for a, b in combinations(sorted(answers), 2):
                shared[a, b].append((answers[a], answers[b]))
        return shared

    def _suspects(self) -> Iterator[Element]:
        ledger = self.ledger
        suspects = self.project.model.suspects(ledger)
        unchecked = [id_ for id_ in suspects if id_ not in ledger.rechecked]
        if recall := self.status.recall:  # whose costly mistake is to have dismissed a row
            unchecked = [id_ for id_ in unchecked if ledger.labels[id_] != recall.label]
        if not (ids := [i for i in unchecked[:_ROWS_SHOWN] if suspects[i].score > _WORTH_SHOWING]):
            yield note("No label stands out, among those with no second answer.")
            return
        data = dict(
            islice(
                self.project.data.shown(ids, self.columns).items(),
                _COLUMNS_SHOWN if self.columns is None else None,
            )
        )
        own = (
            [i, _cell(ledger.labels[i]), _cell(suspects[i].alternative), f"{suspects[i].score:.2f}"]
            for i in ids
        )
        yield table(
            [
                "id",
                "label",
                "likeliest other" if self.project.model.classifies else "prediction",
                "doubt",
                *data,
            ],
            (
                [*row, *(_cell(column[at]) for column in data.values())]
                for at, row in enumerate(own)
            ),
        )
        yield note(
            "The labels that fit the others least, among those with no second answer. The doubt is "
            "a rough chance that the label is wrong. A hard row can look just like a mistake."
        )
        n = sum(suspects[i].score > _LIKELY for i in unchecked if i not in ledger.pending)
        if n and recall:
            self.advice.append("Look again at the dismissed rows under Suspect labels.")
        elif n:
            self.advice.append(
                f"Have {counted(n, 'suspect label')} checked, with export_batch(path, {n}, "
                f"again='suspect'{', labeler=...' * bool(ledger.consensus)})."
            )


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return to_cell(tuple(map(_cell, value)))
    value = cell_value(value)
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"
