"""Sheets as people return them."""

import zipfile
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from skactive import Campaign
from skactive.campaign._cells import parse_number
from skactive.campaign._matching import is_typo
from tests.campaign.tickets import IDS, TEXTS, open_blobs, open_regression, text_learner

CLEAN = 'id,text,label\n00004,"a, b",bug\n00005,c,\n00016,d,café\n'
EXPECTED = {"00004": "bug", "00016": "café"}
ROWS = [["id", "text", "label"], ["00004", "a", "bug"], ["00005", "c"], ["00016", "d", "café"]]


@pytest.fixture
def sheet(tmp_path):
    def write(content, name="back.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(*tables):
        book = Workbook()
        book.remove(book.active)
        for rows in tables:
            worksheet = book.create_sheet()
            for row in rows:
                worksheet.append(row)
        book.save(tmp_path / "back.xlsx")
        return tmp_path / "back.xlsx"

    return write


def assert_clean_result(campaign, file):
    report = campaign.import_labels(file)
    assert {id_: campaign.labels[id_] for id_ in report.added} == EXPECTED
    assert report.n_blank == 1


VARIANTS = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n")},
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp850")
    },
    "mac": CLEAN.encode("mac_roman"),
    "title": f"Batch 3; id and label, please\n\n{CLEAN}",
    "quoted title": f'"Batch 3" for review\n{CLEAN}',
    "code fence": f"```csv\n{CLEAN}```",
    "separator line": f"sep=;\n{CLEAN.replace(',', ';')}",
    "empty rows": f"{CLEAN},,\n  \n,,",
    "header spelling": CLEAN.replace("id,text,label", " ID ,Text,Label\u00a0"),
    "other columns": "note,label,id\nx,bug,00004\n,,00005\n,café,00016\n",
    "label spelling": CLEAN.replace("bug", "Bug ").replace("café", "\u200bCAFE\u0301"),
    "lost zeros": CLEAN.replace("0000", "").replace("00016", "16.0"),
    "decimal comma in id": CLEAN.replace(",", ";").replace("00004", "4,0"),
    "text marker": CLEAN.replace("00004", "'00004"),
    "quotes and spaces": '"id", "label"\n"00004" , "bug" \n"00005",""\n"00016","café"',
    "line break in text": CLEAN.replace("a, b", 'a\n""b""'),
    "long text": CLEAN.replace("a, b", "a" * 200_000),
    "joined files": f"{CLEAN}\ufeffid,text,label\n00004,a,BUG\n",
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_csv_variant_gives_the_clean_result(warm, sheet, name):
    assert_clean_result(warm, sheet(VARIANTS[name]))


@pytest.mark.parametrize(
    "tables",
    [
        [ROWS],
        [[["Batch 3"], [], *([None, *row] for row in ROWS)]],
        [[["notes"]], ROWS, [["more notes"]]],
        [ROWS[:2], [ROWS[0], *ROWS[2:]]],
        [[["Label ", "ID"], [" BUG", 4], [None, 5], [], ["café", 16.0, "a note"]]],
    ],
)
def test_a_workbook_variant_gives_the_clean_result(warm, workbook, tables):
    assert_clean_result(warm, workbook(*tables))


