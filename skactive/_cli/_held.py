"""Storing the labels that a column of the data file holds, as an import does."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from skactive._cli._recipe import Recipe
from skactive._cli.files import DataFile
from skactive.campaign import Campaign
from skactive.campaign._cells import fold, is_blank
from skactive.campaign._exchange import write_table
from skactive.campaign._exchange.sheet import Table
from skactive.campaign._values import as_hashable, to_cell


def import_held_labels(
    campaign: Campaign, recipe: Recipe, file: DataFile, ids: np.ndarray
) -> str | None:
    """Store those that are new, and say what was stored. An answer from elsewhere always wins."""
    if recipe.labels not in file.cells:  # the campaign has them, so the column may be removed
        return None
    cells, source = _label_cells(recipe, file), f"{file.path.resolve().name} ({recipe.labels})"
    source = re.sub(r"[^\w .()-]", "_", source)[-100:]
    stored, answered = {}, set()
    for answer in campaign.history():
        stored[answer.id] = fold(to_cell(as_hashable(answer.label)))
        if answer.undone or answer.source != source:
            answered.add(answer.id)
    listed = ids.tolist()
    new = [
        row
        for row, cell in enumerate(cells)
        if not (is_blank(cell) or listed[row] in answered or stored.get(listed[row]) == fold(cell))
    ]
    if not new:
        return None
    is_class = recipe.task in ("class", "find")
    if is_class and not campaign.task.classes:  # so that 0 and 1 are names too
        campaign.add_classes([file.cells[recipe.labels][new].mode()[0]])
    takes_any = is_class and not recipe.classes and not stored
    with TemporaryDirectory() as folder:
        sheet = Path(folder) / "labels.csv"
        write_table(sheet, Table(["id", "label"], ((listed[row], cells[row]) for row in new)))
        try:
            report = campaign.import_labels(
                sheet.rename(sheet.with_name(source)),
                labeler=source,
                new_classes=takes_any,
                decimal="." if recipe.task == "number" else recipe.read.get("decimal"),
            )
        except ValueError as error:
            places = (
                file.cells["file"] if file.kind == "images" else [f"row {n}" for n in file.rows]
            )
            text = re.sub(
                r"(?m)^  row (\d+):", lambda x: f"  {places[new[int(x[1]) - 2]]}:", str(error)
            )
            raise ValueError(text) from error
    if not (report.added or report.corrected):
        return None
    changed = f", and changed {len(report.corrected):,}" * bool(report.corrected)
    return f"Took {len(report.added):,} labels from {recipe.labels!r}{changed}."


def _label_cells(recipe: Recipe, file: DataFile) -> list[Any]:
    column = str(recipe.labels)
    if recipe.task == "number" and (numbers := file.numbers(column)) is not None:
        return [None if np.isnan(number) else number for number in numbers.tolist()]
    return file.cells[column].tolist()
