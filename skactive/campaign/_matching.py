"""Matching the cells of a sheet to the campaign's ids and classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import date, time
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from skactive.campaign._cells import (
    SPREADSHEET_ERROR,
    CellError,
    clean,
    code,
    fold,
    is_near_miss,
    loose,
    slip_keys,
    whole_number,
)
from skactive.campaign._ids import Id, Ids, some
from skactive.campaign._reading import Sheet

_RIVALS = 100
_TIMES_LIKELIER = 4
_SPREADSHEET_DIGITS = 15
_NO_CLASS = re.compile(  # JSON, or what programs write for a missing value
    r"""\{\s*["'}].*|\[\s*["'\[\]{].*|\[[-0-9\s.,]+\]|".*"|nan|null|<na>|undefined"""
)


class NewClassError(CellError):
    """A label that is not a known class. Finding what was meant is slow, so it is put off."""

    def __init__(self, text: str, slip: Any, known: list[Any], remedy: str) -> None:
        super().__init__(text)
        self._text, self._slip, self._known, self._remedy = text, slip, known, remedy

    @cached_property
    def hint(self) -> str:
        """The class that may have been meant."""
        if self._slip is not None:
            return f"Did you mean {self._slip!r}? "
        names = {fold(name): name for name in self._known}
        near = get_close_matches(fold(self._text), names, n=1)
        return f"Did you mean {names[near[0]]!r}? " if near else ""

    @property
    def finding(self) -> str:
        listing = f"They are {some(self._known, 12)}. " if self._known and not self.hint else ""
        return f"{self._text!r} is not one of the classes. {self.hint}{listing}"

    def __str__(self) -> str:
        return f"{self.finding}Correct it, or {self._remedy}."


class IdMatcher:
    """Finds the row that an `id` cell means. `handed_out` settles what a lost zero leaves open."""

    def __init__(self, ids: Ids, sheet: Sheet, handed_out: Collection[Id]) -> None:
        self._ids, self._handed_out = ids, handed_out
        cells = [entry.id for entry in sheet.entries]
        self._text_is_intact = sheet.separator is None or any(
            re.fullmatch(r"0[0-9]+", clean(cell)) for cell in cells
        )
        self._alike: dict[str, list[Id]] = {loose(cell): [] for cell in cells}
        for id_ in ids.values if ids.are_text else ():
            if (key := loose(id_)) in self._alike:
                self._alike[key].append(id_)

    def __call__(self, cell: Any) -> Id:
        if not clean(cell):
            raise CellError("there is a label but no id. Restore the id.")
        is_long = isinstance(cell, int | float) and abs(cell) >= 10**_SPREADSHEET_DIGITS
        found = [] if is_long else self._candidates(cell)
        if len(found) == 1:
            return found[0]
        if found:
            reason = f"could be any of {some(found)}"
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
        alike = self._alike[loose(cell)]
        spellings = (cell, cell.removeprefix("'"), cell.strip()) if isinstance(cell, str) else ()
        exact: list[Id] = [id_ for text in spellings for id_ in alike if id_ == text]
        may_be_changed = whole_number(cell) is not None and not self._text_is_intact
        if exact and not may_be_changed:
            return exact[:1]
        return [id_ for id_ in alike if id_ in self._handed_out] or exact[:1] or alike


class ClassMatcher:
    """Finds the class that a `label` cell means.

    Parameters
    ----------
    known : list
    cells : iterable
        All the labels in the file, which settle the type and the spelling of new classes.
    new : bool or collection
        Whether new classes are accepted, unless they look like slips; or those that are.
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
            for key in {loose(label), loose(int(label) if isinstance(label, bool) else label)}:
                self._alike[key].append(label)
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for cell in cells:
            self._spellings[code(cell)][clean(cell)] += 1
        self._type = type(known[0]) if known else _class_type(self._spellings)
        for name in [] if fixed_by else self._named:
            alike = self._alike[loose(name)]
            if not any(code(name) == code(label) for label in alike if label in known):
                alike.append(self._named_class(name))
        counts = Counter({_commonest(each): each.total() for each in self._spellings.values()})
        self._frequent = counts.most_common(_RIVALS)

    def __call__(self, cell: Any) -> Any:
        alike = [label for label in self._alike.get(loose(cell), []) if self._may_be(cell, label)]
        for spelling in (cell, clean(cell), clean(cell).removeprefix("'")):
            if isinstance(spelling, str) and spelling in alike:
                self._check_not_shortened(cell, alike)
                return spelling
        if len(alike) > 1:
            raise CellError(f"{clean(cell)!r} could be any of {some(alike)}. Spell it exactly.")
        return alike[0] if alike else self._new(cell)

    def _check_not_shortened(self, cell: Any, alike: list[Any]) -> None:
        if len(alike) < 2 or self._verbatim or not re.fullmatch(r"-?[0-9.]+", text := clean(cell)):
            return
        is_kept = isinstance(cell, str) and (self._are_typed or self._keeps_zeros)
        if text == loose(cell) and not is_kept:
            raise CellError(
                f"{text!r} could be any of {some(alike)}, since a spreadsheet drops zeros, so it "
                "is ambiguous. Check it, and pass verbatim=True to take the labels as they stand."
            )

    @cached_property
    def _keeps_zeros(self) -> bool:
        """Whether some class is spelt with a zero that a spreadsheet would have dropped."""
        texts = {text for each in self._spellings.values() for text in each}
        padded = (
            text for text in texts if re.fullmatch(r"-?[0-9.]+", text) and text != loose(text)
        )
        return any(text in self._alike.get(loose(text), ()) for text in padded)

    def _may_be(self, cell: Any, label: Any) -> bool:
        """A spreadsheet turns 1.10 into 1.1, but then it does so throughout, and never back."""
        own, other = code(cell), code(label)
        if own == other or not isinstance(label, str):
            return True
        return len(own) < len(other) and (other not in self._spellings or not isinstance(cell, str))

    def _new(self, cell: Any) -> Any:
        key, text = code(cell), clean(cell)
        spellings = self._spellings[key]
        slip = self._meant(_commonest(spellings), spellings.total())
        remedy = f"add it to {self._fixed_by}" if self._fixed_by else f"pass new_classes=[{text!r}]"
        if not self._accepts_any or self._fixed_by or slip is not None:
            raise NewClassError(text, slip, self._known, remedy)
        if SPREADSHEET_ERROR.fullmatch(key) or isinstance(cell, date | time):
            raise CellError(
                f"{text} is a spreadsheet's error or date, not a class. Correct the cell."
            )
        if _NO_CLASS.fullmatch(fold(cell)):
            raise CellError(
                f"{text[:60]!r} looks like JSON or a missing value, not a class. Put the bare name "
                "of one class in each cell, or name it in new_classes=[...]."
            )
        return self._typed(_commonest(spellings))

    def _meant(self, text: str, count: int) -> Any:
        """The class that `text` may be a slip for: a known one, or a likelier one in the file."""
        least = 1 if count == 1 else _TIMES_LIKELIER * count
        near = {rival for key in slip_keys(text) for rival in self._rivals.get(key, ())}
        for _, name, times in sorted(near):
            if (times is None or (times >= least and name != text)) and is_near_miss(
                text, str(name)
            ):
                return name
        return None

    @cached_property
    def _rivals(self) -> dict[str, list[tuple[int, Any, int | None]]]:
        """By slip key: the rank of each class or frequent cell, its name, and the cell's count."""
        rivals = [*((name, None) for name in (*self._known, *self._named)), *self._frequent]
        index = defaultdict(list)
        for rank, (name, times) in enumerate(rivals):
            for key in slip_keys(str(name)):
                index[key].append((rank, name, times))
        return index

    def _named_class(self, name: Any) -> Any:
        """A class that is asked for by name may be text among numbers. All are then text."""
        try:
            return self._typed(name)
        except CellError:
            return str(name)

    def _typed(self, name: Any) -> Any:
        if self._type is str:
            return re.sub(r"^'(?=[=+@-])", "", str(name))
        if self._type is bool and loose(name) in ("true", "false"):
            return loose(name) == "true"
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


def _commonest(spellings: Counter[str]) -> str:
    """The most frequent spelling, and of equally frequent ones that with the fewest capitals."""
    return max(spellings, key=lambda text: (spellings[text], -sum(map(str.isupper, text))))
