"""References in RIS, and in the tagged format that PubMed saves, through rispy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import rispy

from skactive._cli.files.limits import check_limit
from skactive._cli.files.table import Column, Table, listing

FIRST_TAG = re.compile(r"^[ \t]*(?:TY\s{1,3}-\s?[A-Za-z]+[ \t]*$|PMID- ?[0-9])", re.MULTILINE)

# Each column takes the first of its tags that a record has.
_RIS_TAGS = {
    "title": ("TI", "T1", "CT", "BT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1", "DA"),
    "doi": ("DO", "DI"),
    "journal": ("T2", "JF", "JO", "JA", "J2"),
    "keywords": ("KW",),
    "type": ("TY",),
    "accession_number": ("AN",),
    "url": ("UR",),
    "notes": ("N1",),
    "label": ("LB",),
    **{f"custom{i}": (f"C{i}",) for i in range(1, 9)},
}
_PUBMED_TAGS = {
    "title": ("TI", "BTI"),
    "abstract": ("AB", "OAB"),
    "authors": ("FAU", "AU"),
    "year": ("DP",),
    "doi": ("AID", "LID"),
    "journal": ("JT", "TA"),
    "keywords": ("OT", "MH"),
    "accession_number": ("PMID",),
}
_N_FIXED = 5  # the first columns are there even if they are empty
_PUBMED_LINE = re.compile(r"(?=.{4}-)([A-Z]{2,4}) *-(?: |$)(.*)")
# With one space, only a tag that matters starts a field: "MS - a disease" may continue an abstract.
_RIS_LINE = re.compile(
    r"([A-Z][A-Z0-9](?=\s\s|\t)|T[YI1]|AB|N2|ER(?=..\s*$))\s{1,2}[-\u2013\u2014](.*)"
)
# For a file whose first tag is not spaced by the standard.
_LOOSE_RIS_LINE = re.compile(r"\s*([A-Z][A-Z0-9])\s{1,3}-(?:\s|$)(.*)")
_PARTS = {"year": re.compile(r"\b[12][0-9]{3}"), "doi": re.compile(r"\b10\.[0-9]{4,}/\S+")}


@dataclass
class _Record:
    line: int
    fields: list[list[str]] = field(default_factory=list)  # a tag, then its lines
    has_start: bool = False
    has_end: bool = False


class _Parser(rispy.RisParser):
    """Takes the fields as `_records` has split them, with PubMed's longer tags too."""

    def parse_line(self, line: str) -> tuple[str, str]:
        tag, _, content = line.partition(" ")
        return tag, content


def read_references(text: str) -> Table:
    first = FIRST_TAG.search(text)
    is_pubmed = first is not None and "PMID" in first[0]
    start, columns = ("PMID", _PUBMED_TAGS) if is_pubmed else ("TY", _RIS_TAGS)
    check_limit("rows", text.count(f"\n{start}"))
    if re.search(r"\nTY  - " if is_pubmed else r"\nER  -\s*\nPMID- ", text):
        raise ValueError("It joins RIS and PubMed records. Export them all as RIS.")
    is_loose = first is not None and not first[0].startswith("TY  -")
    pattern = _PUBMED_LINE if is_pubmed else _LOOSE_RIS_LINE if is_loose else _RIS_LINE
    records = list(_records(text, pattern, start))
    tags = {tag for each in columns.values() for tag in each} - {"TY"}
    parser = _Parser(
        mapping={tag: tag for tag in (*tags, "TY")},
        list_tags=list(tags),
        delimiter_tags_mapping={},
        skip_unknown_tags=True,
    )
    entries = parser.parse_lines(line for record in records for line in _lines(record))
    found = []
    for position, (name, choices) in enumerate(columns.items()):
        column = Column.from_values(name, [_value(entry, name, choices) for entry in entries])
        if position < _N_FIXED or any(column.cells):
            found.append(column)
    rows = np.array([record.line for record in records], dtype=int)
    notes = []
    if not is_pubmed and (unended := [each.line for each in records if not each.has_end]):
        notes.append(f"No ER line ends the record on line {listing(unended)}: it may be cut off.")
    if len(bare := rows[~(found[0].cells.astype(bool) | found[1].cells.astype(bool))]):
        notes.append(f"The record on line {listing(bare)} has neither a title nor an abstract.")
    return Table(found, rows, notes)


def _records(text: str, pattern: re.Pattern[str], start: str) -> Iterator[_Record]:
    """Every record. rispy alone drops or merges those that lack a TY or an ER line."""
    record = None
    for number, line in enumerate(text.split("\n"), start=1):
        if not (found := pattern.match(line)):
            if record and line.strip() and not re.fullmatch(r"[0-9]{1,6}\. *", line):
                record.fields[-1].append(line.strip())
            continue
        tag = found[1]
        if record and (tag == "ER" or (tag == start and record.has_start)):
            record.has_end = tag == "ER"
            yield record
            record = None
        if tag != "ER":
            record = record or _Record(number)
            record.has_start |= tag == start
            record.fields.append([tag, found[2].strip()])
    if record:
        yield record


def _lines(record: _Record) -> Iterator[str]:
    yield "TY " + next((parts[1] for parts in record.fields if parts[0] == "TY"), "")
    for tag, *lines in record.fields:
        if tag in ("KW", "UR"):  # EndNote writes one on each line, under a single tag
            yield from (f"{tag} {line}" for line in lines)
        else:
            yield " ".join((tag, *lines))
    yield "ER"


def _value(entry: dict[str, list[str]], name: str, tags: tuple[str, ...]) -> str | list[str] | None:
    for values in (entry[tag] for tag in tags if any(entry.get(tag, ()))):
        if name in _PARTS:
            if part := _PARTS[name].search(" ".join(values)):
                return part[0]
        else:
            return " ".join(dict.fromkeys(values)) if name in ("title", "abstract") else values
    return None
