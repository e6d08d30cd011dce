"""The labelling page: a local server, and the files in `static`.

It is handed a campaign and imports nothing of that package, so it can use only public methods.
`_server` guards the door, `_routes` answers the browser, `_steps` stores what the labeller did,
`_dealer` decides which rows come next, and `_worker` is the process that runs the model's `_jobs`.
"""

from typing import Any

from skactive._checks import check_count, check_option, require


def serve(campaign: Any, port: int, open_browser: bool, labeler: str | None, columns: Any) -> None:
    """See :meth:`skactive.Campaign.serve`."""
    check_count(port, "port", minimum=0)
    if port > 65_535:
        raise ValueError(f"port must be at most 65535, got {port}. Pass 0 for any free one.")
    check_option(open_browser, "open_browser", (False, True))
    for module in ("flask", "waitress", "cloudpickle"):
        require(module, extra="label", needed_by="The labelling page")
    from skactive._page._server import run

    run(campaign, port, open_browser, labeler, columns)
