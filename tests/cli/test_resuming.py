"""What a campaign remembers, and what may change between two commands."""

import shutil
import sys
from pathlib import Path

import pytest

from skactive import Campaign
from tests.cli.commands import TFIDF, partly, read, tickets, write

TEXTS, TOPICS = tickets()


def test_a_campaign_resumes_with_no_flags_by_either_name_and_in_a_moved_folder(run):
    Path("a").mkdir()
    write("a/t.csv", body=TEXTS, other=TEXTS[::-1])
    first = ("label", "a/t.csv", "--text", "Body", "--classes", "bug,billing", *TFIDF)
    assert "TF-IDF" in run(*first)
    run.campaign.teach([0, 1], TOPICS[:2])
    run(*first)
    shutil.move("a", "b")
    for name in ("b/t.csv", "b/t.skactive.db"):
        run("label", name)
        assert run.campaign.labels == {0: "bug", 1: "billing"}
        assert run.page["columns"] == ["body"]
    run("label", "b/t.csv", "--classes", "Bug,account")
    assert run.campaign.task.classes == ["bug", "billing", "account"]
    run("label", "b/t.csv", "--remove-classes", "Account")
    assert "Classes: 'bug', 'billing'." in run("label", "b/t.csv")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--numbers"], "is for classes"),
        (["--remove-classes", "a,c"], "no class 'c'"),
        (["--tags", "a,b"], "is for classes"),
        (["--text", "other"], "learns from 'text'"),
        (["--id", "key"], "by their position"),
        (["--encoder", "./no-model"], "--encoder tfidf"),
        (["--encoder", "pixels"], "--encoder tfidf"),
        (["--labels", "key"], "row 2"),
        (["--audit", "60"], "--audit 60 leaves none"),
    ],
)
def test_a_refused_flag_is_not_remembered(run, flags, cause):
    write("t.csv", text=TEXTS, other=TEXTS[::-1], key=range(60))
    run("label", "t.csv", "--classes", "a,b", *TFIDF)
    before = Campaign.read_metadata("t.skactive.db")
    assert cause in run.fails("label", "t.csv", *flags)
    assert Campaign.read_metadata("t.skactive.db") == before


def test_a_failed_first_run_leaves_nothing(run):
    write("t.csv", text=TEXTS, old=["bug", "bgu"] * 30)
    run.fails("label", "t.csv", "--classes", "bug", "--labels", "old", *TFIDF)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    assert "skactive label t.csv" in run.fails("status", "t.csv")
    run("label", "t.csv", "--numbers", *TFIDF)


def test_appended_rows_get_audit_rows_and_edited_ones_need_a_flag(run):
    write("t.csv", text=TEXTS, label=partly(TOPICS, 9))
    run("label", "t.csv", *TFIDF)
    n_audit, more = run.campaign.status().n_audit, tickets(40, seed=1)[0]
    write("t.csv", text=TEXTS + more)
    assert "more are drawn" in run("label", "t.csv")
    status = run.campaign.status()
    assert (status.n_rows, status.audit_caveat) == (100, None)
    assert status.n_audit > n_audit > 0
    assert "more are drawn" not in run("status", "t.csv")
    write("t.csv", text=["edited", *TEXTS[1:], *more])
    assert "(ids 0)" in (message := run.fails("status", "t.csv"))
    assert "--accept-changes" in message
    run("status", "t.csv", "--accept-changes")
    run("label", "t.csv")
    assert len(run.campaign.labels) == 9


def test_rows_may_move_only_if_they_have_ids(run):
    ids = [f"{row:03}" for row in range(60)]
    write("with.csv", ID=ids, text=TEXTS, label=partly(TOPICS, 3))
    write("without.csv", text=TEXTS)
    run("label", "with.csv", *TFIDF)
    run("label", "without.csv", *TFIDF)
    write("with.csv", ID=ids[::-1], text=TEXTS[::-1])
    write("without.csv", text=["inserted", *TEXTS])
    run("export", "with.csv", "out.csv")
    assert (read("out.csv")["id"], read("out.csv")["text"]) == (ids[:3], TEXTS[:3])
    assert "sorted, inserted" in run.fails("label", "without.csv", "--accept-changes")


def test_ids_that_pandas_saved_as_floats_are_the_same_ids(run):
    write("t.csv", id=range(60), text=TEXTS, label=partly(TOPICS, 3))
    run("label", "t.csv", *TFIDF)
    write("t.csv", id=map(float, range(60)), text=TEXTS)
    run("label", "t.csv")
    assert run.campaign.labels == dict(enumerate(TOPICS[:3]))


def test_adding_guesses_does_not_let_edited_rows_through(run):
    write("t.csv", text=TEXTS, model=TOPICS)
    run("label", "t.csv", *TFIDF)
    write("t.csv", text=["edited", *TEXTS[1:]], model=TOPICS)
    assert "--accept-changes" in run.fails("label", "t.csv", "--guesses", "model")
    write("t.csv", text=TEXTS, model=TOPICS)
    run("label", "t.csv", "--guesses", "model")
    run("predict", "t.csv", "-o", "out.csv")
    assert read("out.csv")["prediction"] == TOPICS


def test_a_file_of_the_same_name_does_not_get_another_files_campaign(run):
    write("t.csv", text=TEXTS)
    write("t.txt", text=TEXTS[::-1])
    run("label", "t.csv", *TFIDF)
    assert "is the campaign of t.csv" in run.fails("label", "t.txt")
    run("label", "t.txt", "--campaign", "second.db", *TFIDF)
    assert "--campaign second.db" in run("status", "t.txt", "--campaign", "second.db")


def test_held_labels_never_undo_an_answer_given_in_the_page(run):
    write("t.csv", text=TEXTS, label=partly(TOPICS, 6))
    assert "partly filled" in run("label", "t.csv", *TFIDF)
    run.campaign.teach([0, 10], ["account", "account"])
    run.campaign.withdraw([1])
    write("t.csv", text=TEXTS, label=partly([*TOPICS[:2], "bug", *TOPICS[3:]], 12))
    assert "Took 5 labels from 'label', and changed 1" in run("label", "t.csv")
    labels = run.campaign.labels
    assert [labels.get(id_) for id_ in (0, 1, 2, 10, 11)] == [
        "account",
        None,
        "bug",
        "account",
        "account",
    ]
    assert "Took" not in run("label", "t.csv")


def test_a_faulty_held_label_is_named_by_its_row_in_the_file(run):
    Path("t.csv").write_text("text,old\nfirst,\n\nsecond,BUG\nthird,bgu\nfourth,NA\n")
    start = ("label", "t.csv", "--labels", "old", *TFIDF, "--classes")
    message = run.fails(*start, "bug,ui")
    assert "row 5: 'bgu' is not one of the classes. Did you mean 'bug'?" in message
    assert "--classes bgu" in message
    assert "'NA' counts as none" in run(*start, "bug,bgu")
    assert run.campaign.labels == {1: "bug", 2: "bgu"}


def test_classes_that_look_like_numbers_are_text(run):
    write("held.csv", text=TEXTS, label=partly([0, 1] * 30, 4))
    run("label", "held.csv", *TFIDF)
    assert list(run.campaign.labels.values()) == ["0", "1", "0", "1"]
    write("t.csv", text=TEXTS)
    write("sheet.csv", id=[0, 1], label=[0, 1])
    run("label", "t.csv", *TFIDF)
    run("import", "t.csv", "sheet.csv")
    assert run.campaign.labels == {0: "0", 1: "1"}


def test_a_command_without_the_extra_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "rispy", None)
    assert 'pip install ".[label]"' in run.fails("label", "t.csv")
