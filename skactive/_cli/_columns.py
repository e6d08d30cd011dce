"""The part that each column plays: from the flags, and where they are silent, from its cells."""

import re
import shlex
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

from skactive._cli._features import date_format_of, spread_sample
from skactive._cli._recipe import Recipe
from skactive._cli._task import named_classes, split_names
from skactive._cli.files import DataFile
from skactive._cli.files.numbers import is_number
from skactive.campaign._cells import fold
from skactive.campaign._values import preview

MISSING_LABELS = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_LIKE_LABELS = re.compile(
    r"(.*[\W_])?(labels?|target|guess(es)?|predictions?|predicted|suggestion)([\W_].*|\d+)?"
    r"|y|class(es)?|category|tags?|intent|sentiment|outcome|gold|(ground.)?truth|annotations?"
    r"|answer|decision|included?|relevant"
)
_FEATURE_TYPES = ("number", "date", "category", "text")
_PLAIN_NUMBER = r"(0|-?[1-9][0-9]{0,14})(\.0)?"  # as a spreadsheet or pandas saves a whole number
_SAMPLED = 2_000
_NAMED = 30


def columns_in_flags(flags: Namespace) -> list[str]:
    lists = (flags.text, flags.features, flags.ignore, flags.show)
    names = [name for text in lists if text and text != "all" for name in split_names(text)]
    return [*names, *filter(None, (flags.id, flags.labels, flags.guesses, flags.confidence))]


def with_columns(recipe: Recipe, flags: Namespace, file: DataFile, notes: list[str]) -> Recipe:
    """The recipe with the columns that the flags name. A new one gets the rest from the file."""
    is_new = not recipe.mode
    if file.kind == "images":
        return _for_images(recipe, flags, file, notes)
    if recipe.mode == "images":
        raise ValueError("This campaign is for images. Start another with --campaign FILE.")
    roles: dict[str, Any] = {}
    for role in ("labels", "guesses", "confidence"):
        if (name := getattr(flags, role)) is not None:
            roles[role] = file.column(name, f"--{role}") if name else None
    for role in ("ignore", "show"):
        if (text := getattr(flags, role)) is not None:
            roles[role] = _listed(file, text, f"--{role}")
    recipe = replace(recipe, **roles)
    recipe = _with_id(recipe, flags.id and file.column(flags.id, "--id"), file, notes)
    if is_new and flags.labels is None:
        recipe = _with_partial_labels(recipe, file, notes)
    if is_new:
        recipe = replace(recipe, of_classes=_holding_classes(recipe, file, named_classes(flags)))
    inputs = _inputs(recipe, flags, file, notes)
    if flags.text and not is_new and inputs != recipe.inputs and not flags.accept_changes:
        raise ValueError(
            f"This campaign learns from {preview(recipe.inputs)}, not from {preview(inputs)}. "
            "Leave out --text, or start another campaign with --campaign FILE. To keep the labels "
            "and switch, pass --accept-changes."
        )
    if flags.command == "label" and recipe.labels is None:
        used = {*_with_roles(recipe), *inputs, *recipe.show}
        notes += [_note_on_labels(x) for x in _like_labels(recipe, file) if x not in used]
    is_text = set(inputs.values()) == {"text"} and not flags.features
    keeps_mode = not (is_new or flags.text or flags.features)
    mode = recipe.mode if keeps_mode else "text" if is_text else "table"
    return _checked(replace(recipe, mode=mode, inputs=inputs))


def visible_columns(recipe: Recipe, file: DataFile) -> list[str]:
    """Those that a labeller or an export may get, which hold no label and no guess."""
    hidden = {*_with_roles(recipe), recipe.id, *_like_labels(recipe, file)}
    wanted = {*recipe.inputs, *recipe.show}
    return [x for x in file.cells if x in wanted or x not in hidden]


