"""What the commands print. The library's remedies name arguments, and here they name flags."""

import re
import shlex
import sys
from collections.abc import Callable
from typing import Any

from skactive.campaign._cells import printable


def _new_class(found: re.Match[str]) -> str:
    return f"pass --classes {shlex.quote(found[2])}"


# In order: each pattern sees the result of those before it.
_REMEDIES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # The data has changed.
    (r"X is not this campaign's data", "This is not the campaign's data"),
    (
        r"Pass the same X; a pool .* pass accept_changes=True\.",
        "Restore the file, or start another campaign with --campaign FILE. If each of those ids "
        "is still the same item, pass --accept-changes.",
    ),
    (
        r"Pass the same X and ids\.|Open it with a pool that has all of its rows.*",
        "Put those rows back, or start another campaign with --campaign FILE.",
    ),
    (r"display is in another order", "The rows are in another order"),
    (r"Pass it in the order of X\.", "Restore their order."),
    (r"The campaign uses rows that this pool lacks", "The campaign uses rows that the data lacks"),
    (
        r"Call campaign\.(withdraw|skip)\(.*? as one with an imputer does\.",
        "If it is an image, repair the file, or pass --skip-unreadable.",
    ),
    # Importing.
    (
        r"(?s)(is not one of the classes.*pass new_classes=.*)",
        r"\1\nTo accept every new class that is not like a typo, pass --new-classes.",
    ),
    (r"""pass new_classes=\[(['"])(.*?)\1\]""", _new_class),
    (r"name it in new_classes=\[\.\.\.\]", "name it in --classes"),
    (r"add it to the campaign's `tags`", "add it with --tags"),
    (r"Pass decimal=',' or decimal='\.'", "Pass --decimal , or --decimal '.'"),
    (r"encoding='(\w+)'|(?<=pass )the right encoding", lambda x: f"--encoding {x[1] or 'NAME'}"),
    (r"To change those, use teach", "To change those, use the history in `skactive label`"),
    (r"teach its id again", "use the history in `skactive label`"),
    (r"new_classes=\[(.*?), \.\.\.\]", r"--classes \1"),
    (r"export_batch", "`skactive export --batch`"),
    (r"open the Campaign with tags=\[\.\.\.\]", "start a campaign with --tags"),
    (r"import_labels would", "`skactive import` would"),
    # The audit, and what rests on it.
    (
        r"Open the Campaign with audit_size=(\d+), and label the rows from query\(audit=True\)",
        r"Label with `skactive label DATA --audit \1`",
    ),
    (r"Open the Campaign with the pool as it was, or with", "Restore the data, or pass"),
    (r"Open the Campaign with audit_size=(\d+)", r"Pass --audit \1"),
    (r"audit_size=(\d+)", r"--audit \1"),
    (r"with audit_size", "with --audit N"),
    (r",? from query\((audit=True)?\)", " with `skactive label`"),
    (
        r"Accepting predictions needs a classifier, .*",
        "--max-error is for classes and tags. For numbers, `skactive status` has the error's size.",
    ),
    (r"Label an audit of about ([\d,]+)", r"Label an audit of about \1, with --audit N"),
    (r"max_error=([\d.]+)", r"--max-error \1"),
    (r"\bmax_error\b", "--max-error"),
    # Batches and labellers.
    (r"(Open the Campaign with|Pass) consensus=True", "Pass --consensus"),
    (r"open the Campaign with consensus=True", "pass --consensus"),
    (r"Campaign\(\.\.\., trusted=\[name\]\)", "--trusted NAME"),
    (r"again='suspect'", "--suspects"),
    (r"Leave out `audit`", "Leave out --audit-rows"),
    (r"or release them", "or pass --release"),
    (r"labeler='(.*?)'", r"--labeler \1"),
    (r"\b(accept_changes|verbatim|again)=True", lambda x: "--" + x[1].replace("_", "-")),
    (r"`(labeler|suggest|again|trusted|tags)`", r"--\1"),
    (r"^(budget|target|labeler) ", r"--\1 "),
]


def in_flags(text: str) -> str:
    """One of the library's messages, for someone at the command line."""
    for pattern, replacement in _REMEDIES:
        text = re.sub(pattern, replacement, text)
    return text


def say(text: Any) -> None:
    """Print at once, as the server may block next, and whatever the terminal's encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def complain(error: BaseException) -> None:
    text = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}."
    lines = [f"skactive: {in_flags(text)}", *getattr(error, "__notes__", ())]
    print(printable("\n".join(lines)), file=sys.stderr)


def show_warning(message: Any, *where: Any, **more: Any) -> None:
    """In place of `warnings.showwarning`, which quotes a line of source."""
    print(printable(f"Caution: {in_flags(str(message))}"), file=sys.stderr)


def command(*words: Any) -> str:
    """A command to copy."""
    return shlex.join(["skactive", *map(str, words)])
