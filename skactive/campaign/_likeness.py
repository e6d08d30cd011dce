"""Whether a cell that came back still shows a value, after a spreadsheet or a person had it."""

import os
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from skactive.campaign._cells import CUT_MARK, SPREADSHEET_ERROR, CellError, clean, fold, with_mark
from skactive.campaign._display import plain

_COMPARABLE = (
    str,
    int,
    float,
    Decimal,
    date,
    time,
    timedelta,
    np.generic,
    os.PathLike,
    list,
    tuple,
)
_NOISE = re.compile(rf"_x00[01][0-9a-f]_|{re.escape(fold(CUT_MARK))}$|0x[0-9a-f]{{6,}}|[\W_]")
_DATE = re.compile(r"[0-9]{1,4}[-/.:] ?\w.{0,30}")
_AS_UTF8_MISREAD = ("cp1252", "cp1251", "cp1250", "cp1253", "mac_roman", "latin-1")
_MISSING = {"nan", "na", "none", "null", "nat"}
_LEAST_SIMILARITY = 0.8
_COMPARED = 1000  # characters


class Likeness(Enum):
    SAME = auto()
    UNREADABLE = auto()  # a program blanked or mangled it, which says nothing about the row
    TYPED = auto()  # a person added a note, or typed a mark in its place
    EDITED = auto()  # a few letters differ
    OTHER = auto()


def key(cell: Any) -> str:
    """A cell's letters and digits, without case or accents."""
    return _key(cell if isinstance(cell, str) else plain(cell))


@lru_cache(maxsize=16, typed=True)  # one comparison asks many times
def _key(cell: Any) -> str:
    return _NOISE.sub("", unicodedata.normalize("NFKD", fold(cell)))


def hashed(cell: Any) -> str:
    return blake2b(key(cell).encode("utf-8", "replace"), digest_size=4).hexdigest()


def likeness(cell: Any, value: Any) -> Likeness:
    """How a `cell` compares with the `value` that was shown in it."""
    shown = plain(value)
    if cell == shown or cell == str(shown):
        return Likeness.SAME
    if not key(cell) and not key(shown) and _are_pictures(cell) and _are_pictures(shown):
        return _same_if(clean(shown).startswith(clean(cell)))
    if not key(cell) or SPREADSHEET_ERROR.fullmatch(fold(cell)):
        return Likeness.UNREADABLE
    if shown is None or not key(shown):
        return Likeness.UNREADABLE if key(cell) in _MISSING else Likeness.TYPED
    if not isinstance(value, _COMPARABLE):  # its text may differ in each process
        return Likeness.UNREADABLE
    if key(shown) in ("true", "false"):
        truth = {"true": "true", "1": "true", "false": "false", "0": "false"}.get(key(cell))
        return Likeness.UNREADABLE if truth is None else _same_if(truth == key(shown))
    if (numbers := _numbers(shown)) and (found := _numbers(cell)):
        return _same_if(_shows_number(cell, found, shown, numbers))
    if key(cell) == key(shown):
        return Likeness.SAME
    if _is_date(cell) or _is_date(shown):
        # Programs write dates in too many ways to read. Within one way, the digits must agree.
        is_like = re.sub(r"\d", "0", clean(cell)) == re.sub(r"\d", "0", clean(shown))
        differs = is_like and sorted(key(cell)) != sorted(key(shown))
        return Likeness.OTHER if differs else Likeness.UNREADABLE
    return Likeness.TYPED if numbers else _of_texts(clean(cell), clean(shown))


def _of_texts(cell: str, shown: str) -> Likeness:
    own, wanted = key(cell), key(shown)
    if wanted.startswith(own):
        return Likeness.SAME
    if _is_garbled(cell, shown) or (shown[0] in "=+-@" and _numbers(cell)):
        return Likeness.UNREADABLE
    if len(wanted) >= 8 and (wanted in own or len(set(own)) < 3):
        return Likeness.TYPED
    own, wanted = own[:_COMPARED], wanted[:_COMPARED]
    # Texts made from one template differ in little but their numbers.
    is_near = re.findall(r"\d", own) == re.findall(r"\d", wanted) and (
        SequenceMatcher(None, own, wanted, autojunk=False).ratio() >= _LEAST_SIMILARITY
    )
    return Likeness.EDITED if is_near else Likeness.OTHER


def _are_pictures(cell: Any) -> bool:
    """Whether a text has emoji or the like, and not just the marks of a lost encoding."""
    return any(unicodedata.category(char) == "So" and char != "\ufffd" for char in clean(cell))


def _is_garbled(cell: str, shown: str) -> bool:
    """Whether the cell is the text after a trip through the wrong encoding."""
    own, wanted = (key(text.encode("ascii", "ignore").decode()) for text in (cell, shown))
    if shown.isascii() or not wanted.startswith(own):
        return False
    scripts = Counter(map(_script, filter(str.isalpha, shown))).most_common(1)
    if not scripts or scripts[0][0] == "LATIN":
        return 2 * len(own) >= len(wanted)
    content = shown.encode("utf-8", "replace")
    misread = (key(content.decode(encoding, "ignore")) for encoding in _AS_UTF8_MISREAD)
    return scripts[0][0] not in map(_script, cell) or key(cell) in misread


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _numbers(cell: Any) -> list[tuple[float, float]]:
    """Each number that a cell may mean, with the unit of its last digit."""
    if isinstance(cell, date | time | timedelta) or len(text := fold(plain(cell))) > 40:
        return []
    text = "".join(char for char in text if unicodedata.category(char) != "Sc").strip()
    text = re.sub(r"^\((.*)\)$", r"-\1", text)  # as accountants write a negative number
    scales = (1, 0.01) if text.endswith("%") else (1,)
    text, found = text.removesuffix("%").strip(), []
    digits, _, exponent = text.partition("e")
    for mark in ".,":
        with suppress(CellError, OverflowError):
            number = with_mark(text, mark)
            unit = 10.0 ** (int(exponent or 0) - len(digits.partition(mark)[2]))
            found += [(number * scale, unit * scale) for scale in scales]
    return found


def _shows_number(
    cell: Any, found: list[tuple[float, float]], shown: Any, numbers: list[tuple[float, float]]
) -> bool:
    for number, _ in numbers if isinstance(shown, str) else numbers[:1]:
        precision = 1e-14 if number.is_integer() else 1e-6  # of a spreadsheet, and of float32
        if any(abs(each - number) < unit * 0.999 + abs(number) * precision for each, unit in found):
            return True
    # A spreadsheet in another language takes a decimal point for a separator, and drops it.
    is_long = len(digits := key(cell).lstrip("0")) > 3
    return is_long and "." in str(shown) and key(shown).lstrip("0")[:15] == digits[:15]


def _is_date(cell: Any) -> bool:
    if isinstance(cell, date | time | timedelta):
        return True
    text = fold(cell)
    return bool(_DATE.fullmatch(text)) and sum(map(str.isalpha, text)) <= 9 and not _numbers(cell)


def _same_if(is_same: bool) -> Likeness:
    return Likeness.SAME if is_same else Likeness.OTHER