def _for_images(recipe: Recipe, flags: Namespace, file: DataFile, notes: list[str]) -> Recipe:
    for flag in ("text", "features", "id", "guesses", "confidence", "ignore", "show"):
        if getattr(flags, flag) is not None:
            raise ValueError(f"A folder of images has no columns. Leave out --{flag}.")
    if recipe.mode not in ("", "images"):
        raise ValueError("This campaign is not for images. Start another with --campaign FILE.")
    if flags.labels is not None:
        if fold(flags.labels) not in ("folder", ""):
            raise ValueError("The labels of images are their sub-folders. Pass --labels folder.")
        recipe = replace(recipe, labels="folder" if flags.labels else None)
    elif not recipe.mode and file.cells["folder"].nunique() > 1:
        notes.append("If the sub-folders are classes, pass --labels folder to start from them.")
    return replace(recipe, mode="images", id="file", ids_are_numbers=False)


def _listed(file: DataFile, text: str, flag: str) -> list[str]:
    names = [text] if text in file.cells else split_names(text)
    return list(dict.fromkeys(file.column(name, flag) for name in names))


def _named(file: DataFile, name: str) -> str | None:
    return next((column for column in file.cells if fold(column) == name), None)


def _with_roles(recipe: Recipe) -> list[str]:
    return [*filter(None, (recipe.labels, recipe.guesses, recipe.confidence)), *recipe.ignore]


def _with_id(recipe: Recipe, column: str | None, file: DataFile, notes: list[str]) -> Recipe:
    if recipe.mode:
        if column not in (None, recipe.id):
            has = "their position" if recipe.id is None else f"the column {recipe.id!r}"
            raise ValueError(
                f"This campaign knows its rows by {has}, which cannot change. Leave out --id, or "
                "start another campaign with --campaign FILE."
            )
        return recipe
    if column is None and (found := _named(file, "id")) and found not in recipe.ignore:
        if file.cells[found].notna().all() and file.cells[found].is_unique:
            column = found
        else:
            notes.append(f"The column {found!r} has gaps or repeats, so rows go by their position.")
    are_numbers = column is None or are_plain_numbers(file.cells[column]).all()
    return replace(recipe, id=column, ids_are_numbers=bool(are_numbers))


def are_plain_numbers(cells: pd.Series) -> pd.Series:
    return cells.astype("string[pyarrow]").str.fullmatch(_PLAIN_NUMBER).fillna(False)


def _with_partial_labels(recipe: Recipe, file: DataFile, notes: list[str]) -> Recipe:
    column = _named(file, "label")
    if column is None or column in (*_with_roles(recipe), *recipe.show):
        return recipe
    is_empty = file.cells[column].isna() | file.cells[column].isin(MISSING_LABELS)
    if not is_empty.any():
        return recipe
    if not is_empty.all():
        notes.append(
            f"The column {column!r} is partly filled, so it is taken as labels that you hold. If "
            f"it is not, delete the campaign, and start again with --ignore {column}."
        )
    return replace(recipe, labels=column)


def _inputs(recipe: Recipe, flags: Namespace, file: DataFile, notes: list[str]) -> dict[str, str]:
    """The columns that the model learns from, with their types."""
    taken = _with_roles(recipe)
    if flags.text is not None and flags.features is not None:
        raise ValueError("Pass either --text or --features. A table's features may include texts.")
    if recipe.mode and flags.text is None and flags.features is None:
        return {name: kind for name, kind in recipe.inputs.items() if name not in taken}
    if flags.text is not None:
        inputs = dict.fromkeys(_listed(file, flags.text, "--text"), "text")
    elif flags.features not in (None, "all"):
        names = _listed(file, flags.features, "--features")
        types = {name: recipe.inputs.get(name) or _type_of(file, name) for name in names}
        inputs = {x: kind if kind in _FEATURE_TYPES else "category" for x, kind in types.items()}
    else:
        inputs = _found_inputs(recipe, flags, file, notes)
    return inputs


