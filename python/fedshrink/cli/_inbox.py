"""Keeps messages in a folder, in files from which each client's id can be read back."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from fedshrink import formats
from fedshrink._base.files import write_bytes
from fedshrink.cli._write import check_outputs
from fedshrink.tables.files import read_bytes

SUFFIX = ".msg"
_LONGEST_NAME = 255
# An id that is too long for a name is the file's first line, and the name is its digest.
_DIGEST = re.compile(r"\+[0-9a-f]{64}")


def _stored(client: str) -> tuple[str, bytes]:
    """A name that is safe in any folder, and what goes before the message."""
    name = quote(client, safe="")
    name = f"%{ord(name[0]):02X}{name[1:]}" if name.startswith((".", "-")) else name
    if len(name + SUFFIX) <= _LONGEST_NAME:
        return name + SUFFIX, b""
    return f"+{hashlib.sha256(name.encode()).hexdigest()}{SUFFIX}", f"{name}\n".encode()


def write_messages(folder: Path, messages: Mapping[str, bytes], inputs: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = list(map(_stored, messages))
    check_outputs((folder / name for name, _ in files), inputs)
    for (name, start), message in zip(files, messages.values(), strict=True):
        write_bytes(folder / name, start + message)


def message_files(paths: Sequence[str]) -> Iterator[Path]:
    for path in map(Path, paths):
        if path.is_dir():
            yield from sorted(file for file in path.iterdir() if file.suffix == SUFFIX)
        elif path.suffix == SUFFIX or not path.exists():
            yield path
        else:
            raise ValueError(f"{path} is not named ID{SUFFIX}, so its client is unknown")


def read_message(file: Path) -> tuple[str, bytes]:
    """A client's id and its message."""
    data = read_bytes(file, formats.MAX_BYTES)
    if _DIGEST.fullmatch(file.stem):
        name, _, message = data.partition(b"\n")
        if hashlib.sha256(name).hexdigest() == file.stem[1:]:
            return unquote(name), message
    return unquote(file.stem), data
