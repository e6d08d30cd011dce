"""The page's server, asked as a browser would ask it, with a real model in its worker."""

import io
import signal
import socket
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import ExitStack, closing

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skactive import ActiveLearner, Campaign

pytest.importorskip("flask")

from PIL import Image

from skactive._page._dealer import Dealer
from skactive._page._rows import Rows
from skactive._page._server import make_app
from skactive._page._steps import Steps
from skactive._page._worker import Worker

TOKEN = "the-token"
X = np.random.default_rng(0).normal(size=(80, 2)) + np.tile([[-3], [3]], (40, 1))
Y = ["low", "high"] * 40


def campaign_in(folder, X=X, **options):
    learner = ActiveLearner(LogisticRegression(), classes=Y[:2], random_state=0)
    return Campaign(folder / "campaign.db", learner, X, **options)


class Tab:
    def __init__(self, stack, campaign):
        self.campaign, rows = campaign, Rows(campaign, None)
        self.worker = stack.enter_context(closing(Worker(campaign)))
        dealer = stack.enter_context(closing(Dealer(campaign, self.worker)))
        app = make_app(rows, Steps(rows, "labeller_1"), dealer, self.worker, TOKEN)
        self.client = app.test_client()

    def post(self, path, **body):
        body = {"tab": "one", "uid": uuid.uuid4().hex} | body
        while (reply := self.client.post(f"/{TOKEN}/{path}", json=body)).status_code == 202:
            pass
        return reply

    def sync(self, *steps, **body):
        usual = {"steps": steps, "kept": None, "n": 4, "auditFirst": False}
        return self.post("sync", **usual | body).json

    def sync_until(self, holds, **body):
        deadline = time.monotonic() + 100
        while not holds(reply := self.sync(**body)):
            assert time.monotonic() < deadline, reply
            time.sleep(0.05)
        return reply

    def rows(self, **body):
        settled = self.sync_until(lambda reply: reply["rows"] and not reply["isWorking"], **body)
        return settled["rows"]


def answer(row, label):
    change = {"before": row["now"], "after": {"label": label, "isSkipped": False}}
    sent = {"key": row["key"], "check": row["check"], **change}
    return {"uid": uuid.uuid4().hex, "kind": "answer", "picked": True, "rows": [sent]}


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    Image.new("RGB", (900, 9), "red").save(folder / "image.png")
    (folder / "secret.png").write_text("a secret")
    files = [folder / "secret.png", *[folder / "image.png"] * 79]
    display = pytest.importorskip("pandas").DataFrame({"image": files, "note": ["x"] * 80})
    campaign = campaign_in(folder, display=display, audit_size=20)
    campaign.teach(range(10), Y[:10])
    with ExitStack() as stack:
        yield Tab(stack, campaign)


def test_only_the_printed_address_gets_in(tab):
    def status(path, **headers):
        return tab.client.get(path, headers=headers).status_code

    page, script = f"/?token={TOKEN}", f"/{TOKEN}/static/main.js"
    assert (status(page), status(script), status(page, Origin="http://localhost")) == (200,) * 3
    assert {status(x) for x in ("/", "/?token=é", "/wrong/static/main.js", f"/x{page}")} == {403}
    for origin in ("http://other.test", "http://localhost:1", "null"):
        assert status(page, Origin=origin) == 403
    assert status(page, Host="other.test") == 400
    assert "default-src 'none'" in tab.client.get(page).headers["Content-Security-Policy"]


def test_no_file_is_served_but_the_pages_own_and_the_campaigns_images(tab):
    def image(row, column="image"):
        return tab.client.get(f"/{TOKEN}/image?row={row}&column={column}&size=small")

    assert Image.open(io.BytesIO(image(1).data)).size == (400, 4)
    for refused in (image(0), image(1, "note"), image(80), image('"campaign.db"')):
        assert refused.status_code == 400
        assert b"a secret" not in refused.data
    for name in ("index.html", "../_server.py", "..%2fstatic%2fmain.js", "none.js"):
        assert tab.client.get(f"/{TOKEN}/static/{name}").status_code == 404
    assert tab.post("download/campaign.db").status_code == 404


