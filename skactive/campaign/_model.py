"""A campaign's learner, which is refitted from the file's labels, and its prediction stability."""

from collections.abc import Collection
from copy import copy
from functools import partial
from itertools import chain, islice
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from skactive._data import CandidateSet, subset, take
from skactive._data.labels import as_column, check_classes, check_known, check_labels
from skactive._data.rejected import (
    MOST_NAMED,
    RowError,
    find_rejected,
    reason_of,
    takes_some_row,
    trial_of,
)
from skactive._learner import ActiveLearner
from skactive._learner.base import trainer_of, with_trainer
from skactive._learner.diagnosis import trained
from skactive._learner.settings import check_settings
from skactive._trainer.trainer import POOL_ROWS, why_cold
from skactive._typing import IntArray, Rows
from skactive.adapters._base import takes_several
from skactive.adapters._fitting import is_semi_supervised, learns_from_pool
from skactive.adapters._pipelines import is_frozen, split
from skactive.adapters._registry import fit_policy
from skactive.campaign import _values
from skactive.campaign._data import Data
from skactive.campaign._sample import NoAnswerError
from skactive.campaign._store.file import get_setting, set_setting
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, as_hashable, as_text, preview, values_of
from skactive.evaluation._label_errors import rank_labels
from skactive.evaluation._scoring import rows_for
from skactive.stopping import StablePredictions
from skactive.stopping._rules import Round, next_round, stable_reason
from skactive.stopping._skill import SAMPLE_ROWS, agreement, has_skill

_STABILITY_RULE = StablePredictions()
_STABILITY_KEYS = ("ids", "n_labels", "predictions", "agreements")  # the file's names for a Round


class Suspect(NamedTuple):
    """How likely a row's label is to be wrong, roughly, and the likeliest other one."""

    score: float
    alternative: Any


class RejectedRowsError(RowError):
    """The model cannot take the rows with these `ids`."""

    ids: list[Id]


