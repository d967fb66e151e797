"""Settle how each column spells its numbers or dates, from all of its cells.

"12,500" and 01/02/2024 each have two readings. A column keeps the spellings under which every
one of its cells can be read. If two remain and they disagree, the other columns decide, and
failing that the user must.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmmclf.files.cells import Cell, UnreadableCell, quote
from gmmclf.files.dates import DATE_ORDERS, is_date, read_dates, to_datetimes
from gmmclf.files.numbers import CURRENCY, DECIMAL_MARKS, is_number, read_numbers
from gmmclf.files.table import Chunk, Table, TableError


class _Doubt(NamedTuple):
    place: int
    cell: str
    readings: list[float]


class SpelledColumn:
    """A column of numbers or dates, and the spellings that its cells so far allow."""

    def __init__(self, table: Table, position: int, dates: bool, advice: str) -> None:
        self.dates = dates
        given = table.format.dates if dates else table.format.decimal
        self.spellings = [given] if given else list(DATE_ORDERS if dates else DECIMAL_MARKS)
        self.sums = dict.fromkeys(self.spellings, 0.0)
        self.filled = self.nonzero = 0
        self._table, self._position, self._advice = table, position, advice
        self._doubt: _Doubt | None = None
        self._currency: str | None = None

    def read(self, cells: np.ndarray, spelling: str) -> np.ndarray:
        """Return cells as floats under one spelling."""
        if self.dates:
            return read_dates(cells, spelling)
        return read_numbers(cells, spelling, self._table.format.percent)

    def values(self, chunk: Chunk) -> np.ndarray:
        """Return the column's floats or dates in a chunk, once its spelling is settled."""
        values = self.read(chunk.cells[self._position], self.spellings[0])
        return to_datetimes(values) if self.dates else values

    def survey(self, chunk: Chunk) -> None:
        """Give up the spellings that a chunk rules out, and refuse if that leaves none."""
        cells = chunk.cells[self._position]
        readings, failures = {}, []
        for spelling in self.spellings:
            try:
                readings[spelling] = self.read(cells, spelling)
            except UnreadableCell as failure:
                failures.append(failure)
        if not readings:
            last = max(failures, key=lambda failure: failure.index)
            raise self._unreadable(chunk.places[last.index], cells.item(last.index), str(last))
        self.spellings = list(readings)
        first, *others = readings.values()
        if others and self._doubt is None:
            differing = np.flatnonzero((first != others[0]) & ~np.isnan(first))
            if len(differing):
                row = differing[0]
                self._doubt = _Doubt(chunk.places[row], cells[row], [first[row], others[0][row]])
        with np.errstate(over="ignore", invalid="ignore"):
            for spelling, values in readings.items():
                self.sums[spelling] += float(values[~np.isnan(values)].sum())
        self.filled += int(np.count_nonzero(~np.isnan(first)))
        self.nonzero += int(np.count_nonzero(np.abs(first) > 0))
        if cells.dtype == object:
            self._require_one_currency(chunk)

    def settle(self, evident: set[str]) -> None:
        """Choose between two spellings, given those that are evident in the other columns."""
        if len(self.spellings) == 1 or self._doubt is None:
            return
        place, cell, readings = self._doubt
        votes = evident.intersection(self.spellings) | self._presumed(cell)
        if len(votes) == 1:
            self.spellings = list(votes)
            return
        if self.dates:
            one, other = to_datetimes(np.array(readings)).astype("datetime64[D]")
            choice = f"{one} or {other}; give --dates day-first or --dates month-first"
        else:
            choice = f"{readings[0]:.12g} or {readings[1]:.12g}; give --decimal . or --decimal ,"
        raise self._table.cell_error(place, self._position, f"{quote(cell)} could be {choice}")

    def _presumed(self, cell: str) -> set[str]:
        """Return the spelling that nearly everyone who writes `cell` means, if there is one."""
        if self.dates:
            return {"day-first"} if "." in cell.strip()[:3] else set()
        return {"."} if "," not in cell and self._table.separator != ";" else set()

    def _unreadable(self, place: int, cell: Cell, reason: str) -> TableError:
        format = self._table.format
        if self.dates and is_date(cell):
            source = f"--dates {format.dates}" if format.dates else "the dates above it"
            reason = f"has day and month the other way round from {source}"
        elif reason.startswith("is not a") and not self.dates and is_number(cell):
            source = f"--decimal {format.decimal}" if format.decimal else "the numbers above it"
            reason = f"has another decimal mark than {source}"
        elif reason.startswith("is not a") and is_date(cell):
            reason = "is a date in a column of numbers; use one format for it in every file"
        elif reason.startswith("is not a"):
            reason += self._advice
        return self._table.cell_error(place, self._position, f"{quote(cell)} {reason}")

    def _require_one_currency(self, chunk: Chunk) -> None:
        texts = [cell for cell in chunk.cells[self._position].tolist() if isinstance(cell, str)]
        if not CURRENCY.search("".join(texts)):
            return
        for place, text in zip(chunk.places, chunk.cells[self._position], strict=True):
            for symbol in CURRENCY.findall(str(text)):
                self._currency = self._currency or symbol
                if symbol != self._currency:
                    problem = f"{quote(text)} is not in {self._currency} like the amounts above it"
                    raise self._table.cell_error(place, self._position, problem)


def settle_spellings(columns: Sequence[SpelledColumn]) -> None:
    """Leave each surveyed column with the right spelling first, or refuse."""
    evident = {column.spellings[0] for column in columns if len(column.spellings) == 1}
    for column in columns:
        column.settle(evident)
