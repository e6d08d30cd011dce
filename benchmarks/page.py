"""How long a labeller waits in `skactive label`, measured in headless Chromium. Needs Linux."""

import re
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks._data import load
from benchmarks._report import parser, report
from skactive._cli._job import open_job
from skactive._cli._parser import parse

N_ANSWERS = 200
RUNS = [(13_083, 0.5), (100_000, 0.5), (100_000, 0), (1_000_000, 0.5)]  # rows, seconds a row
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# The milliseconds from the next Enter until another row is painted, and until the answer is saved.
STOPWATCH = """() => {
  const until = (holds) => new Promise((resolve) => {
    const look = () => (holds() ? setTimeout(() => resolve(performance.now())) : wait());
    const wait = () => requestAnimationFrame(look);
    wait();
  });
  const [row, saved] = ["#row", "#saved"].map((id) => document.querySelector(id));
  const last = row.dataset.id;
  const timed = (start, holds) => until(holds).then((end) => end - start);
  addEventListener("keydown", ({ timeStamp }) => {
    window.shown = timed(timeStamp, () => row.dataset.id && row.dataset.id !== last);
    (window.saves ??= []).push(timed(timeStamp, () => saved.textContent === "Saved"));
  }, { once: true, capture: true });
}"""


def write_pool(data: Path, n_rows: int, folder: Path) -> np.ndarray:
    """banking77, or its texts drawn at random, each with a reference number. Returns the labels."""
    X, y = load(data, "banking77")
    texts, rng = np.asarray(X["text"], object), np.random.default_rng(0)
    rows = np.arange(n_rows) if n_rows == len(y) else rng.integers(len(y), size=n_rows)
    ends = [f" Ref {x}" * (n_rows > len(y)) for x in rng.permutation(n_rows)]
    pd.DataFrame({"text": texts[rows] + ends}).to_csv(folder / "texts.csv", index=False)
    (folder / "classes.txt").write_text("\n".join(np.unique(y)))
    return y[rows]


def peak_memory(process: psutil.Process) -> float:
    """Of the server and its worker, each at its own peak, in GB."""
    family = [process, *process.children(recursive=True)]
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in family)
    return sum(int(x) for text in statuses for x in re.findall(r"VmHWM:\s*(\d+)", text)) / 2**20


def label(page: Page, words: list[str], y: np.ndarray, pause: float) -> list[str]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "skactive", *words, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://\S+", line) for line in server.stdout or ())
            page.goto(next(filter(None, found))[0])
            page.wait_for_selector("#row[data-id]:not([data-id=''])", timeout=300_000)
            first, shown, n_random = time.perf_counter() - start, [], 0
            for _ in range(N_ANSWERS):
                n_random += "Random row" in page.inner_text("#row")
                page.fill("#answer", y[int(page.get_attribute("#row", "data-id") or "")])
                page.wait_for_timeout(1000 * pause)
                page.evaluate(STOPWATCH)
                page.keyboard.press("Enter")
                shown.append(page.evaluate("shown"))
            saved = page.evaluate("Promise.all(saves)")
            memory = peak_memory(psutil.Process(server.pid))
        finally:
            server.terminate()
    return [
        f"{first:.1f} s",
        f"{np.percentile(shown, 95):.0f} ms",
        f"{max(shown):.0f} ms",
        f"{np.percentile(saved, 95):.0f} ms",
        f"{n_random / N_ANSWERS:.0%}",
        f"{memory:.1f} GB",
    ]


def waiting_for_the_model(flags: Namespace, y: np.ndarray) -> str:
    """The median seconds a row when the same campaign fits and picks between two answers."""
    campaign, times = open_job(flags).campaign, []
    for _ in range(5):
        start = time.perf_counter()
        ids = campaign.query(1)
        campaign.teach(ids, y[ids])
        times.append(time.perf_counter() - start)
    return f"{1000 * np.median(times):.0f} ms"


def run(browser: Any, data: Path, n_rows: int, pause: float) -> list[str]:
    with TemporaryDirectory() as folder, browser.new_context() as context:
        y = write_pool(data, n_rows, Path(folder))
        words = ["label", f"{folder}/texts.csv", "--classes", f"{folder}/classes.txt"]
        words += ["--encoder", "tfidf"]
        cells = label(context.new_page(), words, y, pause)
        return [f"{n_rows:,}", f"{pause} s", *cells, waiting_for_the_model(parse(words), y)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", type=int, metavar="ROWS", help="run one size")
    flags = options.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        rows = [run(browser, flags.data, *each) for each in RUNS if flags.only in (None, each[0])]
    header = ["Texts", "Pause", "First row", "Next row, 95%", "Slowest", "Saved, 95%"]
    header += ["Random rows", "Memory", "Without the worker"]
    report("page", header, rows, save=flags.save)


if __name__ == "__main__":
    main()
