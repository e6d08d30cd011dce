"""The columns and the model that the command chooses, for each task and kind of data."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import TFIDF, WORDS, agreement, partly, read, tickets, write

TEXTS, TOPICS = tickets()
NEW_TEXTS, NEW_TOPICS = tickets(30, seed=1)


def predictions(run, data, *new):
    run("predict", data, *new, "-o", "out.csv")
    return read("out.csv")["prediction"]


def exported_model(run, data):
    run("export", data, "model.pkl")
    return pickle.loads(Path("model.pkl").read_bytes())


def test_class_names_predict_before_the_first_label_and_a_new_class_still_fits(run):
    write("t.csv", text=TEXTS)
    Path("names.txt").write_text("\ufeffbug\r\nbilling\r\n\r\n")
    run("label", "t.csv", "--classes", "names.txt", *TFIDF)
    assert len(run.campaign.query(5)) == 5
    assert run.campaign.learner.predict(["a bug", "my billing"]).tolist() == ["bug", "billing"]
    run.campaign.teach(range(30), TOPICS[:30])
    assert len(run.campaign.query(5)) == 5
    assert agreement(exported_model(run, "t.csv").predict(NEW_TEXTS), NEW_TOPICS) > 0.9
    assert b"skactive" not in Path("model.pkl").read_bytes()


def test_chinese_gets_tfidf_and_is_learned(run):
    rng, topics = np.random.default_rng(0), ["退款", "密码"] * 20
    texts = ["".join([*rng.choice([*"我的请问怎么还没有"], 5), x, "了吗"]) for x in topics]
    write("t.csv", 日期=["2024-01-02"] * 40, 内容=texts, label=partly(topics, 10))
    assert "multilingual" in run("label", "t.csv")
    assert predictions(run, "t.csv") == topics


def test_guesses_are_never_shown_and_a_new_class_still_fits(run):
    guesses = [x.title() + "." if x != "account" else "unsure" for x in TOPICS]
    write("t.csv", text=TEXTS, llm=guesses, sure=np.linspace(0, 1, 60), old=partly(TOPICS, 2))
    columns = ("--guesses", "llm", "--confidence", "sure", "--labels", "old")
    run("label", "t.csv", "--classes", "bug,billing", *columns, *TFIDF)
    assert list(run.campaign.show([0])[0].cells) == ["text"]
    assert predictions(run, "t.csv")[:2] == ["bug", "billing"]
    run.campaign.teach(range(40), TOPICS[:40])
    assert len(run.campaign.query(3)) == 3
    assert agreement(predictions(run, "t.csv"), TOPICS) > 0.9
    run("label", "t.csv", "--classes", "bgu")
    assert "'account'." in run("label", "t.csv", "--remove-classes", "bgu")
    assert "never shown" in run.fails("label", "t.csv", "--show", "llm")


@pytest.mark.filterwarnings("ignore:Label not")
@pytest.mark.parametrize("column", ["text", "topic"])
def test_tags_fit_when_one_is_unused_or_added_later(run, column):
    tags = [{"bug": "bug; urgent", "billing": "billing", "account": "none"}[x] for x in TOPICS]
    write("t.csv", text=TEXTS, topic=TOPICS, label=partly(tags, 30))
    run("label", "t.csv", "--tags", "bug,billing,urgent,unused", "--features", column, *TFIDF)
    run.campaign.add_classes(["later"])
    assert len(run.campaign.query(3)) == 3
    assert agreement(predictions(run, "t.csv"), tags) > 0.9
    assert exported_model(run, "t.csv").tags_ == ["bug", "billing", "urgent", "unused", "later"]


def test_a_table_takes_numbers_categories_dates_and_gaps(run):
    rng = np.random.default_rng(0)
    size, month = rng.uniform(0, 9, 90).round(2), rng.integers(1, 13, 90)
    price = (size + month).round(2)
    columns = {
        "code": [f"c-{row}" for row in range(90)],
        "size": ["", "NA", "inf", *(str(x).replace(".", ",") for x in size[3:])],
        "day": [*(f"{13 + x}/{x:02}/2024" for x in month[:-1]), ""],
        "colour": [*rng.choice(["red", "blue", ""], 90)],
    }
    write("t.csv", **columns, target=price, label=partly(price, 60))
    said = run("label", "t.csv", "--numbers")
    assert "numbers: 'size'\n  dates: 'day'\n  categories: 'colour'\n" in said
    assert len(run.campaign.query(3)) == 3
    found = np.array(predictions(run, "t.csv"), float)
    assert np.corrcoef(found[60:], price[60:])[0, 1] > 0.9
    write("new.csv", Colour=["green", ""], day=["", "soon"], size=["NA", ""])
    assert len(predictions(run, "t.csv", "new.csv")) == 2
    write("new.csv", colour=["red", "red"], day=["", ""], size=["1", "large"])
    assert "row 3: the column 'size'" in run.fails("predict", "t.csv", "new.csv")


def test_one_stray_cell_does_not_turn_numbers_into_categories_in_silence(run):
    write("t.csv", size=[*range(15), "about 4", *range(14)], kind=["a", "b"] * 15)
    assert "row 17: the column 'size'" in run.fails("label", "t.csv")
    assert "categories: 'size'" in run("label", "t.csv", "--features", "size")


def test_a_table_with_text_exports_a_model_for_plain_frames(run):
    pd = pytest.importorskip("pandas")
    write(
        "t.csv",
        body=["", *TEXTS[1:]],
        age=range(60),
        paid=[True, False] * 30,
        label=partly(TOPICS, 40),
    )
    assert "--features all" in run("label", "t.csv", *TFIDF)
    assert "text: 'body'" in run("label", "t.csv", "--features", "all")
    assert len(run.campaign.query(3)) == 3
    found = exported_model(run, "t.csv").predict(pd.read_csv("t.csv"))
    assert found.tolist() == predictions(run, "t.csv")
    assert agreement(found, TOPICS) > 0.9


@pytest.mark.parametrize("name", ["label", "target", "gold_label", "team"])
def test_a_full_column_of_labels_is_neither_used_nor_shown(run, name):
    write("t.csv", x=range(60), z=[1, 2] * 30, **{name: TOPICS})
    said = run("label", "t.csv", "--classes", ",".join(WORDS))
    assert f"--labels {name}" in said
    assert "categories" not in said
    assert (run.campaign.labels, run.page["columns"]) == ({}, ["x", "z"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "'question', 'reply'. Choose with --text"),
        (["--text", "questoin"], "--text: t.csv has no column 'questoin'"),
        (["--text", "reply", "--id", "kind"], "row 5: the id in the column 'kind'"),
        (["--text", "blank"], "no text in 'blank'"),
        (["--classes", "Kind"], "pass it as --labels"),
        (["--classes", "a;b"], "with commas"),
        (["--classes", "a,", "b"], "in quotes"),
        (["--classes", "a,b", "--numbers"], "only one of"),
        (["--classes", "names.txt"], "no file names.txt"),
        (["--text", "reply", "--confidence", "kind"], "--guesses"),
        (["--text", "reply", "--find", "spam", "--labels", "kind"], "'spam', is not among"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_flag(run, flags, message):
    write("t.csv", question=TEXTS, reply=TEXTS[::-1], kind=TOPICS, blank=[""] * 60)
    assert message in run.fails("label", "t.csv", *flags, *TFIDF)


@pytest.mark.parametrize("texts", [TEXTS[:10], ["", "", "?"]])
def test_a_tiny_file_can_be_labelled_to_its_end(run, texts):
    write("t.csv", id=range(len(texts)), text=texts)
    run("label", "t.csv", *TFIDF)
    while len(ids := run.campaign.query(2)):
        run.campaign.teach(ids, [TOPICS[id_] for id_ in ids])
    assert len(run.campaign.labels) == len(texts)
    assert "Next, write the predictions" in run("status", "t.csv")


def test_references_are_screened_likeliest_first(run):
    records = (f"TY  - JOUR\nTI  - Paper {i}\nAB  - {x}\nER  - \n\n" for i, x in enumerate(TEXTS))
    Path("review.ris").write_text("".join(records))
    run("label", "review.ris")
    assert run.campaign.task.classes == ["include", "exclude"]
    run.campaign.teach(range(9), ["include", "exclude", "exclude"] * 3)
    assert {TOPICS[id_] for id_ in run.campaign.query(5)} == {"bug"}
    said = run("status", "review.ris")
    assert "recall" in said
    assert "set aside," not in said


def test_images_start_from_their_folders_and_a_damaged_one_can_be_skipped(run):
    image, rng = pytest.importorskip("PIL.Image"), np.random.default_rng(0)
    for row in range(20):
        folder = Path("photos", ["dark", "light"][row % 2] if row < 8 else "")
        folder.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 50, (20, 20, 3), np.uint8) + np.uint8(200 * (row % 2))
        image.fromarray(pixels).save(folder / f"{row:02}.png")
    Path("photos/broken.png").write_text("no image")
    Path("photos/cut.png").write_bytes(Path("photos/10.png").read_bytes()[:300])
    start = ("label", "photos", "--encoder", "pixels")
    assert "'broken.png'. Repair or remove them, or pass --skip-unreadable" in run.fails(*start)
    run(*start, "--skip-unreadable")
    assert len(run.campaign.query(3)) == 3
    run("label", "photos", "--labels", "folder", "--release")
    assert run.campaign.skipped.tolist() == ["broken.png", "cut.png"]
    assert run.campaign.show(["10.png"])[0].images == {"image": Path("photos/10.png").resolve()}
    assert len(run.campaign.query(3)) == 3
    assert predictions(run, "photos")[:14] == ["dark", "light"] * 6 + ["", ""]
    assert predictions(run, "photos", "photos/light") == ["light"] * 4
    run("export", "photos", "rest.csv", "--predictions")
    model = exported_model(run, "photos")
    Path("photos.skactive.vectors").unlink()
    assert model.predict([Path("photos/11.png")]).tolist() == ["light"]
    assert not Path("photos.skactive.vectors").exists()


def test_english_gets_the_pretrained_encoder(run):
    pytest.importorskip("sentence_transformers")
    texts = ["My card is gone", "Wire 50 euros to Spain", "I can't log in", "What is my balance?"]
    write("t.csv", text=texts)
    assert "MiniLM" in run("label", "t.csv", "--classes", "lost_card,bank_transfer,password")
    run.campaign.teach([3], ["balance"])
    assert predictions(run, "t.csv") == ["lost_card", "bank_transfer", "password", "balance"]
    assert exported_model(run, "t.csv").predict(["My Visa was stolen"]).tolist() == ["lost_card"]
    said = run("label", "t.csv", *TFIDF)
    assert "TF-IDF" in said
    assert "To go back, pass --encoder sentence-transformers/" in said
    assert "TF-IDF" in run("label", "t.csv")
