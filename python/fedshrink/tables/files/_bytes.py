"""Gets a file's bytes, and turns them into text."""

import re
import sys
from codecs import BOM_UTF8
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

MAX_BYTES = 2**33
_PART_BYTES = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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


def as_utf8(data: bytes, encoding: str | None, notes: list[str]) -> bytes:
    """Text in UTF-8, without a byte-order mark."""
    advice = "name its encoding with --encoding, such as cp1250, cp850, cp932 or utf-16-le"
    if encoding is not None:
        try:
            data = data.decode(encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise ValueError(f"--encoding {encoding} is no known encoding of text") from None
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise ValueError(f"line {line} is not {encoding} text; {advice}") from None
    elif not data.isascii():
        from charset_normalizer import from_bytes

        fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
        # The library's own ranking can put cp1252 above valid UTF-8, as for a text with a minus sign.
        if (found := min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)) is None:
            raise ValueError(f"this is no table in UTF-8, UTF-16 or Windows-1252; if it is text, {advice}")
        encoding = found.encoding
        data = data.removeprefix(BOM_UTF8) if encoding == "utf_8" else str(found).encode()
    if data.count(b"\0", 0, 1024) > 3:
        raise ValueError(f"this is in no format that can be read as a table; if it is text, {advice}")
    if encoding is not None and not re.match("(?i)utf", encoding):
        word = re.search(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]{0,30}", data[: 2**20])
        shown = f", as in {word[0].decode(errors='ignore')!r}" if word else ""
        notes.append(f"The text was read as {encoding}{shown}. If that is wrong, use --encoding.")
    return data
