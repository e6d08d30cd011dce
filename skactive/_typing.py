"""Type aliases shared by the package."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]

#: Any container of rows: an array, a sparse matrix, a frame, a list, or a dict of those.
Rows: TypeAlias = Any
#: A numeric 2-D array, dense or CSR.
Matrix: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None


Kernel = Callable[[Matrix, Matrix], FloatArray]
