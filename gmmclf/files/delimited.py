"""CSV, TSV and their relatives."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from typing import IO

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from gmmclf.files.headed import HeadedTable
from gmmclf.files.header import HEADER_SEARCH_ROWS, Record, find_header
from gmmclf.files.settings import Format
from gmmclf.files.table import TableError

_SEPARATORS = ",;\t|"
_NOT_TEXT = (
    "the file is not a workbook, Parquet, or text in UTF-8, Windows-1252 or UTF-16 with a "
    "byte-order mark; save it as UTF-8 CSV, or give --encoding"
)


class DelimitedTable(HeadedTable):
    """A text table. Its separator is the one that brings out the wanted column names."""

    place_name = "line"
    separator: str
    cell_type = pd.ArrowDtype(pa.string())

    def __init__(self, stream: IO[bytes], wanted: Sequence[str], format: Format) -> None:
        self._longest_line = format.sizes.most_line_characters
        csv.field_size_limit(self._longest_line)
        encoding = format.encoding or _encoding(stream)
        stream.seek(0)
        self._text = io.TextIOWrapper(stream, encoding)
        lines = list(islice(iter(self._read, ""), HEADER_SEARCH_ROWS))
        if lines and "\0" in lines[0]:
            raise TableError(_NOT_TEXT)
        if any(line.lower().startswith("@relation") for line in lines):
            raise TableError("the file is in Weka's ARFF format; save it as CSV")
        marks = [mark for mark in _SEPARATORS if mark == "," or mark in "".join(lines)]
        heads = {mark: list(_records(lines, mark, strict=False)) for mark in marks}
        headers = {mark: find_header(head, wanted) for mark, head in heads.items()}
        self.separator = max(marks, key=headers.__getitem__)
        # Titles and names have spaces too, so a space separates only where nothing else does.
        best = headers[self.separator]
        titles = 0 if format.header is False else best.place - 1
        is_aligned = self.separator == "\t" and _is_aligned(lines[titles:])
        if is_aligned or (not best.found and (wanted or len(best.cells) == 1)):
            heads[" "] = list(_records(lines, " ", strict=False))
            headers[" "] = spaced = find_header(heads[" "], wanted)
            if is_aligned or (spaced.fits and (spaced.found or not wanted)):
                self.separator = " "
        super().__init__(heads[self.separator], headers[self.separator], wanted, format)
        self._header_line = lines[self.header_place - 1].rstrip("\n")
        self._start = self.first_row[0] or len(lines) + 1
        if format.encoding is None and encoding == "cp1252":
            self.caveat = "read the text as Windows-1252; give --encoding if letters come out wrong"
            self.note(self.caveat)

    def blocks(self, columns: Sequence[int]) -> Iterator[pd.DataFrame | Iterable[Record]]:
        self._text.seek(0)
        following = iter(self._read, "")
        place = self._start
        list(islice(following, place - 1))
        size = self.chunk_rows * len(self.names) * self.format.sizes.usual_cell_characters
        while text := self._read(size):
            lines = text.removesuffix("\n").split("\n")
            if (chunk := self._parse(text, lines, columns)) is not None:
                yield chunk.set_axis(range(place, place + len(lines)))
                place += len(lines)
                continue
            # A quoted cell may run on past the block's last line.
            source = chain((line + "\n" for line in lines), following)
            end, records = place + len(lines), []
            for record in _records(source, self.separator, place):
                records.append(record)
                place = record[0] + 1 + sum(cell.count("\n") for cell in record[1])
                if place >= end:
                    break
            yield records

    def require_fits_in_memory(self, columns: Sequence[int]) -> None:
        self._text.buffer.seek(most := self.format.sizes.most_text_bytes)
        if self._text.buffer.read(1):
            raise TableError(
                f"the table is over the limit of {most / 2**30:g} GiB of text; "
                "use a sample of its rows, or Parquet"
            )

    def _parse(self, text: str, lines: list[str], columns: Sequence[int]) -> pd.DataFrame | None:
        """Return a block as a chunk, or None unless each of its lines is one ordinary row.

        Arrow is fast, but it cannot name a faulty line and it forgives an unclosed quote.
        """
        padding, names = f'{self.separator} \t"', [str(at) for at in range(len(self.names))]
        is_unusual = (
            self.separator == " "
            or len(self.first_row[1]) != len(names)
            or self._header_line in lines
            or not all(map(str.lstrip, lines, repeat(padding)))
            or ('"' in text and (f'{self.separator} "' in text or lines[-1].count('"') % 2))
        )
        if not is_unusual and columns:
            with suppress(pa.ArrowInvalid):
                table = arrow_csv.read_csv(
                    pa.BufferReader(data := text.encode()),
                    arrow_csv.ReadOptions(
                        use_threads=False, block_size=len(data) + 1, column_names=names
                    ),
                    arrow_csv.ParseOptions(delimiter=self.separator),
                    arrow_csv.ConvertOptions(
                        check_utf8=False,
                        column_types=dict.fromkeys(names, pa.string()),
                        include_columns=[names[at] for at in columns],
                    ),
                )
                if len(table) == len(lines):
                    return table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(columns, axis=1)
        return None

    def _read(self, size: int = 0) -> str:
        """Return `size` characters, and the rest of the line."""
        try:
            text, rest = self._text.read(size), self._text.readline(self._longest_line + 1)
        except UnicodeError:
            raise TableError(
                f"the file is not {self._text.encoding} text throughout; "
                "save it as UTF-8, or give --encoding"
            ) from None
        if len(text) - text.rfind("\n") - 1 + len(rest) > self._longest_line:
            raise TableError(f"a line is over the limit of {self._longest_line:,} characters")
        return (text + rest).replace("\ufeff", "")


def _records(
    lines: Iterable[str], separator: str, start: int = 1, strict: bool = True
) -> Iterator[Record]:
    """Yield the records in some lines. Unless `strict`, an unclosed quote swallows the rest."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    place = start
    try:
        for cells in reader:
            yield place, cells
            place = start + reader.line_num
    except csv.Error as error:
        raise TableError(
            f"line {place} is not valid CSV ({error}); look for a stray or unclosed quote"
        ) from None


def _is_aligned(lines: list[str]) -> bool:
    """Tell whether tabs give the rows different widths, where runs of white space give one."""
    tabbed, spaced = (
        {len(cells) for _, cells in _records(lines, mark, strict=False) if any(cells)}
        for mark in "\t "
    )
    return len(tabbed) > len(spaced) == 1


def _encoding(stream: IO[bytes]) -> str:
    # The library must see whole characters, which in UTF-16 are pairs of bytes.
    start = stream.read(2**23) + stream.readline(2**20)
    # It ranks encodings by how much the result looks like prose, and so misjudges tables. Given
    # one character to judge, it takes the first of these under which all the bytes are valid.
    match = charset_normalizer.from_bytes(
        start + b" " * (len(start) % 2),
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,  # "charset=..." in a cell says nothing of the file
    ).best()
    if match is None:
        raise TableError(_NOT_TEXT)
    return match.encoding