def _found_inputs(
    recipe: Recipe, flags: Namespace, file: DataFile, notes: list[str]
) -> dict[str, str]:
    taken = {*_with_roles(recipe), recipe.id, *_like_labels(recipe, file)}
    free = [name for name in file.cells if name not in taken and fold(name) != "id"]
    if flags.features is None:
        by_name = {fold(name): name for name in free}
        if "text" in by_name:
            return {by_name["text"]: "text"}
        if file.kind == "references" or {"title", "abstract"} <= by_name.keys():
            return {by_name[name]: "text" for name in ("title", "abstract") if name in by_name}
    types = {name: _type_of(file, name) for name in free}
    # Reading these as numbers fails with the row of the stray cell.
    types |= {x: "number" for x in free if types[x] != "number" and _is_nearly_numbers(file, x)}
    usable = {name: kind for name, kind in types.items() if kind != "empty"}
    texts = [name for name, kind in usable.items() if kind == "text"]
    if flags.features is None:
        if len(texts) > 1:
            raise ValueError(
                f"{file.path.name} has several columns of text: {preview(texts, _NAMED)}. Choose "
                "with --text COLUMN, join some with --text A,B or pass --features all."
            )
        if len(usable) == 1 and {*usable.values()} <= {"category", "name"}:
            return dict.fromkeys(usable, "text")
        if texts:
            if others := [name for name in usable if name not in texts]:
                notes.append(f"To learn from {preview(others)} as well, pass --features all.")
            return dict.fromkeys(texts, "text")
    if names := [name for name, kind in usable.items() if kind == "name"]:
        notes.append(
            f"Not used, as hardly any two rows are alike: {preview(names)}. If that is the text "
            "to label, pass --text COLUMN."
        )
    return {name: kind for name, kind in usable.items() if kind != "name"}


def _like_labels(recipe: Recipe, file: DataFile) -> list[str]:
    return [x for x in file.cells if x == recipe.of_classes or _LIKE_LABELS.fullmatch(fold(x))]


def _holding_classes(recipe: Recipe, file: DataFile, classes: list[str]) -> str | None:
    """The one column whose cells are the classes. Several mean words such as yes and no."""
    known, taken = set(map(fold, classes)), {*_with_roles(recipe), *_like_labels(recipe, file)}
    free = [name for name in file.cells if known and name not in taken]
    cells = {name: spread_sample(file.cells[name], _SAMPLED).dropna() for name in free}
    found = [name for name, some in cells.items() if some.map(fold).isin(known).mean() > 0.5]
    return found[0] if len(found) == 1 else None


def _note_on_labels(column: str) -> str:
    return (
        f"The column {column!r} looks like labels, and is not used. To start from them, pass "
        f"--labels {shlex.quote(column)}, or --guesses if they are a machine's. If it is a "
        "feature, list it in --features."
    )


def _type_of(file: DataFile, column: str) -> str:
    """A type of feature, "empty", or "name" for short values that are nearly all different."""
    cells = spread_sample(file.cells[column].dropna(), _SAMPLED)
    if cells.empty:
        return "empty"
    try:
        if file.numbers(column) is not None:
            return "number"
    except ValueError:  # the decimal mark is in doubt, which is reported if the column is used
        return "number"
    if date_format_of(cells) is not None:
        return "date"
    # In a script with no spaces, two characters are about a word.
    words = cells.str.count(r"\s+") + 1 + cells.str.count("[\u0e00-\u0eff\u3040-\u9fff]") / 2
    distinct = cells.nunique()
    if words.mean() >= 3 and distinct > min(len(cells) / 2, 50):
        return "text"
    return "name" if distinct > max(0.9 * len(cells), 20) else "category"


def _is_nearly_numbers(file: DataFile, column: str) -> bool:
    distinct = spread_sample(file.cells[column].dropna(), _SAMPLED).unique()[:100]
    return len(distinct) > 10 and sum(map(is_number, distinct)) >= 0.9 * len(distinct)


def _checked(recipe: Recipe) -> Recipe:
    if not recipe.inputs:
        raise ValueError("No column is left to learn from. Name one with --text or --features.")
    roles = {"labels": recipe.labels, "guesses": recipe.guesses, "confidence": recipe.confidence}
    for role, column in roles.items():
        others = [name for other, name in roles.items() if other != role]
        if column is not None and column in (*recipe.inputs, *recipe.show, *others, recipe.id):
            raise ValueError(
                f"The column {column!r} holds the {role}, so it can have no other part, and is "
                f"never shown. Leave it out of the other flags, or pass --{role} ''."
            )
    if recipe.confidence and not recipe.guesses:
        raise ValueError("--confidence says how sure each guess is. Pass --guesses COLUMN too.")
    if recipe.guesses and recipe.task != "class":
        raise ValueError(
            "--guesses cannot go with --tags, --numbers or --find. To learn from that column all "
            "the same, list it in --features."
        )
    return replace(recipe, labels=None) if recipe.labels in recipe.ignore else recipe
