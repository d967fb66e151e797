"""What an xlsx file says of its cells besides their values, which is all that calamine gives."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

from gmmclf.files.settings import FileSizes
from gmmclf.files.table import TableError

_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+\d+)"')
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].')  # in a number format, where % does not scale


def position(reference: str) -> tuple[int, int]:
    """Return the row and column of a cell such as "B7", counted from 0."""
    letters = reference.rstrip("0123456789")
    column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))
    return int(reference[len(letters) :]) - 1, column - 1


def require_modest_size(archive: ZipFile, sizes: FileSizes) -> None:
    """Refuse before calamine allocates every cell up to a sheet's far corner."""
    if sum(part.file_size for part in archive.infolist()) > (most := sizes.most_unpacked_bytes):
        raise TableError(
            f"the workbook is over the limit of {most / 2**30:g} GiB unpacked; "
            "save the table as CSV"
        )
    for name in archive.namelist():
        with archive.open(name) as part:
            corner = name.startswith("xl/worksheets/") and _LAST_CELL.search(part.read(4096))
        row, column = position(corner[1].decode() if corner else "A1")
        if (row + 1) * (column + 1) > sizes.most_sheet_cells:
            raise TableError(
                f"a sheet has {row + 1:,} rows of {column + 1:,} cells, over the limit of "
                f"{sizes.most_sheet_cells:,} cells; delete the unused rows and columns"
            )


def special_cells(archive: ZipFile, sheet: str) -> Iterator[tuple[str, str]]:
    """Yield the reference of each "percent" cell, and of each formula.

    A formula is "computed", "empty", or a "zero" in a workbook that asks to be computed again.
    """

    def find(part: str, path: str) -> list[ElementTree.Element]:
        exists = part in archive.namelist()
        return ElementTree.fromstring(archive.read(part)).findall(path) if exists else []

    codes = _BUILT_IN_FORMATS | {
        code.get("numFmtId", ""): code.get("formatCode", "")
        for code in find("xl/styles.xml", "{*}numFmts/*")
    }
    percent_styles = {
        str(number)
        for number, style in enumerate(find("xl/styles.xml", "{*}cellXfs/*"))
        if "%" in _LITERAL_TEXT.sub("", codes.get(style.get("numFmtId", ""), ""))
    }
    is_stale = any(
        asked.get("fullCalcOnLoad") in ("1", "true") or asked.get("calcOnSave") in ("0", "false")
        for asked in find("xl/workbook.xml", "{*}calcPr")
    )
    sheets = [s for s in find("xl/workbook.xml", "{*}sheets/*") if s.get("name") == sheet]
    ids = [value for s in sheets for key, value in s.items() if key.endswith("}id")]
    for link in find("xl/_rels/workbook.xml.rels", "*"):
        if link.get("Id") in ids:
            with archive.open("xl/" + link.attrib["Target"].removeprefix("/xl/")) as part:
                for _, element in ElementTree.iterparse(part):
                    if element.tag.endswith("}row"):
                        yield from _special_in_row(element, percent_styles, is_stale)
                        element.clear()


def _special_in_row(
    row: ElementTree.Element, percents: set[str], is_stale: bool
) -> Iterator[tuple[str, str]]:
    for cell in row.iterfind("*[@r]"):
        if len(cell) and cell[0].tag.endswith("}f"):
            # A formula whose result is the empty text has been computed.
            value = cell.findtext("{*}v")
            if value is None or (not value and cell.get("t") != "str"):
                yield cell.attrib["r"], "empty"
            else:
                yield cell.attrib["r"], "zero" if is_stale and value == "0" else "computed"
        if cell.get("s", "0") in percents:
            yield cell.attrib["r"], "percent"
