"""From the `label` cells of a sheet to classes, numbers, or lists of those."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from skactive._checks import check_option
from skactive.campaign._cells import (
    CellError,
    clean,
    fold,
    is_blank,
    to_number,
    usual_marks,
    with_mark,
)
from skactive.campaign._ledger import Ledger
from skactive.campaign._lists import NO_TAGS, split_cell
from skactive.campaign._matching import ClassMatcher
from skactive.campaign._model import SyncedLearner
from skactive.campaign._reading import Sheet


@dataclass(frozen=True)
class LabelOptions:
    """The arguments of `import_labels` that say how to read a label."""

    new_classes: bool | Collection[Any] | None = None
    decimal: str | None = None
    verbatim: bool = False

    def __post_init__(self) -> None:
        check_option(self.decimal, "decimal", (None, ".", ","))
        check_option(self.verbatim, "verbatim", (False, True))
        new = self.new_classes
        if isinstance(new, str) or not isinstance(new, bool | Collection | None):
            raise TypeError(f"new_classes must be True, False or a list, such as [{new!r}].")


def label_reader(
    sheet: Sheet, model: SyncedLearner, ledger: Ledger, options: LabelOptions
) -> Callable[[Any], Any]:
    """A function from a cell of `sheet` to its label, which raises CellError on a bad one."""
    cells = [entry.label for entry in sheet.entries if not is_blank(entry.label)]
    if not (ledger.has_lists or starts_lists(cells, model, ledger)):
        return _value_reader(cells, sheet, model, ledger, options)
    split = partial(split_cell, classify=model.classifies, known=model.classes(ledger))
    values = [value for cell in cells for value in split(cell)]
    read = _value_reader(values, sheet, model, ledger, options)
    if ledger.tags is not None:
        return lambda cell: _tags(split(cell), read, ledger.tags)
    width = len(next(iter(ledger.latest.values())) if ledger.latest else split(cells[0]))
    return lambda cell: _outputs(cell, split(cell), read, width)


def starts_lists(cells: list[Any], model: SyncedLearner, ledger: Ledger) -> bool:
    """Whether these are a campaign's first labels, and are lists."""
    if ledger.latest or not model.takes_lists:
        return False
    texts = [clean(cell) for cell in cells if clean(cell) not in model.classes(ledger)]
    return any(";" in text or (text[0] + text[-1] == "[]" and "," in text) for text in texts)


def _tags(values: list[str], read: Callable[[Any], Any], tags: Any) -> tuple[str, ...]:
    if not all(values):
        raise CellError(f"a tag is missing beside a separator. For no tags, write {NO_TAGS}.")
    found = () if list(map(fold, values)) == [NO_TAGS] else set(map(read, values))
    return tuple(tag for tag in tags if tag in found)


def _outputs(cell: Any, values: list[str], read: Callable[[Any], Any], width: int) -> Any:
    if len(values) != width or width < 2 or not all(values):
        raise CellError(
            f"{clean(cell)!r} needs one value for each of {max(width, 2)} outputs. Separate them "
            "with semicolons."
        )
    return tuple(map(read, values))


def _value_reader(
    cells: list[Any], sheet: Sheet, model: SyncedLearner, ledger: Ledger, options: LabelOptions
) -> Callable[[Any], Any]:
    if not model.classifies:
        if options.decimal:
            return partial(with_mark, mark=options.decimal)
        return partial(to_number, marks=usual_marks(cells, sheet.separator))
    known = model.classes(ledger)
    new = bool(model.cold_start(ledger)) if options.new_classes is None else options.new_classes
    are_texts = all(isinstance(entry.label, str | None) for entry in sheet.entries)
    are_typed = sheet.separator is None and (are_texts or not ledger.has_lists)
    match = ClassMatcher(
        known, cells, new, model.fixed_by(ledger), verbatim=options.verbatim, are_typed=are_typed
    )

    def read(cell: Any) -> Any:
        label = match(cell)
        if sheet.encoding_is_guessed and label not in known and _may_be_garbled(clean(cell)):
            raise CellError(
                f"{label!r} may be garbled, since the file is not in UTF-8. Save it as UTF-8, or "
                "pass its encoding, such as encoding='cp1251'."
            )
        return label

    return lru_cache(maxsize=None, typed=True)(read)


def _may_be_garbled(text: str) -> bool:
    """Western words have few accents. Other scripts, read as Western, have little else."""
    foreign = [char for char in text if not char.isascii()]
    is_western = all("\xc0" <= char <= "\u017f" and char.isalpha() for char in foreign)
    return not is_western or 2 * len(foreign) > len(text) + 1
