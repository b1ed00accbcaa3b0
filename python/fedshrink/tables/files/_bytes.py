"""Gets a file's bytes, unpacks them, and turns them into text."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from fedshrink._base.text import listing

MAX_BYTES = 2**33
MAX_UNPACKED = 2**31
_PART_BYTES = 2**24
DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def _drain(stream: Any, most: int) -> bytes | None:
    """All of a stream, which may have no end, or None if it has over `most` bytes."""
    parts = list(islice(iter(lambda: stream.read(_PART_BYTES), b""), most // _PART_BYTES + 1))
    return None if sum(map(len, parts)) > most else b"".join(parts)


def read_bytes(path: str | Path, most: int = MAX_BYTES) -> bytes:
    """The bytes of a file, or of standard input for `-`. Over `most` of them raise a ValueError."""
    if path != "-" and Path(path).is_file():
        data = None if Path(path).stat().st_size > most else Path(path).read_bytes()
    else:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as pipe:
            data = _drain(pipe, most)
    if data is None:
        raise ValueError(f"{path} has more than the limit of {most:,} bytes")
    return data


def _zipped_file(packed: io.BytesIO) -> Any:
    """An archive's only file, or None for a workbook, which is an archive too."""
    archive = zipfile.ZipFile(packed)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise _too_large()
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if {"[Content_Types].xml", "content.xml"}.intersection(names):
        return None
    if len(names) != 1:
        raise ValueError(f"the archive must hold one file, but holds {listing(names) or 'none'}")
    return archive.open(names[0])


def _too_large() -> ValueError:
    return ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED:,} bytes")


_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
    rb"PK\x03\x04": _zipped_file,
}


def unpack(data: bytes) -> bytes:
    """What a compressed file holds. Other files stay as they are."""
    opener = next((opener for start, opener in _OPENERS.items() if re.match(start, data)), None)
    try:
        if opener is None or (stream := opener(io.BytesIO(data))) is None:
            return data
        if (inner := _drain(stream, MAX_UNPACKED)) is None:
            raise _too_large()
    except DAMAGE as error:
        raise ValueError(f"this archive or workbook cannot be unpacked: {error}") from None
    # A workbook inside an archive has to keep to the limit too.
    return unpack(inner) if opener is not _zipped_file and inner.startswith(b"PK") else inner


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

        known = ["utf_8", "utf_16", "cp1252"]
        fitting = from_bytes(data, cp_isolation=known, threshold=10, preemptive_behaviour=False)
        # The library's own ranking can put cp1252 above valid UTF-8, as for a text with a minus sign.
        found = min(fitting, key=lambda match: known.index(match.encoding), default=None)
        if found is None:
            raise ValueError(f"this is no table in UTF-8, UTF-16 or Windows-1252; if it is text, {advice}")
        data, encoding = str(found).encode(), found.encoding
    if data.count(b"\0", 0, 1024) > 3:
        raise ValueError(f"this is in no format that can be read as a table; if it is text, {advice}")
    if encoding is not None and not re.match("(?i)utf", encoding):
        sample = re.search(rb"[\x80-\xff][\w\x80-\xff]{0,30}", data)
        start = (
            b""
            if sample is None
            else re.split(rb"\W", data[max(0, sample.start() - 20) : sample.start()])[-1]
        )
        word = "" if sample is None else f", as in {(start + sample[0]).decode(errors='ignore')!r}"
        notes.append(
            f"The text was read as {encoding}{word}. If that is wrong, name another with --encoding."
        )
    return data
