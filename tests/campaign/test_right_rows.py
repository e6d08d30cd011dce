"""No label lands on the wrong row, or is misread."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from skactive import Campaign
from skactive.campaign._alignment import Match, compare_cell
from tests.campaign.sheets import column, edit, read, write
from tests.campaign.tickets import (
    IDS,
    TEXTS,
    TRUTH,
    X,
    blob_learner,
    open_blobs,
    open_regression,
    text_learner,
)

both_formats = pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
SIX = ["bug", "billing"] * 3
DISPLAYS = {
    "texts": TEXTS,
    "one template": [f"ticket number {row}" for row in range(60)],
    "Chinese": [f"{chr(0x4E00 + row)}无法{chr(0x5E00 + row)}登录" for row in range(60)],
    "symbols": [chr(0x1F600 + row) * 2 for row in range(60)],
    "numbers": X[:60],
    "whole numbers": pd.DataFrame({"age": np.arange(20, 80)}),
    "dates": pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60, freq="5D")}),
    "a table": pd.DataFrame({"kind": "ticket", "text": TEXTS, "size": X[:60, 0]}),
}


def showing(path, display, **options):
    return Campaign(path, blob_learner("random"), X[:60], display=display, **options)


@both_formats
@pytest.mark.parametrize("kind", DISPLAYS)
def test_a_sheet_whose_ids_were_sorted_alone_is_refused(path, tmp_path, name, kind):
    campaign = showing(path, DISPLAYS[kind])
    ids = campaign.export_batch(sheet := tmp_path / name, 6).tolist()
    edit(sheet, label=SIX, id=sorted(ids))
    with pytest.raises(ValueError, match=r"(?s)row \d: the column .* shows .*sorted on its own"):
        campaign.import_labels(sheet)
    assert campaign.labels == {}
    write(sheet, sorted(read(edit(sheet, id=ids)), key=lambda row: int(row["id"])))
    campaign.import_labels(sheet)
    assert campaign.labels == dict(zip(ids, SIX, strict=True))


@pytest.mark.parametrize("kind", DISPLAYS)
def test_one_mistyped_id_is_refused(path, tmp_path, kind):
    campaign = showing(path, DISPLAYS[kind])
    ids = campaign.export_batch(sheet := tmp_path / "batch.csv", 6).tolist()
    other = min(set(range(60)) - set(ids))
    with pytest.raises(ValueError, match="row 2: the column"):
        campaign.import_labels(edit(sheet, label=SIX, id=[other, *ids[1:]]))


def test_a_column_that_stayed_behind_or_was_renamed_is_seen(path, tmp_path):
    campaign = showing(path, DISPLAYS["a table"])
    ids = campaign.export_batch(sheet := tmp_path / "batch.csv", 6)
    rows = read(edit(sheet, label=SIX))
    with pytest.raises(ValueError, match="the column 'size'"):
        campaign.import_labels(edit(sheet, size=column(sheet, "size")[::-1]))
    pairs = zip(ids[::-1], rows, strict=True)
    write(sheet, [{"id": id_, "Ticket": row["text"], "label": "bug"} for id_, row in pairs])
    with pytest.raises(ValueError, match="the column 'Ticket'"):
        campaign.import_labels(sheet)


@both_formats
@pytest.mark.parametrize(
    "display",
    [
        [f"A review of film {row}" for row in range(60)],
        [text.replace("ticket", "tickets") + "!" for text in TEXTS[::-1]],
        [text.replace("ticket", "packet") for text in TEXTS],
    ],
)
def test_another_campaigns_sheet_is_refused(path, tmp_path, name, display):
    showing(tmp_path / "other.db", display).export_batch(sheet := tmp_path / name, 6)
    campaign = showing(path, TEXTS)
    campaign.query(6)
    with pytest.raises(ValueError, match="another campaign's"):
        campaign.import_labels(edit(sheet, label=SIX))
    write(sheet, [{"id": row["id"], "label": row["label"]} for row in read(sheet)])
    assert len(campaign.import_labels(sheet).added) == 6


def test_a_lists_own_notes_may_have_the_name_of_a_column(path, tmp_path):
    campaign = showing(path, TEXTS)
    rows = [{"id": row, "label": "bug", "text": TEXTS[5 - row]} for row in range(6)]
    with pytest.raises(ValueError, match="the column 'text'"):
        campaign.import_labels(sheet := write(tmp_path / "list.csv", rows))
    assert len(campaign.import_labels(edit(sheet, text=["unsure"] * 6)).added) == 6


def test_a_workbook_that_shows_nothing_still_tells_its_data(path, tmp_path):
    open_blobs(tmp_path / "other.db").export_batch(sheet := tmp_path / "b.xlsx", 6, columns=[])
    with pytest.raises(ValueError, match="another campaign wrote it"):
        Campaign(path, blob_learner(), X[::-1]).import_labels(edit(sheet, label=SIX))
    assert len(open_blobs(tmp_path / "same data.db").import_labels(sheet).added) == 6


@pytest.mark.parametrize(
    "change",
    [
        lambda text: f'  "{text.upper()}"\u00a0',
        lambda text: text.replace(" ", "\r\n"),
        lambda text: text[:9] + "…",
        lambda text: f"{text} (asked twice)",
        lambda text: "",
    ],
)
def test_harmless_changes_to_the_text_pass(cold, tmp_path, change):
    ids = cold.export_batch(sheet := tmp_path / "batch.csv", 6)
    edit(sheet, text=lambda row: change(row["text"]), label=lambda row: TRUTH[row["id"]])
    assert cold.import_labels(sheet).added == ids.tolist()


def test_one_text_that_was_typed_over_passes_unless_it_is_another_rows(path, tmp_path):
    campaign = showing(path, TEXTS)
    (elsewhere,) = campaign.query(1)
    campaign.export_batch(sheet := tmp_path / "batch.csv", 6)
    _, *texts = column(edit(sheet, label=SIX), "text")
    for first, second in [(texts[2], texts[0]), (TEXTS[elsewhere], texts[0]), ("read", "my mail")]:
        with pytest.raises(ValueError, match="row 2: the column 'text'"):
            campaign.import_labels(edit(sheet, text=[first, second, *texts[1:]]))
    assert len(campaign.import_labels(edit(sheet, text=["see my mail", *texts])).added) == 6


def test_a_few_corrected_cells_pass(path, tmp_path):
    campaign = showing(path, DISPLAYS["a table"])
    campaign.export_batch(sheet := tmp_path / "batch.csv", 6)
    rows = read(edit(sheet, label=SIX))
    rows[0]["text"], rows[1]["size"] = rows[0]["text"].replace("ticket", "tikcet"), "99"
    assert len(campaign.import_labels(write(sheet, rows)).added) == 6


@pytest.mark.parametrize(
    ("value", "harmless", "others"),
    [
        (
            1234.5678,
            ["1234,57", "1,234.57", "1 235", "1.23E+03", "$1,234.57", "12.345.678"],
            ["1236"],
        ),
        (0.125, ["12.5%", "13%", ".13", 0.12, "#####"], ["0.15", "-0.125"]),
        (-3.0, ["-3", "(3.00)", "\u22123,0"], ["3", "-4"]),
        (12345678901234567, ["1.23457E+16", "12345678901234500"], ["22345678901234567"]),
        ("007", ["7", 7.0], ["8"]),
        (True, ["TRUE", "1", "WAHR"], ["FALSE", 0]),
        (None, ["NaN", "#N/A"], []),
        (1.5, ["01. Mai", datetime(2026, 5, 1)], ["2.5"]),
        ("2020-01-31", ["1/31/2020", "31.01.20", datetime(2020, 1, 31)], ["2020-02-28"]),
        ("=1+2", ["'=1+2", "#NAME?", "3"], []),
        ("café crème", ["cafÃ© crÃ¨me", "caf? cr?me", "Cafe creme"], ["thé vert"]),
        ("无法登录", ["????", "无法登录".encode().decode("latin-1")], ["退款申请"]),
        ("не работает", ["не работает".encode().decode("cp1251")], ["верните деньги"]),
        ("one\r\ntwo", ["one_x000D_\ntwo", "onetwo"], ["three four"]),
    ],
)
def test_what_spreadsheets_do_is_told_from_another_value(value, harmless, others):
    assert [
        cell for cell in harmless + others if compare_cell(cell, value) is Match.DIFFERENT
    ] == others


def test_a_sheet_that_went_out_before_the_data_changed_still_imports(path, tmp_path):
    open_blobs(path).export_batch(sheet := tmp_path / "batch.csv", 6)
    campaign = Campaign(path, blob_learner(), X * 3, accept_changes=True)
    assert len(campaign.import_labels(edit(sheet, label=SIX)).added) == 6


def test_columns_of_the_data_may_be_named_like_the_campaigns_own(path, tmp_path):
    display = pd.DataFrame(dict.fromkeys(["label", "time", "suggestion", "Text", "text"], TEXTS))
    campaign = showing(path, display.assign(Text=TEXTS[::-1]))
    campaign.teach([0, 1], SIX[:2])
    campaign.export_batch(sheet := tmp_path / "batch.csv", 6, suggest=True)
    assert len(campaign.import_labels(edit(sheet, label=SIX)).added) == 6
    campaign.export_labels(sheet, columns=None)
    assert len(campaign.import_labels(sheet).unchanged) == 8


@pytest.mark.parametrize("kind", DISPLAYS)
def test_a_display_in_another_order_is_refused(path, kind):
    display = DISPLAYS[kind]
    showing(path, display)
    with pytest.raises(ValueError, match="display is in another order"):
        showing(path, display[::-1])
    showing(path, display[::-1], accept_changes=True)
    with pytest.raises(ValueError, match="display is in another order"):
        showing(path, display)


def test_a_display_may_change_or_move_with_its_rows(path):
    Campaign(path, text_learner(), TEXTS, ids=IDS).query(1)
    longer = [f"{text}, in full" for text in TEXTS]
    for display in (IDS, longer):
        Campaign(path, text_learner(), TEXTS, ids=IDS, display=display).query(1)
    moved = Campaign(path, text_learner(), TEXTS[::-1], ids=IDS[::-1], display=longer[::-1])
    assert len(moved.pending) == 3
    with pytest.raises(ValueError, match="another order"):
        Campaign(path, text_learner(), TEXTS[::-1], ids=IDS[::-1], display=longer)


@pytest.mark.parametrize("name", ["ids", "display"])
def test_a_column_whose_index_is_in_another_order_is_refused(path, name):
    texts = pd.Series(TEXTS, index=IDS)
    with pytest.raises(ValueError, match=f"{name} has the index of the rows"):
        Campaign(path, text_learner(), texts, **{name: texts.sort_values()})
    texts = texts.reset_index(drop=True)
    with pytest.warns(UserWarning, match=f"{name} and X have the same pandas index"):
        Campaign(path, text_learner(), texts, **{name: texts.sort_values()})


def test_labels_whose_index_disagrees_with_the_ids_are_refused(path):
    campaign, labels = open_blobs(path), pd.Series({3: "three", 5: "five"})
    with pytest.raises(ValueError, match=r"labels.loc\[ids\]"):
        campaign.teach([5, 3], labels)
    with pytest.raises(ValueError, match="set, which has no order"):
        campaign.teach({5, 3}, ["five", "three"])
    campaign.teach([5, 3], labels.loc[[5, 3]])
    frame = pd.DataFrame({"id": [1, 0], "label": ["one", "zero"]})
    campaign.teach(frame["id"], frame["label"])
    assert campaign.labels == {5: "five", 3: "three", 1: "one", 0: "zero"}


def listing(tmp_path, cells, separator=","):
    rows = "".join(f"{id_}{separator}{cell}\n" for id_, cell in enumerate(cells))
    (tmp_path / "list.csv").write_text(f"id{separator}label\n{rows}")
    return tmp_path / "list.csv"


@pytest.mark.parametrize(
    ("separator", "cells", "decimal", "expected"),
    [
        (";", ["1.250", "980", "12.500"], ",", [1250, 980, 12500]),
        (";", ["1.251"], ".", [1.251]),
        (";", ["1,250", "980"], ".", [1250, 980]),
        (",", ["1.250", "980", "12.500"], ",", [1250, 980, 12500]),
        ("\t", ["1.250", "980"], ".", [1.25, 980]),
    ],
)
def test_numbers_that_read_two_ways_ask_for_decimal(
    path, tmp_path, separator, cells, decimal, expected
):
    campaign, sheet = open_regression(path), listing(tmp_path, cells, separator)
    with pytest.raises(ValueError, match="Pass decimal="):
        campaign.import_labels(sheet)
    campaign.import_labels(sheet, decimal=decimal)
    assert list(campaign.labels.values()) == expected


@pytest.mark.parametrize(("short", "long"), [("1.1", "1.10"), ("1", "01"), ("2", "2.0")])
def test_a_class_that_may_have_lost_a_zero_is_refused(path, tmp_path, short, long):
    campaign = Campaign(path, blob_learner(classes=[short, long, "3.4"]), X)
    book = Workbook()
    for row in (["id", "label"], [0, float(short)], [1, long]):
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    for sheet in (tmp_path / "list.xlsx", listing(tmp_path, [short, short, "3.4"])):
        with pytest.raises(ValueError, match=r"row 2: .* could be any of .*verbatim=True"):
            campaign.import_labels(sheet)
    campaign.import_labels(sheet, verbatim=True)
    assert campaign.labels == {0: short, 1: short, 2: "3.4"}
    campaign.import_labels(listing(tmp_path, [long, short]))
    campaign.import_labels(edit(tmp_path / "list.xlsx", id=[3, 4], label=[short, short]))
    assert list(campaign.labels.values()) == [long, short, "3.4", short, short]


@pytest.mark.parametrize(
    "cell",
    ['[{"value": {"choices": ["bug"]}}]', '{"choices": ["bug"]}', "['bug']", "[1]", "[]", "nan"],
)
def test_json_is_no_class(cold, tmp_path, cell):
    sheet = write(tmp_path / "list.csv", [{"id": 1, "label": cell}, {"id": 2, "label": "[0, 9)"}])
    with pytest.raises(ValueError, match=r"row 2: .* looks like JSON") as caught:
        cold.import_labels(sheet)
    assert "row 3" not in str(caught.value)
    assert cold.import_labels(sheet, new_classes=[cell, "[0, 9)"]).added == IDS[1:3]


@both_formats
@pytest.mark.parametrize("consensus", [False, True])
def test_exported_numbers_come_back_unchanged(path, tmp_path, name, consensus):
    campaign = open_regression(path, consensus=consensus)
    labels = [
        *(np.random.default_rng(0).normal(size=20) * 1e3),
        0.1 + 0.2,
        1e-7 / 3,
        123456789012.0,
    ]
    campaign.teach(range(23), labels, labeler="a")
    campaign.export_labels(sheet := tmp_path / name)
    assert len(campaign.import_labels(sheet).unchanged) == 23
    edit(sheet, label=[*(f"{label:.11g}" for label in labels[:22]), "123456789013"])
    assert campaign.import_labels(sheet).corrected == [22]
    assert list(campaign.labels.values()) == [*labels[:22], 123456789013]
