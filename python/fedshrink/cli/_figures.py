"""Saves a figure in the format that its file's name asks for."""

from pathlib import Path
from typing import TYPE_CHECKING

from fedshrink.cli._write import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save(figure: "Figure", path: str) -> None:
    with writing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower() or "png", dpi=130)
