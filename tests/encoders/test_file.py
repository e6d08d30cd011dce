"""The cache in a file, and in other processes."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import Normalizer

from skactive import ActiveLearner, Campaign
from skactive.encoders import CachedEncoder

X = np.eye(3)

PRELUDE = """
import os, signal, sys
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skactive.encoders import CachedEncoder

class Logged(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        if os.environ.get("DIE_AT") in X:
            os.kill(os.getpid(), signal.SIGKILL)
        with open("log", "a") as log:
            log.write("".join(f"{text}\\n" for text in X))
        return X

texts = [f"w{number % 7} {number}" for number in range(1000)]
words = FrozenEstimator(TfidfVectorizer(stop_words=["a", "an"], max_features=7).fit(texts))
tidy = FunctionTransformer(lambda X: [text for text in X if text not in {"x", "y", "z"}])
inner = make_pipeline(Logged(), tidy, words)
"""


def run(folder, code, **variables):
    command = [sys.executable, "-c", PRELUDE + code]
    return subprocess.run(command, cwd=folder, env={**os.environ, **variables}).returncode


def logged(folder):
    return (folder / "log").read_text().splitlines()


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_kill_loses_one_block_and_a_restart_encodes_nothing_twice(tmp_path):
    code = """
found = CachedEncoder(inner, path="vectors.db").fit_transform(texts)
assert (found != words.transform(texts)).nnz == 0
"""
    assert run(tmp_path, code, DIE_AT="w0 700", PYTHONHASHSEED="1") == -signal.SIGKILL
    assert len(logged(tmp_path)) == 512
    assert run(tmp_path, code, PYTHONHASHSEED="2") == 0
    assert len(logged(tmp_path)) == len(set(logged(tmp_path))) == 1000


def test_what_workers_encode_comes_back(tmp_path):
    code = """
from joblib import Parallel, delayed
for path in (None, "vectors.db"):
    encoder = CachedEncoder(inner, path=path)
    Parallel(2)(delayed(encoder.fit_transform)(texts[start::4]) for start in range(4))
    Parallel(2)(delayed(encoder.fit_transform)(texts) for _ in range(2))
    assert (encoder.fit_transform(texts) != words.transform(texts)).nnz == 0
"""
    (temporary := tmp_path / "temporary").mkdir()
    assert run(tmp_path, code, TMPDIR=str(temporary)) == 0
    assert len(logged(tmp_path)) == 2 * 1000
    assert not list(temporary.glob("skactive-*"))


def write_campaign(path):
    Campaign(path, ActiveLearner(LogisticRegression()), X).close()


def write_newer_cache(path):
    CachedEncoder(Normalizer(), path=path).fit_transform(X)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: path.write_text("x"), "not a cache"),
        (lambda path: path.write_text("text,label\n" * 500), "not a cache"),
        (write_campaign, "not a cache"),
        (write_newer_cache, "has format 2.*Upgrade"),
    ],
)
def test_another_file_is_refused_and_left_as_it_is(tmp_path, write, words):
    write(path := tmp_path / "file")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=words):
        CachedEncoder(Normalizer(), path=path).fit(X)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_a_damaged_cache_has_a_remedy(tmp_path):
    encoder = CachedEncoder(Normalizer(), path=(path := tmp_path / "vectors.db"))
    encoder.fit_transform(np.eye(100))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(OSError, match="delete it"):
        encoder.fit_transform(np.eye(100))


def test_a_path_must_name_a_file_in_a_folder_that_exists(tmp_path):
    with pytest.raises(FileNotFoundError, match="Create it"):
        CachedEncoder(Normalizer(), path=tmp_path / "no" / "vectors.db").fit(X)
    with pytest.raises(IsADirectoryError, match="Name a file"):
        CachedEncoder(Normalizer(), path=tmp_path).fit(X)


def test_a_path_may_start_at_home_and_hold_any_character(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    CachedEncoder(Normalizer(), path="~/100% #1.db").fit_transform(X)
    assert [each.name for each in tmp_path.iterdir()] == ["100% #1.db"]


def test_the_file_is_as_the_guide_describes_it(tmp_path):
    CachedEncoder(Normalizer(), path=tmp_path / "vectors.db").fit_transform([[3.0, 4.0]])
    with closing(sqlite3.connect(tmp_path / "vectors.db")) as db:
        marks = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        (name, layout), (key, value) = db.execute("SELECT key, value FROM entries ORDER BY rowid")
    assert marks == (0x736B6145, 1)
    assert layout == b'{"container": "array", "shape": [2], "dtype": "<f8"}'
    assert (len(key), value) == (32, name + np.array([0.6, 0.8]).tobytes())
