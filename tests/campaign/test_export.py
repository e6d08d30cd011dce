"""Sheets that go out."""

import csv
import json
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from openpyxl import load_workbook
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skactive import Campaign
from skactive.campaign import _exchange
from skactive.campaign._exchange.sheet import Entry, Sheet
from tests.campaign.tickets import (
    IDS,
    TEXTS,
    TRUTH,
    X,
    blob_learner,
    open_regression,
    open_tickets,
    text_learner,
)

both_formats = pytest.mark.parametrize("name", ["out.csv", "out.XLSX"])
FORMULAS = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "#N/A"]


def read(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))
    return [
        ["" if cell is None else cell for cell in row] for row in load_workbook(path).active.values
    ]


def fill(path, labels):
    if path.suffix == ".csv":
        header, *rows = read(path)
        filled = ([*row[:-1], label] for row, label in zip(rows, labels, strict=True))
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *filled])
        return
    book = load_workbook(path)
    for row, label in zip(book.active.iter_rows(min_row=2), labels, strict=True):
        row[-1].value = label
    book.save(path)


@both_formats
def test_a_batch_makes_the_round_trip(warm, tmp_path, name):
    ids = warm.export_batch(tmp_path / name, 4, suggest=True)
    rows = [[id_, TEXTS[int(id_)], TRUTH[id_], ""] for id_ in ids]
    assert read(tmp_path / name) == [["id", "text", "suggestion", "label"], *rows]
    fill(tmp_path / name, ["bug", "", "café", "billing"])
    assert warm.import_labels(tmp_path / name).added == [ids[0], ids[2], ids[3]]
    assert warm.pending.tolist() == [ids[1]]


@both_formats
@pytest.mark.parametrize(
    "ids", [FORMULAS, range(-3, 3), range(10**17, 10**17 + 6), ["1", "01", "'1"]]
)
def test_odd_ids_make_the_round_trip(path, tmp_path, name, ids):
    campaign = Campaign(path, text_learner(), TEXTS[: len(ids)], ids=ids)
    picks = campaign.export_batch(tmp_path / name, 6)
    fill(tmp_path / name, range(len(ids)))
    campaign.import_labels(tmp_path / name)
    assert campaign.labels == dict(zip(picks, range(len(ids)), strict=True))


def test_text_stays_text(path, tmp_path):
    shown = pd.DataFrame({"=head": [*FORMULAS, "a\x00b"], "number": -1.5})
    campaign = Campaign(path, blob_learner(classes=["=a", "b,c"]), X[:7], display=shown)
    campaign.release(campaign.export_batch(tmp_path / "out.xlsx", 7))
    book = load_workbook(tmp_path / "out.xlsx")
    assert {cell.data_type for cell in (*book.active["B"], *book["classes"]["A"])} == {"s"}
    assert {cell.value for cell in book.active["B"]} == {"=head", *FORMULAS, "a\ufffdb"}
    campaign.export_batch(tmp_path / "out.csv", 7)
    header, *rows = read(tmp_path / "out.csv")
    assert header == ["id", "'=head", "number", "label"]
    assert {(f"'{text}", "-1.5") for text in FORMULAS[:5]} < {(row[1], row[2]) for row in rows}


def test_a_workbook_offers_the_known_classes(warm, tmp_path):
    warm.export_batch(tmp_path / "out.xlsx", 4)
    book = load_workbook(tmp_path / "out.xlsx")
    (rule,) = book.active.data_validations.dataValidation
    assert (rule.type, str(rule.sqref), rule.formula1) == ("list", "C2:C5", "classes!$A$1:$A$3")
    assert list(book["classes"].values) == [("billing",), ("bug",), ("café",)]


def test_only_text_beyond_ascii_gets_a_byte_order_mark(warm, tmp_path):
    warm.export_batch(tmp_path / "plain.csv", 2)
    warm.export_labels(tmp_path / "accents.csv")
    assert (tmp_path / "plain.csv").read_bytes().startswith(b"id,")
    assert (tmp_path / "accents.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")


TABLE = {"ID": [7], "label": ["old"], "size": [None]}


@pytest.mark.parametrize(
    ("display", "columns", "expected"),
    [
        (pd.DataFrame(TABLE), None, {"ID (data)": "7", "label (data)": "old", "size": ""}),
        (pl.DataFrame(TABLE), ["size", "ID"], {"size": "", "ID (data)": "7"}),
        (TABLE, "size", {"size": ""}),
        (pd.Series(["a"], name="title", index=[9]), None, {"title": "a"}),
        (np.array(["a"]), None, {"text": "a"}),
        (np.array([[1, 2]]), None, {"x0": "1", "x1": "2"}),
        (sparse.csr_matrix(np.arange(99)[None]), [70], {"x70": "70"}),
        (np.zeros((1, 99)), None, {}),
        (np.zeros((1, 4, 4)), None, {}),
    ],
)
def test_the_columns_shown(path, tmp_path, display, columns, expected):
    campaign = Campaign(path, blob_learner("random"), X[:1], display=display)
    campaign.export_batch(tmp_path / "out.csv", 1, columns=columns)
    assert read(tmp_path / "out.csv") == [["id", *expected, "label"], ["0", *expected.values(), ""]]
    assert len(campaign.export_batch(tmp_path / "none.xlsx", 1, columns=columns)) == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.txt", {}, "must end in .csv or .xlsx"),
        ("nowhere/out.csv", {}, "does not exist"),
        ("out.csv", {"columns": ["txt"]}, "Did you mean 'text'"),
        ("out.csv", {"audit": True}, "audit_size"),
        ("out.csv", {"audit": True, "suggest": True}, "would bias the labels"),
        ("out.csv", {"labeler": 3}, "labeler must be a name"),
    ],
)
def test_a_failed_export_changes_nothing(warm, path, tmp_path, name, options, message):
    before = path.read_bytes()
    with pytest.raises((ValueError, OSError), match=message):
        warm.export_batch(tmp_path / name, 3, **options)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_sheet_that_cannot_be_put_in_place_leaves_nothing_pending(warm, tmp_path, monkeypatch):
    def locked(source, target):
        raise PermissionError("open in a spreadsheet")

    monkeypatch.setattr(type(tmp_path), "replace", locked)
    with pytest.raises(PermissionError):
        warm.export_batch(tmp_path / "out.csv", 3)
    assert len(warm.pending) == 0


