"""Turn a table's cells into values, holding one chunk at a time.

Every cell is checked, and each column's spelling settled, before any value is handed on. So a
cell reads the same in whichever chunk it falls, and a fault in the last row is reported before
the first result is written. Meanwhile the values wait in a temporary file.
"""

import pickle
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any

import pandas as pd

from gmmclf.encoding.cells import map_distinct, to_datetimes
from gmmclf.encoding.spelling import Spelling
from gmmclf.files.cells import quote
from gmmclf.files.footer import FOOTER_ROWS, FooterFinder
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.columns import Kind
from gmmclf.scoring.text import UnreadableCell, tidy

_ADVICE = {
    "decimal": "give --decimal . or --decimal ,",
    "dates": "give --dates day-first or --dates month-first",
    "percent": "say how to read 45%: --percent 45 or --percent 0.45",
}


class Reader:
    """Some columns of a table, checked from top to bottom.

    `levels` are texts known to be ordinary values, even if they read "total". The kinds of the
    `inferred` columns are guesses, which the user can overrule. The cells of the `verbatim`
    columns are kept as the file has them.
    """

    def __init__(
        self,
        table: TableFile,
        kinds: Mapping[int, Kind],
        levels: Iterable[str] = (),
        inferred: Collection[int] = (),
        verbatim: Collection[int] = (),
    ) -> None:
        self.table, self.rows = table, 0
        self._kinds, self._inferred, self._verbatim = kinds, inferred, sorted({*verbatim})
        given = {"number": table.format.decimal, "date": table.format.dates}
        self._spellings = {
            at: Spelling(kind == "date", given[kind], table.format.percent)
            for at, kind in kinds.items()
            if kind in given
        }
        self._footer = FooterFinder(table, levels)
        self._spool = SpooledTemporaryFile(table.format.sizes.spooled_bytes)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._spooled = 0
        self._survey()
        evident = {s.allowed[0] for s in self._spellings.values() if len(s.allowed) == 1}
        for at, spelling in self._spellings.items():
            with self._located(at):
                spelling.settle(evident, semicolons=table.separator == ";")

    def chunks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield the data rows as floats, dates and tidy texts, and their verbatim cells."""
        self._spool.seek(0)
        for _ in range(self._spooled):
            values, cells = pickle.load(self._spool)
            for at, spelling in self._spellings.items():
                read = values[at][spelling.allowed[0]]
                values[at] = to_datetimes(read) if spelling.dates else read
            cells = cells.rename_axis(self.table.place_name)
            yield pd.DataFrame(values, cells.index), cells

    def read_all(self) -> pd.DataFrame:
        """Return the values of every row, labelled like the table's chunks."""
        if not self.rows:
            raise TableError("the table has a header but no rows")
        return pd.concat(values for values, _ in self.chunks())

    def _survey(self) -> None:
        # The last rows wait, since only the end of the file shows that they are the last.
        chunks = self.table.chunks(sorted({*self._kinds, *self._verbatim}))
        if (waiting := next(chunks, None)) is None:
            return
        for chunk in chunks:
            if len(chunk) >= FOOTER_ROWS:
                self._accept(waiting)
            waiting = chunk if len(chunk) >= FOOTER_ROWS else pd.concat([waiting, chunk])
        self._accept(waiting.iloc[:-FOOTER_ROWS])
        tail = waiting.iloc[-FOOTER_ROWS:]
        self._accept(self._footer.without_footer(tail, self.rows, self._spellings))

    def _accept(self, chunk: pd.DataFrame) -> None:
        if not len(chunk):
            return
        values: dict[int, Any] = {}
        for at, kind in self._kinds.items():
            if at in self._spellings:
                with self._located(at):
                    values[at] = self._spellings[at].survey(chunk[at])
                self._footer.add_numbers(at, values[at] if kind == "number" else {})
            else:
                values[at] = map_distinct(tidy, chunk[at], object)
                self._footer.add_levels(set(values[at]))
        pickle.dump((values, chunk[self._verbatim]), self._spool)
        self._spooled += 1
        self.rows += len(chunk)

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
