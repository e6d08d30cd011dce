"""Turning what a model sees into a matrix of finite numbers, between which distances exist."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skactive._pool.columns import make_encoder
from skactive._typing import FloatArray, Matrix, Rows


def is_finite(Z: Matrix) -> bool:
    values = Z.data if sparse.issparse(Z) else Z
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()) or np.isfinite(values).all())


@dataclass(frozen=True)
class FeatureMap:
    """Maps rows to the model's features. A missing value becomes its column's mean."""

    embed: Callable[[Rows], Rows]
    encode: Callable[[Rows], Matrix]
    fill: FloatArray | None

    @classmethod
    def fit(cls, embed: Callable[[Rows], Rows], sample: Rows) -> "FeatureMap | None":
        """The map for rows like `sample`, or None if the model does not see numbers."""
        seen = embed(sample)
        encode = make_encoder(seen)
        if encode is None:
            return None
        Z = encode(seen)
        if sparse.issparse(Z):
            return cls(embed, encode, None)
        known = np.isfinite(Z)
        return cls(embed, encode, Z.sum(0, float, where=known) / np.maximum(known.sum(0), 1))

    def __call__(self, X: Rows) -> Matrix:
        Z = self.encode(self.embed(X))
        if is_finite(Z):
            return Z
        if sparse.issparse(Z):
            values = np.where(np.isfinite(Z.data), Z.data, 0)
            return sparse.csr_array((values, Z.indices, Z.indptr), shape=Z.shape)
        return np.where(np.isfinite(Z), Z, 0 if self.fill is None else self.fill)
