"""TextEncoder beside sentence-transformers, its default beside other models, and the cache."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks._data import load
from benchmarks._report import parser, report
from skactive import ActiveLearner
from skactive.encoders import CachedEncoder, TextEncoder

SPEED_ROWS = {"banking77": 1_000, "wilson": 100}
REPEATS, POOL_ROWS, ROUNDS, BATCH = 5, 4_000, 10, 50
MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": None,
    "sentence-transformers/all-MiniLM-L12-v2": None,
    "intfloat/e5-small-v2": "query: ",
    "sentence-transformers/all-mpnet-base-v2": None,
}


class CountingEncoder(TextEncoder):
    n_encoded = 0

    def transform(self, X: list[str]) -> np.ndarray:
        CountingEncoder.n_encoded += len(X)
        return super().transform(X)


def distinct_texts(data: Path, name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Without repeats, which TextEncoder would encode once and so gain by."""
    frame, y = load(data, name)
    texts = frame.select_dtypes(exclude="number").fillna("").agg(" ".join, axis=1)
    texts = texts.drop_duplicates().sample(size, random_state=0)
    return texts.to_numpy(dtype=object), y[texts.index]


def speed(data: Path) -> list[list[object]]:
    from sentence_transformers import SentenceTransformer

    encoder = TextEncoder(device="cpu", progress=False)
    peer = SentenceTransformer(str(encoder.model), device="cpu")
    rows: list[list[object]] = []
    for name, size in SPEED_ROWS.items():
        texts = distinct_texts(data, name, size)[0].tolist()
        seconds, vectors = np.empty((REPEATS, 2)), {}
        for repeat in range(REPEATS):
            for column, encode in enumerate([encoder.transform, peer.encode]):
                encode(texts[:8])
                start = time.process_time()
                vectors[column] = encode(texts)
                seconds[repeat, column] = time.process_time() - start
        ours, theirs = np.median(seconds, axis=0)
        words = round(np.mean([len(text.split()) for text in texts]))
        times = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"
        rows.append([name, f"{size:,}", words, *times, f"{abs(vectors[0] - vectors[1]).max():.0e}"])
    return rows


def models(data: Path) -> list[list[object]]:
    sets = [distinct_texts(data, name, 1_000) for name in ("banking77", "trec")]
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    splits = ShuffleSplit(10, train_size=300, test_size=700, random_state=0)
    rows: list[list[object]] = []
    for model, prompt in MODELS.items():
        encoder = TextEncoder(model, prompt=prompt, device="cpu", progress=False)
        encoder.transform(["Load the weights."])
        start = time.process_time()
        encoded = [(encoder.transform(texts), y) for texts, y in sets]
        rate = sum(len(y) for _, y in sets) / (time.process_time() - start)
        scores = [cross_val_score(classifier, X, y, cv=splits).mean() for X, y in encoded]
        rows.append([model.partition("/")[2], *(f"{each:.3f}" for each in scores), round(rate)])
    return rows


def rounds(data: Path, path: Path) -> list[object]:
    texts, y = distinct_texts(data, "banking77", POOL_ROWS)
    encoder = CachedEncoder(CountingEncoder(device="cpu", progress=False), path=path)
    learner = ActiveLearner(make_pipeline(encoder, LogisticRegression(C=10)), random_state=0)
    labeled: list[int] = []
    start = time.process_time()
    for _ in range(ROUNDS):
        picks = learner.query(texts, BATCH, exclude=labeled)
        learner.teach(texts[picks], y[picks])
        labeled.extend(picks)
    seconds = time.process_time() - start
    return [f"{CountingEncoder.n_encoded:,}", f"{seconds:.1f}", f"{path.stat().st_size / 1e6:.1f}"]


def main() -> None:
    args = parser(__doc__).parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # for torch, which is not loaded yet, and for the restarts
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    header = ["texts", "rows", "words", "TextEncoder (s)", "sentence-transformers (s)", "speed-up"]
    report("encoders_speed", [*header, "largest difference"], speed(args.data), save=args.save)
    header = ["model", "banking77", "trec", "texts a second"]
    report("encoders_models", header, models(args.data), save=args.save)
    rows = []
    with TemporaryDirectory() as folder:
        for run in ("first run", "after a restart"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                result = process.submit(rounds, args.data, Path(folder, "vectors.db")).result()
            rows.append([run, *result])
    report("encoders_cache", ["run", "texts encoded", "CPU (s)", "file (MB)"], rows, save=args.save)


if __name__ == "__main__":
    main()
