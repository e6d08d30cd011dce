"""The real page, driven from the keyboard in headless Chromium."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect

WORDS = {"bug": "crash error frozen", "billing": "refund invoice price", "login": "password locked"}
TOPICS = [list(WORDS)[i % 3] for i in range(90)]
TEXTS = [f"{WORDS[topic]} in ticket {i}" for i, topic in enumerate(TOPICS)]
CLASSES = ("--classes", ",".join(WORDS))
TFIDF = ("--text", "text", "--encoder", "tfidf")


def write(folder, **columns):
    pd.DataFrame(columns).to_csv(path := folder / "data.csv", index=False)
    return path


def stored(folder):
    """Each row's label as JSON, straight from the disk, by the query in the format's docs."""
    (path,) = folder.glob("*.skactive.db")
    query = """SELECT row_id, label FROM answers WHERE id IN (
        SELECT max(answers.id) FROM answers JOIN actions ON actions.id = action
        WHERE undone_by IS NULL GROUP BY row_id)"""
    with closing(sqlite3.connect(path)) as db:
        return {str(id_): label for id_, label in db.execute(query)}


def shown_id(page):
    expect(page.locator("#row")).to_have_attribute("data-id", re.compile("."))
    return page.locator("#row").get_attribute("data-id")


def type_in(page, *keys):
    for key in keys:
        (page.keyboard.press if key[0].isupper() else page.keyboard.type)(key)


def wait_until_saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def wait_for_the_model(page):
    """The page deals its rows ahead, so skip to one that the model has seen."""
    expect(page.locator("#score")).to_be_visible()
    while shown_id(page) and page.locator("#row .badge").count():
        type_in(page, "ArrowRight")
    expect(page.locator("#options .chance").first).to_be_visible()


def tile_ids(page, view):
    tiles = page.locator(f"#{view}-view .tiles li")
    expect(tiles.first).to_be_visible()
    return [tile.get_attribute("data-id") for tile in tiles.all()]


def texts(folder):
    def answer(id_):
        return [str(int(id_) % 3 + 1)], f'"{TOPICS[int(id_)]}"'

    return [write(folder, text=TEXTS), *TFIDF, *CLASSES], answer


def tags(folder):
    def answer(id_):
        options = (["Enter"], "[]"), (["bu", "Enter", "Enter"], '["bug"]')
        return (*options, (["3", "2", "Enter"], '["billing", "login"]'))[int(id_) % 3]

    return [write(folder, text=TEXTS), *TFIDF, "--tags", ",".join(WORDS)], answer


def numbers(folder):
    path = write(folder, size=np.arange(90) / 2, colour=["red", "green", "blue"] * 30)
    return [path, "--numbers"], lambda id_: ([f"-{id_},5", "Enter"], f"-{id_}.5")


def images(folder):
    (pictures := folder / "pictures").mkdir()
    for i in range(40):
        Image.new("RGB", (20 + i, 30), ["red", "blue"][i % 2]).save(pictures / f"{i} & #é.png")

    def answer(id_):
        name = ["red", "blue"][int(id_.split()[0]) % 2]
        return [name, "Enter"], f'"{name}"'

    return [pictures, "--classes", "red,blue", "--encoder", "pixels"], answer


@pytest.mark.parametrize("task", [texts, tags, numbers, images])
def test_no_answer_is_lost_in_a_kill_and_a_restart(task, page, start, tmp_path):
    (arguments, answer), given = task(tmp_path), {}

    def label(tab):
        id_ = shown_id(tab)
        assert id_ not in given
        keys, given[id_] = answer(id_)
        if task is images and tab.locator("#offline").is_hidden():
            width = 20 + int(id_.split()[0])
            expect(tab.locator("#row img")).to_have_js_property("naturalWidth", width)
        for ticked in tab.locator("#options [aria-checked=true] .name").all_inner_texts():
            tab.get_by_role("option", name=ticked).click()  # the model's suggestions
        type_in(tab, *keys)

    server = start(*arguments)
    page.goto(server.address)
    for _ in range(6):
        label(page)
    wait_until_saved(page)
    shown_id(page)
    server.kill()
    assert stored(tmp_path) == given

    expect(page.get_by_role("alert")).to_contain_text("Not connected")
    label(page)
    expect(page.locator("#saved")).to_have_text("1 answer not saved")
    assert len(stored(tmp_path)) == 6

    new_tab = page.context.new_page()
    new_tab.goto(start(arguments[0]).address)
    for tab in (new_tab, page):  # the old tab comes back too
        wait_until_saved(tab)
        label(tab)
        wait_until_saved(tab)
    assert stored(tmp_path) == given
    expect(page.locator("#count")).to_have_text("9 labelled")


def test_skip_undo_new_classes_and_two_tabs(page, start, tmp_path):
    markup = '<img src=x onerror="throw 1"> {{ 7 * 7 }}'
    path = write(tmp_path, text=[f"{markup} {text}" for text in TEXTS])
    page.goto(start(path, *TFIDF, "--audit", 0).address)  # no search finds an audit row
    first = shown_id(page)
    expect(page.locator("#row")).to_contain_text(markup)
    type_in(page, "<b>bug</b>", "Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Add “<b>bug</b>” as a new class?")
    type_in(page, "Enter")
    expect(page.locator("#count")).to_have_text("1 labelled")
    second = shown_id(page)
    type_in(page, "ug", "Enter")  # a part of a name may be another class
    expect(page.get_by_role("dialog")).to_contain_text("There is already “<b>bug</b>”")
    type_in(page, "Escape", "Escape", "ArrowRight")
    assert shown_id(page) != second
    expect(page.get_by_role("option")).to_have_text([re.compile("<b>bug</b>")])

    type_in(page, "ArrowLeft")
    page.reload()  # at once, with the undo on its way
    wait_until_saved(page)
    assert stored(tmp_path) == {first: '"<b>bug</b>"'}
    type_in(page, "Control+z")
    assert shown_id(page) == first
    wait_until_saved(page)
    assert stored(tmp_path) == {}
    page.reload()
    assert shown_id(page) == first

    other = page.context.new_page()
    other.goto(page.url)
    assert shown_id(other) != first
    type_in(other, "/", first, "Enter")
    assert tile_ids(other, "search")[0] == first
    type_in(other, " ", "1")
    wait_until_saved(other)
    type_in(page, "ArrowRight")  # this tab still shows the row, and must not undo that answer
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert stored(tmp_path) == {first: '"<b>bug</b>"'}


def test_a_guessed_class_is_offered_before_it_is_known(page, start, tmp_path):
    path = write(tmp_path, text=TEXTS, llm=TOPICS)
    page.goto(start(path, *TFIDF, "--guesses", "llm", "--audit", 0).address)
    expect(page.get_by_role("option")).to_have_count(3)
    id_ = shown_id(page)
    type_in(page, "Enter", "Enter")
    expect(page.locator("#count")).to_have_text("1 labelled")
    assert stored(tmp_path) == {id_: f'"{TOPICS[int(id_)]}"'}


def test_suggestions_the_grid_the_history_and_the_results(page, start, tmp_path):
    held = [topic if i < 45 else None for i, topic in enumerate(TOPICS)]
    names = ",".join([*(f"another_{letter}" for letter in "abcdefghij"), *WORDS])
    path = write(tmp_path, text=[*TEXTS[:-1], "=1+1 a rare zebra"], known=held)
    page.goto(start(path, *TFIDF, "--classes", names, "--labels", "known", "--audit", 15).address)

    n_audited = 0
    while n_audited < 3:
        id_ = int(shown_id(page))
        if "Audit row" in page.locator("#row").inner_text():
            n_audited += 1
            expect(page.locator("#options kbd, #options [aria-selected=true]")).to_have_count(0)
        type_in(page, *([TOPICS[id_], "Enter"] if id_ < 89 else ["ArrowRight"]))
    wait_for_the_model(page)
    id_ = shown_id(page)
    expect(page.get_by_role("option").first).to_contain_text(TOPICS[int(id_)])
    type_in(page, "Enter", "]")

    page.get_by_label("Rows that look like").select_option("login")
    ticked = page.locator("#grid-view li:has(:checked)")
    expect(ticked.first).to_be_visible()
    left_out, *confirmed = [tile.get_attribute("data-id") for tile in ticked.all()]
    page.locator("#grid-view .tiles input").first.focus()
    type_in(page, " ", "Enter")
    wait_until_saved(page)
    labels = stored(tmp_path)
    assert labels[id_] == f'"{TOPICS[int(id_)]}"'
    assert ({labels[each] for each in confirmed}, left_out in labels) == ({'"login"'}, False)

    page.get_by_role("link", name="History").click()
    corrected = tile_ids(page, "history")[1]
    type_in(page, "ArrowDown", "anoter b", "ArrowDown", "Enter")
    wait_until_saved(page)
    assert stored(tmp_path) == labels | {corrected: '"another_b"'}
    type_in(page, "Control+z", "]")
    expect(page.locator("#quality")).to_contain_text(re.compile(r"100% accuracy95% interval: \d+%"))
    expect(page.get_by_role("row", name="billing")).to_contain_text(
        re.compile(r"[\d.]+% to [\d.]+%")
    )
    files = {}
    for name in ("Labels (CSV)", "Predictions"):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        files[name] = pd.read_csv(download.value.path(), index_col="id")
    assert {str(i): f'"{x}"' for i, x in files["Labels (CSV)"]["label"].items()} == labels
    assert files["Predictions"].loc[int(left_out), "prediction"] == "login"
    assert pd.concat(files.values()).loc[89, "text"] == "'=1+1 a rare zebra"

    page.set_viewport_size({"width": 320, "height": 640})
    for view in ("Label", "Grid", "Search", "History", "Progress"):
        page.get_by_role("link", name=view, exact=True).click()
        if view in ("Grid", "History"):
            tile_ids(page, view.lower())
        assert page.evaluate("document.documentElement.scrollWidth") == 320
