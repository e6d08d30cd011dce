"""status, export, import and predict."""

import re
from pathlib import Path

import pytest

from tests.cli.commands import TFIDF, agreement, partly, read, tickets, write

TEXTS, TOPICS = tickets(90)
PYTHON = re.compile(r"\w=|Campaign\b(?! t\.)|query\(|campaign\.\w+\(|\bX\b|`[a-z_]+`|Traceback")


@pytest.fixture
def started(run):
    write("t.csv", text=TEXTS, day=["Monday"] * 90, label=partly(TOPICS, 30))
    run("label", "t.csv", *TFIDF, "--classes", "bug,billing,account")
    return run


def fill(path):
    sheet = read(path)
    write(path, **sheet | {"label": [TOPICS[int(id_)] for id_ in sheet["id"]]})


def test_a_job_is_finished_through_sheets(started):
    run = started
    for name, more in (("batch.csv", ["--suggest"]), ("audit.csv", ["--audit-rows"])):
        said = run("export", "t.csv", name, "--batch", 10, "--labeler", "labeller_1", *more)
        assert f"skactive import t.csv {name}" in said
        fill(name)
        assert " added" in run("import", "t.csv", name)
    said = run("status", "t.csv")
    assert re.search(r"accuracy.*shares +\w+ +\d+\.\d% \(95% interval.*Next", said, re.DOTALL)
    run("export", "t.csv", "labels.csv")
    labels = read("labels.csv")
    assert list(labels)[:4] == ["id", "text", "day", "label"]
    assert labels["label"] == [TOPICS[TEXTS.index(text)] for text in labels["text"]]
    run("export", "t.csv", "rest.csv", "--predictions")
    assert len(read("rest.csv")["id"]) == 90 - len(labels["id"])
    run("export", "t.csv", "all.csv", "--max-error", 0.5)
    assert read("all.csv")["status"].count("answered") == len(labels["id"])
    run("export", "t.csv", "report.html")
    assert "billing" in Path("report.html").read_text()
    run("import", "t.csv", "--undo")
    assert len(run.campaign.labels) == 40


def test_predict_writes_every_row_and_keeps_formulas_text(started):
    assert "t.predictions.csv" in started("predict", "t.csv")
    own = read("t.predictions.csv")
    assert list(own) == ["id", "text", "day", "prediction", "confidence", "label"]
    assert own["label"] == partly(TOPICS, 30)
    assert agreement(own["prediction"], TOPICS) > 0.9
    Path("new.csv").write_text("Text;prediction\n=refund(invoice);007\nlogin email;\n", "utf-16")
    started("predict", "t.skactive.db", "new.csv", "-o", "out.csv")
    new = read("out.csv")
    assert new["Text"] == ["'=refund(invoice)", "login email"]
    assert (new["prediction (data)"], new["prediction"]) == (["007", ""], ["billing", "account"])


@pytest.mark.parametrize(
    "words", [["predict", "t.csv", "-o", "out.csv"], ["export", "t.csv", "m.pkl"]]
)
def test_only_an_untouched_output_is_replaced(started, words):
    started(*words)
    started(*words)
    Path(words[-1]).write_text("notes")
    assert "--overwrite" in started.fails(*words)
    assert Path(words[-1]).read_text() == "notes"
    started(*words, "--overwrite")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("predict t.csv -o t.csv --overwrite", "is the data"),
        ("predict t.csv typo.csv -o typo.csv --overwrite", "is the data"),
        ("predict t.csv typo.csv", "no column 'text'"),
        ("predict t.csv missing.csv", "missing.csv"),
        ("export t.csv t.csv", "is the data"),
        ("export t.csv typo.csv", "Choose another name"),
        ("export t.csv out.json", "--batch N"),
        ("export t.csv out.csv --suggest", "--batch N"),
        ("export t.csv out.csv --max-error 5", "--max-error"),
        (
            "export t.csv out.csv --batch 2 --again --labeler a",
            "Pass --consensus, or pass --suspects",
        ),
        ("export t.csv out.csv --batch 2 --audit-rows --suggest", "Leave out --suggest"),
        ("import t.csv typo.csv", "or pass --classes 'new one'"),
        ("import t.csv", "--undo"),
        ("import t.csv missing.csv", "missing.csv: No such file"),
        ("status t.csv --target 90", "--target is an accuracy"),
        ("status t.csv --trusted a", "Pass --consensus, or leave --trusted out"),
    ],
)
def test_a_remedy_names_flags_and_no_python(started, words, remedy):
    write("typo.csv", id=[50], label=["new one"])
    message = started.fails(*words.split())
    assert remedy in message
    assert not PYTHON.search(message)
    assert read("t.csv")["text"] == TEXTS


def test_what_an_empty_campaign_lacks_is_said_without_python(run):
    write("t.csv", text=TEXTS)
    run("label", "t.csv", "--audit", 0, *TFIDF)
    said = [run("status", "t.csv"), run.fails("status", "t.csv", "--target", 0.9)]
    for words in ("predict t.csv", "export t.csv m.pkl", "export t.csv p.csv --predictions"):
        said.append(run.fails(*words.split()))
        assert "no model yet" in said[-1]
    run.campaign.teach([0, 1], TOPICS[:2])
    said += [run("status", "t.csv"), run.fails("export", "t.csv", "p.csv", "--max-error", 0.1)]
    assert "--audit" in said[-1]
    assert not any(map(PYTHON.search, said))


def test_users_text_cannot_control_the_terminal(run):
    write("t.csv", text=TEXTS, label=partly(["a\x1b[2J", "other"] * 45, 4))
    assert "\x1b" not in run("label", "t.csv", *TFIDF) + run("status", "t.csv")
    assert "\x1b" not in run.fails("status", "\x1b[2J.csv")
