"""The `skactive` command. Only its sub-commands need the extra `label`, so they load late."""

import os
import sys
import warnings
from argparse import Namespace
from importlib.util import find_spec

from skactive._checks import require
from skactive._cli._messages import complain, show_warning
from skactive._cli._parser import parse

_READERS = ("pandas", "pyarrow", "openpyxl", "charset_normalizer", "rispy", "PIL")
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Run a command. If it fails, say why on standard error and raise SystemExit."""
    flags = parse(arguments)
    if flags.command is None:
        from skactive._cli._demo import run_demo

        run_demo(flags.demo_labels, flags.demo_splits)
        return
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            warnings.filterwarnings("ignore", module="sklearn")  # the user did not choose the model
            _run(flags)
    except BrokenPipeError:  # as in `skactive status DATA | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        raise SystemExit(1) from None
    except (ValueError, OSError, ImportError, MemoryError) as error:
        complain(error)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


def _run(flags: Namespace) -> None:
    for module in _READERS:
        if find_spec(module) is None:
            require(module, extra="label", needed_by=f"`skactive {flags.command}`")
    from skactive._cli._commands import COMMANDS

    COMMANDS[flags.command](flags)
