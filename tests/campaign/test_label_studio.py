"""Label Studio's tasks and exports, in the shapes that version 1.23 reads and writes."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from skactive import ActiveLearner, Campaign
from tests.campaign.tickets import IDS, TEXTS, X, blob_learner, open_regression, open_tickets


def result(value, name="label", kind="choices"):
    return {"from_name": name, "to_name": "row", "type": kind, "value": {kind: value}}


def note(*choices, by=1, minute=0, **more):
    time = f"2025-03-01T10:{minute:02}:00.000000Z"
    return {
        "completed_by": by,
        "result": [result(list(choices))] if choices else [],
        "was_cancelled": False,
        "ground_truth": False,
        "updated_at": time,
        "lead_time": 2.5,
        "parent_prediction": None,
        **more,
    }


def skip(**more):
    return note(was_cancelled=True, **more)


def task(row, *annotations, number=None, **more):
    data = {"skactive_id": IDS[row], "text": TEXTS[row]}
    return {"id": number or row + 1, "annotations": list(annotations), "data": data, **more}


@pytest.fixture
def export(tmp_path):
    def write(*tasks, name="export.json"):
        (tmp_path / name).write_text(json.dumps(tasks))
        return tmp_path / name

    return write


@pytest.fixture
def pooled(path):
    return open_tickets(path, consensus=True)


@pytest.fixture
def tagged(path):
    learner = ActiveLearner(RandomForestClassifier(5), "random", random_state=0)
    return Campaign(path, learner, X[:60], ids=IDS, display=TEXTS, tags=["a, b", "[ui]"])


def sent(campaign, tmp_path, n=2, **options):
    ids = campaign.export_batch(tmp_path / "batch.json", n, **options).tolist()
    tasks = json.loads((tmp_path / "batch.json").read_text(), parse_constant=pytest.fail)
    return ids, tasks, ElementTree.parse(tmp_path / "batch.config.xml").getroot()


def answers(campaign):
    return [(int(x.id), x.label, x.labeler) for x in campaign.history() if not x.undone]


def test_a_suggestion_is_a_prediction_until_someone_submits_it(warm, tmp_path, export):
    ids, tasks, _ = sent(warm, tmp_path, 4, suggest=True)
    texts = [TEXTS[int(id_)] for id_ in ids]
    guesses, scores = warm.learner.predict(texts), warm.learner.predict_proba(texts).max(axis=1)
    for own, id_, text, guess, score in zip(tasks, ids, texts, guesses, scores, strict=True):
        prediction = {"model_version": "skactive", "result": [result([guess])]}
        prediction["score"] = pytest.approx(score, abs=1e-6)
        assert own == {"data": {"skactive_id": id_, "text": text}, "predictions": [prediction]}
    assert warm.import_labels(tmp_path / "batch.json").n_blank == 4
    tasks[0]["annotations"] = [note(guesses[0], parent_prediction=1)]
    tasks[1]["annotations"] = [note(guesses[1], parent_prediction=2, lead_time=None)]  # in bulk
    tasks[2]["drafts"] = [note("bug")]
    tasks[3]["annotations"] = [note()]
    report = warm.import_labels(export(*tasks))
    assert (report.added, report.n_blank, warm.pending.tolist()) == (ids[:1], 3, ids[1:])
    flat = {**tasks[1]["data"], "id": 2, "label": guesses[1], "annotator": 1, "annotation_id": 2}
    with pytest.raises(ValueError, match="nobody has checked"):
        warm.import_labels(export({**flat, "lead_time": None}))


def test_the_config_shows_each_column_and_keeps_classes_as_text(path, tmp_path, export):
    columns = {"photo": ["/pets/a #1.PNG"] * 9, "note": [None] * 9, "created_at": np.nan}
    campaign = Campaign(path, blob_learner(), X[:9], display=pd.DataFrame(columns))
    campaign.teach([7, 8], ['$5 <b>&"', "x"])
    ids, tasks, view = sent(campaign, tmp_path)
    assert tasks[0]["data"] == {
        "skactive_id": str(ids[0]),
        "photo": "/pets/a #1.PNG",
        "note": "",
        "skactive_image_1": "/data/local-files/?d=pets/a%20%231.PNG",
        "skactive_table": {"created_at": ""},
    }
    shown = {x.tag: x.get("value") for x in view if x.tag in ("Image", "Text", "Table")}
    assert shown == {"Image": "$skactive_image_1", "Text": "$note", "Table": "$skactive_table"}
    assert view.find("Choices").get("toName") == view.find("Image").get("name")
    assert [x.get("alias", x.get("value")) for x in view.iter("Choice")] == ['$5 <b>&"', "x"]
    assert "$5" not in view.find("Choices/Choice").get("value")
    campaign.import_labels(export({**tasks[0], "id": 8, "annotations": [note('$5 <b>&"')]}))
    assert campaign.labels == {7: '$5 <b>&"', 8: "x", ids[0]: '$5 <b>&"'}


def test_the_config_follows_the_classes_unless_it_was_edited(cold, tmp_path):
    assert not list(sent(cold, tmp_path, suggest=True)[2].iter("Choice"))
    cold.teach(IDS[:1], ["bug"])
    assert len(list(sent(cold, tmp_path)[2].iter("Choice"))) == 1
    (tmp_path / "batch.config.xml").write_text("<Mine/>")
    with pytest.warns(UserWarning, match="was kept"):
        assert sent(cold, tmp_path)[2].tag == "Mine"


def test_tags_go_out_and_come_back(tagged, tmp_path, export):
    tagged.import_labels(
        export(task(0, note("[ui]", "a, b")), task(1, note()), task(2, note("[ui]")))
    )
    assert tagged.labels == {IDS[0]: ["a, b", "[ui]"], IDS[1]: [], IDS[2]: ["[ui]"]}
    ids, tasks, view = sent(tagged, tmp_path, 8, suggest=True)
    assert view.find("Choices").get("choice") == "multiple"
    for own, row in zip(tasks, tagged.learner.predict(X[list(map(int, ids))]), strict=True):
        tags = [tag for tag, applies in zip(["a, b", "[ui]"], row, strict=True) if applies]
        assert own["predictions"][0]["result"] == ([result(tags)] if tags else [])
        assert 0.25 <= own["predictions"][0]["score"] <= 1


def test_numbers_go_out_and_come_back(path, tmp_path, export):
    campaign = open_regression(path)
    campaign.teach(range(9), X[:9, 0])
    ids, tasks, view = sent(campaign, tmp_path, suggest=True)
    guess = pytest.approx(campaign.learner.predict(X[ids])[0])
    assert tasks[0]["predictions"][0]["result"] == [result(guess, kind="number")]
    assert view.find("Number") is not None
    tasks[0]["annotations"] = [note(result=[result(0, "size", "number")])]
    tasks[1]["annotations"] = [note(result=[result(4, "size", "rating")])]
    campaign.import_labels(export(*tasks))
    assert [campaign.labels[id_] for id_ in ids] == [0.0, 4.0]


def test_several_outputs_are_refused(path, tmp_path, export):
    campaign = open_regression(path)
    campaign.teach(range(9), X[:9])
    with pytest.raises(ValueError, match=r"Use \.csv or \.xlsx"):
        campaign.export_batch(tmp_path / "batch.json", 2)
    assert len(campaign.pending) == 0
    with pytest.raises(ValueError, match="outputs"):
        campaign.import_labels(export({"data": {"id": 0}, "annotations": [note("1", "2")]}))


@pytest.mark.parametrize("name", ["min.json", "export.csv", "export.tsv"])
def test_flat_exports_agree_with_the_full_one(tagged, tmp_path, export, name):
    tagged = Campaign(
        tmp_path / "tickets.db", tagged.learner, X[:60], ids=IDS, display=TEXTS, consensus=True
    )
    both = {"choices": ["a, b", "[ui]"]}
    rows = [(0, 1, "[ui]"), (0, 2, "[ui]"), (1, 1, both), (2, 1, None), (3, None, None)]
    control = "topic" if name == "min.json" else "label"
    records = [
        {**task(row)["data"], "id": row + 1}
        | ({control: value} if value else {})
        | {"annotator": by, "annotation_id": by and 7, "updated_at": note()["updated_at"]}
        for row, by, value in rows
    ]
    if name == "min.json":
        export(*records, name=name)
    else:
        records[2]["label"] = json.dumps(both)
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, sorted(records[0]), delimiter=",\t"["tsv" in name])
            writer.writeheader()
            writer.writerows(records)
    assert tagged.import_labels(tmp_path / name).n_blank == 1
    expected = [(0, ["[ui]"], "1"), (1, both["choices"], "1"), (2, [], "1"), (0, ["[ui]"], "2")]
    assert answers(tagged) == expected
    full = export(task(0, note("[ui]"), note("[ui]", by=2)), task(1, note("[ui]", "a, b")))
    assert tagged.import_labels(full).unchanged == IDS[:2]
    assert answers(tagged) == expected


def test_the_tools_own_id_is_never_taken_for_ours(cold, tmp_path, export):
    with pytest.raises(ValueError, match="only numbers the tasks"):
        cold.import_labels(export({**task(0, note("bug")), "data": {"text": TEXTS[0]}}))
    with pytest.raises(ValueError, match="Export as JSON"):
        cold.import_labels(export({"id": 1, "label": "bug", "annotator": 1, "annotation_id": 1}))
    table = tmp_path / "export.csv"
    table.write_text(f"annotation_id,annotator,id,label,body\n1,1,1,bug,{TEXTS[0]}\n")
    with pytest.raises(ValueError, match="Label Studio's own numbering"):
        cold.import_labels(table)
    table.write_text(table.read_text().replace("1,bug", "0,bug"))
    assert cold.import_labels(table).added == IDS[:1]
    assert cold.import_labels(export({**task(8, note("bug")), "data": {"id": 4}})).added == [IDS[4]]


@pytest.mark.parametrize("annotation", [note("bug"), skip()])
def test_a_task_must_show_the_text_of_its_id(cold, export, annotation):
    wrong = task(1, annotation)
    wrong["data"]["text"] = TEXTS[2]
    with pytest.raises(ValueError, match="item 2: the column 'text' shows"):
        cold.import_labels(export(task(0, note("bug")), wrong))
    assert not cold.labels


def test_a_consensus_keeps_each_users_last_answer(pooled, export):
    user = {"id": 2, "email": "labeller_2@example.com"}
    first = task(0, note("bug", minute=5), note("billing", minute=1), note("bug", by=user))
    truth = task(1, note("bug"), note("bug", by=user), note("billing", by=3, ground_truth=True))
    assert pooled.import_labels(export(first, truth)).added == IDS[:2]
    assert pooled.labels == {IDS[0]: "bug", IDS[1]: "billing"}
    assert {x for x in answers(pooled) if x[0] == 0} == {(0, "bug", "1"), (0, "bug", user["email"])}
    assert pooled.import_labels(export(first, truth)).unchanged == IDS[:2]
    with pytest.raises(ValueError, match="Leave out `labeler`"):
        pooled.import_labels(export(first), labeler="labeller_1")
    assert sorted(pooled.undo_import()) == IDS[:2]


def test_one_user_can_be_given_a_name(pooled, export):
    pooled.import_labels(export(task(0, note("bug"))), labeler="labeller_1")
    pooled.import_labels(export(task(0, note("bug")), task(1, note("bug"))))
    pooled.import_labels(export(task(0, note("bug"))), labeler="a_slip")
    # Each installation has its own user 1.
    pooled.import_labels(export(task(0, note("bug", minute=3))), labeler="labeller_2")
    assert [(row, name[-1]) for row, _, name in answers(pooled)] == [(0, "1"), (1, "1"), (0, "2")]
    with pytest.raises(ValueError, match="Pass the right name"):
        pooled.import_labels(export(task(2, note("bug"))))


def test_rows_come_back_from_a_labeller_whom_the_tool_calls_otherwise(pooled, tmp_path, export):
    ids, tasks, _ = sent(pooled, tmp_path, labeler="labeller_1")
    pooled.import_labels(export({**tasks[0], "annotations": [note("bug")]}))
    assert pooled.pending.tolist() == ids[1:]
    pooled.undo_import()
    assert pooled.pending.tolist() == ids


def test_without_a_consensus_answers_must_agree(warm, export):
    agreed = task(0, note("bug", by=2), note("bug", minute=1))
    disputed = task(1, note("bug"), note("billing", by=2))
    with pytest.raises(ValueError, match=r"'bug' by user '1', 'billing' by .* consensus=True"):
        warm.import_labels(export(agreed, disputed))
    assert len(warm.labels) == 3
    warm.teach(IDS[1:2], ["café"])
    settled = task(2, note("bug"), note("billing", by=2, ground_truth=True))
    report = warm.import_labels(export(agreed, disputed, settled))
    assert (report.added, report.outdated) == ([IDS[0], IDS[2]], [IDS[1]])
    assert answers(warm)[3:] == [(1, "café", None), (0, "bug", "2"), (2, "billing", "2")]


def test_skips_are_reported_and_undone(warm, export):
    rows = list(map(int, ids := warm.query(3).tolist()))
    file = export(
        task(rows[0], skip()),
        task(rows[1], skip(minute=9), note("bug", by=2)),
        task(rows[2], skip(), note("bug", minute=1)),
        task(57, skip()),
    )
    report = warm.import_labels(file)
    assert (report.skipped, report.added, warm.skipped.tolist()) == (ids[:1], ids[1:], ids[:1])
    assert "1 skipped, 0 left blank" in repr(report)
    warm.undo_import()
    assert (warm.pending.tolist(), len(warm.skipped)) == (ids, 0)
    assert warm.import_labels(file).skipped == ids[:1]
    warm.release(ids[:1])
    assert not warm.import_labels(file).skipped
    assert warm.import_labels(export(task(rows[0], note("bug")))).added == ids[:1]


@pytest.mark.parametrize("consensus", [False, True])
def test_a_later_export_undoes_no_correction(path, export, consensus):
    campaign = open_tickets(path, consensus=consensus)
    old = [task(0, note("typo")), task(1, note("bug")), task(2, note("bug"))]
    campaign.import_labels(first := export(*old, name="first.json"))
    campaign.teach(IDS[:1], ["billing"], labeler="1")
    campaign.withdraw(IDS[1:2])
    touched, edited = task(0, note("typo", minute=5)), task(2, note("billing", minute=5))
    report = campaign.import_labels(export(touched, old[1], edited, task(3, note("billing"))))
    assert (report.outdated, report.corrected, report.added) == (IDS[:2], [IDS[2]], [IDS[3]])
    assert campaign.import_labels(first).outdated == IDS[:3]
    assert set(campaign.labels.values()) == {"billing"}
    # An answer that is changed back is new, and so is one to a second task for the same row.
    again = task(1, note("bug", minute=7), number=90)
    later = export(old[1], again, task(2, note("bug", minute=7)))
    report = campaign.import_labels(later, new_classes=["bug"])
    assert (report.added, report.corrected) == ([IDS[1]], [IDS[2]])


def test_a_second_look_by_another_user_is_no_conflict(cold, export):
    old = [task(row, note(["bug", "billing"][row % 2])) for row in range(12)]
    cold.import_labels(export(*old))
    rows = list(map(int, cold.query(2, again="suspect")))
    looks = [task(row, note("bug", by=2, minute=9), number=100 + row) for row in rows]
    cold.import_labels(export(*old, *looks))
    assert ([cold.labels[IDS[row]] for row in rows], len(cold.pending)) == (["bug", "bug"], 0)


def test_the_question_is_found_among_others(warm, export):
    comment = {"from_name": "why", "type": "textarea", "value": {"text": ["unsure"]}}
    parts = [result(["yes"], "urgent"), comment, result(["bug"], "topic")]
    assert warm.import_labels(export(task(0, note(result=parts)))).added == IDS[:1]
    warm.import_labels(export(task(1, note(result=[result([["app", "bug"]], "t", "taxonomy")]))))
    paths = [
        task(2 + n, note(result=[result([[x, "other"]], "t", "taxonomy")]))
        for n, x in enumerate("ab")
    ]
    with pytest.raises(ValueError, match="would both be the class 'other'"):
        warm.import_labels(export(*paths), new_classes=True)
    warm.import_labels(export(*paths), new_classes=["a/other", "b/other"])
    assert [warm.labels[id_] for id_ in IDS[:4]] == ["bug", "bug", "a/other", "b/other"]


def test_answers_under_a_controls_older_name_are_not_dropped(warm, export):
    renamed = export(task(0, note(result=[result(["bug"], "topic")])), task(1, note("bug")))
    with pytest.raises(ValueError, match="several questions, 'topic', 'label'"):
        warm.import_labels(renamed)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([{"from_name": "x", "value": {"start": 0, "end": 3, "labels": ["bug"]}}], "no spans"),
        ([{"from_name": "x", "value": {"x": 1, "y": 1, "choices": ["bug"]}}], "no spans, boxes"),
        ([result(["bug"], "a"), result(["billing"], "b")], "several questions, 'a', 'b'"),
        ([result(["bug", "billing"])], r"tags=\["),
        ([result(["bgu"])], "Did you mean 'bug'"),
        ([result(10**400, kind="number")], "too large"),
        ([result(["\ud83d"])], "half a character"),
        ("bug", "not a list"),
    ],
)
def test_other_annotations_are_refused(warm, export, parts, message):
    with pytest.raises(ValueError, match=message):
        warm.import_labels(export(task(0, skip()), task(1, note(result=parts))))
    assert (len(warm.labels), len(warm.skipped)) == (3, 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_any_unicode_encoding_is_read(warm, tmp_path, encoding):
    text = json.dumps([task(2, note("café"))], ensure_ascii=False, indent=2)
    (tmp_path / "export.txt").write_text(f"\r\n{text}", encoding)
    warm.import_labels(tmp_path / "export.txt")
    assert warm.labels[IDS[2]] == "café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([task(0, note("bug"))] * 2).encode()[:-40], "cut short"),
        (b'[{"data":' + b"[" * 10**5, "nested too deeply"),
        (b'[{"data": {"id": "caf\xe9"}}]', "cannot be read as utf-8"),
        (b'[{"data": {"id": 1}}, 3]', "item 2: it is not an object"),
        (b'{"detail": "Invalid token."}', "line 1: it has no 'id'"),
        (b"<html>Log in</html>", "not a JSON list"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_refused(cold, tmp_path, content, message):
    (tmp_path / "export.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        cold.import_labels(tmp_path / "export.json")


def test_json_may_be_larger_than_a_sheet(cold, export):
    file = export(task(0, note("bug"), meta=" " * 21 * 10**6))
    assert cold.import_labels(file).added == IDS[:1]
    with file.open("r+b") as content:
        content.truncate(200 * 10**6 + 1)
    with pytest.raises(ValueError, match="200 MB"):
        cold.import_labels(file)


@pytest.mark.parametrize(
    ("work", "is_kept_whole"),
    [
        ({"annotations": [note("bug")]}, True),
        ({"annotations": [skip()]}, True),
        ({"drafts": [3]}, False),
    ],
)
def test_work_is_not_overwritten(warm, tmp_path, export, work, is_kept_whole):
    file = export(sent(warm, tmp_path)[1][0] | work, name="batch.json")
    with pytest.raises(FileExistsError, match="never imported"):
        warm.export_batch(file, 2)
    warm.import_labels(file)
    if is_kept_whole:
        warm.export_batch(file, 2)
    else:
        with pytest.raises(FileExistsError, match="drafts"):
            warm.export_batch(file, 2)