def test_the_missing_extra_is_named(warm, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match="'sheets' extra"):
        warm.export_batch(tmp_path / "out.xlsx", 3)


@both_formats
def test_a_sheet_is_overwritten_only_once_its_labels_are_in(warm, tmp_path, name):
    warm.export_batch(tmp_path / name, 2)
    fill(tmp_path / name, ["bug", "billing"])
    for export in (warm.export_batch, warm.export_labels, warm.export_predictions):
        with pytest.raises(FileExistsError, match="never imported"):
            export(tmp_path / name)
    warm.import_labels(tmp_path / name)
    warm.export_batch(tmp_path / name, 3)
    assert len(read(tmp_path / name)) == 4


@pytest.mark.parametrize("content", ["id,label\n1,bgu", "id,my label\n1,bug"])
def test_a_sheet_that_needs_mending_is_not_overwritten(warm, tmp_path, content):
    (tmp_path / "out.csv").write_text(content)
    with pytest.raises(FileExistsError, match="never imported"):
        warm.export_batch(tmp_path / "out.csv", 2)
    assert (tmp_path / "out.csv").read_text() == content


def test_the_campaign_is_never_overwritten(tmp_path):
    with pytest.raises(FileExistsError, match="campaign itself"):
        open_tickets(tmp_path / "c.csv").export_labels(tmp_path / "c.csv")


@both_formats
def test_exported_labels_can_start_another_campaign(warm, tmp_path, name):
    warm.export_labels(tmp_path / name)
    warm.teach(["00057"], ["-1"], labeler="labeller_1")
    warm.export_labels(tmp_path / name, columns=["text"])
    header, first, *_ = read(tmp_path / name)
    assert header == ["id", "text", "label", "labeler", "time", "audit"]
    assert (first[0], first[1], first[3]) == ("00057", TEXTS[57], "labeller_1")
    other = open_tickets(tmp_path / "other.db")
    other.import_labels(tmp_path / name)
    assert other.labels == warm.labels


@both_formats
def test_predictions_cover_the_rows_with_no_label(warm, path, tmp_path, name):
    campaign = Campaign(path, text_learner(chunk_size=7), TEXTS, ids=IDS)
    campaign.skip(campaign.query(3)[:1])
    for _ in range(2):
        campaign.export_predictions(tmp_path / name, columns=["text"])
    header, *rows = read(tmp_path / name)
    assert header == ["id", "text", "prediction", "confidence"]
    assert [row[:3] for row in rows] == [[i, TEXTS[int(i)], TRUTH[i]] for i in IDS[:57]]
    confidence = campaign.learner.predict_proba(TEXTS[:57]).max(axis=1)
    assert [float(row[3]) for row in rows] == pytest.approx(confidence, abs=1e-6)


def test_a_regressors_predictions_need_labels(path, tmp_path):
    campaign = open_regression(path)
    with pytest.raises(NotFittedError, match="no labels"):
        campaign.export_predictions(tmp_path / "out.csv")
    campaign.teach(range(299), X[:299, 0])
    campaign.export_predictions(tmp_path / "out.csv")
    header, (id_, prediction) = read(tmp_path / "out.csv")
    assert (header, id_) == (["id", "prediction"], "299")
    assert float(prediction) == pytest.approx(X[299, 0], abs=0.05)


def test_a_format_needs_only_its_functions_and_a_line_in_the_table(warm, tmp_path, monkeypatch):
    def write(path, table):
        rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
        path.write_text(json.dumps(rows))

    def read(file):
        rows = enumerate(json.loads(file.content))
        return Sheet([Entry(f"item {n}", row.pop("id"), row.pop("label"), row) for n, row in rows])

    toy = SimpleNamespace(
        recognizes=lambda content: content.startswith(b"[{"),
        read=read,
        check_writable=lambda n_rows: None,
        write=write,
    )
    monkeypatch.setattr(_exchange, "FORMATS", {".toy": toy, **_exchange.FORMATS})
    ids = warm.export_batch(batch := tmp_path / "batch.toy", 3)
    batch.write_text(batch.read_text().replace("null", '"BUG"'))
    with pytest.raises(FileExistsError, match="never imported"):
        warm.export_batch(batch, 3)
    assert warm.import_labels(batch).added == ids.tolist()
    assert {warm.labels[id_] for id_ in ids} == {"bug"}
