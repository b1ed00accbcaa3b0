"""Users' files, in and out. Importing this loads Arrow."""

from fedshrink.tables.files._bytes import read_bytes
from fedshrink.tables.files._read import File, read_table
from fedshrink.tables.files._request import Columns, Request
from fedshrink.tables.files._write import output_format

__all__ = ["Columns", "File", "Request", "output_format", "read_bytes", "read_table"]
