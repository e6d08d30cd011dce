"""What the file formats share: their interface, its records, and finding the header of a table."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from skactive.campaign._cells import clean, fold, is_blank
from skactive.campaign._values import to_cell

MAX_BYTES = 20 * 10**6
HEADER_ROWS = 100  # how far down the header may be


class Annotation(NamedTuple):
    """What one person did with one task of a labelling tool."""

    values: tuple[Any, ...] | None  # the chosen classes or tags, or a number. None for a skip.
    labeler: str | None = None
    time: float | None = None  # of its last change
    is_ground_truth: bool = False
    may_be_copied: bool = False  # from a suggestion, by a program


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of a sheet, with its `label`, or one task of a tool, with its `annotations`."""

    where: str  # such as "row 7", counted as a spreadsheet does
    id: Any
    label: Any
    others: dict[str, Any] = field(default_factory=dict)  # the rest of the row, by column
    after_label: Sequence[str] = ()  # the names of the columns to its right
    annotations: Sequence[Annotation] = ()
    task: str | None = None  # the tool's own id

    @property
    def is_answered(self) -> bool:
        return bool(self.annotations) or not is_blank(self.label)

    def other(self, name: str) -> Any:
        return next((cell for own, cell in self.others.items() if own.lower() == name), None)


@dataclass(frozen=True)
class Sheet:
    """What a format reads from a file. `read_sheet` adds the `name` and the `digest`."""

    entries: list[Entry]
    separator: str | None = None  # None for a format whose cells have types, such as a workbook
    encoding_is_guessed: bool = False
    has_more: bool = False  # besides entries and a title: comments, other worksheets or rows
    stamp: str | None = None
    name: str = ""
    digest: bytes = b""
    tool: str | None = None  # the name of the labelling tool whose tasks these are
    ids_may_be_the_tools: bool = False

    @property
    def n_blank(self) -> int:
        return sum(not entry.is_answered for entry in self.entries)


class LabelList(tuple[Any, ...]):
    """Tags or outputs to write: `a; b` in a cell, and a list in a format that has lists."""

    def __str__(self) -> str:
        return to_cell(self)


@dataclass(frozen=True)
class Question:
    """What the rows of a batch are to be labelled with."""

    kind: Literal["class", "tags", "number", "outputs"]
    suggests: bool  # whether the column "suggestion" is the model's
    scores: Callable[[], Sequence[float | None]]  # the probability of each row's suggestion


@dataclass(frozen=True)
class Table:
    """A table to write. A format leaves out the optional parts that it has no room for."""

    header: Sequence[str]
    rows: Iterable[Sequence[Any]]  # of the user's own values: `_cells.cell_value` makes them plain
    choices: Sequence[Any] = ()  # for a drop-down in the last column
    multi_select: bool = False  # whether a cell may name several of the choices
    stamp: str | None = None  # identifies the campaign, and comes back as `Sheet.stamp`
    question: Question | None = None  # for a batch


@dataclass(frozen=True)
class SheetFile:
    """A file to read, with help for formats that are tables with a header row."""

    name: str
    content: bytes
    label_column: str
    encoding: str | None  # None means that it must be detected
    known_words: Collection[Any]  # classes and ids, which help to detect it

    def find_entries(
        self, rows: Iterable[Sequence[Any]], prefix: str = "", *, is_delimited: bool = True
    ) -> tuple[list[Entry], bool]:
        """The rows below the header, and whether some with neither id nor label hold anything.

        In a delimited file, a cell beyond the header means that a stray separator shifted the row.
        """
        entries: list[Entry] = []
        names: list[str] = []
        has_more = False
        for number, row in enumerate(rows, start=1):
            where = f"{prefix}row {number}"
            if not names:
                names = self._column_names(where, row) if self.is_header(row) else []
                after_label = names[names.index(self.label_column) + 1 :] if names else []
                continue
            if is_delimited and not all(map(is_blank, row[len(names) :])):
                raise ValueError(
                    f"{self.name}, {where}: there are {len(row)} cells, but the header has "
                    f"{len(names)}. Put a value that holds the separator, such as a decimal comma, "
                    "in quotation marks. Nothing was imported."
                )
            beyond = (f"column {index + 1}" for index in range(len(names), len(row)))
            cells = dict(zip([*names, *beyond], row, strict=False))
            id_, label = cells.pop("id", None), cells.pop(self.label_column, None)
            if fold(label) == self.label_column and fold(id_) == "id":
                continue  # files that were joined repeat the header
            if not is_blank(label) or any(map(str.isalnum, fold(id_))):
                entries.append(Entry(where, id_, label, cells, after_label))
            else:
                has_more = has_more or not all(map(is_blank, cells.values()))
        if not names:
            raise self.no_header_error([])
        return entries, has_more

    def is_header(self, row: Sequence[Any]) -> bool:
        return {"id", self.label_column} <= set(map(fold, row))

    def _column_names(self, where: str, row: Sequence[Any]) -> list[str]:
        """A different name for each column."""
        names: dict[str, None] = {}
        required = ("id", self.label_column)
        for number, cell in enumerate(row, start=1):
            name = fold(cell) if fold(cell) in required else clean(cell)
            if name in names and name in required:
                raise ValueError(
                    f"{self.name}, {where}: two columns are named {name!r}. Rename one."
                )
            names[name if name and name not in names else f"{name} column {number}".strip()] = None
        return list(names)

    def no_header_error(self, rows: list[Sequence[Any]]) -> ValueError:
        texts = (", ".join(str(cell) for cell in row if not is_blank(cell)) for row in rows)
        first = next(filter(None, texts), "")
        if self.name.lower().endswith((".json", ".jsonl")):
            return ValueError(
                f"{self.name} is not a JSON list of tasks, nor one on each line. It begins "
                f"{first[:80]!r}. Export it again."
            )
        if "annotation_id" in first:
            return ValueError(
                f"{self.name} is Label Studio's table, and has no column 'label'. Rename the "
                "column of answers to that, or export as JSON."
            )
        return ValueError(
            f"{self.name} has no header with the columns 'id' and 'label' in its first "
            f"{HEADER_ROWS} rows. It begins {first[:80]!r}. Restore the two column names, and "
            "save it again."
        )

    def too_large_error(self, limit: str) -> ValueError:
        return ValueError(
            f"{self.name} is too large: the size limit is {limit}. Keep only the columns 'id' and "
            "'label', or split the file."
        )


class Format(Protocol):
    """The functions that a file format defines, as a module or as an object."""

    def recognizes(self, content: bytes) -> bool:
        """Whether a file with this content is in the format, whatever its suffix."""

    def read(self, file: SheetFile) -> Sheet:
        """The file's rows. Raises a ValueError that names the file, and the row if there is one."""

    def check_writable(self, n_rows: int) -> None:
        """Raise if `write` would fail on so many rows, or for lack of an optional package."""

    def write(self, path: Path, table: Table) -> None:
        """Write the table so that its text stays text. The caller makes the write atomic."""
