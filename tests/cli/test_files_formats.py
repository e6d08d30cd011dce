"""Workbooks, JSON, Parquet, references and folders of images."""

import datetime
import json
import os
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skactive._cli.files import ReadOptions, read_data
from skactive._cli.files.limits import LIMITS

FRAME = pd.DataFrame(
    {
        "code": ["007", "NA", "null"],
        "text": [" Café, late ", "two\r\nlines", None],
        "count": [4, None, 980],
        "share": [1.234, 1e-7, 0.1],
        "day": [datetime.date(2024, 1, 31)] * 3,
        "open": [True, False, True],
    }
)
CELLS = {
    "code": ["007", "NA", "null"],
    "text": ["Café, late", "two\nlines", None],
    "count": ["4", None, "980"],
    "share": ["1.234", "1e-07", "0.1"],
    "day": ["2024-01-31"] * 3,
    "open": ["True", "False", "True"],
}
WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, engine="openpyxl"),
    "parquet": lambda frame, path: frame.set_axis([5, 3, 9]).to_parquet(path),
    "jsonl": lambda frame, path: path.write_text("\n\n".join(map(json.dumps, records(frame)))),
    "json": lambda frame, path: path.write_text(json.dumps({"data": records(frame)}, indent=1)),
}


def records(frame):
    return frame.astype({"day": str}).to_dict("records")


def cells(path, expected=(), **options):
    return read_data(path, ReadOptions(**options), expected=expected).cells.to_dict("list")


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    WRITERS[request.param](FRAME, path := tmp_path / f"data.{request.param}")
    return path


def test_all_formats_give_the_same_cells_whatever_their_suffix(saved):
    assert cells(saved) == CELLS
    assert cells(saved.rename(saved.with_suffix(".csv"))) == CELLS


def test_a_cut_off_file_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-30])
    with pytest.raises(ValueError, match="cut off"):
        read_data(saved)


@pytest.mark.parametrize("unit", LIMITS)
def test_limits(saved, monkeypatch, unit):
    monkeypatch.setitem(LIMITS, unit, 2)
    with pytest.raises(ValueError, match="the limit"):
        read_data(saved)


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path := path / "book.xlsx")
    return path


def test_choosing_a_sheet(tmp_path):
    sheets = {"May": [["text"], ["a"]], "June": [["body"], ["b"]], "Notes": [["From the desk"]]}
    path = workbook(tmp_path, **sheets)
    with pytest.raises(ValueError, match=r"'May', 'June'.*--sheet"):
        cells(path)
    with pytest.raises(ValueError, match=r"--sheet.*'July'"):
        cells(path, sheet="July")
    assert cells(path, sheet="june") == cells(path, ["Body"]) == {"body": ["b"]}
    data = read_data(workbook(tmp_path, hidden=["May"], **sheets))
    assert list(data.cells) == ["body"]
    assert "not 'May', 'Notes'" in data.notes[0]


def test_a_worksheet_with_a_title_and_a_total(tmp_path):
    noon = datetime.datetime(2024, 1, 31, 12)
    rows = [
        ["Report"],
        [],
        [None, "id", "time", "x"],
        [None, 7, noon, 1.251],
        [None, 8, noon, "2,5"],
    ]
    path = workbook(tmp_path, Data=[*rows, [None, "Total", None, 3.751]])
    book = openpyxl.load_workbook(path)
    book["Data"]["B4"].number_format = "000"
    book.save(path)
    data = read_data(path)
    assert data.cells.iloc[0].tolist() == ["007", "2024-01-31 12:00:00", "1.251"]
    assert data.rows.tolist() == [4, 5]
    assert data.numbers("x").tolist() == [1.251, 2.5]


