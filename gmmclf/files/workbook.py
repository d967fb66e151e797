"""Spreadsheet workbooks: xlsx, and the other formats that calamine reads."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from gmmclf.files.cells import Vocabulary, as_cell, quote, quote_some
from gmmclf.files.grid import Grid, Header, Record, find_header
from gmmclf.files.table import Format, TableError

MAX_UNPACKED_BYTES = 2**30
MAX_SHEET_CELLS = 100_000_000

_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')


class WorkbookTable(Grid):
    """The sheet of a workbook that holds the wanted column names."""

    def __init__(self, stream: IO[bytes], wanted: Sequence[str], format: Format) -> None:
        try:
            _require_modest_size(stream)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            self._sheet, header = _choose_sheet(book, wanted, format.sheet)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise TableError(
                f"the file is not a readable workbook ({error}); "
                "unpack it if it is an archive, or save it again as xlsx or CSV"
            ) from None
        super().__init__(header, format)
        if len(book.sheet_names) > 1 and format.sheet is None:
            self.note(f"read the sheet {quote(self._sheet.name)}")

    def records(self) -> Iterator[Record]:
        return _records(self._sheet)


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    if sheet.height:
        for place, values in enumerate(sheet.iter_rows(), 1):
            yield place, list(map(as_cell, values))


def _choose_sheet(
    book: CalamineWorkbook, wanted: Sequence[str], chosen: str | None
) -> tuple[CalamineSheet, Header]:
    names = book.sheet_names
    if chosen is not None:
        if (name := Vocabulary(names).find(chosen)) is None:
            raise TableError(f"there is no sheet {quote(chosen)}; there are {quote_some(names)}")
        names = [name]
    else:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = shown or names
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    headers = {name: find_header(_records(sheet), wanted) for name, sheet in sheets.items()}
    best = max(headers, key=lambda name: headers[name].score)
    found, words = headers[best].score
    # A much narrower sheet that mentions the names is a legend or a summary.
    rivals = [
        name
        for name, header in headers.items()
        if found and header.score[0] == found and header.score[1] > 0.75 * words
    ]
    if len(rivals) > 1:
        raise TableError(f"the sheets {quote_some(rivals)} could each be meant; give --sheet")
    return sheets[best], headers[best]


def _require_modest_size(stream: IO[bytes]) -> None:
    """Refuse before calamine allocates every cell up to a sheet's far corner."""
    if not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TableError(
                f"the workbook is over the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB unpacked; "
                "save the table as CSV"
            )
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            with archive.open(name) as part:
                corner = _LAST_CELL.search(part.read(4096))
            if corner:
                width = sum((code - 64) * 26**power for power, code in enumerate(corner[1][::-1]))
                if width * int(corner[2]) > MAX_SHEET_CELLS:
                    raise TableError(
                        f"a sheet reaches to cell {(corner[1] + corner[2]).decode()}, over the "
                        f"limit of {MAX_SHEET_CELLS:,} cells; delete the unused rows and columns"
                    )
