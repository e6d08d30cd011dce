"""Matching a sheet's `id` and `label` cells to the campaign's ids, classes and numbers."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date, time
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from typing import Any

from skactive._checks import check_option
from skactive.campaign._cells import (
    SPREADSHEET_ERROR,
    CellError,
    clean,
    fold,
    infer_decimal_marks,
    is_blank,
    loose_key,
    parse_number,
    to_number,
    whole_number,
)
from skactive.campaign._exchange.sheet import Entry, Sheet
from skactive.campaign._model import SyncedLearner
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import NO_TAGS, Id, Ids, preview, split_cell

_N_FREQUENT = 100
_TYPO_RATIO = 4
_SPREADSHEET_DIGITS = 15
_PUNCTUATION = re.compile(r"[^\w+#<>=]|_")
_LETTERED = re.compile(r"([\W_]\w|[a-z][A-Z])$")  # "type a" or "typeB"
_INDEXED_LETTERS = 40
_NOT_A_CLASS = re.compile(  # JSON, or what programs write for a missing value
    r"""\{\s*["'}].*|\[\s*["'\[\]{].*|\[[-0-9\s.,]+\]|".*"|nan|null|<na>|undefined"""
)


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
    if not (ledger.has_lists or (not sheet.tool and starts_lists(cells, model, ledger))):
        return _value_reader(cells, sheet, model, ledger, options)
    split = partial(_split, classify=model.classifies, known=model.classes(ledger))
    values = [value for cell in cells for value in split(cell)]
    read = _value_reader(values, sheet, model, ledger, options)
    if ledger.tags is not None:
        return lambda cell: _tags(split(cell), read, ledger.tags)
    width = len(next(iter(ledger.latest.values())) if ledger.latest else split(cells[0]))
    return lambda cell: _outputs(cell, split(cell), read, width)


def annotation_reader(
    sheet: Sheet, model: SyncedLearner, ledger: Ledger, options: LabelOptions
) -> Callable[[Any], Any]:
    """As `label_reader`, for a value of an annotation, or with tags for the tuple of them all."""
    answers = [each.values for entry in sheet.entries for each in entry.annotations if each.values]
    cells = answers if ledger.tags else [value for values in answers for value in values]
    options = replace(options, verbatim=options.verbatim or sheet.separator is None)
    entries = [Entry("", None, cell) for cell in cells]
    return label_reader(replace(sheet, entries=entries), model, ledger, options)


def _split(cell: Any, *, classify: bool, known: list[Any]) -> list[str]:
    if isinstance(cell, tuple):  # a tool's choices, which hold no separators
        return list(map(clean, cell)) or [NO_TAGS]
    return split_cell(cell, classify=classify, known=known)


def starts_lists(cells: list[Any], model: SyncedLearner, ledger: Ledger) -> bool:
    """Whether these are a campaign's first labels, and are lists."""
    if ledger.latest or not model.supports_lists:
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
            return partial(parse_number, mark=options.decimal)
        return partial(to_number, marks=infer_decimal_marks(cells, sheet.separator))
    known = model.classes(ledger)
    new = model.awaits_classes(ledger) if options.new_classes is None else options.new_classes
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


class NewClassError(CellError):
    """A label that is not a known class. Finding what was meant is slow, so it is done lazily."""

    def __init__(self, text: str, typo_of: Any, known: list[Any], remedy: str) -> None:
        super().__init__(text)
        self._text, self._typo_of, self._known, self._remedy = text, typo_of, known, remedy

    @cached_property
    def hint(self) -> str:
        """The class that may have been meant."""
        if self._typo_of is not None:
            return f"Did you mean {self._typo_of!r}? "
        names = {fold(name): name for name in self._known}
        near = get_close_matches(fold(self._text), names, n=1)
        return f"Did you mean {names[near[0]]!r}? " if near else ""

    @property
    def finding(self) -> str:
        listing = f"They are {preview(self._known, 12)}. " if self._known and not self.hint else ""
        return f"{self._text!r} is not one of the classes. {self.hint}{listing}"

    def __str__(self) -> str:
        return f"{self.finding}Correct it, or {self._remedy}."


class ClassMatcher:
    """Finds the class that a `label` cell means.

    Parameters
    ----------
    known : list
    cells : iterable
        All the labels in the file, which settle the type and the spelling of new classes.
    new : bool or collection
        Whether new classes are accepted, unless they look like typos; or those that are.
    fixed_by : str, optional
        The setting that allows no other classes, if one does.
    verbatim : bool, default=False
        Whether it is certain that no spreadsheet has turned 1.10 into 1.1.
    are_typed : bool, default=False
        Whether the cells have types, so that a text was never taken for a number.
    """

    def __init__(
        self,
        known: list[Any],
        cells: Iterable[Any],
        new: bool | Collection[Any],
        fixed_by: str | None,
        *,
        verbatim: bool = False,
        are_typed: bool = False,
    ) -> None:
        self._known, self._fixed_by = known, fixed_by
        self._verbatim, self._are_typed = verbatim, are_typed
        self._accepts_any = new is True
        self._named = [] if isinstance(new, bool) else list(dict.fromkeys(new))
        self._alike = defaultdict(list)
        for label in known:
            self._alike[loose_key(label)].append(label)
            if isinstance(label, bool):
                self._alike[loose_key(int(label))].append(label)
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in cells:
            self._spellings[class_key(cell)][clean(cell)] += 1
        self._type = type(known[0]) if known else _class_type(self._spellings)
        for name in [] if fixed_by else self._named:
            alike = self._alike[loose_key(name)]
            if not any(class_key(name) == class_key(label) for label in alike if label in known):
                alike.append(self._named_class(name))
        counts = Counter({_most_common(each): each.total() for each in self._spellings.values()})
        self._frequent = counts.most_common(_N_FREQUENT)

    def __call__(self, cell: Any) -> Any:
        alike = [
            label for label in self._alike.get(loose_key(cell), []) if self._may_be(cell, label)
        ]
        for spelling in (cell, clean(cell), clean(cell).removeprefix("'")):
            if isinstance(spelling, str) and spelling in alike:
                self._check_not_shortened(cell, alike)
                return spelling
        if len(alike) > 1:
            raise CellError(f"{clean(cell)!r} could be any of {preview(alike)}. Spell it exactly.")
        return alike[0] if alike else self._new_class(cell)

    def _check_not_shortened(self, cell: Any, alike: list[Any]) -> None:
        if len(alike) < 2 or self._verbatim or not re.fullmatch(r"-?[0-9.]+", text := clean(cell)):
            return
        is_kept = isinstance(cell, str) and (self._are_typed or self._keeps_zeros)
        if text == loose_key(cell) and not is_kept:
            raise CellError(
                f"{text!r} could be any of {preview(alike)}, since a spreadsheet drops zeros, so "
                "it is ambiguous. Check it, and pass verbatim=True to take the labels as they are."
            )

    @cached_property
    def _keeps_zeros(self) -> bool:
        """Whether some class is spelt with a zero that a spreadsheet would have dropped."""
        texts = {text for each in self._spellings.values() for text in each}
        padded = (x for x in texts if re.fullmatch(r"-?[0-9.]+", x) and x != loose_key(x))
        return any(text in self._alike.get(loose_key(text), ()) for text in padded)

    def _may_be(self, cell: Any, label: Any) -> bool:
        """A spreadsheet turns 1.10 into 1.1, but then it does so throughout, and never back."""
        own, other = class_key(cell), class_key(label)
        if own == other or not isinstance(label, str):
            return True
        return len(own) < len(other) and (other not in self._spellings or not isinstance(cell, str))

    def _new_class(self, cell: Any) -> Any:
        key, text = class_key(cell), clean(cell)
        spellings = self._spellings[key]
        typo_of = self._typo_target(_most_common(spellings), spellings.total())
        remedy = f"add it to {self._fixed_by}" if self._fixed_by else f"pass new_classes=[{text!r}]"
        if not self._accepts_any or self._fixed_by or typo_of is not None:
            raise NewClassError(text, typo_of, self._known, remedy)
        if SPREADSHEET_ERROR.fullmatch(key) or isinstance(cell, date | time):
            raise CellError(
                f"{text} is a spreadsheet's error or date, not a class. Correct the cell."
            )
        if _NOT_A_CLASS.fullmatch(fold(cell)):
            raise CellError(
                f"{text[:60]!r} looks like JSON or a missing value, not a class. Put the bare name "
                "of one class in each cell, or name it in new_classes=[...]."
            )
        return self._as_class_type(_most_common(spellings))

    def _typo_target(self, text: str, count: int) -> Any:
        """The class that `text` may be a typo of: a known one, or a likelier one in the file."""
        least = 1 if count == 1 else _TYPO_RATIO * count
        near = {name for key in typo_keys(text) for name in self._typo_index.get(key, ())}
        for _, name, times in sorted(near):
            if (times is None or (times >= least and name != text)) and is_typo(text, str(name)):
                return name
        return None

    @cached_property
    def _typo_index(self) -> dict[str, list[tuple[int, Any, int | None]]]:
        """By typo key: the rank of each class or frequent cell, its name, and the cell's count."""
        names = [*((name, None) for name in (*self._known, *self._named)), *self._frequent]
        index = defaultdict(list)
        for rank, (name, times) in enumerate(names):
            for key in typo_keys(str(name)):
                index[key].append((rank, name, times))
        return index

    def _named_class(self, name: Any) -> Any:
        """A class that is asked for by name may be text among numbers. All are then text."""
        try:
            return self._as_class_type(name)
        except CellError:
            return str(name)

    def _as_class_type(self, name: Any) -> Any:
        if self._type is str:
            return re.sub(r"^'(?=[=+@-])", "", str(name))
        if self._type is bool and loose_key(name) in ("true", "false"):
            return loose_key(name) == "true"
        if (number := whole_number(name)) is None:
            raise CellError(
                f"{name!r} is not a whole number, as the other classes are. Correct it, or pass "
                f"new_classes=[{name!r}], which makes all the classes text."
            )
        return number


def _class_type(spellings: dict[str, Counter[str]]) -> type:
    if set(spellings) <= {"true", "false"}:
        return bool
    texts = [text for each in spellings.values() for text in each]
    is_number = (whole_number(text) is not None and not re.match("0[0-9]", text) for text in texts)
    return int if all(is_number) else str


def _most_common(spellings: Counter[str]) -> str:
    """The most frequent spelling, and of equally frequent ones that with the fewest capitals."""
    return max(spellings, key=lambda text: (spellings[text], -sum(map(str.isupper, text))))


def class_key(cell: Any) -> str:
    """As `loose_key`, but 1.10 is not 1.1, since classes may be the sections of a codebook."""
    key, text = loose_key(cell), fold(cell)
    is_fraction = re.fullmatch(r"-?[0-9]+\.[0-9]+", key)
    return key + "0" * (len(text) - len(text.rstrip("0"))) if is_fraction else key


def is_typo(one: str, other: str) -> bool:
    """Whether two names differ by punctuation, or by one edit or swap of letters."""
    a, b = _letters(one), _letters(other)
    if abs(len(a) - len(b)) > 1:
        return False
    if a == b:
        return len(a) > 1  # "A-" and "A" are grades
    if max(len(a), len(b)) < 3 or re.sub(r"\D", "", a) != re.sub(r"\D", "", b):
        return False
    if a[:-1] == b[:-1] and _LETTERED.search(one) and _LETTERED.search(other):
        return False
    start = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if start is None:
        return True
    a, b = a[start:], b[start:]
    return a[1:] == b[1:] or a[1:] == b or a == b[1:] or a[1::-1] + a[2:] == b


def typo_keys(name: str) -> set[str]:
    """The name with any one letter left out. A name and its typo share one of these keys."""
    letters = _letters(name)[:_INDEXED_LETTERS]
    return {letters[:gap] + letters[gap + 1 :] for gap in range(len(letters) + 1)}


@lru_cache(maxsize=1024)
def _letters(name: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKD", fold(name)))


class IdMatcher:
    """Finds the row that an `id` cell means. `handed_out` breaks ties after lost zeros."""

    def __init__(self, ids: Ids, sheet: Sheet, handed_out: Collection[Id]) -> None:
        self._ids, self._handed_out = ids, handed_out
        cells = [entry.id for entry in sheet.entries]
        self._text_is_intact = sheet.separator is None or any(
            re.fullmatch(r"0[0-9]+", clean(cell)) for cell in cells
        )
        self._alike: dict[str, list[Id]] = {loose_key(cell): [] for cell in cells}
        for id_ in ids.values if ids.are_text else ():
            if (key := loose_key(id_)) in self._alike:
                self._alike[key].append(id_)

    def __call__(self, cell: Any) -> Id:
        if not clean(cell):
            raise CellError("there is a label but no id. Restore the id.")
        is_long = isinstance(cell, int | float) and abs(cell) >= 10**_SPREADSHEET_DIGITS
        found = [] if is_long else self._candidates(cell)
        if len(found) == 1:
            return found[0]
        if found:
            reason = f"could be any of {preview(found)}"
        elif is_long or re.fullmatch(r"[0-9][.,][0-9]+e\+[0-9]+", fold(cell)):
            reason = "was rounded by a spreadsheet"
        else:
            raise CellError(f"the id {clean(cell)!r} is unknown. Correct it, or remove the row.")
        raise CellError(
            f"the id {clean(cell)!r} {reason}. Restore it, and keep the column as text, as an "
            "exported .xlsx does."
        )

    def _candidates(self, cell: Any) -> list[Id]:
        if not self._ids.are_text:
            number = whole_number(cell)
            return [] if number is None or self._ids.absent([number]) else [number]
        alike = self._alike[loose_key(cell)]
        spellings = (cell, cell.removeprefix("'"), cell.strip()) if isinstance(cell, str) else ()
        exact: list[Id] = [id_ for text in spellings for id_ in alike if id_ == text]
        may_be_changed = whole_number(cell) is not None and not self._text_is_intact
        if exact and not may_be_changed:
            return exact[:1]
        return [id_ for id_ in alike if id_ in self._handed_out] or exact[:1] or alike
