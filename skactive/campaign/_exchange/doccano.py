"""doccano: examples out, and its exports back.

It keeps an example's other keys as metadata, which it shows beside the text and exports again.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from skactive.campaign._cells import clean, fold, is_blank
from skactive.campaign._exchange.sheet import Annotation, Entry, Sheet, SheetFile, Table
from skactive.campaign._exchange.tasks import (
    ID,
    TABLE,
    Record,
    as_cell,
    as_id,
    as_text,
    batch_rows,
    checked_values,
    join_tasks,
    record_error,
    regions_error,
    shown_cells,
    task_of,
)

NAME = "doccano"
_TEXT_KEYS = ("text", "data", "filename")
_REGION_KEYS = ("entities", "relations", "bbox", "segmentation")
_NOT_DATA = {"id", "label", "cats", "Comments", *_TEXT_KEYS, *_REGION_KEYS}
_NO_TEXT = "-"  # doccano drops an example whose text is empty


def examples(table: Table) -> Iterator[dict[str, Any]]:
    """An example for each row of a batch.

    doccano stores an imported label as the importer's own answer, so a suggestion is metadata.
    """
    for id_, cells, suggestion in batch_rows(table):
        texts = {name: as_text(cell) for name, cell in cells.items()}
        lines = [text if len(texts) == 1 else f"{name}: {text}" for name, text in texts.items()]
        text = "\n".join(lines)
        example: dict[str, Any] = {"text": text if text.strip() else _NO_TEXT, "label": [], ID: id_}
        example |= {} if list(texts) == ["text"] else {TABLE: texts}
        yield example | ({} if suggestion is None else {"suggestion": str(suggestion)})


def is_example(record: dict[str, Any]) -> bool:
    return not record.keys().isdisjoint((ID, "Comments", "cats", *_TEXT_KEYS))


def may_be_csv_row(entry: Entry) -> bool:
    """Whether a row is laid out as in the CSV export. A sheet with comments may be so too."""
    return "text" in entry.others and list(entry.after_label) == ["Comments"]


def read(file: SheetFile, parts: Mapping[str | None, Iterable[Record]], *, is_table: bool) -> Sheet:
    """The examples of each user, or under None those that do not say whose they are."""
    records = [(name, *record) for name, own in parts.items() for record in own]
    has_own_ids = any(ID in record for _, _, record in records)
    entries, has_more = [], False
    for name, where, record in records:
        values = _values(file, where, record, is_table)
        annotations = [Annotation(values, name)] if values else []  # empty may mean unseen
        id_, number = as_id(record.get(ID if has_own_ids else "id")), task_of(record)
        others = _shown(file, where, record)
        entries.append(Entry(where, id_, None, others, annotations=annotations, task=number))
        has_more |= bool(record.get("Comments"))
    entries = join_tasks(entries)
    return Sheet(entries, has_more=has_more, tool=NAME, ids_may_be_the_tools=not has_own_ids)


def _values(file: SheetFile, where: str, record: dict[str, Any], is_table: bool) -> tuple[Any, ...]:
    if regions := [key for key in _REGION_KEYS if isinstance(record.get(key), list)]:
        if any(map(record.get, regions)):
            raise regions_error(file, where, repr(regions[0]))
    elif "cats" not in record and "label" not in record:
        raise record_error(file, where, "it has no 'label'. Export the project from doccano.")
    found = record.get("cats", record.get("label"))
    if is_table and isinstance(found, str):
        is_one = "#" not in found or fold(found) in map(fold, file.known_words)
        found = [found] if is_one else found.split("#")
        if any(map(is_blank, found)) and not is_one:
            finding = "doccano's CSV joins labels with '#', which one of these holds."
            raise record_error(file, where, f"{finding} Export as JSONL.")
    return checked_values(file, where, found if isinstance(found, list) else [found])


def _shown(file: SheetFile, where: str, record: dict[str, Any]) -> dict[str, Any]:
    text = as_cell(next((record[key] for key in _TEXT_KEYS if key in record), None))
    cells = shown_cells({key: record[key] for key in record if key not in _NOT_DATA})
    if not isinstance(table := record.get(TABLE), dict):
        return {"text": text, **cells}
    if not all(clean(cell) in clean(text) for cell in table.values()):
        finding = f"its text is not that of its {TABLE!r}, so the label may be another row's."
        raise record_error(file, where, f"{finding} Restore the text, or remove the example.")
    return cells
