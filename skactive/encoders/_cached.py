"""The cache around a transformer: which rows are new, and encoding those alone."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from skactive._data.keys import content_key, content_keys
from skactive._data.rejected import UnreadableRowError
from skactive._data.rows import as_rows, column_names, loaded, n_rows, take
from skactive._typing import IntArray, Rows
from skactive._utils import with_parameters
from skactive.encoders._files import file_digest
from skactive.encoders._identity import identity
from skactive.encoders._packing import pack, unpack
from skactive.encoders._pretrained import PretrainedEncoder
from skactive.encoders._progress import counting_rows
from skactive.encoders._stateless import (
    COMPOSITES,
    encoding_by,
    fitted_copy,
    state_of,
    steps_of,
)
from skactive.encoders._stores import FileStore, MemoryStore

_BLOCK_ROWS = 256  # the most that a kill loses
_KEY_BYTES = 16


def _transformer_has(name: str) -> Callable[[Any], bool]:
    return lambda self: all(hasattr(step, name) for step in steps_of(self.transformer))


@with_parameters
class CachedEncoder(TransformerMixin, BaseEstimator):
    """A transformer that encodes each distinct row once, and looks it up from then on.

    A vector is kept under the content of its row and the identity of the transformer: its class,
    its parameters, and the code of functions among them. Clones and copies share the cache, so a
    learner that refits a pipeline every round encodes only what is new.

    Parameters
    ----------
    transformer : transformer
        It must learn nothing in `fit`, and encode each row regardless of the others. One that
        learns is refused: fit it, and wrap it in `sklearn.frozen.FrozenEstimator`.
    path : str or Path, optional
        A file for the cache, which is made if need be. It outlives the process, and any number of
        processes and transformers can share it. By default the cache is in memory, and goes along
        in a pickle.

    Attributes
    ----------
    transformer_ : transformer
        The clone of `transformer` that encodes.

    Examples
    --------
    >>> from sklearn.base import clone
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> from skactive.encoders import CachedEncoder
    >>> def lengths(texts):
    ...     print("encoding", texts)
    ...     return [[len(text)] for text in texts]
    >>> encoder = CachedEncoder(FunctionTransformer(lengths))
    >>> encoder.fit_transform(["one", "three", "one"])
    encoding ['one', 'three']
    [[3], [5], [3]]
    >>> clone(encoder).fit_transform(["three", "four"])
    encoding ['four']
    [[5], [4]]
    """

    transformer: Any
    _: KW_ONLY
    path: str | Path | None = None

    def __post_init__(self) -> None:
        # Made here, as clones must share it even if the original is never fitted.
        self._memory = MemoryStore()

    def fit(self, X: Rows, y: Any = None) -> Self:
        """Check the file, and that the transformer learns nothing from X. Encodes nothing."""
        self._check_settings()
        self._store()
        self.transformer_ = fitted_copy(self.transformer, X, y)
        self._state = state_of(self.transformer_)
        self._first_row = take(as_rows(X), slice(1)) if self._is_composite() else None
        return self

    def transform(self, X: Rows) -> Rows:
        """What the transformer gives for X. Only rows that the cache lacks are passed to it."""
        transformer, state = self._transformer_and_state()
        store, X = self._store(), loaded(as_rows(X))
        if not n_rows(X):
            return encoding_by(transformer)(X)
        rows = transformer._rows(X) if isinstance(transformer, PretrainedEncoder) else X
        output = get_config()["transform_output"]
        prefix = identity([transformer, state, output, _unlike_fit(transformer, rows)])
        keys = [prefix + key for key in _row_keys(transformer, rows)]
        entries = store.get(keys)
        new = {key: i for i, key in reversed(list(enumerate(keys))) if key not in entries}
        if new:
            entries |= _encode(transformer, rows, keys, sorted(new.values()), store)
        # An entry is the key of its layout, and then its data.
        values = [entries[key] for key in keys]
        layouts = store.get(list({value[:_KEY_BYTES] for value in values}))
        return unpack(
            [layouts[value[:_KEY_BYTES]] for value in values],
            [value[_KEY_BYTES:] for value in values],
            X,
        )

    @available_if(_transformer_has("get_feature_names_out"))
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The transformer's names for its output columns."""
        transformer, _ = self._transformer_and_state()
        try:
            return transformer.get_feature_names_out(input_features)
        except NotFittedError:
            if getattr(self, "_first_row", None) is None:
                raise
            return clone(transformer).fit(self._first_row).get_feature_names_out(input_features)

    @available_if(_transformer_has("set_output"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the output, as for any scikit-learn transformer."""
        if hasattr(self, "get_feature_names_out"):
            return super().set_output(transform=transform)
        for transformer in (self.transformer, getattr(self, "transformer_", self.transformer)):
            transformer.set_output(transform=transform)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A change to the transformer takes effect at once, and undoes `fit`."""
        if params.keys() - {"path"} and hasattr(self, "transformer_"):
            del self.transformer_
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in `fit`, if the transformer counts them."""
        return self.transformer_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns in `fit`, if the transformer keeps them."""
        return self.transformer_.feature_names_in_

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin._memory = self._memory
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if not hasattr(self.transformer, "__sklearn_tags__"):
            return tags
        own = get_tags(self.transformer)
        needs_fit = own.requires_fit and not self._is_composite()
        return replace(
            tags,
            input_tags=own.input_tags,
            transformer_tags=own.transformer_tags or tags.transformer_tags,
            requires_fit=needs_fit and not isinstance(self.transformer, FrozenEstimator),
            no_validation=own.no_validation,
        )

    def _cache_identity(self) -> list[Any]:
        return ["CachedEncoder", self.transformer]

    def _is_composite(self) -> bool:
        return isinstance(self.transformer, COMPOSITES)

    def _check_settings(self) -> None:
        methods = ("fit", "transform", "get_params")
        is_transformer = all(hasattr(self.transformer, name) for name in methods)
        if isinstance(self.transformer, type) or not (is_transformer or self._is_composite()):
            raise TypeError(
                f"transformer must be a scikit-learn transformer, got {self.transformer!r}. Pass "
                "an instance, such as TextEncoder(), or FunctionTransformer(f) for a function."
            )
        if not isinstance(self.path, str | os.PathLike | None):
            raise TypeError(f"path must be the name of a file, or None, got {self.path!r}.")

    def _store(self) -> FileStore | MemoryStore:
        return self._memory if self.path is None else FileStore.open(self.path)

    def _transformer_and_state(self) -> tuple[Any, bytes]:
        if hasattr(self, "transformer_"):
            return self.transformer_, self._state
        self._check_settings()
        transformer = clone(self.transformer)
        if (state := state_of(transformer)) != state_of(self.transformer):
            raise NotFittedError(
                "CachedEncoder works on a clone, which lacks what this fitted "
                f"{type(transformer).__name__} has learnt. Wrap it in FrozenEstimator."
            )
        return transformer, state


def _unlike_fit(transformer: Any, X: Rows) -> Any:
    """The columns of `fit` if X has others: the transformer must get to refuse or reorder them."""
    names = getattr(transformer, "feature_names_in_", None)
    if names is not None and list(names) != column_names(X):
        return list(names)
    width = getattr(transformer, "n_features_in_", None)
    return width if getattr(X, "ndim", None) == 2 and width != X.shape[1] else None


def _nested(transformer: Any) -> list[Any]:
    """The transformer and its parameters at any depth, through frozen estimators too."""
    found = [transformer, *transformer.get_params().values()]
    frozen = [each.estimator for each in found if isinstance(each, FrozenEstimator)]
    return found + [part for each in frozen for part in _nested(each)]


def _row_keys(transformer: Any, X: Rows) -> list[bytes]:
    """Rows that name files count by the files' content."""
    reads_names = any(
        getattr(each, "_reads_files", False) or (isinstance(each, str) and each == "filename")
        for each in _nested(transformer)
    )
    kinds = (str, os.PathLike) if reads_names else os.PathLike
    ignores_name = isinstance(transformer, PretrainedEncoder)

    def with_content(value: Any) -> Any:
        if not (isinstance(value, kinds) and os.path.isfile(path := os.path.expanduser(value))):
            return value
        return ("file", file_digest(path), None if ignores_name else os.fsencode(value))

    return content_keys(X, substitute=with_content)


def _encode(
    transformer: Any, X: Rows, keys: list[bytes], new: list[int], store: FileStore | MemoryStore
) -> dict[bytes, bytes]:
    """Encode and store the rows at the positions `new`, a block at a time."""
    if isinstance(transformer, PretrainedEncoder):  # so that a block needs little padding
        new = sorted(new, key=lambda position: transformer._length(X[position]))
    show = any(
        isinstance(each, PretrainedEncoder) and each.progress for each in _nested(transformer)
    )
    encode = encoding_by(transformer)
    entries: dict[bytes, bytes] = {}
    with counting_rows(len(new), show=show) as advance:
        for start in range(0, len(new), _BLOCK_ROWS):
            block = new[start : start + _BLOCK_ROWS]
            entries |= store.get([keys[i] for i in block])  # another worker may have been there
            if missing := [i for i in block if keys[i] not in entries]:
                layout, rows = _packed(encode, X, np.array(missing))
                name = content_key(layout)
                made = {keys[i]: name + row for i, row in zip(missing, rows, strict=True)}
                store.put({name: layout, **made})
                entries |= made
            advance(len(block))
    return entries


def _packed(encode: Callable[[Rows], Rows], X: Rows, at: IntArray) -> tuple[bytes, list[bytes]]:
    try:
        output = encode(rows := take(X, at))
    except UnreadableRowError as error:
        raise UnreadableRowError(int(at[error.position]), error.problem) from error.__cause__
    layout, packed = pack(output, rows)
    if len(packed) != len(at):
        raise ValueError(
            f"The transformer gave {len(packed):,} results for {len(at):,} rows, so they cannot be "
            "matched to the rows. It must give one result for each row."
        )
    return layout, packed
