"""The rows, columns and types of any container: count, take, join, and map over chunks."""

from skactive._data.columns import as_matrix
from skactive._data.dask import DaskRows, as_pool
from skactive._data.pool import CandidateSet, Pool, run_tasks
from skactive._data.rows import (
    align,
    as_rows,
    check_positions,
    check_same_order,
    column_names,
    concat,
    loaded,
    n_rows,
    reordered,
    subset,
    take,
)
