"""Saves a result's table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def write_table(columns: Mapping[str, Any], path: str | Path) -> None:
    """Write named vectors to `path`, whole or not at all, in the format that its name asks for."""
    from fedshrink.tables._arrow import make_frame
    from fedshrink.tables.files._write import write

    write(make_frame(columns, "pyarrow"), path)
