"""A real browser, and real servers that the command line starts."""

import os
import re
import shutil
import subprocess
import sys

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    # With SKACTIVE_BROWSER set, as it is in CI, a missing browser is a failure.
    program = os.environ.get("SKACTIVE_BROWSER") or next(
        filter(None, map(shutil.which, BROWSERS)), None
    )
    if program is None:
        pytest.skip("needs Chromium on the PATH, or its path in SKACTIVE_BROWSER")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(program), args=OFFLINE)


@pytest.fixture
def page(browser):
    """A tab, whose test fails if a script does, or if anything is asked of another host."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda each: faults.append(each.error.stack))
        context.on(
            "console", lambda each: "Content Security" in each.text and faults.append(each.text)
        )
        context.on("request", lambda each: "//127.0.0.1:" in each.url or faults.append(each.url))
        yield context.new_page()
    assert not faults


class Server:
    """`skactive label`, in a process of its own."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "skactive", "label", *map(str, arguments), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        found = (re.search(r"http://\S+", line) for line in self.process.stdout)
        self.address = next(filter(None, found))[0]

    def kill(self):
        self.process.kill()
        self.process.wait()
        # The worker holds the pipe too, so this returns only once that has ended as well.
        self.process.stdout.read()


@pytest.fixture
def start():
    servers = []

    def started(*arguments):
        servers.append(Server(*arguments))
        return servers[-1]

    yield started
    for server in servers:
        server.kill()
        server.process.stdout.close()