class SyncedLearner:
    """Keeps a clone of the user's learner in sync with the ledger. It is never stored."""

    def __init__(self, learner: Any, data: Data) -> None:
        if not isinstance(learner, ActiveLearner):
            raise TypeError(
                f"learner must be an ActiveLearner, got {type(learner).__name__}. Wrap your model "
                "or Pipeline, as in ActiveLearner(LogisticRegression())."
            )
        check_settings(learner)
        if learner.classes is not None:
            check_classes(learner.classes)
        self.data = data
        self._state: tuple[ActiveLearner, dict[Id, Any]] = (clone(learner), {})

    @property
    def learner(self) -> ActiveLearner:
        """The learner as it was last fitted, whose labels may be out of date."""
        return self._state[0]

    @property
    def classifies(self) -> bool:
        return is_classifier(self.learner)

    @property
    def fixed_classes(self) -> list[Any] | None:
        """The only classes that can occur, if the learner says so."""
        classes, estimator = self.learner.classes, self.learner.estimator
        if classes is None and self.classifies and is_frozen(estimator):
            classes = None if isinstance(estimator.classes_, list) else estimator.classes_
        return None if classes is None else np.asarray(list(classes)).tolist()

    def fixed_by(self, ledger: Ledger) -> str | None:
        """The setting that allows no new classes, if one does."""
        if ledger.tags is not None:
            return "the campaign's `tags`"
        return None if self.fixed_classes is None else "the learner's `classes`"

    @property
    def supports_lists(self) -> bool:
        return takes_several(self.learner.estimator)

    def check_supports_lists(self, *, tags: bool = False) -> None:
        name = type(self.learner.estimator).__name__
        if tags and not self.classifies:
            raise ValueError(f"tags need a classifier, but {name} is not one. Leave out `tags`.")
        if not self.supports_lists:
            wrapper = "MultiOutputClassifier" if self.classifies else "MultiOutputRegressor"
            raise ValueError(
                f"The labels are lists, but this {name} takes one value for each row. Wrap the "
                f"model in {wrapper}, or use one that takes several, such as a forest."
            )

    def classes(self, ledger: Ledger) -> list[Any]:
        """The known classes or tags, in an order that a new class does not disturb."""
        if not self.classifies:
            return []
        if ledger.tags is not None:
            return list(ledger.tags)
        given = map(values_of, dict.fromkeys(ledger.counted_answers))
        named = self.fixed_classes or [*self._named_classes, *ledger.added_classes]
        return list(dict.fromkeys(chain(named, *given)))

    def cold_start(self, ledger: Ledger) -> str | None:
        """Why there is no model yet. This fits nothing."""
        y = np.array(list(_targets(ledger).values()))
        return why_cold(self.learner.estimator, y, self.learner.min_labels, has_pool=True)

    def check_warm(self, ledger: Ledger) -> None:
        if reason := self.cold_start(ledger):
            raise NoAnswerError(
                f"Label more rows, from query(): there is no model yet, as {reason}."
            )

    def awaits_classes(self, ledger: Ledger) -> bool:
        """Whether it is so early that a new class in a sheet is expected, and no mistake."""
        if len(ledger.added_classes) > 1:
            return False
        if self.cold_start(ledger):
            return True
        return learns_from_pool(self.learner.estimator) and len(self.classes(ledger)) < 2

    @property
    def _named_classes(self) -> list[Any]:
        final = split(self.learner.estimator)[1]
        return fit_policy(final).known_classes(final)

    def current(self, ledger: Ledger) -> ActiveLearner:
        """The learner, taught the training labels and no others."""
        labels, (learner, taught) = _targets(ledger), self._state
        only_grew = list(islice(labels.items(), len(taught))) == list(taught.items())
        if not only_grew or len(getattr(learner, "y_", ())) != len(taught):
            learner, taught = clone(learner), {}
        new = dict(islice(labels.items(), len(taught), None))
        if new or (learns_from_pool(learner.estimator) and not hasattr(learner, "_state")):
            try:
                learner = self._fit_copy(learner, ledger, new)
            except Exception as error:
                error.add_note("The model could not be fitted. All labels are safe in the file.")
                raise
        self._state = (learner, labels)
        return learner

    def query(self, ledger: Ledger, n: int, besides: Collection[Id] = ()) -> list[Id]:
        """The strategy's picks among the free rows. Those `besides` count as pending too."""
        ids = self.data.ids
        # Another process may hold rows of a larger pool, which this one need not avoid.
        out = [*ledger.pending, *(id_ for id_ in besides if ledger.is_open(id_, None))]
        pending = ids.find(ledger.unanswered(out))
        rejected = self.rejected(ledger, sorted(ledger.withdrawn))
        exclude = ids.find([*ledger.unanswered(ledger.skipped), *ledger.audit, *rejected])
        learner = self.current(ledger)
        try:
            picks = learner.query(
                self.data.X,
                n,
                labeled=ids.positions(ledger.training),
                pending=pending[pending >= 0],
                exclude=exclude[exclude >= 0],
            )
        except RowError as error:
            among = ids.array(ledger.training) if error.name == "X_" else ids.values
            at_fault = among[error.positions].tolist()
            raise _rejection_error(at_fault, error.reason, ledger) from error.__cause__
        return ids.values[picks].tolist()

    def predict(self, ledger: Ledger, ids: Collection[Id]) -> list[Any]:
        """The model's label for each row. None for one that it rejects, and in a cold start."""
        if not ids or self.cold_start(ledger):
            return [None] * len(ids)
        predict, taken = partial(_bare_predict, self.current(ledger)), list(ids)
        try:
            predictions = predict(self.data.take(taken))
        except Exception:
            if not (rejected := self.rejected(ledger, ids)):
                raise
            taken = [id_ for id_ in ids if id_ not in rejected]
            predictions = predict(self.data.take(taken)) if taken else []
        found = dict(zip(taken, _values.from_predictions(predictions, ledger.tags), strict=True))
        return list(map(found.get, ids))

    def has_skill(self, ledger: Ledger) -> bool:
        """Whether the labels have taught the model anything about the other rows."""
        ids = self.data.ids
        sample = ids.values[CandidateSet(len(ids)).sample(SAMPLE_ROWS, seed=0)].tolist()
        rejected = self.rejected(ledger, sample)
        rows = self.data.take([id_ for id_ in sample if id_ not in rejected])
        return has_skill(self.current(ledger), rows)

    def suspects(self, ledger: Ledger) -> dict[Id, Suspect]:
        """The rows that the model was taught, the most suspect label first."""
        self.check_warm(ledger)
        if not ledger.training:
            return {}
        trainer, ids = trainer_of(self.current(ledger)), list(ledger.training)
        found = rank_labels(trainer, trainer.seed)
        others = _values.from_predictions(found.alternatives, ledger.tags)
        return {ids[row]: Suspect(float(found.scores[row]), others[row]) for row in found.order}

    def rejected(
        self, ledger: Ledger, ids: Collection[Id], most: int | None = None
    ) -> dict[Id, Exception]:
        """Those of the rows that the model cannot predict on, though it can on others."""
        if not ids or self.cold_start(ledger):
            return {}
        data = self.data
        trial = trial_of(partial(_bare_predict, self.current(ledger)), data.X)
        if not takes_some_row(trial, len(data.ids)):
            return {}
        found = find_rejected(trial, data.ids.positions(ids), most or len(ids))
        return dict(zip(data.ids.values[list(found)].tolist(), found.values(), strict=True))

    def check_predictable(self, ledger: Ledger, ids: Collection[Id]) -> None:
        """Raise if the model rejects any of these rows."""
        if rejected := self.rejected(ledger, ids, most=MOST_NAMED):
            first = next(iter(rejected.values()))
            raise _rejection_error(list(rejected), reason_of(first), ledger) from first

    def checked_labels(
        self, ids: list[Id], labels: Any, ledger: Ledger, *, may_mix: bool
    ) -> dict[Id, Any]:
        """The labels by id, as plain values. Raises on any that the learner could never take."""
        if ledger.tags is not None:
            values: list[Any] = _values.checked_tags(ids, labels, ledger.tags)
        elif (values := self._plain_labels(ids, labels)) and not may_mix:
            # Where answers are pooled, the earlier ones still count.
            replaced = set() if ledger.consensus else set(ids)
            kept = (old for id_, old in ledger.latest.items() if id_ not in replaced)
            if (old := next(kept, None)) is not None:
                _values.check_same_kind(old, values[0])
            if ledger.added_classes:
                _values.check_same_kind(ledger.added_classes[0], values_of(values[0])[0])
        by_id: dict[Id, Any] = {}
        for id_, label in zip(ids, values, strict=True):
            if any(isinstance(part, str) and not part.strip() for part in values_of(label)):
                raise ValueError(f"The label for id {id_!r} is empty. Leave that row out.")
            if by_id.setdefault(id_, label) != label:
                raise ValueError(
                    f"The id {id_!r} is given twice, as {by_id[id_]!r} and {label!r}. Keep one."
                )
        return by_id

    def _fit_copy(
        self, learner: ActiveLearner, ledger: Ledger, new: dict[Id, Any], avoid: Collection[Id] = ()
    ) -> ActiveLearner:
        """A copy of the learner that has been fitted with the `new` labels too."""
        data, unlabeled = self.data, self._unlabeled(ledger, avoid)
        y = np.array([*new.values()]) if ledger.has_lists else [*new.values()]
        X_unlabeled = None if unlabeled is None else take(data.X, unlabeled)
        try:
            taught = copy(learner).teach(
                subset(data.X, data.ids.positions(new)), y, X_unlabeled=X_unlabeled
            )
            taught = with_trainer(taught, trained(trainer_of(taught)))  # even if refits are lazy
        except RowError as error:
            if unlabeled is not None and error.name == "X_unlabeled":
                if ledger.dropped and not avoid:
                    return self._fit_copy(learner, ledger, new, ledger.dropped)
                ids = data.ids.values[unlabeled].tolist()
            else:
                ids = list(new if error.name == "X" else ledger.training)
            rejected = [ids[position] for position in error.positions]
            raise _rejection_error(rejected, error.reason, ledger) from error.__cause__
        return taught

    def _unlabeled(self, ledger: Ledger, avoid: Collection[Id]) -> IntArray | None:
        """For a semi-supervised model, a fixed sample of the rows that are in no other use."""
        if not is_semi_supervised(self.learner.estimator):
            return None
        used = self.data.ids.find([*ledger.training, *ledger.audit, *avoid])
        unused = CandidateSet(len(self.data.ids)).without(used[used >= 0])
        return unused.sample(POOL_ROWS, seed=0)

    def _plain_labels(self, ids: list[Id], labels: Any) -> list[Any]:
        if (rows := _values.as_rows_of_values(labels)) is not None:
            self.check_supports_lists()
            values: list[Any] = _values.checked_outputs(ids, rows, self.classifies)
            y = np.ravel(values)
        else:
            y = check_labels(as_column(labels, len(ids)), classify=self.classifies)
            values = y.tolist()
        if len(y) and y.dtype.kind not in "biufU":
            raise ValueError(f"Labels must be strings or numbers, got {y.dtype}. Convert them.")
        if (fixed := self.fixed_classes) is not None:
            check_known(y, np.array(fixed))
        return values


