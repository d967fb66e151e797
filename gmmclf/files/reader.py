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

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import map_distinct, to_datetimes
from gmmclf.encoding.clocks import clock_of, shifts, zoned
from gmmclf.encoding.spelling import Spelling
from gmmclf.files.cells import quote
from gmmclf.files.footer import FOOTER_ROWS, FooterFinder
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.columns import ColumnRule, Kind
from gmmclf.scoring.dates import Clock
from gmmclf.scoring.text import UnreadableCell, tidy

_ADVICE = {
    "decimal": "give --decimal . or --decimal ,",
    "dates": "give --dates day-first, month-first or year-first, or --date-format",
    "zone": "write the column's times as they were in training",
    "percent": "say how to read 45%: --percent 45 or --percent 0.45",
}


class Reader:
    """Some columns of a table, checked from top to bottom.

    `levels` are texts known to be ordinary values, even if they read "total". The kinds of the
    `inferred` columns are guesses, which the user can overrule. The cells of the `verbatim`
    columns are kept as the file has them. `rules` say how a model's training table wrote them.
    """

    def __init__(
        self,
        table: TableFile,
        kinds: Mapping[int, Kind],
        levels: Iterable[str] = (),
        inferred: Collection[int] = (),
        verbatim: Collection[int] = (),
        rules: Mapping[int, ColumnRule] | None = None,
    ) -> None:
        self.table, self.rows = table, 0
        self._kinds, self._inferred, self._verbatim = kinds, inferred, sorted({*verbatim})
        given = {"number": table.format.decimal, "date": table.format.dates}
        self._rules, self._spellings = rules or {}, {}
        for at, kind in kinds.items():
            if kind in given:
                usual = self._rules[at].spelling if at in self._rules and not given[kind] else None
                usual = (kind == "date" and table.format.date_format) or usual
                self._spellings[at] = Spelling(
                    kind == "date", given[kind], table.format.percent, usual
                )
        self._clocks: dict[int, Clock] = {}
        self._footer = FooterFinder(table, levels)
        self._spool = SpooledTemporaryFile(table.format.sizes.spooled_bytes)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._spooled = 0
        self._survey()
        evident = {spelling.chosen for spelling in self._spellings.values()}
        for at, spelling in self._spellings.items():
            with self._located(at):
                spelling.settle(evident, semicolons=table.separator == ";")

    def reading(self, at: int) -> dict[str, Any]:
        """Return the fields of a `ColumnRule` that say how the file wrote a column."""
        chosen = self._spellings[at].chosen if at in self._spellings else None
        clock = self._clocks.get(at, "UTC")
        # Plain numbers have a point, so it is no evidence of how later rows will be written.
        return {
            "spelling": None if chosen == "." else chosen,
            "clock": "UTC" if clock == (0,) else clock,
        }

    def chunks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield the data rows as floats, dates and tidy texts, and their verbatim cells.

        The dates at position `at` are on their own clock, and under `~at` they are in UTC.
        """
        self._spool.seek(0)
        for _ in range(self._spooled):
            values, cells = pickle.load(self._spool)
            for at, spelling in self._spellings.items():
                values[at] = read = values[at][spelling.allowed[0]]
                if spelling.dates:
                    dates = pd.Series(to_datetimes(read + 1e6 * values[~at]), cells.index)
                    values[at], values[~at] = zoned(dates, self._clocks[at]), to_datetimes(read)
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
                    if kind == "date":
                        values[~at] = self._shifts(at, chunk[at], next(iter(values[at].values())))
                self._footer.add_numbers(at, values[at] if kind == "number" else {})
            else:
                values[at] = map_distinct(tidy, chunk[at], object)
                self._footer.add_levels(set(values[at]))
        pickle.dump((values, chunk[self._verbatim]), self._spool)
        self._spooled += 1
        self.rows += len(chunk)

    def _shifts(self, at: int, cells: pd.Series, read: np.ndarray) -> np.ndarray:
        """Return the seconds from UTC to the model's clock, or to the one that the cells show."""
        seconds, cells = np.zeros(len(cells)), cells[~np.isnan(read)]
        clock = self._rules[at].clock if at in self._rules else clock_of(cells)
        seconds[~np.isnan(read)] = shifts(cells, clock)
        seen = self._clocks.get(at, ())
        self._clocks[at] = clock if isinstance(clock, str) else tuple(sorted({*seen, *clock}))  # type: ignore[arg-type]
        return seconds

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
