"""Parquet files, through pyarrow."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skactive._cli.files.limits import check_limit, check_shape
from skactive._cli.files.table import Column, Table, cell_text, listing, objects


def read_parquet(content: bytes) -> Table:
    try:
        table = _load(pq.ParquetFile(pa.BufferReader(content)))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"The Parquet file is damaged or cut off ({error}). Copy or save it again."
        ) from error
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns, binary = [], []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if (column := _column(name, values)) is None:
            binary.append(name)
        else:
            columns.append(column)
    if binary and not columns:
        raise ValueError(f"It has only binary data ({listing(binary)}). Put images in a folder.")
    notes = [f"Left out the binary data in {listing(binary)}."] if binary else []
    return Table(columns, np.arange(1, len(table) + 1), notes)


def _load(file: pq.ParquetFile) -> pa.Table:
    metadata = file.metadata
    check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_limit("bytes", sum(group.total_byte_size for group in groups), "bytes when unpacked")
    batches, size = [], 0
    for batch in file.iter_batches(batch_size=8192):
        batches.append(batch)
        size += batch.nbytes  # the stated size counts a repeated value once
        check_limit("bytes", size, "bytes when unpacked")
    return pa.Table.from_batches(batches, file.schema_arrow)


def _column(name: str, values: pa.ChunkedArray) -> Column | None:
    """None for bytes that are not text."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if "binary" in str(values.type):
        try:
            values = values.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
    if pa.types.is_integer(values.type):
        return Column(name, values.cast(pa.string()).to_numpy())
    if not pa.types.is_floating(values.type):
        return Column.from_values(name, values.to_pylist())
    # By way of text, so that a float32 is 0.1 and not 0.10000000149.
    texts = values.cast(pa.string())
    cells, numbers = texts.to_numpy(), texts.cast(pa.float64()).to_numpy()
    # Arrow and Python write very small and very large numbers differently.
    differs = ~((np.abs(numbers) >= 1e-4) & (np.abs(numbers) < 1e9)) & (numbers != 0)
    cells[differs] = objects(map(cell_text, numbers[differs].tolist()))
    return Column(name, cells, numbers)
