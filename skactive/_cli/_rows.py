"""A file's rows as a campaign takes them: their ids, the model's input, and what labellers see."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skactive._cli._columns import are_plain_numbers, visible_columns
from skactive._cli._recipe import Recipe
from skactive._cli.files import DataFile
from skactive._cli.files.numbers import is_missing_marker, is_number
from skactive.campaign._values import preview

_ORDER_ROWS = 100
_REFERENCE_COLUMNS = ("authors", "year", "journal", "doi")


def ids_of(recipe: Recipe, file: DataFile) -> np.ndarray:
    if recipe.id is None:
        return np.arange(len(file.cells))
    cells = _cells(file, recipe.id)
    faults = {"is empty": cells.isna()}
    if recipe.ids_are_numbers:
        faults["is not a whole number, as the campaign's ids are"] = ~are_plain_numbers(cells)
        cells = cells.str.removesuffix(".0")
    faults["is that of an earlier row"] = cells.duplicated()
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise ValueError(
                f"{file.path.name}, row {file.rows[is_faulty.argmax()]}: the id in the column "
                f"{recipe.id!r} {fault}. Give each row an id of its own. A new campaign can do "
                "without --id."
            )
    return cells.to_numpy(np.int64 if recipe.ids_are_numbers else object)


def order_of(recipe: Recipe, file: DataFile) -> list[list[int]]:
    """Where rows go by position: some positions, each with a hash of its row."""
    if recipe.id is not None:
        return []
    at = np.unique(np.linspace(0, len(file.cells) - 1, _ORDER_ROWS, dtype=int))
    return [list(pair) for pair in zip(at.tolist(), _hashes(recipe, file, at), strict=True)]


def check_order(stored: Recipe, file: DataFile) -> None:
    """Raise if rows have moved. --accept-changes would give their labels to other rows."""
    known = {row: digest for row, digest in stored.order if row < len(file.cells)}
    if not set(stored.inputs) <= set(file.cells):
        return
    pairs = zip(known.values(), _hashes(stored, file, list(known)), strict=True)
    if len(changed := [old for old, new in pairs if old != new]) < 2:
        return
    if 2 * len(set(changed).intersection(_hashes(stored, file, slice(None)))) > len(set(changed)):
        raise ValueError(
            f"Rows of {file.path.name} have been sorted, inserted or removed. With no id column, "
            "the campaign knows them by their position, so its labels would go to the wrong ones. "
            "Restore the order, and add new rows at the end."
        )


def _hashes(recipe: Recipe, file: DataFile, rows: Any) -> list[int]:
    cells = pd.DataFrame({name: _cells(file, name).iloc[rows] for name in recipe.inputs})
    return (pd.util.hash_pandas_object(cells, index=False) // 2**16).tolist()


def inputs_of(recipe: Recipe, file: DataFile) -> Any:
    """X: a list of texts or of file names, or else a frame."""
    if recipe.mode == "images":
        return file.cells["file"].tolist()
    columns: dict[str, Any] = {}
    if recipe.mode == "text":
        parts = [_cells(file, name).tolist() for name in recipe.inputs]
        texts = ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
        if not any(texts):
            raise ValueError(
                f"{file.path.name} has no text in {preview(recipe.inputs)}. Check the file, or "
                "name another column with --text."
            )
        if recipe.guesses is None:
            return texts
        columns[next(iter(recipe.inputs))] = pd.Series(texts, dtype=object)
    else:
        for name, kind in recipe.inputs.items():
            columns[name] = _numbers(file, name) if kind == "number" else _cells(file, name)
    if recipe.guesses is not None:
        columns[recipe.guesses] = _cells(file, recipe.guesses)
    if recipe.confidence is not None:
        columns[recipe.confidence] = _numbers(file, recipe.confidence)
    return pd.DataFrame(columns)


def display_of(recipe: Recipe, file: DataFile) -> pd.DataFrame:
    if recipe.mode == "images":
        return pd.DataFrame({"image": image_paths(file)})
    return file.cells[visible_columns(recipe, file)]


def image_paths(file: DataFile) -> list[Path]:
    folder = file.path.resolve()
    return [folder / name for name in file.cells["file"]]


def columns_to_show(recipe: Recipe, file: DataFile) -> list[str] | None:
    """Those of the display that the page and a batch show."""
    if recipe.mode == "images":
        return None
    more = [*recipe.show, *(_REFERENCE_COLUMNS if file.kind == "references" else ())]
    visible = visible_columns(recipe, file)
    chosen = visible if recipe.mode == "table" else [*recipe.inputs, *more]
    return [name for name in dict.fromkeys(chosen) if name in visible]


def _cells(file: DataFile, column: str) -> pd.Series:
    return file.cells[_name_in(file, column)]


def _name_in(file: DataFile, column: str) -> str:
    try:
        return file.column(column, "the campaign")
    except ValueError:
        raise ValueError(
            f"{file.path.name} has no column {column!r}, which the campaign uses. It has "
            f"{', '.join(map(repr, file.cells.columns[:30]))}. Restore the column's name."
        ) from None


def _numbers(file: DataFile, column: str) -> np.ndarray:
    cells = _cells(file, column)
    if (numbers := file.numbers(str(cells.name))) is not None:
        return numbers
    filled = cells.dropna().drop_duplicates()
    if (filled := filled[[not is_missing_marker(cell) for cell in filled]]).empty:
        return np.full(len(cells), np.nan)
    row = next((row for row, cell in filled.items() if not is_number(cell)), filled.index[-1])
    raise ValueError(
        f"{file.path.name}, row {file.rows[row]}: the column {column!r} must hold numbers of one "
        f"kind, but has {cells[row]!r:.60}. Correct the cell, or empty it. A new campaign can "
        "also leave the column out with --ignore, or take it as categories if --features names it."
    )
