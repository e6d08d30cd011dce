"""The learner of a campaign, which follows the labels in the file and is never stored."""

from collections.abc import Collection
from copy import copy
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from skactive._data import CandidateSet, take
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
from skactive._training.fitting import is_semi_supervised
from skactive._training.trainer import cold_reason
from skactive._typing import IntArray, Rows
from skactive.adapters._base import takes_several
from skactive.adapters._pipelines import is_frozen
from skactive.campaign import _lists
from skactive.campaign._data import Data
from skactive.campaign._ids import Id, some
from skactive.campaign._ledger import Ledger

_UNLABELED_ROWS = 5_000


class SyncedLearner:
    """Keeps a clone of the user's learner in step with the ledger."""

    def __init__(self, learner: Any, data: Data) -> None:
        if not isinstance(learner, ActiveLearner):
            raise TypeError(
                f"learner must be an ActiveLearner, got {type(learner).__name__}. Wrap your model "
                "or Pipeline, as in ActiveLearner(LogisticRegression())."
            )
        learner._check_settings()
        if learner.classes is not None:
            check_classes(learner.classes)
        self._data = data
        self._state: tuple[ActiveLearner, dict[Id, Any]] = (clone(learner), {})

    @property
    def learner(self) -> ActiveLearner:
        """The learner as it was last needed, whose labels may be out of date."""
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
    def takes_lists(self) -> bool:
        return takes_several(self.learner.estimator)

    def check_takes_lists(self, *, tags: bool = False) -> None:
        name = type(self.learner.estimator).__name__
        if tags and not self.classifies:
            raise ValueError(f"tags need a classifier, but {name} is none. Leave out `tags`.")
        if not self.takes_lists:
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
        given = map(_lists.parts, dict.fromkeys(ledger.given))
        return list(dict.fromkeys(chain(self.fixed_classes or (), *given)))

    def cold_start(self, ledger: Ledger) -> str | None:
        """Why there is no model yet. This fits nothing."""
        y = np.array(list(_targets(ledger).values()))
        return cold_reason(self.learner.estimator, y, self.learner.min_labels)

    def current(self, ledger: Ledger) -> ActiveLearner:
        """The learner, taught the training labels and no others."""
        labels, (learner, taught) = _targets(ledger), self._state
        only_grew = list(islice(labels.items(), len(taught))) == list(taught.items())
        if not only_grew or len(getattr(learner, "y_", ())) != len(taught):
            learner, taught = clone(learner), {}
        if new := dict(islice(labels.items(), len(taught), None)):
            try:
                learner = self._taught(learner, ledger, new)
            except Exception as error:
                error.add_note("The model could not be fitted. All labels are safe in the file.")
                raise
        self._state = (learner, labels)
        return learner

    def predict(self, ledger: Ledger, ids: Collection[Id]) -> list[Any]:
        """The model's label for each row. None for one that it rejects, and in a cold start."""
        if not ids or self.cold_start(ledger):
            return [None] * len(ids)
        predict, taken = partial(_bare_predict, self.current(ledger)), list(ids)
        try:
            predictions = predict(self._data.take(taken))
        except Exception:
            if not (rejected := self.rejected(ledger, ids)):
                raise
            taken = [id_ for id_ in ids if id_ not in rejected]
            predictions = predict(self._data.take(taken)) if taken else []
        found = dict(zip(taken, _lists.from_predictions(predictions, ledger.tags), strict=True))
        return list(map(found.get, ids))

    def rejected(
        self, ledger: Ledger, ids: Collection[Id], most: int | None = None
    ) -> dict[Id, Exception]:
        """Those of the rows that the model cannot predict on, though it can on others."""
        if not ids or self.cold_start(ledger):
            return {}
        data = self._data
        trial = trial_of(partial(_bare_predict, self.current(ledger)), data.X)
        if not takes_some_row(trial, len(data.ids)):
            return {}
        found = find_rejected(trial, data.ids.positions(ids), most or len(ids))
        return dict(zip(data.ids.values[list(found)].tolist(), found.values(), strict=True))

    def check_takes(self, ledger: Ledger, ids: Collection[Id]) -> None:
        """Raise if the model rejects any of these rows."""
        if rejected := self.rejected(ledger, ids, most=MOST_NAMED):
            first = next(iter(rejected.values()))
            raise rejection(list(rejected), reason_of(first), ledger) from first

    def checked(
        self, ids: list[Id], labels: Any, ledger: Ledger, *, may_mix: bool
    ) -> dict[Id, Any]:
        """The labels by id, as plain values. Raises on any that the learner could never take."""
        if ledger.tags is not None:
            values: list[Any] = _lists.checked_tags(ids, labels, ledger.tags)
        elif (values := self._plain(ids, labels)) and not may_mix:
            # Where answers are pooled, the earlier ones still count.
            replaced = set() if ledger.consensus else set(ids)
            if kept := [old for id_, old in ledger.latest.items() if id_ not in replaced][:1]:
                _lists.check_alike(kept[0], values[0])
        by_id: dict[Id, Any] = {}
        for id_, label in zip(ids, values, strict=True):
            if any(isinstance(part, str) and not part.strip() for part in _lists.parts(label)):
                raise ValueError(f"The label for id {id_!r} is empty. Leave that row out.")
            if by_id.setdefault(id_, label) != label:
                raise ValueError(
                    f"The id {id_!r} is given twice, as {by_id[id_]!r} and {label!r}. Keep one."
                )
        return by_id

    def _taught(
        self, learner: ActiveLearner, ledger: Ledger, new: dict[Id, Any], avoid: Collection[Id] = ()
    ) -> ActiveLearner:
        """A copy of the learner that has been fitted with the `new` labels too."""
        data, unlabeled = self._data, self._unlabeled(ledger, avoid)
        y = np.array([*new.values()]) if ledger.has_lists else [*new.values()]
        X_unlabeled = None if unlabeled is None else take(data.X, unlabeled)
        try:
            taught = copy(learner).teach(data.take(new), y, X_unlabeled=X_unlabeled)
            taught._updated_state()
        except RowError as error:
            if unlabeled is not None and error.name == "X_unlabeled":
                if ledger.given_up and not avoid:
                    return self._taught(learner, ledger, new, ledger.given_up)
                ids = data.ids.values[unlabeled].tolist()
            else:
                ids = list(new if error.name == "X" else ledger.training)
            rejected = [ids[position] for position in error.positions]
            raise rejection(rejected, error.reason, ledger) from error.__cause__
        return taught

    def _unlabeled(self, ledger: Ledger, avoid: Collection[Id]) -> IntArray | None:
        """For a semi-supervised model, a fixed sample of the rows that are in no other use."""
        if not is_semi_supervised(self.learner.estimator):
            return None
        used = self._data.ids.find([*ledger.training, *ledger.audit, *avoid])
        return (
            CandidateSet(len(self._data.ids))
            .without(used[used >= 0])
            .sample(_UNLABELED_ROWS, seed=0)
        )

    def _plain(self, ids: list[Id], labels: Any) -> list[Any]:
        if (rows := _lists.as_rows_of_values(labels)) is not None:
            self.check_takes_lists()
            values: list[Any] = _lists.checked_outputs(ids, rows, self.classifies)
            y = np.ravel(values)
        else:
            y = check_labels(as_column(labels, len(ids)), classify=self.classifies)
            values = y.tolist()
        if len(y) and y.dtype.kind not in "biufU":
            raise ValueError(f"Labels must be strings or numbers, got {y.dtype}. Convert them.")
        if (fixed := self.fixed_classes) is not None:
            check_known(y, np.array(fixed))
        return values


def rejection(ids: list[Id], reason: str, ledger: Ledger) -> RowError:
    """The error for rows that the model cannot take, with the calls that get past them."""
    labeled = [id_ for id_ in ids if id_ in ledger.latest]
    others = [id_ for id_ in ids if id_ not in ledger.latest]
    calls = [f"campaign.withdraw({labeled})"] * bool(labeled)
    calls += [f"campaign.skip({others})"] * bool(others)
    rows = "row with id" if len(ids) == 1 else "rows with ids"
    return RowError(
        f"The model cannot take the {rows} {some(ids, MOST_NAMED)}"
        f"{' and maybe more' * (len(ids) >= MOST_NAMED)}. Call {' and '.join(calls)}, or reopen "
        f"the campaign with a model that takes such values, as one with an imputer does. {reason}"
    )


def _bare_predict(learner: ActiveLearner, X: Rows) -> Any:
    """`learner.predict` without its own search for rejected rows."""
    return learner.estimator_.predict(learner._arranged(X))


def _targets(ledger: Ledger) -> dict[Id, Any]:
    if ledger.tags is None:
        return ledger.training
    return {id_: _lists.to_target(label, ledger.tags) for id_, label in ledger.training.items()}
