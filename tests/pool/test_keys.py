import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from PIL import Image
from scipy import sparse

from skactive._data.keys import content_keys
from skactive._data.rows import take


def image(mode="L", *, palette=None, orientation=None):
    picture = Image.new(mode, (2, 2))
    if palette:
        picture.putpalette(palette)
    if orientation:
        picture.getexif()[274] = orientation
    return picture


def test_rows_that_differ_in_any_way_have_different_keys():
    rows = [1, "1", 1.0, True, b"1", Path("1"), None, "None", np.nan, 0.1, np.nextafter(0.1, 1)]
    rows += [["a b"], ["a", "b"], ("a", "b"), [["a"], "b"], ["ab", ""], {"a", "b"}, {"a": "b"}]
    rows += [date(2020, 1, 1), date(2020, 1, 2), image(), image("P"), image(orientation=6)]
    rows += [image("P", palette=[9, 9, 9]), np.ma.array([0, 0], mask=[0, 1]), np.ma.array([0, 0])]
    tables = [
        np.zeros((1, 4)),
        np.zeros((1, 4), dtype=np.int64),
        np.zeros((1, 2, 2)),
        np.full((1, 4), 1e-300),
        torch.zeros(1, 4, dtype=torch.bfloat16),
        torch.zeros(1, 4, dtype=torch.float16),
        sparse.csr_array((1, 4)),
        sparse.csr_array((1, 5)),
        sparse.csr_array([[1.0, 0]]),
        sparse.csr_array([[0, 1.0]]),
        pd.DataFrame({"a": [1], "b": [1]}),
        pd.DataFrame({"b": [1], "a": [1]}),
        pd.DataFrame({"a": [1], "b": np.int8([1])}),
        pd.DataFrame([[1, 1]], columns=["a", "a"]),
        pd.DataFrame({"a": [2**60], "b": [0.5]}),
        pd.DataFrame({"a": [2**60 + 1], "b": [0.5]}),
        pd.DataFrame({"a": pd.Categorical(["x"], ["x", "y"])}),
        pd.DataFrame({"a": pd.Categorical(["x"], ["y", "x"])}),
        pl.DataFrame({"a": np.array([1], dtype="datetime64[ns]")}),
        pl.DataFrame({"a": np.array([2], dtype="datetime64[ns]")}),
        {"a": [1]},
        {"b": [1]},
    ]
    keys = content_keys(rows) + [key for table in tables for key in content_keys(table)]
    assert len(set(keys)) == len(rows) + len(tables)
    assert {len(key) for key in keys} == {16}


@pytest.mark.parametrize(
    "container", [tuple, np.array, lambda x: np.array(x, object), pd.Series, pl.Series]
)
def test_a_text_has_one_key_in_any_container(container):
    texts = ["a", "longer é", ""]
    assert content_keys(container(texts)) == content_keys(texts)


COLUMNS = {"text": ["a", "a longer one", "a"], "number": [1.5, None, 1.5]}


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        {"ids": np.eye(2)[[0, 1, 0]], "words": sparse.csr_array(np.eye(2)[[0, 1, 0]])},
        np.array([["a"], ["longer"], ["a"]]),
        np.asfortranarray(np.eye(2)[[0, 1, 0]]),
        torch.eye(2)[[0, 1, 0]].T.contiguous().T,
        torch.tensor([1, 2, 1]),
        [image(), image("RGB"), image()],
    ],
    ids=type,
)
def test_a_key_depends_on_its_row_alone(X):
    first, second, third = content_keys(X)
    assert first == third != second
    assert content_keys(take(X, np.array([2]))) == [first]
    assert content_keys(take(X, slice(0))) == []


def test_keys_are_the_same_in_another_process():
    rows = "['a', {'x', 'y', 'z', 'w'}, {'k': [1.5, None]}, range(3)]"
    code = f"from skactive._data.keys import content_keys; print(content_keys({rows}))"
    env = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == str(content_keys(eval(rows)))


def test_a_row_without_readable_content_is_named():
    with pytest.raises(TypeError, match=r"position 1 .* can be pickled"):
        content_keys(["a", (letter for letter in "a")])
