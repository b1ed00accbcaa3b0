"""Looks in a workbook's XML for what the library that reads its cells does not report."""

import re
from collections import defaultdict
from xml.etree import ElementTree
from zipfile import ZipFile

MAX_CELLS = 10**8
# The top left and bottom right cells, each as a row and a column.
Span = tuple[tuple[int, int], tuple[int, int]]
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>([^<]*</f>)?(<v ?/>|<v></v>|</c>)')


def check_xlsx(archive: ZipFile, notes: list[str]) -> None:
    """Refuse a sheet that is too large, and note formulas that were never worked out."""
    empty = zero = False
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
        sheet, columns, height = archive.read(name), {b"A"}, 0
        # The library sets memory aside for every cell up to the farthest that is filled.
        for cell in _FILLED_CELL.finditer(sheet):
            columns.add(cell[1])
            height = max(height, int(cell[2]))
        last = max(columns, key=lambda letters: (len(letters), letters))
        if height * sum((letter - 64) * 26**power for power, letter in enumerate(last[::-1])) > MAX_CELLS:
            raise ValueError(
                f"a sheet reaches to {last.decode()}{height}, past the limit of {MAX_CELLS:,} cells"
            )
        empty |= b"</f>" in sheet and bool(_NO_RESULT.search(sheet))
        # Some programs save 0 for every formula, and ask the spreadsheet to work them out on opening.
        zero |= b"</f><v>0</v>" in sheet and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    if empty or zero:
        notes.append(
            f"Some formulas have no saved result, and count as {'empty' if empty else 0}. "
            "Open the workbook in a spreadsheet and save it, which saves the results."
        )


def ods_merges(archive: ZipFile) -> dict[str, list[Span]]:
    """For each sheet, the cells that are merged down several rows."""
    content, merges = archive.read("content.xml"), defaultdict(list)
    if b"number-rows-spanned" in content:
        for sheet in ElementTree.fromstring(content).iter(f"{_ODS}table"):
            top = 0
            for row in sheet.iter(f"{_ODS}table-row"):
                left = 0
                for cell in row:
                    if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                        merges[sheet.get(f"{_ODS}name", "")].append(((top, left), (top + height - 1, left)))
                    left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                top += int(row.get(f"{_ODS}number-rows-repeated", 1))
    return merges
