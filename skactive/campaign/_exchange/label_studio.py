"""Label Studio: tasks and their labelling config out, and its exports back.

Its JSON export has a task's `data` and `annotations`. Its flat exports (JSON-MIN, CSV and TSV) have
one record an annotation, with the data's keys beside its own, and leave out skips.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import repeat
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

from skactive.campaign._cells import clean, fold, is_blank, printable
from skactive.campaign._exchange.sheet import Annotation, Entry, Sheet, SheetFile, Table
from skactive.campaign._exchange.tasks import (
    ID,
    PREFIX,
    TABLE,
    Record,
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
from skactive.campaign._values import preview, values_of

NAME = "Label Studio"
_CONTROL = "label"
_SHOWN = "row"  # the name of the first object tag, which the control refers to
# A project shows only the predictions of one version, by default the first that it was given.
_MODEL_VERSION = "skactive"
FLAT_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_NOT_DATA = {"id", "history", *FLAT_KEYS}
_ANSWER_KEYS = ("choices", "taxonomy", "number", "rating")
_REGION_KEYS = {"start", "x", "points", "rle", "sequence", "ranges"}
_MAX_TEXTS = 3  # more columns are shown as a table
_VARIABLE = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_IMAGE = re.compile(r"data:image/.*|[^\n]*\.(bmp|gif|jpe?g|png|svg|webp)(\?\S*)?", re.IGNORECASE)
_URL = re.compile(r"(https?|s3|gs|azure-blob)://|data:|/data/(upload|local-files)/")


def tasks(table: Table) -> Iterator[dict[str, Any]]:
    """A task for each row of a batch. A suggestion is a prediction, and never an annotation."""
    question, (images, texts, others) = table.question, _layout(table)
    assert question is not None
    scores = question.scores() if question.suggests else repeat(None)
    for (id_, cells, suggestion), score in zip(batch_rows(table), scores, strict=False):
        data: dict[str, Any] = {ID: id_}
        data |= {name: as_text(cells[name]) for name in texts}  # a Text tag refuses null
        data |= {key: _image_url(as_text(cells[name])) for name, key in images.items()}
        if others:
            data[TABLE] = {name: as_text(cells[name]) for name in others}
        if suggestion is None:
            yield {"data": data}
            continue
        if question.kind == "number":
            kind, value = "number", suggestion
        else:
            kind, value = "choices", list(map(str, values_of(suggestion)))
        result = {"from_name": _CONTROL, "to_name": _SHOWN, "type": kind, "value": {kind: value}}
        prediction: dict[str, Any] = {
            "model_version": _MODEL_VERSION,
            "result": [result] if value != [] else [],
        }
        prediction |= {} if score is None else {"score": score}
        yield {"data": data, "predictions": [prediction]}


def config(table: Table) -> bytes:
    """The labelling config that shows these tasks, and asks for their label."""
    view, (images, texts, others) = Element("View"), _layout(table)
    tags = [("Image", key) for key in images.values()]
    tags += [("Text", x) for x in texts if x not in images]
    tags += [("Table", TABLE)] * bool(others)
    for number, (tag, key) in enumerate(tags or [("Text", ID)], start=1):
        if tag == "Text" and len(tags) > 1:
            SubElement(view, "Header", value=key, size="5")
        SubElement(view, tag, name=_SHOWN if number == 1 else f"{_SHOWN}_{number}", value=f"${key}")
    kind, control = table.question and table.question.kind, {"name": _CONTROL, "toName": _SHOWN}
    if kind == "number":
        SubElement(view, "Number", control, required="true")
    else:
        options = {"choice": "multiple"} if kind == "tags" else {"required": "true"}
        choices = SubElement(view, "Choices", control | options)
        for name in map(printable, table.choices):
            # In a value, "$5" would stand for a key of the task, so an invisible mark parts them.
            shown = name.replace("$", "$\u2060")
            SubElement(
                choices, "Choice", {"value": shown} | ({"alias": name} if "$" in name else {})
            )
        if not table.choices:
            choices.append(Comment(' Add a line such as <Choice value="bug"/> for each class. '))
    indent(view)
    return tostring(view, encoding="utf-8") + b"\n"


def _layout(table: Table) -> tuple[dict[str, str], list[str], list[str]]:
    """The columns of images with their keys, those with a key of their own, and the rest."""
    rows = [cells for _, cells, _ in batch_rows(table)]
    names = list(rows[0]) if rows else []
    filled = {name: [as_text(row[name]) for row in rows if row[name]] for name in names}
    pictured = [x for x in names if filled[x] and all(map(_IMAGE.fullmatch, filled[x]))]
    images = {name: f"{PREFIX}image_{number}" for number, name in enumerate(pictured, start=1)}
    texts = [name for name in names if name in images or len(names) <= _MAX_TEXTS]
    texts = [x for x in texts if _VARIABLE.fullmatch(x) and not x.startswith(PREFIX)]
    texts = [name for name in texts if name.lower() not in _NOT_DATA]
    return images, texts, [name for name in names if name not in texts]


def _image_url(path: str) -> str:
    if not path or _URL.match(path):
        return path
    return "/data/local-files/?d=" + quote(path.replace("\\", "/").lstrip("/"), errors="replace")


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict)


def is_flat(record: dict[str, Any]) -> bool:
    return "annotator" in record and "annotation_id" in record


def read_tasks(file: SheetFile, records: list[Record]) -> Sheet:
    """The JSON export, or a file of tasks."""
    entries, results, has_more = [], [], False
    for where, task in records:
        data = task.get("data")
        if not isinstance(data, dict):
            raise record_error(file, where, "it has no 'data', as the other tasks do. Remove it.")
        annotations = []
        for each in _objects(file, where, task.get("annotations", task.get("completions"))):
            is_skip = each.get("was_cancelled") or each.get("skipped")
            # "Create Annotations From Predictions" makes these, and nobody has opened them.
            if not is_skip and each.get("parent_prediction") and each.get("lead_time") is None:
                continue
            time = _time(each.get("updated_at") or each.get("created_at"))
            name, is_truth = _name(each.get("completed_by")), each.get("ground_truth") is True
            annotations.append(Annotation(None if is_skip else (), name, time, is_truth))
            parts = [] if is_skip else _objects(file, where, each.get("result"))
            results.append((where, [(str(x.get("from_name")), x.get("value", x)) for x in parts]))
        others = shown_cells({key: data[key] for key in data if key != "id"})
        id_, number = as_id(data.get(ID, data.get("id"))), task_of(task)
        entries.append(Entry(where, id_, None, others, annotations=annotations, task=number))
        if isinstance(predictions := task.get("predictions"), list):  # or their ids
            versions = (x.get("model_version") for x in predictions if isinstance(x, dict))
            has_more |= any(version != _MODEL_VERSION for version in versions)
        has_more |= ID not in data or bool(task.get("drafts") or task.get("comment_count"))
    if all(entry.id is None for entry in entries):
        raise _no_id_error(file, "Label Studio's own 'id' only numbers the tasks")
    entries, has_other_controls = _with_values(file, entries, results)
    return Sheet(entries, has_more=has_more or has_other_controls, tool=NAME)


def read_flat(file: SheetFile, records: list[Record], *, is_table: bool) -> Sheet:
    """JSON-MIN, or with `is_table`, the rows of a CSV or TSV export."""
    has_own_ids = any(ID in record for _, record in records)
    if not has_own_ids and not is_table:
        raise _no_id_error(file, "JSON-MIN puts the task's number in 'id'. Export as JSON")
    entries, results = [], []
    for where, record in records:
        controls = [_CONTROL] if is_table else _flat_controls(record)
        data = {key: record[key] for key in record if key not in (*_NOT_DATA, *controls)}
        annotations = []
        if not is_blank(record.get("annotation_id")):
            name, time = _name(record.get("annotator")), _time(record.get("updated_at"))
            is_unopened = is_blank(record.get("lead_time", 0))
            annotations.append(Annotation((), name, time, may_be_copied=is_unopened))
            parts = ((name, _flat_results(record.get(name), is_table)) for name in controls)
            results.append((where, [(name, value) for name, found in parts for value in found]))
        elif is_table and not is_blank(record.get(_CONTROL)):  # someone typed it in the export
            annotations.append(Annotation(()))
            results.append((where, [(_CONTROL, {"choices": [record[_CONTROL]]})]))
        id_, number = as_id(record.get(ID if has_own_ids else "id")), task_of(record)
        others = shown_cells(data)
        entries.append(Entry(where, id_, None, others, annotations=annotations, task=number))
    entries, has_more = _with_values(file, entries, results)
    sheet = Sheet(join_tasks(entries), has_more=has_more, tool=NAME)
    return replace(sheet, ids_may_be_the_tools=not has_own_ids)


def _no_id_error(file: SheetFile, finding: str) -> ValueError:
    return ValueError(
        f"Nothing was imported from {file.name}: its tasks do not say which rows they are. "
        f"{finding}. Each task's data needs the row's id, as {ID!r} or 'id', as in the tasks that "
        "export_batch writes."
    )


def _objects(file: SheetFile, where: str, found: Any) -> list[dict[str, Any]]:
    if found is None or (isinstance(found, list) and all(isinstance(x, dict) for x in found)):
        return found or []
    finding = f"{str(found)[:40]} is not a list of annotations or results."
    raise record_error(file, where, f"{finding} Export the project again, as JSON.")


def _name(user: Any) -> str | None:
    """The email address if the export has it, or else the user's number."""
    name = (user.get("email") or user.get("id")) if isinstance(user, dict) else user
    return printable(clean(name)) or None


