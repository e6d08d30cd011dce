"""Storing the labels that a column of the data file holds, as an import does."""

import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from skactive._cli._columns import MISSING_LABELS
from skactive._cli._recipe import Recipe
from skactive._cli.files import DataFile
from skactive._utils import counted
from skactive.campaign import Campaign
from skactive.campaign._cells import fold, loose_key, whole_number
from skactive.campaign._exchange import write_table
from skactive.campaign._exchange.sheet import Table
from skactive.campaign._values import as_hashable, preview, to_cell


def import_held_labels(
    campaign: Campaign, recipe: Recipe, file: DataFile, ids: np.ndarray, new_classes: bool
) -> list[str]:
    """Store those that are new, and say what was stored. An answer from elsewhere always wins."""
    column = str(recipe.labels)
    source = re.sub(r"[^\w .()-]", "_", f"{file.path.resolve().name} ({column})")[-60:]
    cells, notes = _label_cells(recipe, file, campaign.task.classes)
    listed, history = ids.tolist(), campaign.history()
    stored = {answer.id: fold(to_cell(as_hashable(answer.label))) for answer in history}
    answered = {answer.id for answer in history if answer.undone or answer.source != source}
    new = {
        row: cell
        for row, (id_, cell) in enumerate(zip(listed, cells, strict=True))
        if cell is not None and id_ not in answered and stored.get(id_) != fold(cell)
    }
    if not new:
        return []
    is_first = not recipe.classes and all(answer.source != source for answer in history)
    if is_first and recipe.task in ("class", "find"):
        _prepare_classes(campaign, recipe, Counter(new.values()))
    with TemporaryDirectory() as folder:
        sheet = Path(folder) / "labels.csv"
        write_table(sheet, Table(["id", "label"], ((listed[row], new[row]) for row in new)))
        try:
            report = campaign.import_labels(
                sheet.rename(sheet.with_name(source)),
                labeler=source,
                new_classes=new_classes or is_first,
                decimal="." if recipe.task == "number" else None,
            )
        except ValueError as error:
            raise ValueError(_with_own_rows(str(error), file, list(new))) from error
    if not (report.added or report.corrected):
        return []
    changed = f", and changed {len(report.corrected):,}" * bool(report.corrected)
    return [*notes, f"Took {counted(len(report.added), 'label')} from {column!r}{changed}."]


def _label_cells(recipe: Recipe, file: DataFile, classes: list[Any]) -> tuple[list[Any], list[str]]:
    """Each row's label or None, and any note."""
    cells = file.cells[recipe.labels]
    if recipe.task == "number" and (numbers := file.numbers(str(recipe.labels))) is not None:
        return [None if np.isnan(number) else number for number in numbers.tolist()], []
    known = set(map(fold, classes))
    marks = sorted(mark for mark in set(cells) & set(MISSING_LABELS) if fold(mark) not in known)
    note = f"A label {preview(marks)} counts as none. If it is a class, name it in --classes."
    return [None if cell in marks else cell for cell in cells], [note] * bool(marks)


def _prepare_classes(campaign: Campaign, recipe: Recipe, counts: Counter[str]) -> None:
    """Before an import that may make any class known."""
    spellings = set(map(loose_key, counts))
    if recipe.find and len(spellings) > 1 and loose_key(recipe.find) not in spellings:
        raise ValueError(
            f"The class to find, {recipe.find!r}, is not among the labels in {recipe.labels!r}: "
            f"{preview(counts)}. Pass one of them as --find, or name them all in --classes."
        )
    commonest = counts.most_common(1)[0][0]
    is_typed = whole_number(commonest) is not None or fold(commonest) in ("true", "false")
    if is_typed and not campaign.task.classes:  # one name of text makes them all text
        campaign.add_classes([commonest])


def _with_own_rows(message: str, file: DataFile, rows: list[int]) -> str:
    """An import's message, with the places in the data file for those in the sheet."""

    def place(found: re.Match[str]) -> str:
        row = rows[int(found[1]) - 2]
        return (
            f"  {file.cells['file'][row]}:" if file.kind == "images" else f"  row {file.rows[row]}:"
        )

    return re.sub(r"(?m)^  row (\d+):", place, message)