def _rejection_error(ids: list[Id], reason: str, ledger: Ledger) -> RowError:
    """The error for rows that the model cannot take, with the calls that leave them out."""
    labeled = [id_ for id_ in ids if id_ in ledger.latest]
    others = [id_ for id_ in ids if id_ not in ledger.latest]
    calls = [f"campaign.withdraw({labeled})"] * bool(labeled)
    calls += [f"campaign.skip({others})"] * bool(others)
    rows = "row with id" if len(ids) == 1 else "rows with ids"
    error = RejectedRowsError(
        f"The model cannot take the {rows} {preview(ids, MOST_NAMED)}"
        f"{' and maybe more' * (len(ids) >= MOST_NAMED)}. Call {' and '.join(calls)}, or reopen "
        f"the campaign with a model that takes such values, as one with an imputer does. {reason}"
    )
    error.ids, error.reason = ids, reason
    return error


def _bare_predict(learner: ActiveLearner, X: Rows) -> Any:
    """`learner.predict` without its own search for rejected rows."""
    return learner.estimator_.predict(rows_for(learner, X))


def _targets(ledger: Ledger) -> dict[Id, Any]:
    if ledger.tags is None:
        return ledger.training
    return {id_: _values.to_target(label, ledger.tags) for id_, label in ledger.training.items()}


