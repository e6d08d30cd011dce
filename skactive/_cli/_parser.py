"""The commands and their flags. One that is not given is None, and the campaign keeps its own."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skactive import __version__

_COMMANDS = {
    "label": "label rows in a browser, or go on doing so",
    "status": "show the progress, the quality and the next step",
    "export": "write the labels, predictions, a batch, a report or the model",
    "import": "store the labels in a sheet, or in an export of Label Studio or doccano",
    "predict": "predict every row of the data, or of a new file",
}


def parse(arguments: list[str] | None) -> Namespace:
    """The flags. Those that the command does not take are there too, as None."""
    parser = ArgumentParser(
        prog="skactive",
        description="From a file to a trained model, with few labels. Start with `skactive label "
        "FILE`. With no command, it runs a demo that learns digits from no labels.",
    )
    parser.add_argument("--version", action="version", version=f"skactive {__version__}")
    demo = parser.add_argument_group("the demo").add_argument
    count: dict[str, Any] = {"type": int, "metavar": "N"}
    demo("--labels", dest="demo_labels", default=120, help="labels to spend (default 120)", **count)
    demo("--splits", dest="demo_splits", default=3, help="splits to average (default 3)", **count)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    own = {
        name: commands.add_parser(name, help=text, description=f"{text.capitalize()}.")
        for name, text in _COMMANDS.items()
    }
    for name, each in own.items():
        each.add_argument(
            "data", type=_path, metavar="DATA", help="a data file, a folder of images or a campaign"
        )
        _OWN_FLAGS[name](each)
        _add_shared(each, starts=name == "label")
    parser.set_defaults(**dict.fromkeys(vars(own["label"].parse_args(["."]))))
    flags, extra = parser.parse_known_args(arguments)
    if extra:
        hint = "" if extra[0].startswith("-") else ". Put a value that has spaces in quotes"
        own.get(flags.command, parser).error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    if not 10 <= flags.demo_labels <= 1000 or flags.demo_splits < 1:
        parser.error("--labels must be from 10 to 1000, and --splits at least 1")
    return flags


def _add_shared(parser: ArgumentParser, *, starts: bool) -> None:
    add = parser.add_argument_group("the campaign").add_argument
    add("--campaign", type=_path, metavar="FILE", help="by default NAME.skactive.db, beside DATA")
    add("--audit", type=_count(0), metavar="N", help="random rows on which to measure the model")
    add("--encoder", metavar="NAME", help="tfidf, pixels, pretrained, or a model's name or folder")
    _switch(add, "--consensus", "pool the answers of several labellers")
    add("--trusted", metavar="NAMES", help="with --consensus: those whose answer settles a row")
    _switch(add, "--accept-changes", "rows have been edited, but each is still the same item")
    _switch(add, "--skip-unreadable", "read every image, and skip those that are damaged")
    _switch(add, "--release", "free the rows that are out in batches, and those that were skipped")
    title = "reading the file, if it is ambiguous" if starts else "reading the last file named"
    add = parser.add_argument_group(title).add_argument
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1251")
    add("--separator", metavar="MARK", help="between the cells of a CSV file")
    add("--header", type=_count(0), metavar="N", help="the row of column names, or 0 for none")
    add("--sheet", metavar="NAME", help="of a workbook")
    add(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: a point or a comma"
    )


def _add_names(group: Any) -> None:
    names = "as a,b,c or a file with a name on each line"
    _switch(
        group.add_argument, "--new-classes", "accept new classes among the labels, but no typos"
    )
    group.add_argument("--classes", metavar="NAMES", help=f"one class for each row, {names}")
    group.add_argument("--tags", metavar="NAMES", help=f"any number of tags for each row, {names}")


def _add_label(parser: ArgumentParser) -> None:
    task = parser.add_argument_group("the task, by default classes that you name on the way")
    _add_names(task)
    task.add_argument("--remove-classes", metavar="NAMES", help="forget classes that no row has")
    _switch(task.add_argument, "--numbers", "a number for each row")
    task.add_argument("--find", metavar="CLASS", help="screening: find nearly all of one class")
    add = parser.add_argument_group("the columns; separate several with commas").add_argument
    add("--text", metavar="COLUMN", help="the text to learn from; several are joined")
    add("--features", metavar="COLUMNS", help="learn from a table: these columns, or all")
    add("--id", metavar="COLUMN", help="a lasting id, by default the column id, or the position")
    add("--labels", metavar="COLUMN", help="labels that you hold already; for images, folder")
    add("--guesses", metavar="COLUMN", help="a machine's guesses at the class")
    add("--confidence", metavar="COLUMN", help="numbers that are higher for surer guesses")
    add("--ignore", metavar="COLUMNS", help="keep these from the model, the page and the exports")
    add("--show", metavar="COLUMNS", help="show these too")
    add = parser.add_argument_group("the page").add_argument
    add("--labeler", metavar="NAME", help="who is labelling")
    add("--port", type=_count(0, 65_535), metavar="N", help="by default any that is free")
    _switch(add, "--no-browser", "only print the address")


def _add_status(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=_count(1), metavar="N", help="advise stopping at this many labels")
    add("--target", type=float, metavar="SCORE", help="advise stopping at this accuracy or RMSE")


def _add_export(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=_path,
        metavar="FILE",
        help=".csv or .xlsx for the labels, .html for a report, .pkl for the model; a batch may "
        "also be .json for Label Studio or .jsonl for doccano",
    )
    add = parser.add_argument
    _switch(add, "--predictions", "write predictions for the rows that have no label")
    add("--max-error", type=float, metavar="SHARE", help="accept predictions up to this error")
    _switch(add, "--overwrite", "replace a model file that is there already")
    add = parser.add_argument_group("a batch to label elsewhere").add_argument
    add("--batch", type=_count(1), metavar="N", help="hand out this many rows")
    add("--labeler", metavar="NAME", help="who gets them")
    _switch(add, "--suggest", "add the model's suggestions")
    _switch(add, "--audit-rows", "hand out rows of the audit")
    _switch(add, "--again", "with --consensus: rows that only others have answered")
    _switch(add, "--suspects", "the labels that are likeliest to be wrong")


def _add_import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=_path, nargs="?", metavar="FILE", help=".csv, .xlsx, .json, .jsonl or .zip")
    add("--labeler", metavar="NAME", help="who gave the labels")
    _add_names(parser)
    _switch(add, "--verbatim", "take 1.1 for the class 1.1, even if 1.10 is a class too")
    _switch(add, "--undo", "take back the last import")


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=_path, nargs="?", metavar="NEW_FILE", help="other rows, or other images")
    add("-o", "--output", type=_path, metavar="FILE", help="by default NAME.predictions.csv")
    _switch(add, "--overwrite", "replace a file that is there already")


_OWN_FLAGS: dict[str, Callable[[ArgumentParser], None]] = {
    "label": _add_label,
    "status": _add_status,
    "export": _add_export,
    "import": _add_import,
    "predict": _add_predict,
}


def _switch(add: Callable[..., Any], flag: str, text: str) -> None:
    add(flag, action="store_true", default=None, help=text)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count(least: int, most: float = float("inf")) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            limits = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
            raise ArgumentTypeError(f"needs a whole number {limits}, got {text!r}")
        return int(text)

    return whole_number
