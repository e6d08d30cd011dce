"""Where the classes and functions that earlier releases' pickles name are now.

A pickle names each by its private module. No other code may use these old paths.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

#: For a module of today, the old modules whose names it holds. An old package maps to nothing.
MOVED = {
    "": "_models _models.nets _pool",
    "_data.rejected": "_pool.rejected",
    "_learner": "_pipeline",
    "_learner.stream": "_learner.allowance",
    "_stats": "stopping._intervals",
    "_trainer.data": "_learner.taught",
    "_trainer.trainer": "_learner.state",
    "adapters._nets.loss_prediction": "_models.nets.loss_prediction",
    "adapters._nets.modules": "_models.nets.layers",
    "adapters._nets.net": "_models.nets.adapted",
    "afa._columns": "afa._basis",
    "campaign._store.records": "campaign._ledger",
    "evaluation": "evaluation._comparison",
    "evaluation._curves": "evaluation._scorer",
    "stopping": "stopping._stability",
    "strategies": "strategies._base strategies._committee strategies._coverage strategies._density "
    "strategies._disagreement strategies._distance strategies._fisher "
    "strategies._graph strategies._hierarchical strategies._smooth "
    "strategies._stochastic strategies._submodular",
}
RENAMED = {
    "State": "Trainer",
    "Taught": "LabeledData",
    "Allowance": "LabelBudget",
    "Adapted": "NetMixin",
    "Tap": "HookPoint",
}

_TARGETS = {f"skactive.{old}": new for new, olds in MOVED.items() for old in olds.split()}


class OldModules(MetaPathFinder, Loader):
    """Makes an old module importable, as a view of the one that took its place."""

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname in _TARGETS else None

    def exec_module(self, module: ModuleType) -> None:
        if target := _TARGETS[module.__name__]:
            names = vars(import_module(f"skactive.{target}"))
            vars(module).update({name: names[name] for name in names if name[:2] != "__"})
            vars(module).update({old: names[new] for old, new in RENAMED.items() if new in names})


def install() -> None:
    sys.meta_path.append(OldModules())
