"""Users' files, in and out. Importing this loads Arrow."""

from fedshrink.tables.files._lookalikes import lookalikes
from fedshrink.tables.files._read import File, Request, read_bytes, read_table

__all__ = ["File", "Request", "lookalikes", "read_bytes", "read_table"]