def test_the_content_decides_the_format(warm, workbook, sheet):
    assert_clean_result(warm, sheet(workbook(ROWS).read_bytes(), "renamed.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{CLEAN}00099,x,bug\n", "row 5: the id '00099' is unknown"),
        (f"title\n\n{CLEAN},x,bug\n", "row 7: there is a label but no id"),
        (f"{CLEAN}4,x,billing\n", "row 5: the id '00004' is 'billing' here, but 'bug' in row 2"),
        (f"{CLEAN}7,x,bgu\n", "row 5: 'bgu' is not one of the classes. Did you mean 'bug'"),
        (f"{CLEAN}7,x,praise\n", r"row 5: .*new_classes=\['praise'\]"),
        (f"{CLEAN}99,x,bgu\n98,x,bug\n", "(?s)row 5: the id.*row 5: 'bgu'.*row 6: the id"),
        (CLEAN + "99,x,bug\n" * 25, "and 5 more"),
        (f"{CLEAN}1.23457E+15,x,bug\n", "row 5: .*rounded by a spreadsheet"),
        (f"{CLEAN}7,x,y,bug\n", "row 5: there are 4 cells, but the header has 3"),
        (f'{CLEAN}7,"x,bug\n8,"y",billing\n', "row 5: a quotation mark is not closed"),
        (CLEAN.replace("label", "class"), "no header.*begins 'id,text,class'"),
        (CLEAN.replace("text", "Label"), "two columns are named 'label'"),
        ("", "is empty"),
        (b"\xd0\xcf\x11\xe0 and so on", "old .xls workbook"),
        (b"PK\x03\x04 and so on", "damaged, or is not an xlsx"),
        (b"\xef\xbb\xbfid,label\n4,caf\xe9", "cannot be read as utf-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_fault_is_named_and_nothing_is_imported(warm, path, sheet, content, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        warm.import_labels(sheet(content))
    assert path.read_bytes() == before


def test_files_past_the_size_limit_are_refused(warm, sheet, monkeypatch):
    with (large := sheet(CLEAN)).open("ab") as file:
        file.truncate(20 * 10**6 + 1)
    with pytest.raises(ValueError, match="size limit is 20 MB"):
        warm.import_labels(large)
    monkeypatch.setattr("skactive.campaign._exchange.xlsx._MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(large, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * (10**6 + 1))
    with pytest.raises(ValueError, match="1 MB unpacked"):
        warm.import_labels(large)


def test_repeating_an_import_changes_nothing(warm, path, sheet):
    warm.import_labels(sheet(CLEAN), labeler="labeller_1")
    before = path.read_bytes()
    report = warm.import_labels(sheet(CLEAN, "copy.csv"))
    assert repr(report) == "copy.csv: 0 added, 0 corrected, 2 unchanged, 1 left blank."
    assert path.read_bytes() == before


def test_an_old_sheet_does_not_revert_a_correction(warm, sheet):
    warm.import_labels(sheet(CLEAN))
    warm.teach(["00004"], ["billing"])
    report = warm.import_labels(sheet(CLEAN.replace("c,", "c,bug").replace("café", "bug")))
    assert (report.outdated, report.added, report.corrected) == (["00004"], ["00005"], ["00016"])
    assert warm.labels["00004"] == "billing"
    assert "were kept: ids '00004'" in repr(report)


def test_the_history_names_each_labeller_and_file(warm, sheet):
    (id_,) = warm.query(1, labeler="labeller_1")
    for labeler in (None, None, "labeller_2", "labeller_2"):
        warm.import_labels(sheet(f"id,label\n{id_},bug"), labeler=labeler)
    found = [(answer.labeler, answer.source) for answer in warm.history([id_])]
    assert found == [("labeller_1", "back.csv"), ("labeller_2", "back.csv")]


def test_undo_restores_labels_and_states_but_keeps_later_work(warm, sheet):
    pending, skipped, later = warm.query(3)
    warm.skip([skipped])
    before = warm.labels
    file = sheet(f"id,label\n{pending},bug\n{skipped},bug\n{later},bug\n00059,bug")
    warm.import_labels(file)
    assert "café" not in warm.learner.classes_
    warm.teach([later], ["billing"])
    warm.import_labels(file)
    assert warm.undo_import().tolist() == [pending, skipped, later, "00059"]
    assert warm.labels == {**before, later: "billing"}
    assert (warm.pending.tolist(), warm.skipped.tolist()) == ([pending], [skipped])
    assert "café" in warm.learner.classes_
    with pytest.raises(ValueError, match="no import to undo"):
        warm.undo_import()
    assert warm.import_labels(file).added == [pending, skipped]


def test_a_cold_start_accepts_new_classes_but_not_slips(cold, sheet):
    for labels in (["bgu", "bug"], ["bgu"] * 2 + ["bug"] * 8):
        rows = "".join(f"{id_},{label}\n" for id_, label in enumerate(labels))
        with pytest.raises(ValueError, match=r"row 2: 'bgu' .*Did you mean 'bug'"):
            cold.import_labels(sheet(f"id,label\n{rows}"))
    with pytest.raises(ValueError, match="spreadsheet's error"):
        cold.import_labels(sheet("id,label\n1,#N/A\n"))
    with pytest.raises(ValueError, match="not one of the classes"):
        cold.import_labels(sheet("id,label\n1,spam\n"), new_classes=False)
    report = cold.import_labels(sheet("id,label\n1,Spam \n2,spam\n3,ham\n4,NA\n"))
    assert report.new_classes == ["NA", "ham", "spam"]


@pytest.mark.parametrize(
    ("classes", "cell", "message"),
    [(["us", "US"], "Us", "could be any of 'us', 'US'"), ([0, 1], "maybe", "not a whole number")],
)
def test_a_label_that_fits_no_single_class_is_refused(path, sheet, classes, cell, message):
    campaign = open_blobs(path)
    campaign.teach([0, 1], classes)
    with pytest.raises(ValueError, match=message):
        campaign.import_labels(sheet(f"id,label\n2,{cell}"), new_classes=True)


def test_a_workbook_gives_numbers_or_says_that_it_has_no_header(path, workbook):
    campaign = open_regression(path)
    with pytest.raises(ValueError, match=r"no header.*begins 'id, value'"):
        campaign.import_labels(workbook([["id", "value"], [0, 1.5]]))
    campaign.import_labels(workbook([["id", "label"], [0, 1.125], [1, "2,5"]]))
    assert campaign.labels == {0: 1.125, 1: 2.5}


def test_a_cell_that_became_a_date_is_no_class(cold, workbook):
    with pytest.raises(ValueError, match=r"row 2: 2020-01-02 .* error or date"):
        cold.import_labels(workbook([["id", "label"], [1, date(2020, 1, 2)]]))


def test_later_classes_are_accepted_when_asked_for(warm, sheet):
    assert warm.import_labels(sheet("id,label\n1,praise"), new_classes=True).added == ["00001"]
    with pytest.raises(ValueError, match="Did you mean 'bug'"):
        warm.import_labels(sheet("id,label\n2,BUS"), new_classes=True)
    assert warm.import_labels(sheet("id,label\n2,BUS"), new_classes=["bus"]).new_classes == ["bus"]


def test_declared_classes_are_the_only_ones(path, sheet):
    campaign = Campaign(path, text_learner(classes=["bug", "billing"]), TEXTS)
    with pytest.raises(ValueError, match="add it to the learner's `classes`"):
        campaign.import_labels(sheet("id,label\n1,praise"), new_classes=["praise"])


@pytest.mark.parametrize(
    ("taught", "cells", "expected"),
    [
        ([], ["1", "0.0", "-1"], [1, 0, -1]),
        ([], ["TRUE", "false"], [True, False]),
        ([], ["01", "2"], ["01", "2"]),
        ([], ["1", "other"], ["1", "other"]),
        ([0, 1], ["1.0", " 0"], [1, 0]),
        ([False, True], ["TRUE", "0"], [True, False]),
        (["01", "-"], ["1", "'-"], ["01", "-"]),
        (["us", "US"], ["US ", "us"], ["US", "us"]),
    ],
)
def test_labels_get_the_type_of_the_classes(path, sheet, taught, cells, expected):
    campaign = open_blobs(path)
    campaign.teach([100, 101][: len(taught)], taught)
    rows = "".join(f"{id_}.0,{cell}\n" for id_, cell in enumerate(cells))
    report = campaign.import_labels(sheet(f"id,label\n{rows}"))
    assert repr([campaign.labels[id_] for id_ in report.added]) == repr(expected)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("ошибка", "cp1251"), ("故障", "gbk"), ("バグ", "cp932"), ("błąd", "cp1250")],
)
def test_a_code_page_is_found_from_the_classes_and_never_guessed(cold, sheet, name, encoding):
    with pytest.raises(ValueError, match="may be garbled"):
        cold.import_labels(sheet(f"id,label\n1,{name}".encode(encoding)))
    cold.import_labels(sheet(f"id,label\n1,{name}".encode(encoding)), encoding=encoding)
    cold.import_labels(sheet(f"id,label\n2,{name}".encode(encoding)))
    assert cold.labels == {"00001": name, "00002": name}


def test_an_id_that_may_have_lost_its_zeros_is_never_guessed(path, sheet, workbook):
    campaign = Campaign(path, text_learner(), TEXTS, ids=["4", *IDS[1:]])
    campaign.skip(["00004"])
    assert campaign.import_labels(sheet("id,label\n4,bug")).added == ["00004"]
    campaign.skip(["4"])
    for file in (sheet("id,label\n4,bug"), workbook([["id", "label"], [4, "bug"]])):
        with pytest.raises(ValueError, match="could be any of '4', '00004'"):
            campaign.import_labels(file)
    assert campaign.import_labels(sheet("id,label\n4,bug\n00009,")).added == ["4"]


def test_a_long_id_stored_as_a_number_is_refused(path, workbook):
    campaign = Campaign(path, text_learner(), TEXTS, ids=range(10**17, 10**17 + 60))
    with pytest.raises(ValueError, match="rounded by a spreadsheet"):
        campaign.import_labels(workbook([["id", "label"], [1e17, "bug"]]))


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["1,5", "-0,125", "1,250", "3"], [1.5, -0.125, 1.25, 3]),
        (";", ["1,250"], [1.25]),
        (";", ["1.234,5", "1\u00a0234,5", "1.000", "\u22122"], [1234.5, 1234.5, None, -2]),
        (",", ['"1,5"', "2.5", "1e3", ".5"], [1.5, 2.5, 1000, 0.5]),
        (",", ["1.250", '"1,234.5"', '"1,234,567"'], [1.25, 1234.5, 1234567]),
        (",", ['"1,250"', "nan", "5%", "1_0", "1e999"], [None] * 5),
    ],
)
def test_numbers_are_read_or_refused(path, sheet, separator, cells, expected):
    campaign = open_regression(path)
    rows = "".join(f"{id_}{separator}{cell}\n" for id_, cell in enumerate(cells))
    file = sheet(f"id{separator}label\n{rows}")
    if None not in expected:
        campaign.import_labels(file)
        assert list(campaign.labels.values()) == expected
        return
    with pytest.raises(ValueError, match="Nothing was imported") as caught:
        campaign.import_labels(file)
    named = [f"row {row + 2}:" in str(caught.value) for row in range(len(cells))]
    assert named == [number is None for number in expected]


@pytest.mark.parametrize(("decimal", "expected"), [(",", 1.25), (".", 1250)])
def test_the_decimal_option_settles_a_doubt(path, sheet, decimal, expected):
    campaign = open_regression(path)
    campaign.import_labels(sheet('id,label\n0,"1,250"'), decimal=decimal)
    assert campaign.labels == {0: expected}


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_survives_either_mark(number):
    assert (
        parse_number(repr(number), ".")
        == parse_number(repr(number).replace(".", ","), ",")
        == number
    )


@pytest.mark.parametrize(
    ("name", "slips", "others"),
    [
        ("bug", ["bgu", "bugs", "bug.", "ubg", "bg"], ["debug", "big deal"]),
        ("café", ["cafe"], ["tea"]),
        ("class 1", ["class_1"], ["class 2", "class 12"]),
        ("type a", ["typ a"], ["type b"]),
        ("typeA", [], ["typeB"]),
        ("A+", [], ["A-", "A", "B+"]),
        ("spam", ["spma"], ["ham"]),
        ("relevant", ["relevent"], ["irrelevant"]),
    ],
)
def test_slips_are_told_from_other_classes(name, slips, others):
    assert [text for text in slips + others if is_typo(text, name)] == slips
