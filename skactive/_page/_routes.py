"""What the browser can ask for."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import PurePath
from typing import Any

from flask import Blueprint, Flask, Response, abort, render_template, request, send_from_directory
from werkzeug.exceptions import HTTPException

from skactive._page import _jobs
from skactive._page._dealer import Dealer, problem_of
from skactive._page._rows import Rows, id_of, label_from_json
from skactive._page._steps import Steps
from skactive._page._worker import Worker

_MOST_ROWS = 120  # in one reply
_MOST_NAME_LENGTH = 200
_IMAGE_SIZES = {"small": 400, "large": 1600}
_SECONDS_TO_HOLD = 1.0
# Windows has its own table of media types, which other programs spoil.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css"}


class _WorkingError(Exception):
    """The worker has not finished, so the browser should ask again."""


def add_routes(
    app: Flask, token: str, key: str, rows: Rows, steps: Steps, dealer: Dealer, worker: Worker
) -> None:
    campaign, api = rows.campaign, Blueprint("api", __name__, url_prefix=f"/{token}")
    asked: dict[tuple[str, str], tuple[str, Future[Any]]] = {}

    def from_worker(job: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
        """The job's result. No request waits for long, or slow jobs would hold up the answers."""
        slot, uid = (request.json["tab"], request.path), request.json["uid"]
        last_uid, future = asked.get(slot) or (None, Future())
        if last_uid != uid:
            future.cancel()
            asked[slot] = uid, (future := worker.submit(job, *arguments))
        # Requests can overtake each other, so one that another has cancelled may still be wanted.
        if not wait([future], _SECONDS_TO_HOLD).done or future.cancelled():
            raise _WorkingError
        if asked.get(slot) == (uid, future):
            asked.pop(slot, None)
        return future.result()

    @app.get("/")
    def page() -> str:
        return render_template("index.html", token=token, key=key, name=campaign.path.name)

    @api.get("/static/<name>")
    def static(name: str) -> Response:
        media_type = _STATIC_TYPES.get(PurePath(name).suffix) or abort(404)
        return send_from_directory("static", name, mimetype=media_type)

    @api.get("/image")
    def image() -> Response:
        size = _IMAGE_SIZES[request.args["size"]]
        content, media_type = rows.image(id_of(request.args["row"]), request.args["column"], size)
        kept = {"Cache-Control": "private, max-age=600"}
        return Response(content, mimetype=media_type, headers=kept)

    @api.post("/sync")
    def sync() -> dict[str, Any]:
        """Store the tab's steps, and give it its next rows."""
        sent = request.json
        refusals = {step["uid"]: steps.store(step) for step in sent["steps"]}
        if refusals:
            dealer.wake()
        kept = None if sent["kept"] is None else list(map(id_of, sent["kept"][:_MOST_ROWS]))
        ids = dealer.deal(sent["tab"], kept, min(sent["n"], _MOST_ROWS), sent["auditFirst"])
        task, problem, hand = campaign.task, dealer.problem, rows.as_json(ids, dealer.suggestions)
        for id_, row in zip(ids, hand, strict=True):
            row["isRandom"] = id_ in dealer.random_ids
        return {
            "refusals": refusals,
            "rows": hand,
            "task": {
                "kind": task.kind,
                "classes": list(map(str, task.classes)),
                "isFixed": task.is_fixed,
            },
            "labeler": steps.labeler,
            "nLabeled": len(campaign.labels),
            "nSkipped": len(campaign.skipped),
            "nOut": len(campaign.pending) + dealer.n_in_other_tabs(sent["tab"]),
            "isStarting": dealer.is_starting,
            "isWorking": dealer.is_working,
            "progress": dealer.progress,
            "problem": problem and {"message": problem.message, "hasRows": bool(problem.ids)},
        }

    @api.post("/leave")
    def leave() -> dict[str, Any]:
        dealer.leave(request.json["tab"])
        return {}

    @api.post("/leave-out")
    def leave_out() -> dict[str, Any]:
        """Go on without the rows that the model rejects."""
        ids = dealer.problem.ids if dealer.problem else []
        campaign.withdraw(ids)
        campaign.skip(ids, labeler=steps.labeler)
        dealer.wake()
        return {}

    @api.post("/classes")
    def add_class() -> dict[str, Any]:
        if len(name := request.json["name"]) > _MOST_NAME_LENGTH:
            raise ValueError(f"A name can have {_MOST_NAME_LENGTH} characters. Shorten it.")
        (added,) = campaign.add_classes([name])
        return {"name": str(added), "classes": list(map(str, campaign.task.classes))}

    @api.post("/search")
    def search() -> dict[str, Any]:
        ids = campaign.search(request.json["text"], _MOST_ROWS).tolist()
        return {"rows": rows.as_json(ids, {})}

    @api.post("/grid")
    def grid() -> dict[str, Any]:
        if "like" in request.json:
            criteria = {"like": id_of(request.json["like"])}
        else:
            one_class = campaign.task._replace(kind="class")
            criteria = {"label": label_from_json(request.json["label"], one_class)}
        found, _ = from_worker(_jobs.find, _MOST_ROWS, criteria)
        return {"rows": rows.as_json(list(found), found)}

    @api.post("/history")
    def history() -> dict[str, Any]:
        """A page of the rows that are labelled, the newest first, or are skipped, or suspect."""
        sent = request.json
        if sent["which"] == "suspect":
            ids = from_worker(_jobs.suspects, _MOST_ROWS)[0]
        elif sent["which"] == "skipped":
            ids = campaign.skipped[::-1].tolist()
        else:
            labels = campaign.labels
            newest = (each.id for each in reversed(campaign.history()) if not each.undone)
            ids = [i for i in dict.fromkeys(newest) if _has(labels.get(i), sent["label"])]
        shown = ids[sent["start"] :][:_MOST_ROWS]
        return {"rows": rows.as_json(shown, {}), "total": len(ids)}

    @api.post("/progress")
    def progress() -> dict[str, Any]:
        return from_worker(_jobs.progress)[0]

    @api.post("/estimates")
    def estimates() -> dict[str, Any]:
        return dict(zip(("estimates", "cautions"), from_worker(_jobs.estimates), strict=True))

    @api.post("/download/<name>")
    def download(name: str) -> Response:
        if name not in _jobs.DOWNLOADS:
            abort(404)
        if name.startswith("labels"):  # these must be had even if the model is busy or broken
            content = _jobs.download(campaign, name, rows.columns)
        else:
            content = from_worker(_jobs.download, name, rows.columns)[0]
        saved = {"Content-Disposition": f"attachment; filename={name}"}
        return Response(content, mimetype="application/octet-stream", headers=saved)

    @api.errorhandler(Exception)
    def explain(error: Exception) -> Any:
        if isinstance(error, HTTPException):
            return error
        if isinstance(error, _WorkingError):
            return {}, 202
        return {"error": problem_of(error).message}, 503 if isinstance(error, OSError) else 400

    app.register_blueprint(api)


def _has(label: Any, name: str | None) -> bool:
    values = label if isinstance(label, list) else [label]
    return label is not None and (name is None or name in map(str, values))
