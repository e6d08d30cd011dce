"""Which character separates the cells of a text file, if any does."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from skactive._cli.files.header import TOP_ROWS, could_be_names, known_names

_CANDIDATES = "\t;|,"
_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "none": ""}
_SAMPLE_CHARACTERS = 500_000
_SAMPLE_ROWS = 300


@dataclass(frozen=True, order=True)
class _Split:
    """How much the file looks like a table when it is split by one character."""

    is_table: bool
    is_named: bool
    n_fitting: int
    is_tight: bool  # in prose a comma is followed by a space, and in a table mostly not
    is_possible: bool


def named_separator(name: str) -> str:
    separator = _NAMES.get(name.lower(), name)
    if len(separator) > 1 or separator in ('"', "\n", "\r"):
        raise ValueError(f"--separator is one character, 'tab' or 'none', not {name!r}.")
    return separator


def find_separator(text: str, expected: Collection[str], *, is_plain_text: bool) -> str:
    """The separator, or "" for a file of one column."""
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    splits = {each: _split(sample, each, expected) for each in _CANDIDATES if each in sample}
    if is_plain_text:
        splits = {x: split for x, split in splits.items() if x == "\t" or split.is_named}
    if not splits:
        return ""
    best = max(splits, key=splits.__getitem__)
    rivals = [each for each, split in splits.items() if split == splits[best]]
    if "," in rivals[1:] and not re.search(r"[^0-9],|,[^0-9]", sample):  # decimal commas
        rivals.remove(",")
    if splits[best].is_table and (len(rivals) == 1 or best == "\t"):
        return best
    first_line = sample.lstrip().partition("\n")[0].strip('" ')
    if not splits[best].is_table and (
        not splits[best].is_possible or known_names([first_line], expected)
    ):
        return ""
    choices = " or ".join(f"--separator {'tab' if x == chr(9) else repr(x)}" for x in rivals)
    raise ValueError(
        f"Most lines hold {' and '.join(map(repr, rivals))}, which may separate columns or be part "
        f"of the text. Pass {choices}, or --separator none if each line is one text."
    )


def _split(sample: str, separator: str, expected: Collection[str]) -> _Split:
    # Quoted cells are blanked first, so that neither they nor a stray quote can sway the count.
    sample = re.sub(
        rf'(?<![^\n{separator}]) *"((?:[^"]|"")*+)" *(?![^\n{separator}])',
        lambda found: re.sub(rf'[\n"{separator}]', "_", found[1].strip()),
        sample,
    )
    reader = csv.reader(io.StringIO(sample), delimiter=separator, quoting=csv.QUOTE_NONE)
    rows = list(islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return _Split(False, False, 0, False, False)
    width, n_fitting = max(widths.items(), key=lambda item: item[::-1])
    start = next(i for i, row in enumerate(rows) if len(row) == width)
    named = [
        i
        for i, row in enumerate(rows[:TOP_ROWS])
        # Below the first full row, a single usual name is more likely a class, such as "review".
        if len(row) > 1 and known_names(row, expected) > (i > start) and could_be_names(row)
    ]
    start = named[0] if named else start
    header, split = rows[start], [row for row in rows[start:] if len(row) > 1]
    n_rows = len(rows) - start
    is_mostly_split = len(split) > max(1, n_rows / 2, start - 5) and start < TOP_ROWS
    is_even = is_mostly_split and n_fitting >= 0.9 * len(split) and len(split) > 0.7 * n_rows
    is_tight = sum(_is_tight(row, separator) for row in split) > 0.8 * len(split)
    is_header_tight = separator == "\t" or not any(cell.startswith(" ") for cell in header)
    is_named = bool(named) and (is_even or (is_header_tight and (is_mostly_split or not start)))
    has_names = could_be_names(header) and (
        (is_header_tight and is_mostly_split and (is_tight or is_even))
        or (is_even and all(" " not in cell.strip() for cell in header))
    )
    # One column's name, with texts under it, is not a title with a table under it.
    is_under_name = len(rows[0]) == 1 and bool(known_names(rows[0], expected))
    is_table = is_named or (not is_under_name and (has_names or (is_tight and is_even)))
    is_possible = (is_mostly_split and is_tight) or (is_even and len(split) > 2)
    return _Split(is_table, is_named, n_fitting, is_tight, is_possible)


def _is_tight(row: list[str], separator: str) -> bool:
    if separator == "\t":
        return True
    return any(cell[:1] != " " for cell in row[1:] if cell) or not row[-1]
