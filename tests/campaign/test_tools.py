"""The methods that a labelling tool is built on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC

from skactive import ActiveLearner, Campaign
from skactive.campaign._store.records import Ledger
from skactive.stopping import TargetRecall
from tests.campaign.tickets import (
    IDS,
    TRUTH,
    X,
    Y,
    blob_learner,
    label_rounds,
    open_blobs,
    open_regression,
    open_tickets,
    text_learner,
)


def states(campaign, ids):
    return [(row.state, row.label) for row in campaign.show(ids)]


def open_tagged(path):
    learner = ActiveLearner(MultiOutputClassifier(LogisticRegression()), random_state=0)
    campaign = Campaign(path, learner, X, tags=["zero", "one"])
    campaign.teach(range(30), [[["zero"], ["one"], []][label] for label in Y[:30]])
    return campaign


# Picking ahead


@pytest.mark.parametrize("strategy", ["margin", "core_set"])
def test_peek_gives_what_query_would_and_hands_out_nothing(path, strategy):
    campaign = open_blobs(path, strategy, audit_size=20)
    label_rounds(campaign, 2)
    first = campaign.peek(4)
    second, audit = campaign.peek(4, besides=first), campaign.peek(3, audit=True)
    assert not len(campaign.pending)
    assert campaign.peek(2, audit=True, besides=audit[:1]).tolist() == audit[1:].tolist()
    assert campaign.query(4).tolist() == first.tolist()
    assert campaign.query(4).tolist() == second.tolist()
    assert campaign.query(3, audit=True).tolist() == audit.tolist()


def test_picked_rows_count_for_the_recall_as_queried_ones_do(tmp_path):
    found = {}
    for way in ("query", "peek", "unpicked"):
        campaign = open_blobs(tmp_path / f"{way}.db", "random")
        ids = campaign.query(250) if way == "query" else campaign.peek(250)
        campaign.teach(ids, (ids == ids[0]).astype(int), picked=way == "peek")
        found[way] = campaign.status(recall=TargetRecall(1, confidence=0.5)).recall.low
        assert not len(campaign.pending)
    assert found["query"] == found["peek"] == 1 != found["unpicked"]


def test_confirming_the_surest_rows_does_not_make_the_model_stable(path):
    campaign = Campaign(path, blob_learner(), X + 30 * np.eye(3, 2)[Y])
    campaign.teach(range(60), Y[:60])
    for picked in (False, True):
        for _ in range(5):
            campaign.peek(1)
            sure = np.concatenate([campaign.search(n=4, label=label) for label in range(3)])
            campaign.teach(sure, Y[sure], picked=picked)
        assert ("stable" in (campaign.status().stop_reason or "")) == picked


# Undo


def test_undo_goes_back_one_step_for_each_row(warm):
    pending, (a, b) = warm.query(1)[0], warm.search(n=2)
    warm.skip([b])
    warm.teach([a, b, pending], ["bug"] * 3)
    warm.teach([a], ["billing"])
    warm.undo([a, b, pending])
    assert states(warm, [a, b, pending]) == [
        ("labeled", "bug"),
        ("skipped", None),
        ("pending", None),
    ]
    warm.undo([a, b])
    assert states(warm, [a, b]) == [("open", None)] * 2
    assert [each.undone for each in warm.history([a])] == [True, True]


def test_a_picked_row_that_is_undone_was_never_handed_out(path):
    campaign = open_blobs(path)
    campaign.teach([0, 1], [0, 1], picked=True)
    campaign.teach([2], [0], picked=True)
    campaign.undo([1])
    assert (list(campaign.labels), len(campaign.pending)) == ([0, 2], 0)
    assert campaign.status(recall=TargetRecall(0)).recall.caveat is None


def test_undo_takes_back_only_the_labellers_own_answer(path):
    campaign = open_tickets(path, consensus=True)
    campaign.teach(IDS[:1], ["bug"], labeler="a")
    campaign.teach(IDS[:1], ["billing"], labeler="b")
    campaign.undo(IDS[:1], labeler="a")
    assert campaign.labels == {IDS[0]: "billing"}
    with pytest.raises(ValueError, match="no answer or skip by 'a'"):
        campaign.undo(IDS[:1], labeler="a")


def test_undo_refuses_an_import_and_then_changes_nothing(warm, tmp_path):
    (sheet := tmp_path / "in.csv").write_text("id,label\n00000,bug\n")
    warm.import_labels(sheet)
    with pytest.raises(ValueError, match="undo_import"):
        warm.undo(["00057", "00000"])
    assert len(warm.labels) == 4


# Classes


def test_added_classes_are_kept_and_leave_the_others_in_their_places(warm, path):
    assert warm.add_classes(["Spam ", "BUG", "spam"]) == ["Spam", "bug", "Spam"]
    assert open_tickets(path).task == ("class", ["bug", "billing", "café", "Spam"], False)
    assert warm.status().class_counts["Spam"] == 0


def test_a_class_is_removed_only_while_no_row_has_it(warm, path):
    warm.add_classes(["bgu", "spam"])
    warm.teach(IDS[5:6], ["bgu"])
    for names, message in (["spam", "bgu"], "labelled 'bgu'"), (["ham"], "no class 'ham'"):
        with pytest.raises(ValueError, match=message):
            warm.remove_classes(names)
    warm.teach(IDS[5:6], ["bug"])
    warm.remove_classes(["BGU"])
    assert open_tickets(path).task.classes == ["bug", "billing", "café", "spam"]


def test_a_sheet_must_keep_to_classes_that_were_named(cold, tmp_path):
    cold.add_classes(["bug", "billing"])
    (sheet := tmp_path / "in.csv").write_text("id,label\n00000,Bug\n00001,invoice\n")
    with pytest.raises(ValueError, match="row 3: 'invoice' is not one of the classes"):
        cold.import_labels(sheet)
    with pytest.raises(ValueError, match="string"):
        cold.teach(IDS[:1], [1])


def test_a_new_class_takes_the_type_of_the_others(path):
    campaign = open_blobs(path)
    campaign.teach([0], [1])
    assert campaign.add_classes(["7", "1"]) == [7, 1]
    with pytest.raises(ValueError, match="'maybe' is not of their kind"):
        campaign.add_classes(["maybe"])


def test_a_new_tag_can_be_given_at_once(path):
    learner = ActiveLearner(RandomForestClassifier(5), random_state=0)
    campaign = Campaign(path, learner, X, tags=["a", "b"])
    campaign.teach([0, 1], [["a"], ["b"]])
    campaign.peek(1)
    campaign.add_classes(["c"])
    campaign.teach([2], [["c", "a"]])
    assert campaign.task == ("tags", ["a", "b", "c"], False)
    assert campaign.learner.y_.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize(
    ("opened", "names", "message"),
    [
        (open_regression, ["a"], "regressor"),
        (lambda path: Campaign(path, blob_learner(classes=[0, 1]), X), [2], "allow no others"),
        (open_tickets, "bug", "list of classes"),
        (open_tickets, [" "], "empty"),
        (open_tagged, ["a;b"], "semicolon"),
    ],
)
def test_classes_that_cannot_be_added(path, opened, names, message):
    with pytest.raises((ValueError, TypeError), match=message):
        opened(path).add_classes(names)


# Showing and suggesting


def test_only_paths_and_pixels_are_images(tmp_path):
    display = {
        "file": [tmp_path / "a.png"] * 300,
        "text": ["/etc/a.png"] * 300,
        "n": [np.nan] * 300,
    }
    (row,) = open_blobs(tmp_path / "a.db", display=pd.DataFrame(display)).show([4])
    assert (row.cells, row.images) == (
        {"text": "/etc/a.png", "n": None},
        {"file": tmp_path / "a.png"},
    )
    pixels = np.arange(300 * 4).reshape(300, 2, 2)
    (row,) = open_blobs(tmp_path / "b.db", display=pixels).show([4])
    assert row.images["image"].tolist() == pixels[4].tolist()


def test_suggestions_are_the_models_probabilities_but_none_for_the_audit(path):
    campaign = open_blobs(path, audit_size=10)
    assert campaign.suggest([0]) == [None]
    label_rounds(campaign, 3)
    id_, audit = campaign.peek(1)[0], campaign.peek(1, audit=True)[0]
    none, found = campaign.suggest([audit, id_], n=2)
    chances = campaign.learner.predict_proba(X[[id_]])[0]
    best = np.argsort(-chances)[:2]
    assert (none, found.label, list(found.likeliest)) == (None, best[0], best.tolist())
    assert list(found.likeliest.values()) == pytest.approx(chances[best])


def test_a_model_with_no_probabilities_only_ranks(path):
    campaign = Campaign(path, ActiveLearner(LinearSVC()), X)
    campaign.teach(range(30), Y[:30])
    order = np.argsort(-campaign.learner.decision_function(X[[40]])[0]).tolist()
    assert list(campaign.suggest([40])[0].likeliest.items()) == [(k, None) for k in order]


def test_suggestions_for_tags_and_numbers(tmp_path):
    tagged, numbers = open_tagged(tmp_path / "a.db"), open_regression(tmp_path / "b.db")
    id_ = tagged.search(n=1, label="one")[0]
    (found,) = tagged.suggest([id_])
    assert (Y[id_], found.label, list(found.likeliest)) == (1, ["one"], ["one", "zero"])
    assert found.likeliest["one"] == tagged.learner.predict_proba(X[[id_]])[1][0, 1]
    numbers.teach(range(30), X[:30, 0])
    assert numbers.suggest([40]) == [(pytest.approx(X[40, 0], abs=0.1), {})]


# Searching


def test_a_search_ranks_phrases_and_rare_words_first(path):
    texts = ["my card", "discard it", "a lost key", "card was lost", "LOST Card!", "card", "none"]
    campaign = Campaign(path, text_learner(), texts)
    assert campaign.search("lost card").tolist() == [4, 3, 2, 5, 0, 1]
    assert campaign.search("6").tolist() == [6]
    assert campaign.search(".*").tolist() == []


def test_a_search_finds_only_free_rows(path):
    campaign = open_tickets(path, audit_size=10)
    audit, (labelled, skipped, pending) = campaign.peek(10, audit=True), campaign.query(3)
    campaign.teach([labelled], ["bug"])
    campaign.skip([skipped])
    free = set(IDS) - {*audit, labelled, skipped, pending}
    assert set(campaign.search("ticket", 99)) == set(campaign.search(n=99)) == free
    with pytest.raises(ValueError, match="would flatter"):
        campaign.search(like=audit[0])


def test_a_search_by_class_or_likeness_equals_sorting_every_row(path):
    campaign = open_blobs(path)
    nearest = np.argsort(np.linalg.norm(X - X[7], axis=1))
    assert campaign.search(like=7, n=5).tolist() == nearest[1:6].tolist()
    campaign.teach(range(30), Y[:30])
    likeliest = 30 + np.argsort(-campaign.learner.predict_proba(X[30:])[:, 2])
    assert campaign.search(label=2, n=5).tolist() == likeliest[:5].tolist()


def test_texts_are_alike_before_any_label(cold):
    assert {TRUTH[id_] for id_ in cold.search(like="00001", n=10)} == {"billing"}


# The file


def test_metadata_can_be_read_without_the_data(path):
    open_tickets(path, metadata={"data": "tickets.csv"})
    with pytest.raises(ValueError, match="not this campaign's data"):
        open_blobs(path, metadata={"data": "other.csv"})
    with pytest.raises(TypeError, match="JSON"):
        open_tickets(path, metadata={"data": path})
    open_tickets(path)
    assert Campaign.read_metadata(path) == {"data": "tickets.csv"}
    with pytest.raises(FileNotFoundError, match="no campaign"):
        Campaign.read_metadata(path.with_name("other.db"))


def test_the_kept_ledger_follows_every_change_by_another_process(warm, path):
    changes = [
        lambda: open_tickets(path).teach(IDS[:1], ["bug"], picked=True),
        lambda: open_tickets(path).undo(IDS[:1]),
        lambda: open_tickets(path).withdraw(IDS[-1:]),
        lambda: open_tickets(path).add_classes(["spam"]),
        lambda: open_tickets(path, audit_size=5),
        lambda: open_tickets(path, consensus=True),
        lambda: open_tickets(path, trusted=["lead"]),
    ]
    for change in changes:
        before = warm._project.ledger()
        change()
        with warm._project.file.transaction() as db:
            assert before != warm._project.ledger() == Ledger.read(db, classifies=True)
