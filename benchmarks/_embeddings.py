"""The texts and images of the data sets, each encoded once by a pretrained model."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks._data import load
from skactive.encoders import ImageEncoder, TextEncoder

TEXT_MODEL, IMAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
IMAGE_ROWS = {"cifar10": 3_000, "mnist": 2_000}
CACHE = Path(__file__).parent.parent / "build" / "embeddings"


@cache
def embedded(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The float32 embeddings of a set, and its target. They are kept in `build/embeddings`."""
    if name in IMAGE_ROWS:
        with np.load(data / "images" / f"{name}.npz") as images:
            rows = np.random.default_rng(0).permutation(len(images["y"]))[: IMAGE_ROWS[name]]
            raw, y = images["X"][rows], images["y"][rows].astype(int)
        encoder = ImageEncoder(IMAGE_MODEL)
    else:
        frame, y = load(data, name)
        raw, encoder = frame.iloc[:, 0], TextEncoder(TEXT_MODEL)
    if not (path := CACHE / f"{name}.npy").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, encoder.transform(raw))
    return np.load(path), y
