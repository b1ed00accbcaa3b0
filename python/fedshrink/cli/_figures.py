"""Saves a figure in the format that its file's name asks for. Matplotlib loads only if there is one."""

import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from fedshrink._base.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps")


def _format(path: str) -> str:
    return Path(path).suffix[1:].lower() or "png"


def check(path: str | None, option: str = "--plot") -> None:
    """Refuse, before any work is done, a figure that could not be saved."""
    if path is not None:
        if path == "-" or _format(path) not in _FORMATS:
            raise ValueError(
                f"{option} must name a file that ends in one of {', '.join(_FORMATS)}, not {path}"
            )
        importlib.import_module("fedshrink.plot")


def save(path: str | None, draw: Callable[[ModuleType], "Figure"]) -> None:
    """`draw` is given the `plot` module."""
    if path is not None:
        figure = draw(importlib.import_module("fedshrink.plot"))
        with writing(path) as file:
            figure.savefig(file, format=_format(path), dpi=130)
