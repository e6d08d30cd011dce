"""The rules of doc/guide/internals.rst that import-linter cannot state."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import grimp
import pytest

import skactive
from skactive._moved import MOVED, RENAMED

ROOT = Path(skactive.__file__).parent


def test_no_two_modules_import_each_other_by_any_path():
    graph = grimp.build_graph("skactive", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


@pytest.mark.parametrize(
    ("package", "objects"),
    [
        ("strategies", ("context", "model", "pool", "trainer", "member")),
        ("_page", ("campaign", "learner")),
        ("_cli", ("campaign", "learner")),
    ],
)
def test_no_private_member_of_the_layer_below_is_used(package, objects):
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and ast.unparse(node.value).endswith(objects)
    ]
    assert not found


def test_the_table_of_old_paths_leads_somewhere_and_hides_no_module():
    pytest.importorskip("torch")
    names = set()
    for new, olds in MOVED.items():
        names |= set(vars(import_module(f"skactive.{new}"))) if new else set()
        for old in olds.split():
            assert not ROOT.joinpath(*old.split(".")).with_suffix(".py").exists()
    assert set(RENAMED.values()) <= names


def test_importing_the_package_loads_no_optional_library():
    code = "import sys, skactive.adapters, skactive.campaign; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    optional = {"torch", "xgboost", "lightgbm", "catboost", "imblearn", "skrub", "dask", "flask"}
    assert not optional & set(loaded.stdout.split())
