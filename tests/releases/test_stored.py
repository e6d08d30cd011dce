"""What users stored with each release still opens, whole. See `record.py`."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.campaign.sheets import edit
from tests.releases.record import FEATURES, TRUTH, contents, open_campaign, picklable


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def facts(folder):
    return json.loads((folder / "facts.json").read_text())


@pytest.fixture
def campaign(folder):
    return open_campaign(folder / "campaign.db")


def test_a_campaign_opens_whole_and_unchanged(folder, facts):
    before = (folder / "campaign.db").read_bytes()
    assert contents(campaign := open_campaign(folder / "campaign.db")) == facts["campaign"]
    assert campaign.status().n_audit == 5
    assert (folder / "campaign.db").read_bytes() == before


@pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
def test_a_sheet_imports_unless_its_ids_have_moved(campaign, folder, facts, name):
    sheet = edit(folder / name, label=lambda row: TRUTH[row["id"]], id=facts[name][::-1])
    with pytest.raises(ValueError, match="sorted on its own"):
        campaign.import_labels(sheet)
    assert campaign.import_labels(edit(sheet, id=facts[name])).added == facts[name]


@pytest.mark.parametrize("name", ["imported.csv", "labels.xlsx"])
def test_an_old_file_undoes_no_correction_or_withdrawal(campaign, folder, name):
    corrected, withdrawn, *_ = campaign.labels
    campaign.withdraw([withdrawn])
    report = campaign.import_labels((folder / name).rename(folder / f"copy of {name}"))
    assert (report.outdated, len(report.unchanged)) == ([corrected, withdrawn], 4)


@pytest.mark.parametrize("name", ["imported.csv", "labels.xlsx", "predictions.csv"])
def test_an_export_with_nothing_new_can_be_replaced(campaign, folder, name):
    assert len(campaign.export_batch(folder / name, 2)) == 2


def test_an_afa_model_predicts_what_it_did(folder, facts):
    from skactive.afa import AFAClassifier

    found = AFAClassifier.load(folder / "afa.npz").predict_proba(FEATURES[:10])
    assert_allclose(found, facts["afa"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_load_as_todays_classes_and_go_on(folder):
    stored, fresh = pickle.loads((folder / "objects.pkl").read_bytes()), picklable()
    assert len(stored) > 30
    for name, value in stored.items():
        assert type(value) is type(fresh[name]), name
    assert repr(stored["estimate"]) == repr(fresh["estimate"])
    for name in ("learner", "stream"):
        old, new = (each[name].teach(FEATURES[3:6], ["b"] * 3) for each in (stored, fresh))
        assert_allclose(old.predict_proba(FEATURES), new.predict_proba(FEATURES))
        assert_array_equal(old.query(FEATURES), new.query(FEATURES))
