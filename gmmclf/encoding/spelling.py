"""Settle how a column spells its numbers or dates, from all of its cells.

"12,500" and 01/02/2024 each have two readings. A column keeps the spellings under which every
one of its cells can be read. If two remain and they disagree, other evidence must decide.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import plain_numbers, read_dates, read_numbers, to_datetimes
from gmmclf.scoring.dates import DATE_ORDERS, is_date, means_day_first
from gmmclf.scoring.numbers import CURRENCY, DECIMAL_MARKS, is_number, means_point
from gmmclf.scoring.text import UnreadableCell, as_text


class Spelling:
    """The decimal marks, or the orders of day and month, that a column's cells so far allow.

    `given` is a spelling that is known in advance, and `percent` is the value of "1%".
    """

    def __init__(self, dates: bool, given: str | None = None, percent: float | None = None) -> None:
        self.dates, self.percent = dates, percent
        self.allowed = [given] if given else list(DATE_ORDERS if dates else DECIMAL_MARKS)
        self._given = given
        self._doubt: UnreadableCell | None = None
        self._currency: str | None = None

    def read(self, cells: pd.Series, spelling: str | None = None) -> np.ndarray:
        """Return cells as floats, by default in the settled spelling. Dates are microseconds."""
        spelling = spelling or self.allowed[0]
        if self.dates:
            return read_dates(cells, spelling)
        values = plain_numbers(cells, spelling)
        if values is None or np.isinf(values).any():
            values = read_numbers(cells, spelling, self.percent)
            self._require_one_currency(cells)
        return values

    def survey(self, cells: pd.Series) -> dict[str, np.ndarray]:
        """Give up the spellings that some cells rule out, and return the readings that remain."""
        readings, failures = {}, []
        for spelling in self.allowed:
            try:
                readings[spelling] = self.read(cells, spelling)
            except UnreadableCell as failure:
                failures.append(failure)
        if not readings:
            # The spelling that got furthest is the likeliest, so its obstacle is the real fault.
            last = max(failures, key=lambda failure: cells.index.tolist().index(failure.row))
            raise self._explained(last)
        self.allowed = list(readings)
        first, *others = readings.values()
        if others and self._doubt is None:
            for at in np.flatnonzero((first != others[0]) & ~np.isnan(first))[:1]:
                one, other = self._shown(first[at]), self._shown(others[0][at])
                question = "dates" if self.dates else "decimal"
                reason = f"could be {one} or {other}"
                self._doubt = UnreadableCell(reason, question, cells.index[at], cells.iloc[at])
        return readings

    def settle(self, evident: Collection[str] = (), semicolons: bool = False) -> None:
        """Choose between two spellings, given those that are `evident` in the other columns.

        `semicolons` between a file's cells are a sign that its decimal mark may be a comma.
        """
        if len(self.allowed) == 1 or self._doubt is None:
            return
        votes, cell = set(self.allowed).intersection(evident), as_text(self._doubt.cell)
        if self.dates and means_day_first(cell):
            votes.add("day-first")
        if not self.dates and not semicolons and means_point(cell):
            votes.add(".")
        if len(votes) != 1:
            raise self._doubt
        self.allowed = list(votes)

    def _shown(self, value: float) -> str:
        return str(to_datetimes(np.array(value)))[:10] if self.dates else f"{value:.12g}"

    def _explained(self, error: UnreadableCell) -> UnreadableCell:
        """Tell a cell in the other spelling from one that is no number or date at all."""
        source = repr(self._given) if self._given else "the cells above it"
        if error.question != "kind":
            return error
        if self.dates and is_date(error.cell):
            reason = f"has day and month the other way round from {source}"
        elif not self.dates and is_number(error.cell):
            reason = f"has another decimal mark than {source}"
        elif is_date(error.cell):
            reason = "is a date in a column of numbers"
        else:
            return error
        return UnreadableCell(reason, None, error.row, error.cell)

    def _require_one_currency(self, cells: pd.Series) -> None:
        distinct = cells.drop_duplicates()
        for row, cell in zip(distinct.index, distinct.to_numpy(object), strict=True):
            for symbol in CURRENCY.findall(as_text(cell)):
                self._currency = self._currency or symbol
                if symbol != self._currency:
                    reason = f"is not in {self._currency} like the amounts above it"
                    raise UnreadableCell(reason, None, row, cell)