def test_a_formula_needs_its_saved_result(tmp_path):
    path = workbook(tmp_path, Data=[["text", "x"], ["a", "=1+2"]])
    with pytest.raises(ValueError, match="B2 has a formula"):
        cells(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v></v>", b"<v />")
            new.writestr(name, content.replace(b"<v/>", b"<v />").replace(b"<v />", b"<v>3</v>"))
    assert cells(tmp_path / "new.xlsx") == {"text": ["a"], "x": ["3"]}


def test_another_archive_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", "text\na")
    with pytest.raises(ValueError, match="Unpack it"):
        cells(tmp_path / "data.zip")


def test_nested_and_mixed_json(tmp_path):
    (path := tmp_path / "data.jsonl").write_text(
        '{"id": 12345678901234567891, "meta": {"by": {"x": 1}}, "tags": ["a", "b"]}\n\n'
        '{"id": "b\\ud83d", "meta": null, "tags": [], "spans": [{"at": 1}]}\n{}\n"bare"\n'
    )
    assert cells(path) == {
        "id": ["12345678901234567891", "b\ufffd", None],
        "meta.by.x": ["1", None, None],
        "tags": ["a; b", None, None],
        "spans": [None, '[{"at": 1}]', None],
        "text": [None, None, "bare"],
    }
    assert read_data(path).rows.tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": }\n{"a": 3}', "line 2"),
        ('// remark\n{"a": 1}', "line 1"),
        ('{"a": 1, "a": 2}', "two values for 'a'"),
        ('{"a.b": 1, "a": {"b": 2}}\n{}', "'a.b' twice"),
        ('{"text": {"0": "a", "1": "b"}}', "orient='records'"),
        ("[[1, 2]]", "must be an object"),
        ("[" * 100_000, "line 1"),
        ("[]", "empty"),
    ],
    ids=range(8),
)
def test_json_that_is_no_table(tmp_path, content, message):
    (path := tmp_path / "data.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        cells(path)


def test_parquet_types(tmp_path):
    columns = {
        "kind": pa.array(["a", None]).dictionary_encode(),
        "tags": [["a", "b"], None],
        "big": [2**60 + 1, None],
        "x": pa.array([1.251, np.nan], pa.float32()),
        "time": pa.array([0, 10**9], pa.timestamp("ns")),
        "image": [{"bytes": b"\xff\xd8", "path": b"a.jpg"}, None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "data.parquet")
    data = read_data(path, ReadOptions(decimal=","))
    assert data.cells.to_numpy().tolist() == [
        ["a", "a; b", str(2**60 + 1), "1.251", "1970-01-01", "a.jpg"],
        [None, None, None, None, "1970-01-01 00:00:01", None],
    ]
    assert "'image.bytes'" in data.notes[0]
    np.testing.assert_equal(data.numbers("x"), [1.251, np.nan])


def test_repeated_values_count_towards_the_unpacked_size(tmp_path, monkeypatch):
    pq.write_table(pa.table({"text": ["x" * 1000] * 1000}), path := tmp_path / "data.parquet")
    monkeypatch.setitem(LIMITS, "bytes", 100_000)
    with pytest.raises(ValueError, match="when unpacked"):
        cells(path)


RIS = """\
TY  - JOUR
TI  - Sleep and recall
AU  - Author, A.
AU  - Writer, B.
AB  - We study MS - a disease.
PY  - 2020
DO  - 10.1000/x1
ER  -\x20

TY  - JOUR
TI  - Second
ER  -\x20
"""
REFERENCES = {
    "title": ["Sleep and recall", "Second"],
    "abstract": ["We study MS - a disease.", None],
    "authors": ["Author, A.; Writer, B.", None],
    "year": ["2020", None],
    "doi": ["10.1000/x1", None],
}
SAME_REFERENCES = {
    "clean": RIS,
    "windows": "\ufeff" + RIS.replace("\n", "\r\n"),
    "older tags": RIS.replace("TI ", "T1 ").replace("AB ", "N2 ").replace("AU ", "A1 "),
    "full date": RIS.replace("PY  - 2020", "Y1  - 2020/05//").replace(
        "10.1", "https://doi.org/10.1"
    ),
    "continued": RIS.replace("study ", "study\n").replace("Writer, ", "Writer,\n   "),
    "two paragraphs": RIS.replace("study ", "study\nAB  - "),
    "numbered": "Provider: us\n\n1.\n" + RIS.replace("\n\n", "\nLink to the full text\n\n2. \n"),
    "one space": RIS.replace("  - ", " - "),
    "no ER": RIS.replace("ER  - \n", ""),
    "no second TY": RIS.replace("\nTY  - JOUR", ""),
    "unknown tags": RIS.replace("PY", "Z9  - 3\n  more\nPY"),
    "PubMed": "PMID- 1\nDP  - 2020 May\nTI  - Sleep and\n      recall\nLID - S1 [pii]\n"
    "LID - 10.1000/x1 [doi]\nAB  - We study\n      MS - a disease.\nFAU - Author, A.\n"
    "AU  - Author A\nFAU - Writer, B.\nEDAT- 2021\n\nPMID- 2\nTI  - Second\n",
}


@pytest.mark.parametrize("name", ["found.ris", "found.txt"])
@pytest.mark.parametrize("variant", SAME_REFERENCES)
def test_references(tmp_path, variant, name):
    (tmp_path / name).write_bytes(SAME_REFERENCES[variant].encode())
    data = read_data(tmp_path / name)
    assert data.kind == "references"
    assert data.cells.iloc[:, :5].to_dict("list") == REFERENCES
    assert bool(data.notes) == (variant == "no ER")


def test_no_reference_is_lost_in_silence(tmp_path):
    (path := tmp_path / "found.ris").write_text(RIS + "TY  - JOUR\nKW  - one\ntwo\nER  -\n")
    data = read_data(path)
    assert data.cells["keywords"].tolist() == [None, None, "one; two"]
    assert "line 13 has neither" in data.notes[0]
    for content, message in [(RIS + "PMID- 1\nTI  - A\n", "RIS and PubMed"), ("TI: A", "No RIS")]:
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            read_data(path)


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"not decoded yet")


def test_a_folder_of_images(tmp_path):
    fill(tmp_path, "z.PNG", "cats/old/b.jpeg", "cats/a.jpg", "notes.txt", "Thumbs.db")
    fill(tmp_path, "cats/._a.jpg", ".cache/c.png", "__MACOSX/d.png")
    (tmp_path / "empty.png").touch()
    data = read_data(tmp_path)
    assert data.kind == "images"
    assert data.cells.to_dict("list") == {
        "file": ["cats/a.jpg", "cats/old/b.jpeg", "z.PNG"],
        "folder": ["cats", "cats/old", None],
    }
    assert data.notes == [
        "Left out empty files: 'empty.png'.",
        "Left out files of other types: 'notes.txt'.",
    ]
    with pytest.raises(ValueError, match="Name the folder"):
        read_data(tmp_path / "z.PNG")


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_links_are_followed_once(tmp_path):
    fill(tmp_path, "images/real/a.png", "more/b.png", "beside.png")
    links = {"alias": "real", "real/loop": "..", "up": "..", "more": "../more", "self": "self"}
    for name, target in links.items():
        (tmp_path / "images" / name).symlink_to(target)
    assert cells(tmp_path / "images")["file"] == ["more/b.png", "real/a.png"]


def test_a_folder_without_images(tmp_path):
    fill(tmp_path, "photo.heic")
    with pytest.raises(ValueError, match=r"no images.*'photo.heic'"):
        read_data(tmp_path)
