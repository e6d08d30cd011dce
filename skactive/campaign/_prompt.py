"""Labelling by hand, through `print` and `input`, which terminals and notebooks both have."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from skactive.campaign._cells import (
    AmbiguousNumberError,
    CellError,
    cell_value,
    clean,
    fold,
    printable,
)
from skactive.campaign._exchange.sheet import Entry, Sheet
from skactive.campaign._matching import (
    ClassMatcher,
    LabelOptions,
    NewClassError,
    label_reader,
    starts_lists,
)
from skactive.campaign._project import Project, QueryOptions, again_hint
from skactive.campaign._showing import suggestions
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import NO_TAGS, Id, split_cell, to_cell

_COMMANDS = {"s": "skip", "u": "undo", "q": "quit"}
_LIST_ALL = "?"
_MOST_LISTED, _N_LIKELIEST = 12, 6  # of more classes than the first, only the second are listed


@dataclass
class Prompt:
    """One labelling session. Each answer is stored before the next row is shown."""

    project: Project
    options: QueryOptions
    columns: Any
    suggest: bool
    _queue: deque[Id] = field(default_factory=deque)
    _done: list[tuple[Id, bool]] = field(default_factory=list)  # the row, and if it got a label
    _likeliest: dict[Id, list[Any]] = field(default_factory=dict)

    def run(self, n: int | None) -> None:
        try:
            with suppress(EOFError, KeyboardInterrupt), _completing(self._completions):
                while (n is None or self._n_labeled < n) and self._refill_queue(n) and self._step():
                    pass
        finally:
            self.project.release(list(self._queue), skipped_too=False)
        print(f"\nSaved {self._n_labeled} label{'s' * (self._n_labeled != 1)}.")

    @property
    def _n_labeled(self) -> int:
        return sum(is_label for _, is_label in self._done)

    def _refill_queue(self, n: int | None) -> bool:
        if not self._queue:
            size = self.project.model.learner.batch_size
            size = size if n is None else min(size, n - self._n_labeled)
            self._queue += self.project.query(size, self.options, "prompt")
            self._rank_classes()
        if not self._queue:
            hint = again_hint(self.project.ledger(), self.options)
            print(f"\n{hint or 'No rows are left to hand out.'}")
        return bool(self._queue)

    def _rank_classes(self) -> None:
        """Once for each batch, with the model that picked it. It has learned any earlier answer."""
        ledger = self.project.ledger()
        new = [id_ for id_ in self._queue if id_ not in ledger.latest]
        found = zip(new, suggestions(self.project.model, ledger, new, _MOST_LISTED), strict=True)
        self._likeliest |= {id_: list(each.likeliest) for id_, each in found if each}

    def _completions(self, typed: str) -> list[str]:
        classes = self.project.model.classes(self.project.ledger())
        return [printable(name) for name in _matching(classes, typed)]

    def _step(self) -> bool:
        """Show the next row and act on one valid reply. False means quit."""
        id_, ledger = self._queue[0], self.project.ledger()
        classes, labeler = self.project.model.classes(ledger), self.options.labeler
        self._show(id_, ledger, classes)
        while True:
            reply = clean(input("> "))
            command = _COMMANDS.get(reply.lower())
            if command == "quit":
                return False
            try:
                if command == "undo":
                    self._undo()
                elif command == "skip":
                    self.project.skip([id_], labeler)
                    self._done.append((self._queue.popleft(), False))
                elif reply == _LIST_ALL and len(classes) > _MOST_LISTED and reply not in classes:
                    raise CellError("\n".join(_keyed(classes, sorted(classes, key=fold))))
                else:
                    label = self._label(reply, ledger, classes)
                    self.project.teach([id_], [label], labeler, "prompt")
                    self._done.append((self._queue.popleft(), True))
            except AmbiguousNumberError as error:
                print(printable(f"{error.finding} Type it as 1250 or as 1.25."))
            except NewClassError as error:  # within a list
                print(printable(error.finding))
            except CellError as error:
                print(printable(error))
            else:
                return True

    def _show(self, id_: Id, ledger: Ledger, classes: list[Any]) -> None:
        data, model = self.project.data, self.project.model
        cells = data.shown([id_], self.columns)
        lines = [f"\nid {id_} ({len(ledger.latest):,} labelled so far)"]
        for name, (value,) in cells.items():
            lines.append(f"  {name}: {'' if cell_value(value) is None else cell_value(value)}")
        if self.suggest and (suggestion := model.predict(ledger, [id_])[0]) is not None:
            lines.append(f"  suggestion: {to_cell(suggestion)}")
        likeliest = [name for name in self._likeliest.get(id_, ()) if name in classes]
        if len(classes) > _MOST_LISTED:
            lines += [f"  {option}" for option in _keyed(classes, likeliest[:_N_LIKELIEST])]
            options = [f"(part of a name, Tab to complete, {_LIST_ALL} for all {len(classes)})"]
        else:
            options = _keyed(classes, list(dict.fromkeys([*likeliest, *classes])))
        if ledger.tags is not None:
            options.append(f"(any of them, with ; between, or {NO_TAGS})")
        elif ledger.has_lists:
            options = ["(type a value for each output, with ; between)"]
        elif model.fixed_classes is None:
            options.append("(or type a class)" if model.classifies else "(type a number)")
        options += [f"[{key}] {command}" for key, command in _COMMANDS.items()]
        print(printable("\n".join([*lines, "  ".join(options)])))

    def _label(self, reply: str, ledger: Ledger, classes: list[Any]) -> Any:
        model = self.project.model
        if not reply:
            raise CellError("Type one of the keys, then Enter.")
        if not model.classifies or ledger.has_lists or starts_lists([reply], model, ledger):
            if ledger.tags is not None:
                typed = split_cell(reply, classify=True, known=classes)
                reply = "; ".join(_keys(classes).get(key, key) for key in typed) or NO_TAGS
            sheet = Sheet([Entry("", None, reply)], ",")
            return label_reader(sheet, model, ledger, LabelOptions(verbatim=True))(reply)
        if reply in (keys := _keys(classes)):
            return keys[reply]
        fixed_by = model.fixed_by(ledger)
        try:
            return ClassMatcher(classes, [reply], False, fixed_by, verbatim=True)(reply)
        except NewClassError as error:
            return self._other_class(reply, error, classes, is_fixed=bool(fixed_by))

    def _other_class(
        self, reply: str, error: NewClassError, classes: list[Any], is_fixed: bool
    ) -> Any:
        """The class that `reply` is part of, or a new one if the labeller confirms that."""
        # A number is a mistyped key, and not part of a name.
        found = [] if reply.isdigit() else _matching(classes, reply)
        hint = f"It is part of {'  '.join(_keyed(classes, found))}. " if found else error.hint
        if is_fixed:
            if len(found) != 1:
                raise CellError(f"{hint}Type more, or a key." if found else error.finding)
            print(printable(f"  {found[0]}"))
            return found[0]
        label = ClassMatcher(classes, [reply], [reply], None, verbatim=True)(reply)
        take = "Press Enter for that, or add" if len(found) == 1 else "Type a key, or add"
        question = f"{hint}{take if found else 'Add'} {label!r} as a new class? [y/n] "
        choices = {key: name for key, name in _keys(classes).items() if name in found}
        choices |= {"y": label, "yes": label} | ({"": found[0]} if len(found) == 1 else {})
        if (choice := clean(input(printable(question))).lower()) not in choices:
            raise CellError("Not added.")
        return choices[choice]

    def _undo(self) -> None:
        if not self._done:
            raise CellError("There is nothing to undo in this session.")
        self.project.undo([self._done[-1][0]], self.options.labeler)
        self._queue.appendleft(self._done.pop()[0])


@contextmanager
def _completing(completions: Callable[[str], list[str]]) -> Iterator[None]:
    """Have Tab complete a class's name, where Python has readline."""
    try:
        import readline
    except ImportError:
        yield
        return

    def complete(typed: str, position: int) -> str | None:
        return [*completions(typed), None][position]

    before, delimiters = readline.get_completer(), readline.get_completer_delims()
    readline.set_completer(complete)
    readline.set_completer_delims(";")
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    try:
        yield
    finally:
        readline.set_completer(before)
        readline.set_completer_delims(delimiters)


def _matching(classes: list[Any], typed: str) -> list[Any]:
    """The classes that begin with the text, or else those with a word to begin each of its own."""
    text = fold(typed).replace("_", " ")
    spaced = {name: fold(name).replace("_", " ") for name in classes}
    return [name for name in classes if spaced[name].startswith(text)] or [
        name for name in classes if all(f" {word}" in f" {spaced[name]}" for word in text.split())
    ]


def _keyed(classes: list[Any], listed: list[Any]) -> list[str]:
    key_of = {name: key for key, name in _keys(classes).items()}
    return [f"[{key_of[name]}] {name}".removesuffix(f" {key_of[name]}") for name in listed]


def _keys(classes: list[Any]) -> dict[str, Any]:
    """A key for each class. A class that is a number is its own key, and others count from 1."""
    own = {str(label) for label in classes if str(label).lstrip("-").replace(".", "").isdigit()}
    free = (str(key) for key in range(1, 2 * len(classes) + 1) if str(key) not in own)
    return {str(label) if str(label) in own else next(free): label for label in classes}
