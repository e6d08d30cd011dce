"""The saved form of a fitted classifier: a NumPy archive of arrays and one JSON header.

Files are a lasting promise. A change to what the arrays mean, the networks' layout and
inputs included, needs a new version, and the old ones must still load.
"""

import io
import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
import torch

from skactive._utils import draft_of
from skactive.afa._agent import Agent
from skactive.afa._columns import Basis, Columns
from skactive.afa._goals import Goal, read_goal
from skactive.afa._networks import Settings
from skactive.afa._prices import Prices
from skactive.afa._tuning import OperatingPoint

FORMAT = "skactive.afa.AFAClassifier"
VERSION = 2  # version 1 has no operating point
PLAIN_ATTRIBUTES = ("n_features_in_", "group_names_", "n_steps_", "validation_loss_")
# Those of a campaign's sheets. This layer may not import them, so a test holds the two equal.
SHEET_SUFFIXES = {".csv", ".json", ".jsonl", ".xlsx"}


def save(estimator: Any, path: str | PathLike[str]) -> None:
    if estimator.predictor is not None or callable(estimator.scoring):
        raise ValueError(
            "The file holds no code, so it cannot hold a predictor, or a scorer in place of a "
            "score's name. Store this model with pickle or joblib."
        )
    agent = estimator._agent
    arrays = {"header": np.array(json.dumps(_header(estimator))), "prior": agent.prior}
    for prefix, record in (("basis", agent.basis), ("prices", agent.prices)):
        arrays |= {f"{prefix}/{item.name}": getattr(record, item.name) for item in fields(record)}
    for name, weights in agent.network.state_dict().items():
        arrays[f"network/{name}"] = weights.float().numpy()  # they were trained in float32
    _check_holds_no_labels(Path(path))
    with draft_of(Path(path)) as draft, draft.open("wb") as file:  # numpy adds a suffix to a path
        np.savez_compressed(file, **arrays)


def load(cls: type, path: str | PathLike[str]) -> Any:
    content = io.BytesIO(Path(path).read_bytes())
    damaged = f"{path} is damaged, or was not written by AFAClassifier.save."
    try:
        with np.load(content, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays["header"]))
        kind, version = header["format"], header["version"]
        if kind == FORMAT and version in range(1, VERSION + 1):
            return _estimator(cls, header, arrays)
    except (ValueError, LookupError, TypeError, RuntimeError, EOFError, BadZipFile, ZlibError) as e:
        raise ValueError(damaged) from e
    if kind != FORMAT:
        raise ValueError(damaged)
    raise ValueError(
        f"{path} has format version {version}, but this release reads versions up to {VERSION}. "
        "Upgrade skactive."
    )


def _check_holds_no_labels(path: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        is_database = file.read(15) == b"SQLite format 3"
    if is_database or path.suffix.lower() in SHEET_SUFFIXES:
        raise FileExistsError(
            f"{path} is a database or a sheet, and may hold someone's labels. Choose another name, "
            "such as model.npz."
        )


def _header(estimator: Any) -> dict[str, Any]:
    params = estimator.get_params() | {"device": str(estimator.device)}
    if isinstance(params["random_state"], np.random.RandomState | np.random.Generator):
        params["random_state"] = None
    if hasattr(params["mistake_costs"], "columns"):  # a frame, whose items would be its columns
        params["mistake_costs"] = read_goal(estimator, estimator.classes_).mistakes
    point = getattr(estimator, "operating_point_", None)
    return {
        "format": FORMAT,
        "version": VERSION,
        "params": {name: _to_json(value) for name, value in params.items()},
        "attributes": {name: getattr(estimator, name) for name in PLAIN_ATTRIBUTES},
        "classes": _to_json(estimator.classes_),
        "classes_dtype": estimator.classes_.dtype.str,
        "names": estimator._columns.names,
        "has_names": hasattr(estimator, "feature_names_in_"),
        "categories": estimator._columns.categories,
        "settings": estimator._agent.settings._asdict(),
        "sharpness": estimator._agent.sharpness,
        "operating_point": point and asdict(point),
        "goal": estimator._goal._asdict(),
    }


def _estimator(cls: type, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    def section(prefix: str) -> dict[str, Any]:
        names = (name for name in arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): arrays[name] for name in names}

    basis, prices = Basis(**section("basis/")), Prices(**section("prices/"))
    agent = Agent(
        Settings(**header["settings"]), basis, prices, arrays["prior"], header["sharpness"]
    )
    agent.load({name: torch.from_numpy(part) for name, part in section("network/").items()})
    estimator = cls(**{name: _from_json(value) for name, value in header["params"].items()})
    for name in PLAIN_ATTRIBUTES:
        setattr(estimator, name, header["attributes"][name])
    if header["has_names"]:
        estimator.feature_names_in_ = np.array(header["names"], dtype=object)
    estimator.classes_ = np.array(header["classes"], dtype=header["classes_dtype"])
    if header["version"] > 1 and header["operating_point"]:
        estimator.operating_point_ = OperatingPoint(**header["operating_point"])
        estimator._goal = Goal(**header["goal"])
    estimator._predictor, estimator.groups_ = None, prices.groups
    estimator._columns, estimator._agent = Columns(header["names"], header["categories"]), agent
    return estimator


def _to_json(value: Any) -> Any:
    """Lists for sequences, and lists of pairs for mappings, since JSON's keys must be text."""
    if hasattr(value, "items"):
        return {"items": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {tuple(k) if isinstance(k, list) else k: _from_json(v) for k, v in value["items"]}
    return [_from_json(item) for item in value] if isinstance(value, list) else value
