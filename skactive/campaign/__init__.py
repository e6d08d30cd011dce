"""A labelling project that lives in one file.

`Campaign` is a facade over `_project`, `_importing`, `_exporting`, `_prompt` and `_status`. The
SQLite file is in `_store`, and the file formats are in `_exchange`. A new format is one module
there, and one line in its table `FORMATS`.
"""

from skactive.campaign._campaign import Campaign

__all__ = ["Campaign"]
