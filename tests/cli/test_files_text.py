"""CSV files and lines of text, as people save them."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skactive._cli.files import ReadOptions, read_data
from skactive._cli.files.limits import LIMITS

ROWS = [
    ["id", "text", "amount", "label"],
    ["007", "My card is late, and I am worried", "12", "card"],
    ["008", 'The café said "no"; why?', "20", "NA"],
    ["009", "First line\nsecond line", "3", None],
    ["010", "Where do I find my PIN?", "7", "card"],
]
TEXTS = ["Hello, my card is late", "No fee; thanks", "Yes, yes, it is 1,000", "Where is my PIN?"]


def written(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


CLEAN = written()
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", expected=(), **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, ReadOptions(**options), expected=expected)

    return read


def table(data):
    return [list(data.cells.columns), *data.cells.to_numpy().tolist()]


# Each with the words that its note must hold. None if there is nothing to say.
SAME = {
    "clean": (CLEAN, None),
    "semicolons": (written(delimiter=";"), None),
    "tabs": (written(delimiter="\t"), None),
    "bars": (written(delimiter="|"), None),
    "sep line": ("sep=:\n" + written(delimiter=":"), None),
    "all quoted": (written(quoting=csv.QUOTE_ALL), None),
    "padded": (written(quoting=csv.QUOTE_ALL).replace('","', '" , "'), None),
    "windows": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), None),
    "old mac": (CLEAN.replace("\n", "\r"), None),
    "no last line end": (CLEAN.rstrip(), None),
    "utf-16": (CLEAN.encode("utf-16"), None),
    "cp1252": (CLEAN.encode("cp1252"), "cp1252"),
    "gzip": (gzip.compress(CLEAN.encode()), None),
    "fenced": (f"```csv\n{CLEAN}```\n", None),
    "nul": (CLEAN + "\0" * 600, "NUL"),
    "empty rows": (written([[], ROWS[0], ROWS[1], [""] * 4, [], *ROWS[2:], [""] * 4]), None),
    "empty columns": (written([["", *row[:2], "", *row[2:], ""] for row in ROWS]), None),
    "trailing separators": (written([ROWS[0]] + [[*row, ""] for row in ROWS[1:]]), None),
    "separator after the header": (f"{HEADER},\n{BODY}", None),
    "short row": (CLEAN.replace("3,\n", "3\n"), "row 4"),
    "title": ("Tickets, May\n\n" + written(delimiter=";"), "row 3"),
    "padded title": ("Tickets,,,\n" + CLEAN, "row 2"),
    "facts above": ("Exported:,today,by us\nRows:,4\n\n" + CLEAN, "row 4"),
    "units": (f"{HEADER}\n,,EUR,\n{BODY}", "'EUR'"),
    "units and dashes": (f"{HEADER}\n-,-,EUR,-\n{BODY}", "'EUR'"),
    "total": (CLEAN + "Total,,42,\n", "row 6"),
    "remarks": (CLEAN + "\nSource: help desk\nChecked twice\n", "rows 7, 8"),
    "joined": (written(ROWS[:3]) + "\ufeff" + written([ROWS[0], *ROWS[3:]]), "row 4"),
    "joined titles": (written([["May"], *ROWS[:3], ["May"], ROWS[0], *ROWS[3:]]), "rows 5, 6"),
    "index": (written([[i - 1 if i else "", *row] for i, row in enumerate(ROWS)]), "row numbers"),
    "R": (written([[i, *row] if i else row for i, row in enumerate(ROWS)]), "row numbers"),
}


@pytest.mark.parametrize(("content", "note"), SAME.values(), ids=SAME)
def test_variants_give_the_clean_table(read, content, note):
    data = read(content)
    assert table(data) == ROWS
    assert note in " ".join(data.notes) if note else not data.notes


@pytest.mark.parametrize("name", ["data.tsv", "data.txt", "data.xlsx", "data.json", "data"])
def test_the_content_counts_and_not_the_suffix(read, name):
    assert table(read(written(delimiter="\t"), name)) == ROWS


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    assert read(f"Title\n\n{HEADER}\n\n{BODY}").rows.tolist() == [5, 6, 7, 8]


@settings(
    max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    texts=st.lists(st.text(' ,;\t|"\naé', max_size=8).map("x{}x".format), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_any_texts_come_back_or_are_refused(read, texts, separator):
    rows = [["text", "label"], *([text, "a"] for text in texts)]
    try:
        found = table(read(written(rows, delimiter=separator)))
    except ValueError:
        assert any("\n" in text and separator in text for text in texts)  # like rows, joined
    else:
        assert found == rows


@pytest.mark.parametrize("header", [[], ["text"], ["complaint"]])
@pytest.mark.parametrize("is_quoted", [False, True])
def test_one_column_is_not_split(read, header, is_quoted):
    lines = header + TEXTS
    data = read(written([[x] for x in lines]) if is_quoted else "\n".join(lines))
    assert table(data) == [[x] for x in (header or ["text"]) + TEXTS]


@pytest.mark.parametrize(
    "texts",
    [
        ["Hi, all", "Yes, please", "No, thanks"],
        ["red,green", "blue,red", "green,blue"],
        ['"Never" is what they said', "Fine, then", '"Open it'],
    ],
)
def test_one_named_column_of_texts_that_look_like_csv(read, texts):
    assert read("\n".join(["text", *texts, ""])).cells["text"].tolist() == texts


def test_a_txt_file_has_a_text_on_each_line(read):
    texts = ["hello", '"Quoted"', "a,b", "c,d", "e,f"]
    assert table(read("\n\n".join(texts), "data.txt")) == [["text"], *([x] for x in texts)]
    assert list(read("\n".join(texts), "data.txt", header=1).cells) == ["hello"]


def test_tabs_with_quotes_that_are_only_text(read):
    rows = [["ham", '"Hi" she said'], ["spam", '"Win now'], ["ham", "See you"], ["ham", 'A 5" pie']]
    data = read("".join(f"{a}\t{b}\n" for a, b in rows))
    assert table(data) == [["column_1", "column_2"], *rows]


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        (BODY, ["column_1", "column_2", "column_3", "column_4"], 4),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        (
            "Is it open today?,question\nVery good,review\nWhy?,question",
            ["column_1", "column_2"],
            3,
        ),
        ("Export, May\n\nfrage,preis\nwo,1\nwie,2\n", ["frage", "preis"], 2),
        ("Export, May\n\nFrage\n" + "It has not come yet.\n" * 2, ["Frage"], 2),
        ("0,1,2\n5,6,7\n8,9,1\n", ["0", "1", "2"], 2),
        ("land,2023,2024\nx,1,2\ny,3,4\n", ["land", "2023", "2024"], 2),
        ("größe;preis\n1,5;2,5\n3,5;4,5\n", ["größe", "preis"], 2),
        ("width, height\n1, 2\n3, 4\n", ["width", "height"], 2),
        ("text,label\nfirst\nsecond\nthird,a\n", ["text", "label"], 3),
        ("text,text,,text_2\na,b,c,d\n", ["text", "text_3", "column_3", "text_2"], 1),
        ('"my\ntext",label\nsome words,b\n', ["my text", "label"], 1),
        ("text,label\nhello,1\nbye,2\ntotal,1\n", ["text", "label"], 3),
        ("text,label\nhello,a\nbye,b\n\nnot labelled yet,\n", ["text", "label"], 3),
    ],
)
def test_headers(read, content, names, n_rows):
    cells = read(content).cells
    assert (list(cells), len(cells)) == (names, n_rows)


def test_flags_settle_what_the_file_leaves_open(read):
    content = "Hi there, my card is late\nYes, that is what I said\nNo, it has not come yet\n"
    with pytest.raises(ValueError, match="--separator none"):
        read(content)
    assert read(content, separator="none").cells.shape == (3, 1)
    assert read(content, separator=",", header=0).cells.shape == (3, 2)
    content = "north,south\nask,reply\nhello,hi\n"
    assert "--header 0" in read(content).notes[0]
    assert table(read(content, header=2)) == [["ask", "reply"], ["hello", "hi"]]
    question = "What did you think of the visit?"
    assert list(read(f"{question}\nIt was fine\n", expected=[question]).cells) == [question]
    assert table(read("text\nłódź\n".encode("cp1250"), encoding="cp1250"))[1] == ["łódź"]


@pytest.mark.parametrize("text", ["Zoë Lötö-Beçbârä", "Лане Лозапа £", "café ½° ¿ñ?", "😀 é"])
def test_valid_utf_8_is_never_read_as_something_else(read, text):
    assert table(read(f"text\n{text}\nThe café took £20\n"))[1] == [text]


REFUSED = {
    "empty": (" \n,,\n", "empty"),
    "only a header": (HEADER, "no rows"),
    "unquoted comma": ("text,label\nfine,a\nwell, no,b\nok,a\n", "Row 3 has 3 cells"),
    "unquoted comma, no label": ("text,label\nfine,a\nwell, no,\nok,a\n", "Row 3 has 3 cells"),
    "stray quote": (CLEAN.replace("010,", '010,"'), "row 5 is not closed"),
    "cut in a quote": (CLEAN[: CLEAN.index(" and I")], "row 2 .* cut off"),
    "cut in a row": (CLEAN[: CLEAN.index(" my PIN")], "Row 5, the last.* cut off"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-20], "cut off"),
    "other order": (CLEAN + "text,id,amount,label\nhello,1,2,a\n", "Row 6 is a second header"),
    "title and no header": ("Tickets\n" + BODY, "--header"),
    "two separators": ("a b,c;1\nd e,f;2\ng h,i;3\n", "--separator ';' or --separator ','"),
    "rows in single cells": ('"text,label"\n"hello,a"\n', "single cells"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(99), r"old \.xls"),
    "web page": ("<!DOCTYPE html>\n<html>", "web page"),
    "bibtex": ("@article{key,\n title={A}\n}", "Export it as RIS"),
    "binary": (bytes(range(128)) * 9, "binary"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read(content)


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(read):
    with pytest.raises(ValueError, match="row 2 is not closed"):
        read('text,label\n"hello,a\nworld,b\nten inches 10",c\nbye,a\n')


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "ascii"},
        {"encoding": "x"},
        {"separator": "ab"},
        {"header": 9},
        {"decimal": "x"},
    ],
)
def test_a_wrong_flag_is_named(read, options):
    with pytest.raises(ValueError, match=f"--{next(iter(options))}"):
        read(CLEAN, **options)


@pytest.mark.parametrize("unit", LIMITS)
def test_limits(read, monkeypatch, unit):
    monkeypatch.setitem(LIMITS, unit, 3)
    with pytest.raises(ValueError, match=r"more than 3 .* the limit"):
        read(CLEAN)


def test_the_limit_holds_for_the_unpacked_size(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    with pytest.raises(ValueError, match="when unpacked"):
        read(gzip.compress(b"text\n" * 1000))


def test_a_column_is_found_as_the_user_types_it(read):
    data = read("Ticket  Text,label,Label\nhello,a,b\n")
    assert data.column(" ticket text", "--text") == "Ticket Text"
    assert data.column("Label", "--labels") == "Label"
    for name in ("body", "LABEL"):
        with pytest.raises(ValueError, match=r"--text: .*'Ticket Text', 'label', 'Label'"):
            data.column(name, "--text")


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        ("1.5|NA||-2e3|#DIV/0!", None, [1.5, np.nan, np.nan, -2000, np.nan]),
        ("1,5|1,250|3", None, [1.5, 1.25, 3]),
        ("1,5|1.250|3", None, [1.5, 1250, 3]),
        ("1,234.5|1,250", None, [1234.5, 1250]),
        ("1 234,5|\u22122", None, [1234.5, -2]),
        ("$1,200.50|($3)|4-", None, [1200.5, -3, -4]),
        ("12%|0.5 %", None, [0.12, 0.005]),
        ("1.250|980", ",", [1250, 980]),
        ("1.250|980", ".", [1.25, 980]),
        ("0.5|1.250", ",", [0.5, 1.25]),
        ("1|2|3|4|5|6|12 kg", None, None),
        ("$1|€2", None, None),
        ("1.2.2024|3.4.2024", None, None),
        ("NA|", None, None),
    ],
)
def test_numbers(read, cells, decimal, numbers):
    content = "id;x\n" + "".join(f"a;{cell}\n" for cell in cells.split("|"))
    np.testing.assert_equal(read(content, decimal=decimal).numbers("x"), numbers)


@pytest.mark.parametrize(
    "rows",
    [
        "id,x\na,980\nb,1.250",
        'id,x\na,9\nb,"1,251"',
        "id;x\na;9\nb;1.251",
        "id\tx\tsize\na\t\t2,5\nb\t1.251\t3",
    ],
)
def test_an_ambiguous_number_names_its_row_and_the_flag(read, rows):
    with pytest.raises(ValueError, match=r"column 'x', row 3: .*--decimal"):
        read(rows).numbers("x")
