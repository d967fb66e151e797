"""CSV, TSV and their relatives."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO

import charset_normalizer

from gmmclf.files.grid import HEADER_SEARCH_ROWS, Grid, Record, find_header
from gmmclf.files.table import Format, TableError

MAX_LINE_CHARACTERS = 4_000_000
MAX_BYTES_HELD = 2 * 2**30

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES = 2**20
_SEARCHED_BYTES = 2**28
_NOT_TEXT = (
    "the file is not a workbook, Parquet, or text in UTF-8, Windows-1252 or UTF-16 with a "
    "byte-order mark; save it as UTF-8 CSV, or give --encoding"
)


class DelimitedTable(Grid):
    """A text table. Its separator is the one that brings out the wanted column names."""

    place_name = "line"
    separator: str

    def __init__(self, stream: IO[bytes], wanted: Sequence[str], format: Format) -> None:
        self._text = io.TextIOWrapper(stream, format.encoding or _encoding(stream), newline="")
        head = list(islice(self._lines(), HEADER_SEARCH_ROWS))
        if head and "\0" in head[0]:
            raise TableError(_NOT_TEXT)
        headers = {mark: find_header(_loose_records(head, mark), wanted) for mark in _SEPARATORS}
        self.separator = max(headers, key=lambda mark: headers[mark].score)
        super().__init__(headers[self.separator], format)
        if format.encoding is None and self._text.encoding == "cp1252":
            self.note("read the text as Windows-1252; give --encoding if letters come out wrong")

    def records(self) -> Iterator[Record]:
        # Unless it is strict, the reader lets an unclosed quote swallow the rows that follow.
        reader = csv.reader(
            self._lines(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        place = 1
        try:
            for cells in reader:
                yield place, cells
                place = reader.line_num + 1
        except csv.Error as error:
            raise TableError(
                f"line {place} is not valid CSV ({error}); look for a stray or unclosed quote"
            ) from None

    def require_fits_in_memory(self, columns: Sequence[int]) -> None:
        self._text.buffer.seek(MAX_BYTES_HELD)
        if self._text.buffer.read(1):
            raise TableError(
                f"the table is over the limit of {MAX_BYTES_HELD / 2**30:g} GiB of text; "
                "use a sample of its rows, or Parquet"
            )

    def _lines(self) -> Iterator[str]:
        self._text.seek(0)
        try:
            while line := self._text.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise TableError(
                        f"a line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                    )
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise TableError(
                f"the file is not {self._text.encoding} text throughout; "
                "save it as UTF-8, or give --encoding"
            ) from None


def _loose_records(lines: list[str], separator: str) -> Iterator[Record]:
    """Yield what a separator makes of some lines, although it may be the wrong one."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    place = 1
    with suppress(csv.Error):
        for cells in reader:
            yield place, cells
            place = reader.line_num + 1


def _encoding(stream: IO[bytes]) -> str:
    # The library ranks encodings by how much the result looks like prose, and so misjudges tables.
    # Given one character to judge, it takes the first of these under which all the bytes are valid.
    match = charset_normalizer.from_bytes(
        _sample(stream),
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
    ).best()
    if match is None:
        raise TableError(_NOT_TEXT)
    return match.encoding


def _sample(stream: IO[bytes]) -> bytes:
    """Return a block of whole characters, with the first accent if one comes early enough."""
    first = block = stream.read(_SAMPLE_BYTES)
    while block and block.isascii() and stream.tell() < _SEARCHED_BYTES:
        block = stream.read(_SAMPLE_BYTES)
    while block and not block[-2:].isascii() and len(block) < 2 * _SAMPLE_BYTES:
        if not (pair := stream.read(2)):
            break
        block += pair
    return block or first
