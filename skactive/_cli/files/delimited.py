"""CSV and its relatives, and files with a text on each line."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import replace

from skactive._cli.files.data import ReadOptions
from skactive._cli.files.header import known_names
from skactive._cli.files.layout import Grid, read_grid
from skactive._cli.files.limits import LIMITS, check_limit
from skactive._cli.files.separators import find_separator, named_separator
from skactive._cli.files.table import Table, row_list

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_NO_SEPARATOR = "\ue000"  # of private use, since `csv` needs some character
_QUOTED = r'"(?:[^"]|"")*+"'


class _StrayQuoteError(ValueError):
    def __init__(self, row: int, *, may_be_text: bool) -> None:
        self.row, self.may_be_text = row, may_be_text
        super().__init__(
            f"A quotation mark in row {row} is not closed at the end of its cell, or the file is "
            'cut off there. Correct that row. Within a quoted text, write "" for each ". '
            "If each line is one text, rename the file to end in .txt."
        )


def read_delimited(
    text: str, options: ReadOptions, expected: Collection[str], *, is_plain_text: bool
) -> Table:
    check_limit("rows", text.count("\n") - 1, "lines")
    stated = _SEPARATOR_LINE.match(text)
    text = text[stated.end() :] if stated else text
    notes: list[str] = []
    limit = csv.field_size_limit(LIMITS["characters in a cell"])
    try:
        if options.separator is not None:
            separator = named_separator(options.separator)
        elif stated:
            separator = stated[1]
        else:
            separator = find_separator(text, expected, is_plain_text=is_plain_text)
        is_lines = is_plain_text and not separator
        delimiter = separator or _NO_SEPARATOR
        _check_size(text, delimiter)
        grid = _parse(text, delimiter, notes, has_quotes=False) if is_lines else None
        grid = grid or _parse_quoted(text, delimiter, notes)
    except csv.Error as error:
        raise ValueError(
            f"A cell has more than {LIMITS['characters in a cell']:,} characters, which is the "
            "limit. Shorten it, or close the quotation mark that starts it."
        ) from error
    finally:
        csv.field_size_limit(limit)  # the whole process shares it
    header = options.header
    if is_lines and header is None and not known_names(grid.values[:1], expected):
        header = 0
    if not separator and options.separator is None and not is_lines:
        unquoted = re.search(r'^[^"\n]*?([,;\t|])', text[:100_000], re.MULTILINE)
        if unquoted:
            notes.append(
                f"Read as one column, with {unquoted[1]!r} as part of the texts. To split them, "
                "pass --separator."
            )
    table = read_grid(grid, header, expected)
    return replace(table, notes=notes + table.notes)


def _check_size(text: str, separator: str) -> None:
    """Refuse too wide a table before it is parsed. Its first lines tell the width."""
    lines = re.sub(_QUOTED, "", text[:1_000_000]).split("\n")[:100]
    widths = sorted(line.count(separator) + 1 for line in lines if line)
    width = widths[len(widths) // 2] if widths else 0
    check_limit("columns", width)
    if width * text.count("\n") > LIMITS["cells"]:
        check_limit("cells", text.count(separator) + text.count("\n"))


def _parse_quoted(text: str, separator: str, notes: list[str]) -> Grid:
    """The rows by CSV's rules of quoting, unless the file plainly was written without them."""
    mark = re.escape(separator)
    start, end = rf"(?<![^\n{mark}])", rf"(?![^\n{mark}])"
    is_padded = separator != " " and (
        re.search(rf'{mark} +"(?!")', text) or re.search(rf'"(?<!"") +{end}', text)
    )
    trimmed = re.sub(rf"{start} *({_QUOTED}) *{end}", r"\1", text) if is_padded else text
    try:
        return _parse(trimmed, separator, notes, has_quotes=True)
    except _StrayQuoteError as error:
        # A program that quotes cells would have quoted each cell that holds a quotation mark.
        n_holding = len(re.findall(rf'{start}[^"\n{mark}]*"', text))
        n_closed = len(re.findall(rf'{start}"(?:[^"\n]|"")*+"{end}', text))
        if not error.may_be_text or 2 * n_closed >= n_holding:
            raise
        grid = _parse(text, separator, notes, has_quotes=False)
        if len(set(grid.widths) - {0}) > 1:
            raise
        notes.append(
            f"Quotation marks are kept as part of the texts, since the one in row {error.row} "
            "does not enclose a cell."
        )
        return grid


def _parse(text: str, separator: str, notes: list[str], *, has_quotes: bool) -> Grid:
    # A StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")
    # Strict, or a stray quote would absorb the rows below it.
    reader = csv.reader(
        lines,
        delimiter=separator,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
    )
    values: list[str] = []
    widths: list[int] = []
    broken: dict[int, list[str]] = {}  # the rows that take several lines
    line = 0
    try:
        for row in reader:
            if separator == _NO_SEPARATOR and len(row) > 1:
                row = [separator.join(row)]
            values += row
            widths.append(len(row))
            if reader.line_num > line + 1:
                broken[len(widths)] = row
            line = reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise
        is_cut = line == text.count("\n") and "end of data" in str(error)
        raise _StrayQuoteError(len(widths) + 1, may_be_text=not is_cut) from error
    merged = [number for number, row in broken.items() if _is_several_rows(row, separator)]
    if 2 * len(merged) > len(broken):
        raise _StrayQuoteError(merged[0], may_be_text=False)
    if broken and separator == _NO_SEPARATOR:
        notes.append(f"Quotation marks join several lines into {row_list(list(broken))}.")
    return Grid(values, widths, separator, ends_in_line=not text.endswith("\n"))


def _is_several_rows(row: list[str], separator: str) -> bool:
    """Whether each line is a whole row, as when one stray quote is closed by another."""
    between_cells = re.compile(rf"{re.escape(separator)}(?! |$)")
    lines = separator.join(row).split("\n")
    return len(row) > 1 and all(len(between_cells.findall(x)) == len(row) - 1 for x in lines)
