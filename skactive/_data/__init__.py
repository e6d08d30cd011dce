"""The rows, columns and types of any container: count, take, join, and map over chunks."""

from skactive._data.candidates import CandidateSet
from skactive._data.columns import as_matrix
from skactive._data.dask import DaskRows, as_pool
from skactive._data.pool import Pool, run_tasks
from skactive._data.rows import (
    align,
    as_rows,
    check_positions,
    check_same_order,
    column_names,
    concat,
    n_rows,
    reordered,
    take,
)

__all__ = [
    "CandidateSet",
    "DaskRows",
    "Pool",
    "align",
    "as_matrix",
    "as_pool",
    "as_rows",
    "check_positions",
    "check_same_order",
    "column_names",
    "concat",
    "n_rows",
    "reordered",
    "run_tasks",
    "take",
]
