"""Tables laid out for people, as in CSV files and workbooks: titles, a header, and empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from gmmclf.files.cells import count, quote
from gmmclf.files.header import Header, Record, is_second_header, looks_like_data
from gmmclf.files.settings import Format
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.numbers import is_number
from gmmclf.scoring.text import as_text


class HeadedTable(TableFile):
    """A table whose rows follow its header. `head` holds the file's first records."""

    typed = False
    cell_type: Any = object

    def __init__(
        self, head: list[Record], header: Header, wanted: Sequence[str], format: Format
    ) -> None:
        if not header.cells:
            raise TableError("the table is empty")
        head = [record for record in head if not _is_empty(record[1])]
        self.header, self.header_place = header.cells, header.place
        if format.header is False:
            self.header = [str(at + 1) for at in range(len(head[0][1]))]
            self.header_place = 0
        rows = [record for record in head if record[0] > self.header_place]
        self.first_row = rows[0] if rows else (0, self.header)
        # R writes no name above its column of row names.
        named_rows = {cells[0] for _, cells in rows if len(cells) == len(self.header) + 1}
        named_rows = {name for name in named_rows if name.isdecimal() or not is_number(name)}
        has_corner = 1 < len(rows) == len(named_rows) and any(cells[-1] for _, cells in rows)
        super().__init__([""] * has_corner + list(self.header), format)

        if has_corner:
            self.index.add(0)
            self.note("the header is one name short, so read the first column as row names")
        if titles := len(head) - len(rows) - bool(self.header_place):
            self.note(f"skipped {count(titles, self.place_name)} above the header")
        if format.header is None and looks_like_data(self.header, head, wanted):
            raise TableError(
                "the table seems to have no header; add one, or give --no-header and call the "
                "columns 1, 2, 3 and so on (or --header, if it does have one)"
            )
        if format.header is None and header.found and is_second_header(rows):
            raise TableError(
                f"{self._shown(rows[0])} looks like a second header row; remove one of the two, "
                "or name the columns as the second does"
            )

    def blocks(self, columns: Sequence[int]) -> Iterator[pd.DataFrame | Iterable[Record]]:
        """Yield the file in parts: records, or a finished chunk where all are ordinary rows."""
        raise NotImplementedError

    def chunks(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        empty: list[int] = []  # those after the latest row, which may turn out to end the file
        inside = repeats = 0
        # Under the names 0, 1, 2, the row 0, 1, 2 is data.
        repeated = None if all(map(is_number, self.header)) else self.header
        for block in self.blocks(columns):
            if not isinstance(block, pd.DataFrame):
                rows = {}
                for place, cells in block:
                    if _is_empty(cells):
                        empty += [place] * (place > self.first_row[0])
                    elif place > self.header_place and cells == repeated:
                        repeats += 1
                    elif place > self.header_place:
                        rows[place] = self._fit_to_header((place, cells))
                every = pd.DataFrame(list(rows.values()), rows, range(len(self.names)), object)
                block = every[list(columns)].astype(self.cell_type)
            if len(block):
                last = block.index[-1]
                inside += sum(place < last for place in empty)
                empty = [place for place in empty if place > last]
                yield block
        if inside:
            self.note(f"skipped {count(inside, 'empty row')} inside the table")
        if repeats:
            self.note(f"skipped {count(repeats, 'repeat')} of the header")

    def _fit_to_header(self, record: Record) -> Sequence[Any]:
        """Allow for separators that end the header alone, or every row alike."""
        cells, width, (first, usual) = record[1], len(self.names), self.first_row
        if len(cells) == len(usual) == width:
            return cells
        if self.separator == "\t" and len(cells) > width == sum(map(bool, cells)):
            return list(filter(None, cells))  # doubled tabs, which line the columns up
        fits = _is_empty(cells[width:]) and self.unnamed.issuperset(range(len(cells), width))
        if fits and len(cells) == len(usual):
            return [*cells[:width], *[""] * (width - len(cells))]
        other = f"line {first} has {len(usual)}" if fits else f"the header has {width}"
        fix = "complete or remove it" if len(cells) < width else "quote cells with a separator"
        raise TableError(
            f"{self._shown(record)} has {count(len(cells), 'cell')}, but {other}; {fix}"
        )

    def _shown(self, record: Record) -> str:
        text = (self.separator or ",").join(map(as_text, record[1]))
        return f"{self.place_name} {record[0]} ({quote(text)})"


def _is_empty(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)
