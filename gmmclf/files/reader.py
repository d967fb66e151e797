"""Turn a table's cells into values, in two passes that each hold one chunk at a time.

The first pass checks every cell and settles each column's spelling. The second converts. So a
cell reads the same in whichever chunk it falls, and a fault in the last row is reported before
the first result is written.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np

from gmmclf.files.cells import map_cells, tidy
from gmmclf.files.spelling import SpelledColumn, settle_spellings
from gmmclf.files.table import Chunk, Table, TableError
from gmmclf.files.totals import FOOTER_ROWS, is_summary, summary_words

Kind = Literal["number", "date", "text"]


class Reader:
    """Some columns of a table, checked from top to bottom.

    `levels` are texts known to be ordinary values, even if they read "total". `advice` gives,
    by column, what to add to the message about a cell of the wrong kind.
    """

    def __init__(
        self,
        table: Table,
        kinds: Mapping[int, Kind],
        levels: Iterable[str] = (),
        advice: Mapping[int, str] | None = None,
    ) -> None:
        self.table, self.kinds = table, kinds
        self.rows = 0
        self._levels = summary_words(levels)
        self._footer: list[int] = []
        self._spelled = {
            at: SpelledColumn(table, at, kind == "date", (advice or {}).get(at, ""))
            for at, kind in kinds.items()
            if kind != "text"
        }
        self._survey()
        settle_spellings(list(self._spelled.values()))

    def chunks(self) -> Iterator[Chunk]:
        """Yield the data rows, with their cells as the file has them."""
        for chunk in self.table.chunks(list(self.kinds)):
            if len(chunk := chunk[~np.isin(chunk.places, self._footer)]):
                yield chunk

    def values(self, chunk: Chunk, column: int) -> np.ndarray:
        """Return a column of a chunk as floats, dates or tidy texts."""
        if column in self._spelled:
            return self._spelled[column].values(chunk)
        return map_cells(tidy, chunk.cells[column], object)

    def read_all(self) -> Chunk:
        """Return the values of every row."""
        if not self.rows:
            raise TableError("the table has a header but no rows")
        places = []
        parts: dict[int, list[np.ndarray]] = {at: [] for at in self.kinds}
        for chunk in self.chunks():
            places.append(chunk.places)
            for at in parts:
                parts[at].append(self.values(chunk, at))
        values = {at: np.concatenate(parts.pop(at)) for at in self.kinds}
        return Chunk(np.concatenate(places), values)

    def _survey(self) -> None:
        # The last rows wait, since only the end of the file shows that they are the last.
        waiting: list[Chunk] = []
        for chunk in self.table.chunks(list(self.kinds)):
            tail = chunk[-FOOTER_ROWS:]
            for row in waiting[: max(0, len(waiting) + len(tail) - FOOTER_ROWS)]:
                self._accept(row)
                del waiting[0]
            if len(chunk) > FOOTER_ROWS:
                self._accept(chunk[:-FOOTER_ROWS])
            waiting += [tail[row : row + 1] for row in range(len(tail))]
        for row in waiting:
            in_footer = bool(self._footer)
            if self.rows > 1 and is_summary(
                self.table, row, self._spelled, self._levels, in_footer
            ):
                self._footer.append(row.places[0])
                where = f"{self.table.place_name} {row.places[0]}"
                self.table.note(f"skipped {where}: it holds totals or another summary of the rows")
            else:
                self._accept(row)

    def _accept(self, chunk: Chunk) -> None:
        self.rows += len(chunk)
        for at in self.kinds:
            if at in self._spelled:
                self._spelled[at].survey(chunk)
            else:
                self._levels |= summary_words(chunk.cells[at].tolist())
