"""Writes output whole or not at all, and never over an input."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    sources = [os.fstat(0) if path == "-" else Path(path).stat() for path in inputs if path is not None]
    taken = set()
    for path in (Path(path) for path in outputs if path not in (None, "-") and path is not None):
        if path.is_file() and any(os.path.samestat(path.stat(), source) for source in sources):
            raise ValueError(f"{path} is also an input; choose another name for the output")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(
                f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
            )
        if path.resolve() in taken:
            raise ValueError(f"two outputs are both named {path}")
        taken.add(path.resolve())


@contextmanager
def writing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only when it is complete."""
    if path == "-":
        yield sys.stdout.buffer
        return
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".fedshrink-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: str | Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def report(text: object, output: str | None = None) -> None:
    """Print for a person, out of the way of data that goes to standard output."""
    stream = sys.stderr if output == "-" else sys.stdout
    print(str(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)
