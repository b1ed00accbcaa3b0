"""Keeps output off the inputs, and text out of the data."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    given = [path for path in inputs if path is not None]
    sources = [os.fstat(0) if path == "-" else Path(path).stat() for path in given]
    folders = [Path(path).resolve() for path in given if Path(path).is_dir()]
    taken = set()
    for path in (Path(path) for path in outputs if path not in (None, "-") and path is not None):
        if path.is_file() and any(os.path.samestat(path.stat(), source) for source in sources):
            raise ValueError(f"{path} is also an input; choose another name for the output")
        if any(folder in path.resolve().parents for folder in folders):
            raise ValueError(f"{path} is inside the input folder; choose another place for the output")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(
                f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
            )
        if path.resolve() in taken:
            raise ValueError(f"two outputs are both named {path}")
        taken.add(path.resolve())


def report(text: object, output: str | None = None) -> None:
    """Print for a person, out of the way of data that goes to standard output."""
    stream = sys.stderr if output == "-" else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(str(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)
