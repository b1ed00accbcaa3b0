"""Chooses the columns to read: those asked for by name, and by default all other measurements."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa

from fedshrink._base.text import listing
from fedshrink.tables.files._grid import SAMPLE_ROWS, Grid
from fedshrink.tables.files._numbers import holds_numbers
from fedshrink.tables.files._request import Request, plain, split_names

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|(zip|post(al)?)[\W_]?code|zip)|.*[a-z]{2}I[Dd]")
_ROW_NAME = re.compile(r"(?i)|row[\W_]?(names?|num(ber)?|id)?|idx|nr\.?|no\.|#|unnamed: \d+|\.\.\.\d+")
_COUNTER_NAME = re.compile(r"(?i)index|no|obs|seq|serial|record|case|(.*[\W_])?(number|num|no\.?)")
# How long a run of 1, 2, 3, ... must be to count the rows, in the first column and in another.
_FIRST_RUN, _LATER_RUN = 6, 20


def _labels_rows(grid: Grid, position: int, alone: bool) -> bool:
    """Whether numbers are no measurement. The only column of numbers needs more than a run to be that."""
    name, column = grid.header[position], grid.column(position)
    named = bool(_ID_NAME.fullmatch(name) or _ROW_NAME.fullmatch(name))
    if not name or column.type == pa.string():
        return named
    start = column[:SAMPLE_ROWS].drop_null().cast(pa.float64(), safe=False).to_numpy()
    if named:
        return bool((start == np.floor(start)).all())
    least = 3 if _COUNTER_NAME.fullmatch(name) else _LATER_RUN if position else _FIRST_RUN
    return not alone and len(start) >= least and start[0] in (0, 1) and bool((np.diff(start) == 1).all())


def _measurements(grid: Grid, free: list[int], notes: list[str]) -> list[str]:
    if not len(grid.table):
        raise ValueError("there are no rows under the header")
    numeric = {at: grid.header[at] for at in free if holds_numbers(grid.column(at))}
    labels = {at: name for at, name in numeric.items() if _labels_rows(grid, at, len(numeric) == 1)}
    if others := [grid.header[at] for at in free if at not in numeric and grid.header[at]]:
        notes.append(f"Left out, as they are not columns of numbers: {listing(others, most=50)}.")
    if labels:
        shown = listing(name or f"unnamed column {at + 1}" for at, name in labels.items())
        notes.append(f"Left out, as they seem to label the rows: {shown}. --values can name them.")
    if len(labels) == len(numeric):
        advice = "name one with --values to see what is wrong with it"
        raise ValueError(" ".join([f"there is no column of numbers to estimate; {advice}.", *notes]))
    return [name for at, name in numeric.items() if at not in labels]


def choose_columns(
    grid: Grid, request: Request, notes: list[str]
) -> tuple[dict[str, list[str]], dict[int, tuple[str, str]]]:
    """The names for each option, and the option and name for each position that is to be read."""
    alike = defaultdict(list)
    for at, name in enumerate(grid.header):
        alike[plain(name)].append(at)
    columns: dict[str, list[str]] = {}
    chosen: dict[int, tuple[str, str]] = {}

    def choose(option: str, name: str) -> None:
        found = [at for at in alike.get(plain(name), []) if grid.header[at] == name] or alike.get(plain(name))
        if not found:
            known = listing(filter(None, grid.header), most=30)
            raise ValueError(f"there is no column {name!r}; the columns are {known}")
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        if (earlier := chosen.setdefault(found[0], (option, name))) != (option, name):
            flags = f"--{earlier[0]} and --{option}".replace("_", "-")
            raise ValueError(f"column {name!r} is named twice, by {flags}")
        columns.setdefault(option, []).append(name)

    for option, asked in request.columns.items():
        for typed in asked.names:
            # A comma parts names, unless a column has the whole name.
            for name in [typed] if plain(typed) in alike else split_names(typed) or [typed]:
                choose(option, name)
    if "values" not in columns:
        for name in _measurements(grid, [at for at in range(len(grid.header)) if at not in chosen], notes):
            choose("values", name)
    return columns, chosen
