"""Spreadsheet workbooks: xlsx, and the other formats that calamine reads."""

import datetime
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import python_calamine as calamine

from gmmclf.files import xlsx
from gmmclf.files.cells import quote, quote_some
from gmmclf.files.headed import HeadedTable
from gmmclf.files.header import HEADER_SEARCH_ROWS, Record, find_header
from gmmclf.files.settings import Format
from gmmclf.files.table import TableError
from gmmclf.scoring.text import Vocabulary


class WorkbookTable(HeadedTable):
    """The sheet of a workbook that holds the wanted column names, read as it is shown."""

    def __init__(self, stream: IO[bytes], wanted: Sequence[str], format: Format) -> None:
        try:
            archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
            if archive:
                xlsx.require_modest_size(archive, format.sizes)
            stream.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(stream)
            sheet = _choose_sheet(book, wanted, format.sheet)
            special = list(xlsx.special_cells(archive, sheet.name)) if archive else []
        except (calamine.CalamineError, zipfile.BadZipFile, ParseError) as error:
            raise TableError(
                f"the file is not a readable workbook ({error}); "
                "unpack it if it is an archive, or save it again as xlsx or CSV"
            ) from None
        rows = _rows(sheet)
        # A writer that cannot compute stores 0. Beside other results, 0 is a result too.
        computed = {xlsx.position(cell)[1] for cell, what in special if what == "computed"}
        self._uncomputed = [
            cell
            for cell, what in special
            if what == "empty" or (what == "zero" and xlsx.position(cell)[1] not in computed)
        ]
        for row, column in (xlsx.position(cell) for cell, what in special if what == "percent"):
            with suppress(IndexError, TypeError):  # the cell is empty, or holds text
                shown = f"{rows[row][column] / 0.01:.14g}%"
                rows[row][column] = shown.replace(".", format.decimal or ".")
        with suppress(calamine.MergedCellsNotSupported):
            for (top, left), (bottom, right) in sheet.merged_cell_ranges:
                for cells in rows[top : bottom + 1]:
                    for column in range(left, min(right + 1, len(cells))):
                        cells[column] = rows[top][left]
        self._left = sheet.start[1] if sheet.start else 0
        self._records: list[Record] = list(enumerate((cells[self._left :] for cells in rows), 1))
        head = self._records[:HEADER_SEARCH_ROWS]
        super().__init__(head, find_header(head, wanted), wanted, format)
        if len(book.sheet_names) > 1 and format.sheet is None:
            self.note(f"read the sheet {quote(sheet.name)}")

    def blocks(self, columns: Sequence[int]) -> Iterator[Iterable[Record]]:
        for cell in self._uncomputed:
            row, column = xlsx.position(cell)
            if row >= self.header_place and column - self._left in columns:
                raise TableError(
                    f"cell {cell} has a formula with no stored value; open the workbook in a "
                    "spreadsheet program, recalculate it and save it again"
                )
        for start in range(0, len(self._records), self.chunk_rows):
            yield self._records[start : start + self.chunk_rows]


def _rows(sheet: calamine.CalamineSheet, most: int | None = None) -> list[list[Any]]:
    """Return the rows from cell A1 on, as numbers and text."""

    def as_cell(value: Any) -> Any:
        if isinstance(value, datetime.timedelta):
            return str(pd.Timedelta(value))
        return value if type(value) in (int, float) else str(value)

    return [list(map(as_cell, row)) for row in sheet.to_python(skip_empty_area=False, nrows=most)]


def _choose_sheet(
    book: calamine.CalamineWorkbook, wanted: Sequence[str], chosen: str | None
) -> calamine.CalamineSheet:
    names = book.sheet_names
    if chosen is not None:
        if (name := Vocabulary(names).find(chosen)) is None:
            raise TableError(f"there is no sheet {quote(chosen)}; there are {quote_some(names)}")
        names = [name]
    else:
        visible = calamine.SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
    scores = {}
    for name in names:
        head = _rows(book.get_sheet_by_name(name, load_merged_cells=False), HEADER_SEARCH_ROWS)
        header = find_header(list(enumerate(head, 1)), wanted)
        scores[name] = header.found, header.words
    best = max(scores, key=scores.__getitem__)
    found, words = scores[best]
    # A much narrower sheet that mentions the names is a legend or a summary.
    rivals = [name for name in names if scores[name] > (found, 0.75 * words)]
    if len(rivals) > 1 and (found or not wanted):
        raise TableError(f"the sheets {quote_some(rivals)} could each be meant; give --sheet")
    with suppress(calamine.MergedCellsNotSupported):
        return book.get_sheet_by_name(best, load_merged_cells=True)
    return book.get_sheet_by_name(best, load_merged_cells=False)
