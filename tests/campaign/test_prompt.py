"""The prompt, driven through standard input."""

import io
import re

import pytest

from skactive import Campaign
from tests.campaign.tickets import TRUTH, X, blob_learner, open_blobs, open_regression, open_tickets


@pytest.fixture
def sit(monkeypatch, capsys):
    """Type these replies and then end the input; return what was shown."""

    def run(campaign, replies, n=None, **options):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{each}\n" for each in replies)))
        campaign.prompt(n, **options)
        return capsys.readouterr().out

    return run


def test_keys_and_names_give_labels(warm, sit):
    shown = sit(warm, ["2", "", " BUG", "S", "q", "1"], labeler="labeller_1", suggest=True)
    answers = warm.history()[3:]
    assert [(each.label, each.labeler, each.source) for each in answers] == [
        ("billing", "labeller_1", "prompt"),
        ("bug", "labeller_1", "prompt"),
    ]
    assert (len(warm.skipped), len(warm.pending)) == (1, 0)
    for text in (f"ticket{answers[0].id}", "[1] bug  [2] billing", "suggestion: ", "Saved 2"):
        assert text in shown


def test_undo_shows_the_row_again(warm, sit):
    shown = sit(warm, ["u", "1", "s", "u", "u", "3"])
    assert "nothing to undo" in shown
    first, second = warm.history()[3:]
    assert (first.id, first.undone, second.label) == (second.id, True, "café")
    assert (len(warm.labels), len(warm.skipped), len(warm.pending)) == (4, 0, 0)


def test_a_new_class_must_be_confirmed(cold, sit):
    shown = sit(cold, ["bug", "y", "bgu", "n", "1", "billing", "y"])
    assert "Did you mean 'bug'? Add 'bgu' as a new class?" in shown
    assert list(cold.labels.values()) == ["bug", "bug", "billing"]


def test_classes_that_are_numbers_are_their_own_keys(path, sit):
    campaign = Campaign(path, blob_learner(classes=[2, 0, 1], batch_size=2), X)
    shown = sit(campaign, ["1", "3", "0", "2", "2"], n=3)
    assert list(campaign.labels.values()) == [1, 0, 2]
    assert "[2]  [0]  [1]  [s] skip" in shown
    assert "'3' is not one of the classes" in shown


def test_a_regressor_takes_numbers(path, sit):
    campaign = open_regression(path)
    assert "'much' is not a number" in sit(campaign, ["1,5", "much", "-2"])
    assert list(campaign.labels.values()) == [1.5, -2]


def test_an_interrupt_keeps_the_answers_and_releases_the_rest(warm, path, monkeypatch):
    def reply(_):
        if len(open_tickets(path).labels) == 5:
            raise KeyboardInterrupt
        return "1"

    monkeypatch.setattr("builtins.input", reply)
    warm.prompt()
    assert (len(warm.labels), len(warm.pending)) == (5, 0)


def test_the_audit_can_be_labelled_to_its_end(path, sit):
    campaign = open_blobs(path, audit_size=2, display=["\x1b[2Jtext"] * len(X))
    shown = sit(campaign, ["a", "y", "1"], audit=True)
    assert campaign.status().n_audited == 2
    assert "No rows are left" in shown
    assert "\\x1b[2Jtext" in shown


def test_the_likeliest_class_comes_first_and_keeps_its_key(warm, sit):
    keys = {"bug": "[1]", "billing": "[2]", "café": "[3]"}
    rows = re.findall(r"id (\d+) .*\n.*\n(\[\d\]) (\w+)", sit(warm, ["s"] * 9))
    assert len({name for _, _, name in rows}) > 1
    assert all((key, name) == (keys[TRUTH[id_]], TRUTH[id_]) for id_, key, name in rows)


def test_the_order_of_the_classes_tells_nothing_of_an_audit_row(warm, path, sit):
    shown = sit(open_tickets(path, audit_size=10), ["s"] * 6, audit=True)
    assert shown.count("[1] bug  [2] billing  [3] café") == 7


def test_of_many_classes_only_the_likeliest_are_listed(warm, sit):
    warm.add_classes([f"topic_{letter}" for letter in "abcdefghijkl"])
    first, listing = sit(warm, ["?"]).split("> ")[:2]
    assert "] bug\n" in first
    assert "topic_a" not in first
    assert "[15] topic_l" in listing


def test_part_of_a_name_is_completed_only_with_consent(warm, sit):
    shown = sit(warm, ["bil", "", "b", "1", "caf", "y"])
    assert "It is part of [1] bug  [2] billing." in shown
    assert list(warm.labels.values())[3:] == ["billing", "bug", "caf"]


def test_part_of_a_name_is_enough_where_no_class_can_be_new(path, sit):
    names = ["card_arrival", "card_lost", "top_up"]
    campaign = Campaign(path, blob_learner(classes=names), X)
    assert "Type more, or a key." in sit(campaign, ["card", "lost", "to", "card arr"])
    assert list(campaign.labels.values()) == ["card_lost", "top_up", "card_arrival"]


def test_tab_completes_a_name_until_the_prompt_ends(warm, monkeypatch):
    readline = pytest.importorskip("readline")
    before, offered = readline.get_completer(), []

    def reply(_):
        offered.extend(readline.get_completer()("B", position) for position in range(3))
        return "q"

    monkeypatch.setattr("builtins.input", reply)
    warm.prompt()
    assert offered == ["bug", "billing", None]
    assert readline.get_completer() is before
