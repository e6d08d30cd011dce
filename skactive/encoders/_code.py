"""What a function's bytecode tells: the variables that it reads, and those it only writes to."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parent.parent),
    "<frozen",
)
_MUTATORS = {"add", "append", "extend", "update"}
_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF"}
_STORES = {"STORE_ATTR", "STORE_SUBSCR"}


def is_library_file(filename: str) -> bool:
    """Whether code is installed, so that its name and version say what it does."""
    return filename.startswith(_LIBRARY_FOLDERS)


def is_library_class(cls: type) -> bool:
    filename = getattr(sys.modules.get(cls.__module__), "__file__", None)
    is_built_in = cls.__module__ in sys.builtin_module_names
    return cls.__module__ != "__main__" and (is_built_in or is_library_file(filename or ""))


@lru_cache(maxsize=1024)
def variables(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and closure variables that `code` reads, and those that it only changes.

    The second are counters and logs, as in `calls += 1`, `calls["n"] += 1` or `seen.extend(X)`.
    """
    steps = list(_instructions(code))
    assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    assigned |= {step.argval for step in steps if step.opname == "STORE_DEREF"} & {
        *code.co_freevars
    }
    # In the source, `calls["n"]` and `seen.extend` start where the variable's name does.
    stores = {_start(step) for step in steps if step.opname in _STORES} - {None}
    calls = {_start(step) for step in steps if _is_mutator(step)} - {None}
    loads = [step for step in steps if step.opname in _LOADS]
    # A whole line is a change, as in `calls[text] = calls.get(text, 0) + 1`.
    stored = {(step.argval, _line(step)) for step in loads if _start(step) in stores}
    others = [step for step in loads if (step.argval, _line(step)) not in stored]
    read = {step.argval for step in others if _start(step) not in calls} - assigned
    return frozenset(read), frozenset({step.argval for step in loads} - read)


@lru_cache(maxsize=1024)
def written_attributes(code: CodeType) -> frozenset[str]:
    """The names of the attributes that `code` assigns or appends to, on any object."""
    steps = list(_instructions(code))
    names = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    for step, following in pairwise(steps):
        if step.opname == "LOAD_ATTR" and _is_mutator(following):
            names.add(step.argval)
    return frozenset(names)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_mutator(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _MUTATORS


def _line(step: dis.Instruction) -> int | None:
    return step.positions.lineno if step.positions else None


def _start(step: dis.Instruction) -> tuple[int | None, int] | None:
    where = step.positions
    return None if where is None or where.col_offset is None else (where.lineno, where.col_offset)
