"""Turn a table's cells into values, in two passes that each hold one chunk at a time.

The first pass checks every cell and settles each column's spelling. The second converts. So a
cell reads the same in whichever chunk it falls, and a fault in the last row is reported before
the first result is written.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from gmmclf.encoding.dates import to_datetimes
from gmmclf.encoding.kinds import Kind
from gmmclf.encoding.spelling import Spelling
from gmmclf.encoding.text import UnreadableCell, map_distinct, tidy
from gmmclf.files.cells import quote
from gmmclf.files.table import Table, TableError
from gmmclf.files.totals import FOOTER_ROWS, Totals

_ADVICE = {
    "decimal": "give --decimal . or --decimal ,",
    "dates": "give --dates day-first or --dates month-first",
    "percent": "say how to read 45%: --percent 45 or --percent 0.45",
}


class Reader:
    """Some columns of a table, checked from top to bottom.

    `levels` are texts known to be ordinary values, even if they read "total". The kinds of the
    `inferred` columns are guesses, which the user can overrule.
    """

    def __init__(
        self,
        table: Table,
        kinds: Mapping[int, Kind],
        levels: Iterable[str] = (),
        inferred: Collection[int] = (),
    ) -> None:
        self.table, self.kinds, self._inferred = table, kinds, inferred
        self.rows = 0
        given = {"number": table.format.decimal, "date": table.format.dates}
        self._spellings = {
            at: Spelling(kind == "date", given[kind], table.format.percent)
            for at, kind in kinds.items()
            if kind in given
        }
        self._totals = Totals(table, self._spellings, levels)
        self._footer: list[int] = []
        self._survey()
        evident = {s.allowed[0] for s in self._spellings.values() if len(s.allowed) == 1}
        for at, spelling in self._spellings.items():
            with self._located(at):
                spelling.settle(evident, semicolons=table.separator == ";")

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Yield the data rows, with their cells as the file has them."""
        for chunk in self.table.chunks(list(self.kinds)):
            in_footer = chunk.index.isin(self._footer)
            if not in_footer.all():
                yield chunk[~in_footer] if in_footer.any() else chunk

    def values(self, chunk: pd.DataFrame, column: int) -> np.ndarray:
        """Return a column of a chunk as floats, dates or tidy texts."""
        if column not in self._spellings:
            return map_distinct(tidy, chunk[column], object)
        values = self._spellings[column].read(chunk[column])
        return to_datetimes(values) if self.kinds[column] == "date" else values

    def read_all(self) -> pd.DataFrame:
        """Return the values of every row, labelled like the chunks."""
        if not self.rows:
            raise TableError("the table has a header but no rows")
        return pd.concat(
            pd.DataFrame({at: self.values(chunk, at) for at in self.kinds}, chunk.index)
            for chunk in self.chunks()
        )

    def _survey(self) -> None:
        # The last rows wait, since only the end of the file shows that they are the last.
        chunks = self.table.chunks(list(self.kinds))
        if (waiting := next(chunks, None)) is None:
            return
        for chunk in chunks:
            if len(chunk) >= FOOTER_ROWS:
                self._accept(waiting)
            waiting = chunk if len(chunk) >= FOOTER_ROWS else pd.concat([waiting, chunk])
        self._accept(waiting.iloc[:-FOOTER_ROWS])
        tail = waiting.iloc[-FOOTER_ROWS:]
        self._footer = self._totals.find_footer(tail, self.rows)
        self._accept(tail.drop(self._footer))

    def _accept(self, chunk: pd.DataFrame) -> None:
        self.rows += len(chunk)
        for at, cells in chunk.items():
            with self._located(at):
                readings = self._spellings[at].survey(cells) if at in self._spellings else None
            self._totals.add(at, cells, readings)

    @contextmanager
    def _located(self, column: int) -> Iterator[None]:
        try:
            yield
        except UnreadableCell as error:
            advice = _ADVICE.get(error.question or "", "correct or empty it")
            if error.question == "kind" and column in self._inferred:
                advice += ", or name the column in --categorical or --drop"
            problem = f"{quote(error.cell)} {error.reason}; {advice}"
            raise self.table.cell_error(error.row, column, problem) from None
