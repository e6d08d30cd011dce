"""The rows, columns and types of any container: count, take, join, and map over chunks."""

from skactive._pool.blocks import Blocks, as_pool
from skactive._pool.chunks import Pool
from skactive._pool.columns import as_matrix
from skactive._pool.concat import align, concat, reordered
from skactive._pool.offer import Offer
from skactive._pool.positions import check_positions, check_same_order
from skactive._pool.rows import as_rows, column_names, n_rows, take
from skactive._pool.workers import run_tasks

__all__ = [
    "Blocks",
    "Offer",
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
