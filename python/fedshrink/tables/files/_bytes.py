"""Gets a file's bytes, and turns them into text."""

import re
import sys
from codecs import BOM_UTF8
from contextlib import nullcontext
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

Data = bytes | mmap
MAX_BYTES = 2**33
_PART_BYTES = 2**24


def drain(stream: Any, most: int) -> bytes | None:
    """All of a stream, which may have no end, or None if it has over `most` bytes."""
    parts = list(islice(iter(lambda: stream.read(_PART_BYTES), b""), most // _PART_BYTES + 1))
    return None if sum(map(len, parts)) > most else b"".join(parts)


def read_bytes(path: str | Path, most: int = MAX_BYTES) -> bytes:
    """The bytes of a file, or of standard input for `-`. Over `most` of them raise a ValueError."""
    if path != "-" and Path(path).is_file():
        data = None if Path(path).stat().st_size > most else Path(path).read_bytes()
    else:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as pipe:
            data = drain(pipe, most)
    if data is None:
        raise ValueError(f"{path} has more than the limit of {most:,} bytes")
    return data


def map_bytes(path: str) -> Data:
    """As `read_bytes`, but a large file is not copied, which saves a fifth of the time to read its table."""
    if path == "-" or not _PART_BYTES < Path(path).stat().st_size <= MAX_BYTES:
        return read_bytes(path)
    with Path(path).open("rb") as file:
        return mmap(file.fileno(), 0, access=ACCESS_READ)


def _is_utf8(data: Data) -> bool:
    """Arrow checks the bytes where they lie, several times faster than they could be decoded."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def as_utf8(data: Data, encoding: str | None, notes: list[str]) -> Data:
    """Text in UTF-8, without a byte-order mark."""
    advice = "name its encoding with --encoding, such as cp1250, cp850, cp932 or utf-16-le"
    if encoding is not None:
        try:
            data = str(data, encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise ValueError(f"--encoding {encoding} is no known encoding of text") from None
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise ValueError(f"line {line} is not {encoding} text; {advice}") from None
    elif _is_utf8(data):
        data = data[3:] if data[:3] == BOM_UTF8 else data
    else:
        from charset_normalizer import from_bytes

        if (found := from_bytes(data[:], cp_isolation=["utf_16", "cp1252"], threshold=10).best()) is None:
            raise ValueError(f"this is no table in UTF-8, UTF-16 or Windows-1252; if it is text, {advice}")
        data, encoding = str(found).encode(), found.encoding
    if data[:1024].count(0) > 3:
        raise ValueError(f"this is in no format that can be read as a table; if it is text, {advice}")
    if encoding is not None and not re.match("(?i)utf", encoding):
        word = re.search(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]{0,30}", data[: 2**20])
        shown = f", as in {word[0].decode(errors='ignore')!r}" if word else ""
        notes.append(f"The text was read as {encoding}{shown}. If that is wrong, use --encoding.")
    return data
