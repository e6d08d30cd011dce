"""The files that the commands write themselves: predictions for a whole file, and the model."""

import pickle
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skactive._cli._classifiers import NamesAsExamples
from skactive._cli._features import in_folder
from skactive._cli._images import check_headers, unreadable_images
from skactive._cli._job import Job
from skactive._cli._rows import image_paths, inputs_of
from skactive._cli.files import DataFile
from skactive._data import take
from skactive._data.rejected import UnreadableRowError
from skactive._utils import draft_of, progress
from skactive.campaign._cells import fold
from skactive.campaign._exchange import check_target, digest_of, write_table
from skactive.campaign._exchange.sheet import Table
from skactive.campaign._values import as_hashable, from_predictions, to_cell
from skactive.encoders import CachedEncoder

SHEETS = (".csv", ".xlsx")
_CHUNK_ROWS = 5_000


def write_predictions(job: Job, file: DataFile, path: Path, flags: Namespace) -> None:
    """Each row of `file` with its prediction. The campaign's own also get their id and label."""
    if path.suffix.lower() not in SHEETS:
        raise ValueError(f"--output must end in .csv or .xlsx, got {path.name!r}.")
    if (file.kind == "images") != (job.recipe.mode == "images"):
        wanted = "a folder of images" if job.recipe.mode == "images" else "a file like its data"
        raise ValueError(f"This campaign's model cannot read {file.path}. Name {wanted}.")
    check_is_not_data(job, path, file.path)
    check_target(path, len(file.cells))
    with _own_file(job, path, overwrite=bool(flags.overwrite)) as draft:
        job.check_has_model()
        is_own = file is job.file
        first, last = {}, _predictions(job, file, skips_unreadable=bool(flags.skip_unreadable))
        names = [name for name in file.cells if name not in job.recipe.ignore]
        if is_own:
            ids, labels = job.ids.tolist(), job.campaign.labels
            first = {"id": ids} if job.recipe.id is None else {}
            last["label"] = [to_cell(as_hashable(labels.get(id_))) for id_ in ids]
            names = [name for name in names if name != job.recipe.labels]
        data = {
            f"{name} (data)" if fold(name) in {*first, *last} else name: file.cells[name]
            for name in names
        }
        columns = first | data | last
        write_table(draft, Table(list(columns), zip(*columns.values(), strict=True)))


def write_model(job: Job, path: Path, *, overwrite: bool) -> None:
    with _own_file(job, path, overwrite=overwrite) as draft, draft.open("wb") as file:
        job.check_has_model()
        model = job.campaign.learner.estimator_
        if isinstance(model, NamesAsExamples):  # so that it loads with scikit-learn alone
            model = make_pipeline(model.encoder, model.estimator_)
        if job.recipe.task == "tags":
            model.tags_ = list(job.campaign.task.classes)
        _PortablePickler(file).dump(model)


def check_is_not_data(job: Job, path: Path, *others: Path) -> None:
    if path.exists() and any(map(path.samefile, (job.file.path, job.path, *others))):
        raise FileExistsError(f"{path} is the data or the campaign itself. Choose another name.")


class _PortablePickler(pickle.Pickler):
    """Leaves out the places of the cache and of the images, which are on this machine."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, CachedEncoder):
            return CachedEncoder, (part.transformer,)
        if isinstance(part, FunctionTransformer) and part.func is in_folder:
            return FunctionTransformer, ()
        return NotImplemented


@contextmanager
def _own_file(job: Job, path: Path, *, overwrite: bool) -> Iterator[Path]:
    """A draft that replaces only a file which is still as one of these commands wrote it."""
    has_content = path.is_file() and path.stat().st_size
    if has_content and not overwrite and digest_of(path).hex() not in job.recipe.written:
        raise FileExistsError(
            f"{path} exists, and may hold someone's work. Choose another name, or pass --overwrite."
        )
    with draft_of(path) as draft:
        yield draft
    if path.is_file():
        with suppress(OSError):  # a campaign that is read-only can still predict
            job.remember_written(digest_of(path).hex())


def _predictions(job: Job, file: DataFile, *, skips_unreadable: bool) -> dict[str, Any]:
    """The columns `prediction` and, for classes, `confidence`. An unreadable image gets neither."""
    X = job.X if file is job.file else inputs_of(job.recipe, file)
    rows = np.arange(len(X))
    if file.kind == "images":
        left_out = job.recipe.unreadable
        if file is not job.file:
            left_out = unreadable_images(file) if skips_unreadable else []
        check_headers(file, left_out)
        X, rows = image_paths(file), rows[~file.cells["file"].isin(left_out)]
    model, task = job.campaign.learner.estimator_, job.recipe.task
    tags = tuple(job.campaign.task.classes) if task == "tags" else None
    predictions, confidence = np.full((2, len(X)), None)
    starts = range(0, len(rows), _CHUNK_ROWS)
    for start in progress(starts, show=len(starts) > 10, description="Predicting"):
        some = rows[start : start + _CHUNK_ROWS]
        try:
            if task in ("class", "find"):
                probabilities = model.predict_proba(take(X, some))
                predictions[some] = model.classes_[probabilities.argmax(axis=1)]
                confidence[some] = probabilities.max(axis=1).round(6)
            else:
                found = from_predictions(model.predict(take(X, some)), tags)
                predictions[some] = list(map(to_cell, found))
        except UnreadableRowError as error:
            raise ValueError(f"One row {error.problem} Or pass --skip-unreadable.") from error
    has_confidence = task in ("class", "find")
    return {"prediction": predictions} | ({"confidence": confidence} if has_confidence else {})
