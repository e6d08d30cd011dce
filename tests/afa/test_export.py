"""The printed rules are run as a reader would run them, and held to what the text claims."""

import re

import numpy as np
import pandas as pd
import pytest

from skactive.afa import export_path, export_text
from skactive.afa._rules import Behavior, TreeBuilder

CONDITION = re.compile(r"if (\w+) (<=|>|=|is not|is) (\S+?)( \w+/\w+)?( or is missing)?:")


def holds(line, row, known):
    name, relation, value, _, or_missing = CONDITION.fullmatch(line).groups()
    assert name in known
    if value in ("known", "missing"):
        return pd.isna(row[name]) == (value == "missing")
    if pd.isna(row[name]):
        return bool(or_missing)
    if relation.startswith("is"):
        return (row[name] == value) == (relation == "is")
    return {"<=": np.less_equal, ">": np.greater, "=": np.equal}[relation](row[name], float(value))


def follow(text, row):
    """The columns that the rules read or buy for a patient, and the class that they give."""
    known, skip_below = {"age"}, np.inf
    for line in text.splitlines():
        depth, line = len(line) - len(line.lstrip()), line.strip()
        if depth > skip_below:
            continue
        skip_below = np.inf
        if line.startswith("buy "):
            known |= set(line[4:].replace("iron panel", "iron, ferritin").split(", "))
        elif line.startswith("predict "):
            return known, line.split()[1]
        elif not holds(line, row, known):
            skip_below = depth
    raise AssertionError("no rule applies")


@pytest.mark.parametrize("max_leaves", [1, 4, 12])
def test_the_rules_do_what_the_text_says(clinic, max_leaves):
    X, result = clinic.X, clinic.model.acquire(clinic.X)
    text = export_text(clinic.model, X, max_leaves=max_leaves, units={"tsh": "mU/L"})
    followed = []
    for row, mask, label in zip(X.to_dict("records"), result.mask, result.prediction, strict=True):
        known, said = follow(text, row)
        bought = {name for name in known if pd.notna(row[name])}
        followed.append(bought == set(X.columns[mask]) and said == label)
    assert f"follows the policy on {np.mean(followed):.1%} of the 1,000 rows" in text
    assert text.count("predict ") <= max_leaves
    assert ("only a sketch" in text) == (np.mean(followed) < 0.8)
    if max_leaves == 12:
        assert np.mean(followed) > 0.5
        assert re.search(r"tsh <= [\d.e+]+ mU/L", text)


def test_a_policy_that_is_a_tree_is_found_exactly():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(3, size=600), rng.normal(size=(600, 3))])
    second = 1 + values[:, 0].astype(int)  # a category says which number's sign is the class
    order = np.column_stack([np.zeros(600, dtype=int), second])
    bought = (np.arange(4) == order[:, :, None]).any(axis=1)
    label = (values[np.arange(600), second] > 0).astype(int)
    behavior = Behavior(values, np.ones((600, 4), dtype=bool), bought, order, label)
    groups = list(np.arange(4)[:, None])
    tree = TreeBuilder(behavior, groups, np.arange(0), np.arange(4) == 0).build(12)
    leaves = list(tree.leaves(values, np.arange(600)))
    assert len(leaves) == 6
    for leaf, rows in leaves:
        assert np.all(order[rows] == leaf.bought)
        assert np.all(label[rows] == leaf.label)


def test_a_path_lists_each_purchase_with_its_value_and_the_prediction(clinic):
    X = clinic.X.dropna().assign(tsh=2.5)
    result = clinic.model.acquire(X[:1])
    header, start, *steps, verdict = export_path(
        clinic.model, X, units={"tsh": "mU/L"}
    ).splitlines()
    assert header.split()[-3:] == ["P(anemia)", "P(healthy)", "P(thyroid)"]
    assert start.split()[-3:] == [f"{p:.3f}" for p in clinic.model._agent.prior]
    firsts = [X.columns[clinic.model.groups_[group][0]] for group in result.order[0] if group >= 0]
    assert [step.split()[0] for step in steps] == firsts
    assert any(step.startswith("tsh = 2.5 mU/L") for step in steps)
    assert steps[-1].split()[-3:] == [f"{p:.3f}" for p in result.proba[0]]
    assert verdict == f"Predict {result.prediction[0]}, at a cost of {result.cost[0]:g}."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_leaves": 0}, "max_leaves must be"),
        ({"max_leaves": 10**6}, "over 100"),
        ({"units": {"weight": "kg"}}, "unknown column 'weight'"),
        ({"units": ["kg"]}, "units must be a dict"),
    ],
)
def test_bad_options_are_named(clinic, options, message):
    with pytest.raises(ValueError, match=message):
        export_text(clinic.model, clinic.X, **options)
