"""Reads a workbook's sheet as the text that it would be saved as, so that one set of rules serves both."""

import csv
import io
from dataclasses import replace
from typing import Any
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from fedshrink._base.text import listing
from fedshrink.tables.files._cells import shown_mark
from fedshrink.tables.files._delimited import read_delimited
from fedshrink.tables.files._grid import Grid
from fedshrink.tables.files._layout import find_layout
from fedshrink.tables.files._packed import DAMAGE
from fedshrink.tables.files._request import Request, plain
from fedshrink.tables.files._sheet_xml import check_xlsx, ods_merges


def _text(cell: Any, decimal: str) -> str:
    """A cell on one line, so that lines and rows have the same numbers."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, CellError):
        return cell.value
    return " ".join(str(cell).splitlines())


def _sheets(data: bytes, wanted: str | None, notes: list[str]) -> dict[str, list[Any]]:
    """The rows of the wanted sheet, or of all. A cell merged down several rows is in each."""
    merges = None
    if data.startswith(b"PK"):
        check_xlsx(archive := ZipFile(io.BytesIO(data)), notes)
        merges = ods_merges(archive) if "content.xml" in archive.namelist() else None
    book, sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)), dict[str, list[Any]]()
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    for name in (name for name in names if wanted is None or plain(name) == plain(wanted)):
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges is None)
        sheets[name] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = sheets[name]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges is None else merges[name]:
            for row in rows[top + 1 : bottom + 1]:
                # pandas overstates the spans in an .ods file.
                if row[left : left + 1] != [""]:
                    break
                row[left : left + 1] = rows[top][left : left + 1]
    if not sheets:
        raise ValueError(f"there is no sheet {wanted!r}; the sheets are {listing(names)}")
    return sheets


def read_workbook(data: bytes, request: Request, notes: list[str]) -> Grid:
    """The sheet that was asked for, or else the only one that has the columns asked for."""
    try:
        sheets = _sheets(data, request.sheet, notes)
    except (CalamineError, KeyError, SyntaxError, *DAMAGE) as error:
        raise ValueError(f"this cannot be read as a workbook: {error}") from None
    found, named, names = {}, [], request.mentioned()
    for name, rows in sheets.items():
        # A stored number has no decimal mark, so only text can show which mark other text has.
        mark = request.decimal or shown_mark(cell for row in rows for cell in row if isinstance(cell, str))
        text = io.StringIO()
        csv.writer(text).writerows([_text(cell, mark or ".") for cell in row] for row in rows)
        if (saved := text.getvalue().encode()).strip(b'", \r\n'):
            layout = find_layout(saved, request, ",", f"sheet {name!r}, row")
            found[name] = saved, layout, mark
            named += [name] if names.intersection(map(plain, layout.header)) else []
    if not found:
        raise ValueError("the sheet is empty")
    name, *others = named or found
    if others:
        raise ValueError(f"several sheets hold data: {listing([name, *others])}; choose one with --sheet")
    if len(found) > 1:
        notes.append(f"Read sheet {name!r}, as no other has the columns asked for.")
    saved, layout, mark = found[name]
    grid = read_delimited(saved, layout, replace(request, decimal=mark or "."), notes, f"sheet {name!r}, row")
    return replace(grid, decimal=mark or "")
