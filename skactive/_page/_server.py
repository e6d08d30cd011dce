"""Running the page's server, and keeping out all but the one who started it."""

import logging
import secrets
import socket
import threading
import webbrowser
from contextlib import closing, suppress
from hashlib import blake2b
from typing import Any

import waitress
from flask import Flask, Response, abort, request

from skactive._page._dealer import Dealer
from skactive._page._routes import add_routes
from skactive._page._rows import Rows
from skactive._page._steps import Steps
from skactive._page._worker import Worker

_HOST = "127.0.0.1"
_USUAL_PORTS = range(20_000, 30_000)
_MAX_REQUEST_BYTES = 2**22
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def run(campaign: Any, port: int, open_browser: bool, labeler: str | None, columns: Any) -> None:
    token, rows = secrets.token_urlsafe(24), Rows(campaign, columns)
    with (
        _listen(port, _key_of(campaign)) as listener,
        closing(Worker(campaign)) as worker,
        closing(Dealer(campaign, worker)) as dealer,
    ):
        app = make_app(rows, Steps(rows, labeler), dealer, worker, token)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid's images queue up
        server = waitress.create_server(
            app, sockets=[listener], threads=8, max_request_body_size=_MAX_REQUEST_BYTES
        )
        address = f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
        with closing(server), suppress(KeyboardInterrupt):
            print(
                f"Label at {address}\nEach answer is saved at once. Stop with Ctrl-C.", flush=True
            )
            if open_browser:  # some browsers do not return until they are closed
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            server.run()


def make_app(rows: Rows, steps: Steps, dealer: Dealer, worker: Worker, token: str) -> Flask:
    """The page is at `/?token=...`, and all else under `/<token>/`."""
    app = Flask(__name__, static_folder=None, template_folder="static")
    # Another site can point its own name at this address, but cannot send one of these.
    app.config["TRUSTED_HOSTS"] = [_HOST, "localhost"]

    @app.before_request
    def check_caller() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Another site may not use this page.")
        given = request.path.split("/")[1] or request.args.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            abort(403, "Open the whole address that skactive printed. It is new at each start.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.update(_HEADERS)
        return response

    add_routes(app, token, _key_of(rows.campaign), rows, steps, dealer, worker)
    return app


def _key_of(campaign: Any) -> str:
    """What tells this campaign from others, in the browser's storage."""
    return blake2b(bytes(campaign.path), digest_size=8).hexdigest()


def _listen(port: int, key: str) -> socket.socket:
    if not port:
        # A browser keeps unsent answers by port, so a restart tries to get the same one.
        with suppress(OSError):
            return socket.create_server((_HOST, _USUAL_PORTS[int(key, 16) % len(_USUAL_PORTS)]))
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise OSError(
            f"The port {port} cannot be used: {error.strerror}. Choose another, or leave it out."
        ) from error