def load_stability(db: Connection) -> Round | None:
    """The state of `StablePredictions`, which the file keeps so that it outlives a restart."""
    record = get_setting(db, "stability")
    return Round(*(record[key] for key in _STABILITY_KEYS)) if record else None


def save_stability(db: Connection, state: Round) -> None:
    state = state._replace(agreements=state.agreements[-_STABILITY_RULE.n_rounds :])
    set_setting(db, "stability", dict(zip(_STABILITY_KEYS, state, strict=True)))


def next_stability(
    last: Round | None, model: SyncedLearner, ledger: Ledger, picked: set[Id] | None = None
) -> Round | None:
    """The state after one more round, or None if no round has passed.

    If the `picked` rows are given, only they make a round. Labels that confirm the model's surest
    guesses would leave any model stable.
    """
    if model.cold_start(ledger):
        return None
    if last is not None and picked is not None and len(ledger.training) >= last.n_labels:
        new = islice(ledger.training, last.n_labels, None)
        if len(picked.intersection(new)) < _STABILITY_RULE.step:
            return None
    ids = model.data.ids

    def sample(size: int) -> list[Id]:
        rng = np.random.default_rng(0)
        return rng.choice(ids.values, min(size, len(ids)), replace=False).tolist()

    now = next_round(
        _STABILITY_RULE,
        None if last is None or ids.absent(last.rows) else last,
        len(ledger.training),
        sample=sample,
        predict=partial(model.predict, ledger),
        compare=partial(_agreement_of_labels, classify=model.classifies),
    )
    return None if now is last else now


def stability_reason(state: Round | None, n_labels: int) -> str | None:
    """Why labelling can stop, or None. A state from before a withdrawal does not count."""
    return stable_reason(_STABILITY_RULE, state) if state and state.n_labels <= n_labels else None


def _agreement_of_labels(stored: list[Any], now: list[Any], classify: bool) -> float:
    """`agreement` on the rows that the model rejected in neither round."""
    pairs = zip(stored, now, strict=True)
    both = [(as_hashable(old), new) for old, new in pairs if old is not None and new is not None]
    if classify:  # classes may have turned into text, and each combination counts as one class
        both = [(repr(as_text(old)), repr(as_text(new))) for old, new in both]
    before, after = [old for old, _ in both], [new for _, new in both]
    is_comparable = bool(both) and np.shape(before) == np.shape(after)
    return agreement(before, after, classify) if is_comparable else 0.0
