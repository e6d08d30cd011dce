"""Exports replace nobody's work, and old sheets undo no correction."""

import shutil

import pandas as pd
import pytest
from openpyxl import load_workbook
from openpyxl.comments import Comment

from tests.campaign.sheets import column, edit, read, write
from tests.campaign.tickets import open_regression, open_tickets

both_formats = pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
BUGS = ["bug"] * 3


def assert_kept(campaign, sheet):
    content, pending = sheet.read_bytes(), campaign.pending.tolist()
    for export in (campaign.export_batch, campaign.export_labels, campaign.export_predictions):
        with pytest.raises(FileExistsError, match="Choose another name"):
            export(sheet)
    assert (sheet.read_bytes(), campaign.pending.tolist()) == (content, pending)


@pytest.mark.parametrize(
    "content",
    [
        b'id,text,label\n1,"a stray quote,bug\n',
        b"id,labels\n1,bug\n",
        b"id,label,answer\n1,,bug\n",
        b"id,label\n1,\n,,bug\n",
        b"id,text,label\nsee below,bug,\n",
        b"id,prediction,checked\n1,bug,yes\n",
        b"anything else\n",
        b"PK\x03\x04 cut short",
    ],
)
def test_a_file_that_cannot_be_accounted_for_is_kept(warm, tmp_path, content):
    (tmp_path / "out.csv").write_bytes(content)
    assert_kept(warm, tmp_path / "out.csv")


@both_formats
@pytest.mark.parametrize(
    "columns",
    [
        {"answer": BUGS},
        {"": BUGS},
        {"suggestion": ["other"] * 3},
        {"text": lambda row: f"{row['text']} -> bug"},
        {"text": BUGS},
    ],
)
def test_answers_typed_beside_the_label_column_are_kept(warm, tmp_path, name, columns):
    warm.export_batch(tmp_path / name, 3, suggest=True)
    assert_kept(warm, edit(tmp_path / name, **columns))


def test_notes_that_an_import_left_behind_are_kept(warm, tmp_path):
    warm.export_batch(sheet := tmp_path / "batch.csv", 3)
    warm.import_labels(edit(sheet, label=BUGS, second_opinion=["billing", "", ""]))
    assert_kept(warm, sheet)


@pytest.mark.parametrize("place", ["comment", "worksheet", "hidden worksheet", "below"])
def test_work_elsewhere_in_a_workbook_is_kept(warm, tmp_path, place):
    warm.export_batch(sheet := tmp_path / "batch.xlsx", 3)
    book = load_workbook(sheet)
    if place == "comment":
        book.active["C2"].comment = Comment("bug", "a")
    elif place == "below":
        book.active["B9"] = "all bugs"
    else:
        book.create_sheet("mine").append(["bug"])
        book["mine"].sheet_state = "visible" if place == "worksheet" else "hidden"
    book.save(sheet)
    assert_kept(warm, sheet)


@both_formats
def test_corrected_predictions_are_kept(warm, tmp_path, name):
    warm.export_predictions(tmp_path / name)
    assert_kept(warm, edit(tmp_path / name, prediction=lambda row: "billing"))


@both_formats
def test_what_holds_no_new_work_is_replaced(warm, tmp_path, name):
    sheet = tmp_path / name
    warm.export_batch(sheet, 3, suggest=True)
    write(sheet, read(sheet)[::-1])
    warm.export_predictions(sheet)
    warm.export_labels(sheet)
    warm.export_batch(sheet, 3)
    frame = pd.DataFrame(read(sheet)).assign(label="bug")
    frame.to_csv(sheet) if name.endswith("csv") else frame.to_excel(sheet)
    warm.import_labels(sheet)
    warm.export_batch(sheet, 4)
    assert len(read(sheet)) == 4


def test_a_sheet_that_needed_options_is_replaced_once_it_is_in(path, tmp_path):
    campaign, sheet = open_regression(path), tmp_path / "batch.csv"
    sheet.write_text("id;label\n1;1.250\n")
    campaign.import_labels(sheet, decimal=",")
    assert len(campaign.export_batch(sheet, 2)) == 2


@pytest.fixture
def imported(warm, tmp_path):
    """A sheet of three rows, the last left blank. The first has been corrected since."""
    ids = warm.export_batch(sheet := tmp_path / "batch.csv", 3, labeler="a").tolist()
    warm.import_labels(edit(sheet, label=["bug", "bug", ""]))
    warm.teach(ids[:1], ["billing"], labeler="lead")
    return ids, shutil.copy(sheet, tmp_path / "batch (1).csv")


@pytest.mark.parametrize("labeler", [None, "a", "b"])
def test_a_copy_of_an_old_sheet_reverts_nothing(warm, imported, labeler):
    ids, copy = imported
    assert warm.import_labels(copy, labeler=labeler).outdated == ids[:1]
    assert warm.labels[ids[0]] == "billing"


def test_a_sheet_that_was_renamed_and_completed_reverts_nothing(warm, imported):
    ids, copy = imported
    report = warm.import_labels(write(copy, read(edit(copy, label=["bug", "café", "bug"]))[::-1]))
    assert (report.outdated, report.corrected, report.added) == ([ids[0]], [ids[1]], [ids[2]])


