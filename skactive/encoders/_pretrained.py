"""What the encoders of texts and images share: finding a model, loading it once, and its input."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from skactive._checks import check_count, check_option, require
from skactive._data.keys import content_key
from skactive._data.rows import as_frame, as_rows
from skactive._typing import Rows
from skactive.encoders._files import file_digest
from skactive.encoders._progress import DELAY

_CONFIGS = ("config.json", "modules.json")
_MODEL_SUFFIXES = {".bin", ".codes", ".jinja", ".json", ".model", ".safetensors", ".spm", ".txt"}
_MODELS_KEPT = 4
_LOADING = Lock()


class Source(NamedTuple):
    """Where a model is, and which version: a commit on the hub, or a digest of a folder."""

    location: str
    revision: str | None
    version: str | bytes


class PretrainedEncoder(TransformerMixin, BaseEstimator, ABC):
    """Holds settings alone. The weights belong to the process, so clones and pickles are light."""

    model: str | Path
    revision: str | None
    batch_size: int
    device: str | None
    progress: bool

    _libraries: ClassVar[tuple[str, ...]]
    _reads_files: ClassVar[bool] = False
    _advice_on_tables: ClassVar[str] = ""

    def fit(self, X: Rows, y: Any = None) -> Self:
        """Check the settings. Nothing is learnt, and the model is not loaded yet."""
        self._check_settings()
        for module in filterfalse(_is_installed, self._libraries):
            require(module, extra="pretrained", needed_by=type(self).__name__)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The class's name in lower case, with the number of each output column."""
        name = type(self).__name__.lower()
        return np.array([f"{name}{i}" for i in range(self._loaded().width)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @staticmethod
    @abstractmethod
    def _load(source: Source, device: str) -> Any:
        """The model, ready to encode, with the `width` of its vectors."""

    def _rows(self, X: Rows) -> Any:
        """X as a sequence of rows. A table must have one column."""
        X = as_rows(X)
        if isinstance(X, Mapping):
            self._check_one_column(len(X))
            return self._rows(*X.values())
        if (frame := as_frame(X)) is not None:
            if hasattr(frame, "columns"):
                self._check_one_column(len(frame.columns))
                frame = frame[:, 0]
            return frame.to_list()
        if getattr(X, "ndim", None) == 2:
            self._check_one_column(X.shape[1])
            return X[:, 0]
        if isinstance(X, list | tuple):
            return [row[0] if isinstance(row, list | tuple) and len(row) == 1 else row for row in X]
        return X

    def _length(self, row: Any) -> int:
        """Rows of like length are cheaper to encode together."""
        return 0

    def _check_one_column(self, n_columns: int) -> None:
        if n_columns != 1:
            raise ValueError(
                f"{type(self).__name__} takes one column, but X has {n_columns}. Select the "
                "column, for example with a ColumnTransformer." + self._advice_on_tables
            )

    def _check_settings(self) -> None:
        if not isinstance(self.model, str | os.PathLike):
            raise TypeError(
                f"model must be a name on the Hugging Face Hub or a folder, got a "
                f"{type(self.model).__name__}. Save a loaded model to a folder, and pass that."
            )
        check_count(self.batch_size, "batch_size")
        check_option(self.progress, "progress", [True, False])

    def _cache_identity(self) -> list[Any]:
        """What decides the vectors. It needs neither the weights in memory nor torch."""
        settings = self.get_params(deep=False)
        for name in ("model", "revision", "batch_size", "device", "progress"):
            settings.pop(name, None)
        is_subclass = not type(self).__module__.startswith("skactive.")
        return [
            type(self) if is_subclass else type(self).__name__,
            self._source().version,
            settings,
        ]

    def _source(self) -> Source:
        self._check_settings()
        if (folder := Path(self.model).expanduser()).is_dir():
            return _in_folder(folder.resolve())
        if not isinstance(self.model, str) or self.model.startswith((".", "~", "/")):
            raise FileNotFoundError(f"There is no folder {folder}. Check the model's path.")
        require("huggingface_hub", extra="pretrained", needed_by=type(self).__name__)
        return _on_hub(self.model, self.revision)

    def _loaded(self) -> Any:
        for module in self._libraries:
            require(module, extra="pretrained", needed_by=type(self).__name__)
        source = self._source()
        with _LOADING:
            return _load_once(self._load, source, str(self.device or _best_device()))


@lru_cache(maxsize=_MODELS_KEPT)
def _load_once(load: Callable[[Source, str], Any], source: Source, device: str) -> Any:
    from transformers.utils import logging

    # transformers shows a bar even for weights that load in an instant.
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "delay": DELAY}))
    try:
        return load(source, device)
    finally:
        logging.set_tqdm_hook(hook)


def _is_installed(module: str) -> bool:
    """Without importing it, which takes seconds and is not needed when every row is cached."""
    with suppress(ImportError):
        return find_spec(module) is not None
    return False


def _best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _in_folder(folder: Path) -> Source:
    if not any((folder / name).is_file() for name in _CONFIGS):
        raise FileNotFoundError(
            f"The folder {folder} holds no model, as it has no config.json. Pass the folder that "
            "save_pretrained wrote."
        )
    files = sorted(path for path in folder.rglob("*") if path.suffix in _MODEL_SUFFIXES)
    names = {path.relative_to(folder).as_posix(): path for path in files if path.is_file()}
    digests = {
        name: file_digest(path)
        for name, path in names.items()
        if not name.startswith((".", "checkpoint-"))
    }
    return Source(str(folder), None, content_key(digests))


@cache
def _on_hub(name: str, revision: str | None) -> Source:
    """Asked once a process, so that the cache's key and the weights are of the same commit."""
    from huggingface_hub import hf_hub_download

    errors = []
    for repository in [name] if "/" in name else [name, f"sentence-transformers/{name}"]:
        for config in _CONFIGS:
            try:
                commit = Path(hf_hub_download(repository, config, revision=revision)).parent.name
            except Exception as error:  # the hub's errors have no common base
                errors.append(error)
            else:
                return Source(repository, commit, f"{repository}@{commit}")
    raise OSError(
        f"The model {name!r} is not a folder, and was not found on the Hugging Face Hub or among "
        "earlier downloads. Check its name and revision, the connection, and for a private model "
        f"that you are logged in. The hub's client said: {errors[0]}"
    ) from errors[0]
