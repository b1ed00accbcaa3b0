"""Unpacks compressed files and archives."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fedshrink._base.text import listing
from fedshrink.tables.files._bytes import Data, drain

MAX_UNPACKED = 2**31
DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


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


def unpack(data: Data) -> Data:
    """What a compressed file holds. Other files stay as they are."""
    opener = next((opener for start, opener in _OPENERS.items() if re.match(start, data)), None)
    try:
        if opener is None or (stream := opener(io.BytesIO(data))) is None:
            return data
        if (inner := drain(stream, MAX_UNPACKED)) is None:
            raise _too_large()
    except DAMAGE as error:
        raise ValueError(f"this archive or workbook cannot be unpacked: {error}") from None
    # A workbook inside an archive has to keep to the limit too.
    return unpack(inner) if opener is not _zipped_file and inner.startswith(b"PK") else inner
