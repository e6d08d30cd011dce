"""From a path to its cells."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rispy

from skactive._cli.files.data import DataFile, ReadOptions


def read_data(
    path: Path, options: ReadOptions = ReadOptions(), *, expected: Collection[str] = ()
) -> DataFile:
    kind: Any = "table"
    if path.is_dir():
        kind = "images"
        files = sorted(
            p.relative_to(path).as_posix() for p in path.rglob("*") if p.suffix in (".png", ".jpg")
        )
        cells = pd.DataFrame(
            {"file": files, "folder": [f.rpartition("/")[0] or None for f in files]}
        )
    elif path.suffix == ".ris":
        kind = "references"
        cells = pd.DataFrame(rispy.load(path)).reindex(columns=["title", "abstract", "year", "doi"])
    else:
        cells = pd.read_csv(
            path,
            dtype=object,
            keep_default_na=False,
            na_values=[""],
            sep=options.separator or ",",
            encoding=options.encoding,
        )
    cells = cells.astype(object).where(cells.notna(), None)
    return DataFile(path, kind, cells, np.arange(len(cells)) + 2, [])
