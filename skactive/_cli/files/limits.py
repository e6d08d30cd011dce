"""How much a data file may hold."""

LIMITS = {
    "bytes": 4 * 10**9,
    "rows": 10**7,
    "columns": 20_000,
    "cells": 2 * 10**8,
    "characters in a cell": 10**7,
}


def check_limit(unit: str, count: int, counted: str = "") -> None:
    if count > LIMITS[unit]:
        raise ValueError(
            f"It has more than {LIMITS[unit]:,} {counted or unit}, which is the limit. "
            "Label a part of it."
        )


def check_shape(n_rows: int, n_columns: int) -> None:
    check_limit("rows", n_rows)
    check_limit("columns", n_columns)
    check_limit("cells", n_rows * n_columns)
