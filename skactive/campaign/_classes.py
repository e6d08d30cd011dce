"""What a campaign's labels are, and changing which classes or tags are known."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skactive._data.labels import check_labels
from skactive.campaign._cells import clean, fold, whole_number
from skactive.campaign._model import SyncedLearner
from skactive.campaign._project import Project
from skactive.campaign._store.file import set_setting
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import check_tags, preview, values_of


class Task(NamedTuple):
    """See :attr:`skactive.Campaign.task`."""

    kind: str
    classes: list[Any]
    is_fixed: bool


def task_of(model: SyncedLearner, ledger: Ledger) -> Task:
    single = "class" if model.classifies else "number"
    kind = "tags" if ledger.tags is not None else "outputs" if ledger.has_lists else single
    return Task(kind, model.classes(ledger), model.fixed_classes is not None)


def add_classes(project: Project, names: Any) -> list[Any]:
    model, given = project.model, _checked_names(names)
    if not model.classifies:
        raise ValueError("The learner's model is a regressor, so its labels have no classes.")
    with project.file.transaction(write=True) as db:
        ledger = project.read(db)
        known = model.classes(ledger)
        found = _as_stored(given, known)
        if not (new := [name for name in dict.fromkeys(found) if name not in known]):
            return found
        if ledger.tags is not None:
            set_setting(db, "tags", check_tags([*known, *new]))
        elif model.fixed_classes is not None:
            raise ValueError(
                f"The learner's `classes` allow no others, such as {preview(new)}. Add them there."
            )
        else:
            # The order is that of `known`, as a class's place decides its key.
            set_setting(db, "classes", [*known, *new])
    return found


def remove_classes(project: Project, names: Any) -> None:
    model, given = project.model, _checked_names(names)
    with project.file.transaction(write=True) as db:
        ledger = project.read(db)
        known = model.classes(ledger)
        found = _as_stored(given, known)
        if unknown := [name for name in found if name not in known]:
            raise ValueError(f"There is no class {preview(unknown)}. There are {preview(known)}.")
        if ledger.tags is not None:
            raise ValueError("A tag cannot be removed, as it is a part of every label. Leave it.")
        used = {value for label in ledger.counted_answers for value in values_of(label)}
        if kept := [name for name in found if name in used]:
            raise ValueError(f"Some rows are labelled {preview(kept)}. Correct those first.")
        if model.fixed_classes is not None:
            raise ValueError(f"The learner's `classes` name {preview(found)}. Remove them there.")
        set_setting(db, "classes", [name for name in known if name not in found])


def _checked_names(names: Any) -> list[Any]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"names must be a list of classes, such as [{names!r}].")
    listed = list(names)
    if any(isinstance(name, str) and not clean(name) for name in listed):
        raise ValueError("A class needs a name, but one is empty. Leave it out.")
    return check_labels(np.array(listed, dtype=object), classify=True).tolist() if listed else []


def _as_stored(names: list[Any], known: list[Any]) -> list[Any]:
    """Each name as the class that it spells, or as a new one of the type of the known classes."""
    spelt = {fold(name): name for name in known}
    are_texts = isinstance([*known, *names, ""][0], str)

    def typed(name: Any) -> Any:
        if are_texts or not known:
            return clean(name) if are_texts else name
        if isinstance(known[0], bool) and fold(name) in ("true", "false"):
            return fold(name) == "true"
        if isinstance(known[0], bool) or (number := whole_number(name)) is None:
            raise ValueError(
                f"The classes so far are {preview(known)}, and {name!r} is not of their kind. "
                "Give it a name like theirs."
            )
        return number

    return [x if x in known else spelt.setdefault(fold(x), typed(x)) for x in names]