def test_an_earlier_version_of_a_sheet_reverts_nothing(warm, imported, tmp_path):
    ids, copy = imported
    warm.import_labels(edit(tmp_path / "batch.csv", label=["bug", "café", "bug"]))
    assert warm.import_labels(shutil.copy(copy, tmp_path / "batch.csv")).outdated == ids[:2]


def test_another_list_can_still_give_the_earlier_label(warm, imported, tmp_path):
    ids, _ = imported
    sheet = write(tmp_path / "review.csv", [{"id": ids[0], "label": "bug"}])
    assert warm.import_labels(sheet).corrected == ids[:1]


def test_a_sheet_that_changed_nothing_at_first_reverts_nothing(warm, tmp_path):
    sheet = write(tmp_path / "list.csv", [{"id": "00057", "label": "bug"}])
    warm.import_labels(sheet)
    warm.teach(["00057"], ["billing"])
    assert warm.import_labels(sheet).outdated == ["00057"]
    other = write(
        tmp_path / "other.csv", [{"id": "00057", "label": "bug"}, {"id": 1, "label": "café"}]
    )
    with pytest.raises(ValueError, match="'bug' is not one of the classes"):
        warm.import_labels(other, labeler="b")


@both_formats
def test_an_old_export_of_labels_reverts_nothing_but_can_correct(warm, tmp_path, name):
    warm.export_labels(sheet := tmp_path / name)
    warm.teach(["00057"], ["billing"])
    assert warm.import_labels(sheet).outdated == ["00057"]
    report = warm.import_labels(edit(sheet, label=["bug", "café", "café"]))
    assert (report.outdated, report.corrected) == (["00057"], ["00058"])
    warm.export_labels(fresh := tmp_path / "fresh.csv")
    assert column(fresh, "label") == ["billing", "café", "café"]
    assert warm.import_labels(edit(fresh, label=["billing", "billing", "café"])).corrected == [
        "00058"
    ]


def test_a_copy_reverts_no_correction_of_its_labeller_in_a_team(path, tmp_path):
    team = open_tickets(path, consensus=True)
    ids = team.export_batch(sheet := tmp_path / "batch.csv", 3, labeler="a").tolist()
    team.import_labels(edit(sheet, label=BUGS))
    team.teach(ids[:1], ["billing"], labeler="a")
    copy = shutil.copy(sheet, tmp_path / "copy.csv")
    assert team.import_labels(copy).outdated == ids[:1]
    assert team.import_labels(copy, labeler="b").added == ids


@pytest.mark.parametrize("consensus", [False, True])
@pytest.mark.parametrize("columns", [{"label": ["bug", "bug"]}, {"labeler": ["checked", "b"]}])
def test_a_reviewers_edit_of_exported_labels_is_kept(path, tmp_path, consensus, columns):
    campaign = open_tickets(path, consensus=consensus)
    campaign.teach(["00001", "00002"], ["bug", "bug"], labeler="a")
    for name in "bc":
        campaign.teach(["00001", "00002"], ["billing", "bug"], labeler=name)
    campaign.export_labels(sheet := tmp_path / "labels.csv")
    assert_kept(campaign, edit(sheet, **columns))


@pytest.mark.parametrize("labeler", ["lead", "reviewer", "a"])
def test_an_old_export_of_a_teams_labels_reverts_nothing(path, tmp_path, labeler):
    team, ids = open_tickets(path, consensus=True, trusted=["lead"]), ["00001", "00002", "00003"]
    for name in "abc":
        team.teach(ids, BUGS, labeler=name)
    team.export_labels(sheet := tmp_path / "labels.csv")
    team.teach(ids[:1], ["billing"], labeler="lead")
    team.withdraw(ids[1:2])
    team.import_labels(sheet, labeler=labeler)
    assert team.labels == {"00001": "billing", "00003": "bug"}


@pytest.mark.parametrize("kept", [["id", "label", "time", "audit"], ["id", "label"]])
def test_an_old_export_reverts_nothing_once_its_times_are_gone(warm, tmp_path, kept):
    warm.export_labels(sheet := tmp_path / "labels.csv")
    warm.teach(["00057"], ["billing"])
    rows = read(edit(sheet, time=["26/12/2026 09:00"] * 3))
    write(sheet, [{name: row[name] for name in kept} for row in rows])
    assert warm.import_labels(sheet).outdated == ["00057"]


def test_a_sheet_that_was_cut_down_or_came_in_by_teach_reverts_nothing(warm, imported, tmp_path):
    ids, copy = imported
    assert warm.import_labels(write(copy, read(copy)[:1])).outdated == ids[:1]
    ids = warm.export_batch(sheet := tmp_path / "second.csv", 3).tolist()
    warm.teach(ids, BUGS)
    warm.teach(ids[:1], ["billing"])
    warm.withdraw(ids[1:2])
    assert warm.import_labels(edit(sheet, label=BUGS)).outdated == ids[:2]


def test_a_notebook_can_be_run_again_from_scratch(warm, tmp_path):
    again = open_tickets(tmp_path / "again.db")
    again.teach(list(warm.labels), list(warm.labels.values()))
    for campaign in (warm, again):
        ids = campaign.export_batch(tmp_path / "batch.csv", 3, suggest=True)
        campaign.export_labels(tmp_path / "labels.csv")
        campaign.export_predictions(tmp_path / "predictions.csv")
    assert column(tmp_path / "batch.csv", "id") == ids.tolist()