def _time(text: Any) -> float | None:
    with suppress(TypeError, ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None


def _flat_controls(record: dict[str, Any]) -> list[str]:
    """JSON-MIN lists the data's keys, then "id", then the controls, then its own keys."""
    keys = list(record)
    if _CONTROL in keys or "id" not in keys:
        return [_CONTROL]
    return [key for key in keys[keys.index("id") :] if key not in (*_NOT_DATA, ID)]


def _flat_results(cell: Any, is_table: bool) -> list[Any]:
    """A single choice is flattened to its name. Other values stay, and in a table are JSON."""
    if is_table and isinstance(cell, str) and re.match(r'\[?\{"', cell):
        with suppress(ValueError):
            cell = json.loads(cell)
    found = cell if isinstance(cell, list) else [] if is_blank(cell) else [cell]
    return [each if isinstance(each, dict) else {"choices": [each]} for each in found]


def _with_values(
    file: SheetFile, entries: list[Entry], results: list[tuple[str, list[tuple[str, Any]]]]
) -> tuple[list[Entry], bool]:
    """Fill in the annotations from their `results`, and say whether those hold anything else."""
    controls: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    note = None
    for number, (where, parts) in enumerate(results):
        for name, value in parts:
            keys = set(value) if isinstance(value, dict) else set()
            key = next((key for key in _ANSWER_KEYS if key in keys), None)
            if keys == {"text"}:
                note = note or where
            elif key is None or keys & _REGION_KEYS:
                raise regions_error(file, where, str(value)[:60])
            else:
                controls[name][number] += (
                    value[key] if isinstance(value[key], list) else [value[key]]
                )
    if note and not controls:
        raise regions_error(file, note, "free text")
    chosen = _choose_control(file, controls)
    names = _names_of_paths(file, [value for each in chosen.values() for value in each])
    values = (
        checked_values(file, where, (names.get(str(x), x) for x in chosen.get(number, ())))
        for number, (where, _) in enumerate(results)
    )

    def filled(annotation: Annotation) -> Annotation:
        own = next(values)
        return annotation if annotation.values is None else annotation._replace(values=own)

    entries = [replace(each, annotations=list(map(filled, each.annotations))) for each in entries]
    return entries, bool(note) or len(controls) > 1


def _choose_control(
    file: SheetFile, controls: dict[str, dict[int, list[Any]]]
) -> dict[int, list[Any]]:
    """The only control, the one that is named as ours, or the only one with a known class."""
    if len(controls) < 2:
        return next(iter(controls.values()), {})
    known = {fold(word) for word in file.known_words if isinstance(word, str)}
    with_classes = [
        answers
        for answers in controls.values()
        if any(isinstance(x, str) and fold(x) in known for each in answers.values() for x in each)
    ]
    chosen = controls.get(_CONTROL) or (with_classes[0] if len(with_classes) == 1 else {})
    # Classes that are never given beside the chosen control's may be its own, under an older name.
    if chosen and not any(chosen.keys().isdisjoint(each) for each in with_classes):
        return chosen
    raise ValueError(
        f"Nothing was imported from {file.name}: its annotations answer several questions, "
        f"{preview(controls)}, and a campaign takes one. In the file, replace that one's name, its "
        f"'from_name', with {_CONTROL!r}."
    )


def _names_of_paths(file: SheetFile, values: list[Any]) -> dict[str, Any]:
    """The class for each path in a taxonomy: the whole path if that is a class, or else its end."""
    known = set(map(fold, file.known_words))
    names: dict[str, Any] = {}
    paths: dict[str, list[Any]] = {}
    for path in (value for value in values if isinstance(value, list) and value):
        whole = (separator.join(map(str, path)) for separator in ("/", " / ", " > "))
        name = names[str(path)] = next((x for x in whole if fold(x) in known), path[-1])
        if (other := paths.setdefault(str(name), path)) != path:
            raise ValueError(
                f"Nothing was imported from {file.name}: {other} and {path} would both be the "
                f"class {name!r}. Name the classes by their paths, as in "
                f"new_classes=[{'/'.join(map(str, path))!r}, ...]."
            )
    return names
