"""Labelling by hand, through `print` and `input`, which terminals and notebooks both have."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skactive.campaign._cells import AmbiguousNumberError, CellError, cell_value, clean, printable
from skactive.campaign._exchange.sheet import Entry, Sheet
from skactive.campaign._matching import (
    ClassMatcher,
    LabelOptions,
    NewClassError,
    label_reader,
    starts_lists,
)
from skactive.campaign._project import Project, QueryOptions, again_hint
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import NO_TAGS, Id, split_cell, to_cell

_COMMANDS = {"s": "skip", "u": "undo", "q": "quit"}


@dataclass
class Prompt:
    """One labelling session. Each answer is stored before the next row is shown."""

    project: Project
    options: QueryOptions
    columns: Any
    suggest: bool
    _queue: deque[Id] = field(default_factory=deque)
    _done: list[tuple[Id, int, bool]] = field(default_factory=list)  # row, action, is a label

    def run(self, n: int | None) -> None:
        try:
            with suppress(EOFError, KeyboardInterrupt):
                while (n is None or self._n_labeled < n) and self._refill_queue(n) and self._step():
                    pass
        finally:
            self.project.release(list(self._queue), skipped_too=False)
        print(f"\nSaved {self._n_labeled} label{'s' * (self._n_labeled != 1)}.")

    @property
    def _n_labeled(self) -> int:
        return sum(is_label for _, _, is_label in self._done)

    def _refill_queue(self, n: int | None) -> bool:
        if not self._queue:
            size = self.project.model.learner.batch_size
            size = size if n is None else min(size, n - self._n_labeled)
            self._queue += self.project.query(size, self.options, "prompt")
        if not self._queue:
            hint = again_hint(self.project.ledger(), self.options)
            print(f"\n{hint or 'No rows are left to hand out.'}")
        return bool(self._queue)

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
                    self._finish(self.project.skip([id_], labeler), is_label=False)
                else:
                    label = self._label(reply, ledger, classes)
                    self._finish(self.project.teach([id_], [label], labeler, "prompt"), True)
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
        options = [
            f"[{key}] {label}".removesuffix(f" {key}") for key, label in _keys(classes).items()
        ]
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
            if fixed_by:
                raise CellError(error.finding) from None
            label = ClassMatcher(classes, [reply], [reply], fixed_by, verbatim=True)(reply)
            question = f"{error.hint}Add {label!r} as a new class? [y/n] "
        if clean(input(printable(question))).lower() not in ("y", "yes"):
            raise CellError("Not added.")
        return label

    def _finish(self, action: int, is_label: bool) -> None:
        self._done.append((self._queue.popleft(), action, is_label))

    def _undo(self) -> None:
        if not self._done:
            raise CellError("There is nothing to undo in this session.")
        self.project.undo([self._done[-1][0]], self.options.labeler)
        self._queue.appendleft(self._done.pop()[0])


def _keys(classes: list[Any]) -> dict[str, Any]:
    """A key for each class. A class that is a number is its own key, and others count from 1."""
    own = {str(label) for label in classes if str(label).lstrip("-").replace(".", "").isdigit()}
    free = (str(key) for key in range(1, 2 * len(classes) + 1) if str(key) not in own)
    return {str(label) if str(label) in own else next(free): label for label in classes}