def test_a_step_is_stored_once_and_never_on_a_row_that_has_changed(tab):
    row, other, *_ = tab.rows()
    step, id_ = answer(row, "low"), int(row["id"])
    for sent in (step, step, answer(row, "low")):
        assert tab.sync(sent)["refusals"] == {sent["uid"]: None}
    assert [(each.label, each.labeler) for each in tab.campaign.history([id_])] == [
        ("low", "labeller_1")
    ]
    refused = {
        "changed elsewhere": answer(row, "high"),
        "no longer holds": answer(other | {"check": "of other data"}, "low"),
        "not one of the classes": answer(other, "medium"),
    }
    for reason, sent in refused.items():
        assert reason in tab.sync(sent)["refusals"][sent["uid"]]
    assert (tab.campaign.labels[id_], int(other["id"]) in tab.campaign.labels) == ("low", False)
    tab.campaign.withdraw([id_])


def test_tabs_get_other_rows_and_audit_rows_have_no_suggestion(tab):
    one, two = (tab.rows(tab=name, n=8) for name in ("one", "two"))
    assert not {row["id"] for row in one} & {row["id"] for row in two}
    assert tab.sync(tab="two", n=8)["rows"] == two  # as after a reload
    assert 0 < sum(row["isAudit"] for row in two) < len(two)
    for row in two:
        assert (row["suggestion"] is None) == row["isAudit"]
        assert row["isAudit"] or row["suggestion"]["label"] == Y[int(row["id"])]
    assert not len(tab.campaign.pending)


def test_a_row_that_the_model_rejects_can_be_left_out_and_a_dead_worker_returns(tmp_path):
    campaign = campaign_in(tmp_path, np.vstack([X, [np.nan, 0]]))
    campaign.teach([0, 1, 80], [*Y[:2], "low"])
    with ExitStack() as stack:
        tab = Tab(stack, campaign)
        problem = tab.sync_until(lambda reply: reply["problem"])["problem"]
        assert "the row 80" in problem["message"]
        assert len(tab.post("download/labels.csv").data.splitlines()) == 4
        tab.post("leave-out")
        tab.sync_until(lambda reply: not reply["problem"] and not reply["isWorking"])
        assert (campaign.skipped.tolist(), len(campaign.labels)) == ([80], 2)
        assert tab.worker.submit(lambda _: signal.raise_signal(signal.SIGTERM)).exception()
        assert tab.post("progress").json["counts"]["labeled"] == 2


def test_a_request_that_an_older_one_has_cancelled_is_asked_again(tab, monkeypatch):
    (cancelled := Future()).cancel()
    cancelled.set_running_or_notify_cancel()
    monkeypatch.setattr(tab.worker, "submit", lambda *job: cancelled)
    reply = tab.client.post(f"/{TOKEN}/grid", json={"tab": "other", "uid": "1", "label": "low"})
    assert reply.status_code == 202


def test_what_cannot_be_served_is_refused_at_once(tmp_path):
    campaign = campaign_in(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="another"):
        campaign.serve(port=taken.getsockname()[1], open_browser=False)
    with pytest.raises(ValueError, match="at most 65535"):
        campaign.serve(port=70_000)
    lock = threading.Lock()
    learner = ActiveLearner(LogisticRegression(), lambda model, X: lock and np.ones(len(X)))
    with pytest.raises(TypeError, match="cannot be pickled"):
        Campaign(tmp_path / "other.db", learner, X).serve(open_browser=False)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_and_its_worker(start, tmp_path, ctrl_c, stop):
    (tmp_path / "data.csv").write_text("size\n1\n2\n3\n")
    process = start(tmp_path / "data.csv", "--numbers").process
    process.send_signal(stop)
    assert "To go on, run: skactive label" in process.stdout.read()
    assert process.wait() == 0
