"""doccano's examples and exports, in the shapes of version 1.8, and plain JSON records."""

import json
import zipfile

import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from skactive import ActiveLearner, Campaign
from tests.campaign.tickets import IDS, TEXTS, X, blob_learner, open_regression, open_tickets


def example(row, *labels, **more):
    own = {"id": row + 1, "text": TEXTS[row], "skactive_id": IDS[row]}
    return {**own, "label": list(labels), "Comments": [], **more}


def lines(*examples):
    return "".join(json.dumps(each) + "\n" for each in examples)


def read(path):
    return [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]


@pytest.fixture
def export(tmp_path):
    def write(*examples):
        (tmp_path / "export.jsonl").write_text(lines(*examples))
        return tmp_path / "export.jsonl"

    return write


@pytest.fixture
def download(tmp_path):
    def write(files):
        with zipfile.ZipFile(tmp_path / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return tmp_path / "download.zip"

    return write


def open_tagged(path):
    learner = ActiveLearner(RandomForestClassifier(5), "random", random_state=0)
    return Campaign(path, learner, X[:60], ids=IDS, display=TEXTS, tags=["bug", "ui"])


def test_a_suggestion_is_never_a_label(warm, tmp_path):
    (id_,) = warm.export_batch(batch := tmp_path / "batch.jsonl", 1, suggest=True)
    text = TEXTS[int(id_)]
    guess = warm.learner.predict([text])[0]
    assert read(batch) == [{"text": text, "label": [], "skactive_id": id_, "suggestion": guess}]
    assert warm.import_labels(batch).n_blank == 1
    batch.write_text(lines({**read(batch)[0], "label": ["bug"]}))
    with pytest.raises(FileExistsError, match="never imported"):
        warm.export_batch(batch, 1)
    assert warm.import_labels(batch).added == [id_]
    warm.export_batch(batch, 1)


def test_several_columns_are_shown_and_checked(path, tmp_path, export, download):
    display = pd.DataFrame({"text": TEXTS, "filename": None})
    campaign = Campaign(path, blob_learner(), X[:60], display=display)
    ids = campaign.export_batch(tmp_path / "batch.jsonl", 2).tolist()
    one, other = ({**each, "label": ["bug"]} for each in read(tmp_path / "batch.jsonl"))
    assert one["text"] == f"text: {TEXTS[ids[0]]}\nfilename: "
    for key in ("text", "skactive_id"):
        with pytest.raises(ValueError, match=r"another row's|other rows"):
            campaign.import_labels(export({**one, key: other[key]}, {**other, key: one[key]}))
    table = pd.DataFrame([one, other]).assign(id=[1, 2], label="bug", Comments="")
    swapped = table.assign(skactive_id=ids[::-1])
    with pytest.raises(ValueError, match="other rows"):
        campaign.import_labels(download({"all.csv": swapped.to_csv(index=False)}))
    assert campaign.import_labels(download({"all.csv": table.to_csv(index=False)})).added == ids


def test_the_download_has_a_file_for_each_user(path, download):
    file = download(
        {
            "labeller_1.jsonl": lines(example(0, "bug"), example(1, "bug"), example(2)),
            "labeller_2.jsonl": lines(example(0, "bug"), example(1, "billing"), example(2)),
            "labeller_3.jsonl": "\n",
            "__MACOSX/._labeller_1.jsonl": "\0\5",
        }
    )
    with pytest.raises(ValueError, match=r"labeller_1.jsonl, line 2: .* consensus=True"):
        open_tickets(path).import_labels(file)
    campaign = open_tickets(path, consensus=True)
    report = campaign.import_labels(file)
    assert (report.added, report.n_blank) == (IDS[:2], 1)
    given = {(each.labeler, each.label) for each in campaign.history(IDS[1:2])}
    assert given == {("labeller_1", "bug"), ("labeller_2", "billing")}
    assert campaign.import_labels(file).unchanged == IDS[:2]


def test_shared_annotations_have_no_user(path, download):
    campaign = open_tickets(path, consensus=True)
    file = download({"all.json": json.dumps([example(0, "bug", "bug")])})
    with pytest.raises(ValueError, match="Pass that name as `labeler`"):
        campaign.import_labels(file)
    campaign.import_labels(file, labeler="labeller_1")
    assert [(each.label, each.labeler) for each in campaign.history()] == [("bug", "labeller_1")]


def test_a_later_export_undoes_no_correction(cold, export, download):
    old = [example(0, "bug"), example(1, "bug"), example(2, "bug")]
    cold.import_labels(download({"labeller_1.jsonl": lines(*old)}))
    cold.teach(IDS[:1], ["billing"])
    cold.withdraw(IDS[1:2])
    report = cold.import_labels(export(*old[:2], example(2, "billing"), example(3, "billing")))
    assert (report.outdated, report.corrected, report.added) == (IDS[:2], [IDS[2]], [IDS[3]])
    assert cold.import_labels(export(*old)).outdated == IDS[:3]
    assert cold.import_labels(export(*old, example(1, "bug", id=70))).added == [IDS[1]]


def test_no_tags_must_be_said(path, tmp_path, export):
    campaign = open_tagged(path)
    campaign.import_labels(export(example(0, "ui", "bug"), example(1), example(2, "none")))
    (tmp_path / "all.csv").write_text("Id,Skactive Id,Label,Comments\n9,00003,bug#ui,\n")
    campaign.import_labels(tmp_path / "all.csv")
    assert campaign.labels == {IDS[0]: ["bug", "ui"], IDS[2]: [], IDS[3]: ["bug", "ui"]}


def test_a_typed_number_is_read(path, export):
    campaign = open_regression(path)
    campaign.import_labels(export({"id": 1, "text": "-", "skactive_id": "7", "label": ["2,5"]}))
    assert campaign.labels == {7: 2.5}


@pytest.mark.parametrize(
    ("text", "label"), [("text", "label"), ("data", "label"), ("text", "cats")]
)
def test_a_plain_id_counts_only_if_the_texts_bear_it_out(path, export, text, label):
    campaign = Campaign(path, blob_learner(), X[:60], display=pd.DataFrame({"body": TEXTS}))
    own = [{"id": row, text: TEXTS[row], label: ["bug"]} for row in (20, 30, 40)]
    with pytest.raises(ValueError, match="doccano's own numbering"):
        campaign.import_labels(export(*({**x, "id": n} for n, x in enumerate(own, start=1))))
    assert campaign.import_labels(export(*own)).added == [20, 30, 40]


def test_the_id_in_a_csv_export_is_not_taken_on_trust(path, tmp_path):
    campaign = Campaign(path, blob_learner(), X[:60], display=pd.DataFrame({"body": TEXTS}))
    (tmp_path / "all.csv").write_text(f"id,text,label,Comments\n1,{TEXTS[20]},bug,\n")
    with pytest.raises(ValueError, match="doccano's own numbering"):
        campaign.import_labels(tmp_path / "all.csv")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"label": [[0, 3, "bug"]]}, "no spans"),
        ({"entities": [{"label": "bug", "start_offset": 0}]}, "no spans"),
        ({"bbox": [{"x": 1}]}, "boxes"),
        ({"label": ["bug", "billing"]}, r"tags=\["),
        ({"label": ["bug"], "skactive_id": "99999"}, "is unknown"),
    ],
)
def test_other_annotations_are_refused(cold, export, more, message):
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        cold.import_labels(export(example(0, "bug"), example(1, **more)))
    assert not cold.labels


