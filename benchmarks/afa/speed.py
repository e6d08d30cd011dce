"""Training and acquisition on CUBE, beside release 0.1.0, which is taken from git."""

import json
import os
import subprocess
import sys
from pathlib import Path
from shutil import unpack_archive
from tempfile import TemporaryDirectory

from joblib import Memory

from benchmarks._report import report

RELEASE = "756c4ec"
ROOT = Path(__file__).parents[2]
CASES = {
    "20 features": (20, "auto"),
    '20 features, ``encoder="set"``': (20, "set"),
    "500 features": (500, "auto"),
}
# It runs in a process of its own, in the folder of the code to be timed.
PROGRAM = """
import json, sys, time, warnings
from skactive.afa import AFAClassifier
from skactive.datasets import make_cube

warnings.filterwarnings("ignore", "The model")
X, y = make_cube(40_000, n_features=int(sys.argv[1]), random_state=0)
AFAClassifier(max_steps=1).fit(X[:50, :2], y[:50])  # loads what torch imports on first use
start = time.process_time()
model = AFAClassifier(encoder=sys.argv[2], random_state=0).fit(X[:10_000], y[:10_000])
fitted = time.process_time()
result = model.acquire(X[10_000:])
accuracy = (result.proba.argmax(axis=1) == y[10_000:]).mean()
print(json.dumps([fitted - start, time.process_time() - fitted, accuracy, result.cost.mean()]))
"""


def run(revision: str | None, n_features: int, encoder: str) -> list[float]:
    """The figures of a git `revision`, or of the working tree."""
    with TemporaryDirectory() as folder:
        if revision:
            archive = Path(folder, "release.zip")
            subprocess.run(["git", "archive", "-o", archive, revision], cwd=ROOT, check=True)
            unpack_archive(archive, folder)
        output = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, str(n_features), encoder],
            cwd=folder if revision else ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
    return json.loads(output)


def speed(memory: Memory, *, save: bool) -> None:
    rows = []
    for label, case in CASES.items():
        then, now = (memory.cache(run)(revision, *case) for revision in (RELEASE, None))
        times = [f"{now[i]:.1f} ({now[i] / then[i]:.2f})" for i in (0, 1)]
        rows.append([label, *times, *(f"{each[2]:.4f} at {each[3]:.2f}" for each in (now, then))])
    header = ["CUBE", "fit, s", "acquire, s", "accuracy at features", "in 0.1.0"]
    report("afa_speed", header, rows, save=save)
