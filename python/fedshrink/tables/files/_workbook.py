"""Reads a workbook's sheet as the text that it would be saved as, so that one set of rules serves both."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from fedshrink._base.text import listing
from fedshrink.tables.files._bytes import DAMAGE
from fedshrink.tables.files._delimited import read_delimited
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._layout import Layout
from fedshrink.tables.files._request import Request, plain

MAX_CELLS = 10**8


def _text(cell: Any, decimal: str) -> str:
    """A cell on one line, so that lines and rows have the same numbers."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, CellError):
        return cell.value
    return " ".join(str(cell).splitlines())


def _check_sheets(data: bytes, notes: list[str]) -> None:
    """Look in an .xlsx file for what the library would not report."""
    archive, unsaved = zipfile.ZipFile(io.BytesIO(data)), False
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
        sheet = archive.read(name)
        unsaved |= bool(re.search(rb"</f>(<v ?/>|<v></v>|</c>)", sheet)) and b't="str"' not in sheet
        # The library sets memory aside for every cell up to the farthest.
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet[:4096]):
            width = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1]))
            if width * int(corner[2]) > MAX_CELLS:
                raise ValueError(
                    f"a sheet reaches to cell {(corner[1] + corner[2]).decode()}, past the limit of "
                    f"{MAX_CELLS:,} cells"
                )
    if unsaved:
        notes.append(
            "Some formulas have no saved result, and count as empty. A spreadsheet saves the results."
        )


def _as_csv(book: CalamineWorkbook, name: str, merges: bool, decimal: str) -> bytes:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    text = io.StringIO()
    csv.writer(text).writerows([_text(cell, decimal) for cell in row] for row in rows)
    return text.getvalue().encode()


def read_workbook(data: bytes, request: Request, notes: list[str]) -> Grid:
    """The sheet that was asked for, or else the only one that has the columns asked for."""
    # Stored numbers have no decimal mark of their own, so that nothing is left to infer.
    decimal = request.decimal or "."
    try:
        if data.startswith(b"PK"):
            _check_sheets(data, notes)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        chosen = [name for name in names if request.sheet is None or plain(name) == plain(request.sheet)]
        # The library cannot tell the merged cells of an .ods file.
        merges = (
            not data.startswith(b"PK") or "content.xml" not in zipfile.ZipFile(io.BytesIO(data)).namelist()
        )
        texts = {name: _as_csv(book, name, merges, decimal) for name in chosen}
    except (CalamineError, *DAMAGE) as error:
        raise ValueError(f"this cannot be read as a workbook: {error}") from None
    if not chosen:
        raise ValueError(f"there is no sheet {request.sheet!r}; the sheets are {listing(names)}")
    layouts = {
        name: Layout.find(text, request, ",") for name, text in texts.items() if text.strip(b'", \r\n')
    }
    if not layouts:
        raise ValueError("the sheet is empty")
    name, *others = [name for name, layout in layouts.items() if layout.named] or layouts
    if others:
        raise ValueError(f"several sheets hold data: {listing([name, *others])}; choose one with --sheet")
    if len(layouts) > 1:
        notes.append(f"Read sheet {name!r}, as no other has the columns asked for.")
    return read_delimited(layouts[name], replace(request, decimal=decimal), notes, f"sheet {name!r}, row")