def test_a_broken_download_is_refused(cold, download, monkeypatch):
    with pytest.raises(ValueError, match=r"all.jsonl is cut short.*line 2"):
        cold.import_labels(download({"all.jsonl": lines(example(0, "bug"), example(1))[:-9]}))
    file = download({"all.jsonl": lines(example(0, "bug")) * 100})
    monkeypatch.setattr("skactive.campaign._exchange.json.MAX_BYTES", 5000)
    with pytest.raises(ValueError, match="too large"):
        cold.import_labels(file)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(ValueError, match="Download it again"):
        cold.import_labels(file)


@pytest.mark.parametrize(
    "content", [lines({"id": IDS[0], "text": TEXTS[0]}), lines(example(0, Comments=["why?"]))]
)
def test_data_and_comments_are_not_overwritten(warm, tmp_path, content):
    (tmp_path / "tickets.jsonl").write_text(content)
    with pytest.raises(FileExistsError):
        warm.export_labels(tmp_path / "tickets.jsonl")


@pytest.mark.parametrize("name", ["out.json", "out.jsonl"])
def test_labels_and_predictions_are_plain_records(path, tmp_path, name):
    campaign, file = open_tagged(path), tmp_path / name
    campaign.teach(IDS[:3], [["bug", "ui"], [], ["ui"]])
    campaign.export_labels(file, columns=["text"])
    table = pd.read_json(file, lines=name.endswith("l"), dtype=False)
    assert dict(zip(table["id"], table["label"], strict=True)) == campaign.labels
    other = open_tagged(tmp_path / "other.db")
    other.import_labels(file)
    assert other.labels == campaign.labels
    campaign.export_predictions(file)
    table = pd.read_json(file, lines=name.endswith("l"), dtype=False)
    assert (table.columns.tolist(), table["id"].tolist()) == (["id", "prediction"], IDS[3:])
    with pytest.raises(ValueError, match="no 'label'"):
        campaign.import_labels(file)
