"""The task that the flags ask for, and the names of its classes."""

import csv
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from skactive._cli._recipe import Recipe
from skactive._cli.files import DataFile
from skactive.campaign._cells import clean, fold

_TASKS = {"class": "classes", "tags": "tags", "number": "numbers", "find": "a class to find"}


def with_task(recipe: Recipe, flags: Namespace, file: DataFile, *, is_new: bool) -> Recipe:
    """The recipe with the task of the flags. That of a campaign which exists cannot change."""
    given = {"tags": flags.tags, "number": flags.numbers, "find": flags.find}
    asked = [task for task, value in given.items() if value is not None]
    if len(asked) + (flags.classes is not None and asked != ["find"]) > 1:
        raise ValueError("Pass only one of --classes, --tags, --numbers and --find.")
    if flags.classes is not None and not asked:
        asked = ["find" if recipe.task == "find" else "class"]
    if flags.find is not None and not clean(flags.find):
        raise ValueError("--find needs the name of a class, such as --find relevant.")
    if not is_new:
        if asked not in ([], [recipe.task]) or fold(flags.find or recipe.find) != fold(recipe.find):
            has = f"finding {recipe.find!r}" if recipe.find else _TASKS[recipe.task]
            raise ValueError(
                f"This campaign is for {has}, which cannot change. Leave out the flag that asks "
                f"for {_TASKS[asked[0]]}, or start another campaign with --campaign FILE."
            )
        return recipe
    names = named_classes(flags)
    if file.kind == "references" and not asked:
        return replace(recipe, task="find", find="include")
    if asked == ["tags"] and len(names) < 2:
        raise ValueError("--tags needs two names or more. For one, pass --classes yes,no.")
    if asked == ["class"] and len(names) == 1:
        _check_is_one_name(names[0], file)
    find = flags.find and spelled_as(names, clean(flags.find))
    return replace(recipe, task=next(iter(asked), "class"), find=find)


def _check_is_one_name(name: str, file: DataFile) -> None:
    if fold(name) in map(fold, file.cells):
        raise ValueError(
            f"--classes takes the names of the classes, and {name!r} is a column. To start from "
            "the labels in it, pass it as --labels."
        )
    if ";" in name or "|" in name:
        raise ValueError(f"--classes has only one name, {name!r}. Separate names with commas.")


def named_classes(flags: Namespace) -> list[str]:
    """The names in --classes or --tags."""
    flag, text = ("--classes", flags.classes) if flags.tags is None else ("--tags", flags.tags)
    if text is None:
        return []
    names = split_names(text)
    if len(names) == 1 and (path := Path(text).expanduser()).is_file():
        try:
            names = [*filter(None, map(clean, path.read_text("utf-8-sig").splitlines()))]
        except UnicodeDecodeError:
            raise ValueError(f"{path}, in {flag}, is not in UTF-8. Save it as UTF-8.") from None
    elif len(names) == 1 and Path(text).suffix.lower() in (".txt", ".csv"):
        raise FileNotFoundError(f"There is no file {text}, which {flag} names. Check its name.")
    if not names:
        raise ValueError(f"{flag} has no names. Pass a,b,c or a file with a name on each line.")
    return list({fold(name): name for name in reversed(names)}.values())[::-1]


def split_names(text: str) -> list[str]:
    """The parts of `a, b, c`. One that holds a comma stands in quotation marks."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name for row in rows for name in map(clean, row) if name]


def spelled_as(known: list[str], name: str) -> str:
    """The known name that differs at most in letter case, or else `name`."""
    return name if name in known else next((x for x in known if fold(x) == fold(name)), name)
