"""A campaign's rows and labels, to and from the JSON that the browser sees.

Ids and classes travel as text, since JavaScript would round a long integer.
"""

import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from skactive.encoders._pixels import read_image

_MOST_CHARACTERS = 100_000  # of one cell
_MOST_PIXELS_IN_PNG = 512**2


@dataclass(frozen=True)
class Rows:
    """The rows of a campaign, as far as `columns` shows them."""

    campaign: Any
    columns: Any

    def show(self, ids: Collection[Any]) -> list[Any]:
        return self.campaign.show(ids, columns=self.columns)

    def as_json(self, ids: Collection[Any], suggestions: Mapping[Any, Any]) -> list[dict[str, Any]]:
        return [
            {
                "key": json.dumps(row.id),
                "id": str(row.id),
                "check": check_of(row),
                "cells": [[name, _cell_text(value)] for name, value in row.cells.items()],
                "images": list(row.images),
                "isAudit": row.is_audit,
                "now": state_of(row),
                "suggestion": _suggestion_as_json(suggestions.get(row.id)),
            }
            for row in self.show(ids)
        ]

    def image(self, id_: Any, column: str, size: int) -> tuple[bytes, str]:
        """A picture and its media type. It is drawn anew, so no other kind of file can get out."""
        source = self.show([id_])[0].images.get(column)
        if source is None or (isinstance(source, Path) and not source.expanduser().is_file()):
            raise ValueError(f"The row {id_!r} has no image in {column!r}, or its file is gone.")
        image, content = read_image(source, 0), io.BytesIO()
        image.thumbnail((size, size))
        kind = "png" if image.width * image.height <= _MOST_PIXELS_IN_PNG else "jpeg"
        image.save(content, kind, quality=92)
        return content.getvalue(), f"image/{kind}"


def id_of(key: str) -> Any:
    return json.loads(key)


def check_of(row: Any) -> str:
    """A hash of what the row shows, so that an answer that was kept cannot land on other data."""
    return blake2b(json.dumps([row.id, row.cells]).encode(), digest_size=8).hexdigest()


def state_of(row: Any) -> dict[str, Any]:
    return {"label": label_as_json(row.label), "isSkipped": row.state == "skipped"}


def label_as_json(label: Any) -> Any:
    if isinstance(label, list):
        return list(map(label_as_json, label))
    return None if label is None else str(label)


def label_from_json(sent: Any, task: Any) -> Any:
    if isinstance(sent, list) != (task.kind in ("tags", "outputs")):
        raise ValueError(f"{sent!r} is not a label of this campaign. Reload the page.")
    classes = {str(name): name for name in task.classes}

    def value(text: str) -> Any:
        if task.kind != "class" and not classes:
            return float(text)
        if text not in classes:
            raise ValueError(f"{text!r} is not one of the classes. Add it first.")
        return classes[text]

    return list(map(value, sent)) if isinstance(sent, list) else value(sent)


def _suggestion_as_json(suggestion: Any) -> dict[str, Any] | None:
    if suggestion is None:
        return None
    likeliest = [[str(name), chance] for name, chance in suggestion.likeliest.items()]
    return {"label": label_as_json(suggestion.label), "likeliest": likeliest}


def _cell_text(value: Any) -> str:
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    if (rest := len(text) - _MOST_CHARACTERS) > 0:
        return f"{text[:_MOST_CHARACTERS]} [and {rest:,} more characters]"
    return text
