"""Tables laid out for people, as in CSV files and workbooks: titles, a header, and empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gmmclf.files.cells import Cell, as_text, count, quote, tidy
from gmmclf.files.numbers import is_number
from gmmclf.files.table import MAX_COLUMNS, Chunk, Format, Table, TableError, name_key

HEADER_SEARCH_ROWS = 100

Record = tuple[int, Sequence[Cell]]  # the line or row number, and the cells


class Header(NamedTuple):
    """A row that may be the header. A higher score makes it likelier."""

    score: tuple[int, int]
    place: int
    cells: Sequence[Cell]


def find_header(records: Iterable[Record], wanted: Sequence[str]) -> Header:
    """Return the early row that holds most of the `wanted` names.

    A title can mention a name and a label can equal one, so among equals the header is the first
    of the rows with the most words.
    """
    keys = {name_key(name) for name in wanted}
    best = Header((0, 0), 0, [])
    for place, cells in islice(records, HEADER_SEARCH_ROWS):
        texts = [tidy(cell) for cell in cells[: MAX_COLUMNS + 1]]
        found = len(keys.intersection(map(name_key, texts)))
        if any(texts) and found >= best.score[0]:
            # The corner above row names is often left empty, and counts as a word.
            words = sum(not is_number(text) for text in texts if text) + (not texts[0])
            if (found, words) > best.score or not best.cells:
                best = Header((found, words), place, cells)
            if found == len(keys) and words > 50:
                break  # no title is this wide, and rows this wide are slow to search
    return best


class Grid(Table):
    """A table whose rows follow its header among a file's records."""

    def __init__(self, header: Header, format: Format) -> None:
        if not header.cells:
            raise TableError("the table is empty")
        super().__init__(header.cells, format)
        self._header = header

    def records(self) -> Iterator[Record]:
        """Yield every record of the file from the start."""
        raise NotImplementedError

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        rows = self._data_rows()
        while batch := list(islice(rows, self.chunk_rows)):
            places, cells = zip(*batch, strict=True)
            yield Chunk(np.array(places), dict(enumerate(np.array(cells, dtype=object).T)))

    def _data_rows(self) -> Iterator[Record]:
        header, width = self._header.cells, len(self.names)
        first: Record | None = None
        titles = gap = empty = repeats = 0
        for place, cells in self.records():
            if _is_empty(cells):
                gap += first is not None
            elif place <= self._header.place:
                titles += place < self._header.place
            elif cells == header:
                repeats += 1
            else:
                empty, gap = empty + gap, 0
                first = first or (place, cells)
                if not len(cells) == len(first[1]) == width:
                    cells = self._fit_to_header((place, cells), first)
                yield place, cells
        if titles:
            self.note(f"skipped {count(titles, self.place_name)} above the header")
        if empty:
            self.note(f"skipped {count(empty, 'empty row')} inside the table")
        if repeats:
            self.note(f"skipped {count(repeats, 'repeat')} of the header")

    def _fit_to_header(self, record: Record, first: Record) -> list[Cell]:
        """Allow for separators that end the header alone, or every row alike."""
        (place, cells), width = record, len(self.names)
        fits = _is_empty(cells[width:]) and self.unnamed.issuperset(range(len(cells), width))
        if fits and len(cells) == len(first[1]):
            return [*cells[:width], *[""] * (width - len(cells))]
        other = f"line {first[0]} has {len(first[1])}" if fits else f"the header has {width}"
        fix = "quote any cell that holds the separator"
        if len(cells) < width:
            fix = "complete or remove it"
        start = quote((self.separator or ",").join(map(as_text, cells)))
        raise TableError(
            f"line {place} ({start}) has {count(len(cells), 'cell')}, but {other}; {fix}"
        )


def _is_empty(cells: Sequence[Cell]) -> bool:
    for cell in cells:  # noqa: SIM110 (this runs for every row, and a generator is slower)
        if not isinstance(cell, str) or cell.strip():
            return False
    return True
