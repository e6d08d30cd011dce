import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skactive.afa import AFAClassifier, export_text

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_loaded_model_is_the_same_model(clinic, tmp_path):
    clinic.model.save(tmp_path / "model")
    for loaded in (
        AFAClassifier.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(clinic.model)),
    ):
        assert_array_equal(loaded.predict_proba(clinic.X), clinic.model.predict_proba(clinic.X))
        assert_array_equal(loaded.predict(clinic.X), clinic.model.predict(clinic.X), strict=True)
        assert loaded.group_names_ == clinic.model.group_names_
        assert vars(loaded).keys() == vars(clinic.model).keys()


@pytest.mark.parametrize(
    "params",
    [
        {"costs": np.array([1, 2, 3]), "groups": [range(2)], "budget": np.inf, "encoder": "set"},
        {"costs": pd.Series([1, 2, 3]), "shared_costs": {(0, 1): 0.5}, "class_weight": {0: 2}},
    ],
)
def test_loaded_parameters_refit_to_the_same_model(quick, blobs, tmp_path, params):
    model = quick(**params).fit(*blobs)
    model.save(tmp_path / "model")
    loaded = AFAClassifier.load(tmp_path / "model")
    for other in (loaded, clone(loaded).fit(*blobs)):
        assert_array_equal(other.predict_proba(blobs[0]), model.predict_proba(blobs[0]))


@pytest.mark.parametrize("encoder", ["sum", "set"])
def test_version_1_files_still_give_what_they_gave(encoder):
    """These files must never be written again."""
    recorded = json.loads((FIXTURES / "version_1.json").read_text())
    model = AFAClassifier.load(FIXTURES / f"version_1_{encoder}.npz")
    for case in recorded[encoder]:
        result = model.acquire(pd.DataFrame(recorded["X"]), **case["terms"])
        assert_array_equal(result.order, case["order"])
        assert_allclose(result.proba, case["proba"], atol=1e-6)


def test_a_version_1_model_can_be_saved_again_explained_and_tuned(tmp_path):
    X = pd.DataFrame(json.loads((FIXTURES / "version_1.json").read_text())["X"])
    old = AFAClassifier.load(FIXTURES / "version_1_sum.npz")
    old.save(tmp_path / "again")
    again = AFAClassifier.load(tmp_path / "again")
    assert_array_equal(again.predict_proba(X), old.predict_proba(X))
    assert "follows the policy" in export_text(again, X)
    assert again.tune(X, old.predict(X), mean_cost=1e6).acquire(X).cost.mean() > (
        old.acquire(X).cost.mean()
    )


def test_a_goal_is_saved(clinic, tmp_path):
    mistakes = pd.DataFrame(
        [[0, 50, 60], [900, 0, 20], [10, 30, 0]], *[["thyroid", "anemia", "healthy"]] * 2
    )
    model = copy.copy(clinic.model).tune(clinic.X, clinic.y, mean_cost=3, mistake_costs=mistakes)
    model.save(tmp_path / "model")
    loaded = AFAClassifier.load(tmp_path / "model")
    assert loaded.operating_point_ == model.operating_point_
    assert_array_equal(loaded.predict(clinic.X), model.predict(clinic.X))


def rewrite(target, **changes):
    with np.load(FIXTURES / "version_1_sum.npz") as archive:
        np.savez(target, **(dict(archive) | changes))
    return target


def test_a_newer_version_is_refused(tmp_path):
    header = json.dumps({"format": "skactive.afa.AFAClassifier", "version": 3})
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        AFAClassifier.load(rewrite(tmp_path / "new.npz", header=header))


def test_pickles_and_damaged_files_are_refused(clinic, tmp_path):
    rewrite(tmp_path / "objects.npz", prior=np.array([0.5, 0.5], dtype=object))
    rewrite(tmp_path / "shape.npz", prior=np.ones(7) / 7)
    (tmp_path / "pickle").write_bytes(pickle.dumps(clinic.model))
    (tmp_path / "cut").write_bytes((FIXTURES / "version_1_sum.npz").read_bytes()[:5000])
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="damaged, or was not written by"):
            AFAClassifier.load(path)


def test_a_save_that_fails_half_way_leaves_the_earlier_file(clinic, tmp_path):
    resource = pytest.importorskip("resource")
    clinic.model.save(path := tmp_path / "model")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            clinic.model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("name", "content"), [("batch.csv", b"id,label\n1,a"), ("labels", b"SQLite format 3\0")]
)
def test_a_model_is_not_saved_over_labels(clinic, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FileExistsError, match="someone's labels"):
        clinic.model.save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == content
