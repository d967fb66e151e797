"""Settle how a column spells its numbers or dates, from all of its cells.

"12,500" and 01/02/2024 each have two readings. A column keeps the spellings under which every
one of its cells can be read. If two remain and they disagree, other evidence must decide.
"""

from collections import defaultdict
from collections.abc import Collection
from itertools import combinations

import numpy as np
import pandas as pd

from gmmclf.encoding.cells import plain_numbers, read_dates, read_numbers, to_datetimes
from gmmclf.scoring.dates import DATE_ORDERS, in_format, is_date, means_day_first
from gmmclf.scoring.numbers import CURRENCY, DECIMAL_MARKS, is_number, means_point
from gmmclf.scoring.text import MISSING_MARKS, UnreadableCell, as_text, tidy

# Days that are read as years spread over this many microseconds (20 years), and real years seldom.
_DAYS_AS_YEARS = 20 * 365 * 86_400e6


class Spelling:
    """The decimal marks, or the orders of day, month and year, that a column's cells so far allow.

    `given` is a spelling that is known in advance, and `percent` is the value of "1%". The `usual`
    spelling settles a doubt. If it is a date's format, it holds where the first cells have it.
    """

    def __init__(
        self,
        dates: bool,
        given: str | None = None,
        percent: float | None = None,
        usual: str | None = None,
    ) -> None:
        self.dates, self.percent = dates, percent
        self.allowed = [given] if given else list(DATE_ORDERS if dates else DECIMAL_MARKS)
        self._given, self._usual = given, usual
        self._format = usual if usual and "%" in usual else None
        self.allowed += filter(None, [self._format])
        self._doubts: dict[tuple[str, str], UnreadableCell] = {}
        self._ends: dict[str, list[float]] = defaultdict(list)
        self._currency: str | None = None

    @property
    def chosen(self) -> str | None:
        """The one spelling that is left, or None if the cells read alike in several."""
        return self.allowed[0] if len(self.allowed) == 1 else None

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
        if self._format and (texts := set(map(tidy, cells.dropna().head(100))) - MISSING_MARKS):
            fits = any(in_format(text, self._format) for text in texts)
            self.allowed = [it for it in self.allowed if (it == self._format) == fits]
            self._format = None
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
        for pair in combinations(readings, 2):
            first, second = map(readings.__getitem__, pair)
            for at in np.flatnonzero((first != second) & ~np.isnan(first))[:1]:
                reason = f"could be {self._shown(first[at])} or {self._shown(second[at])}"
                question = "dates" if self.dates else "decimal"
                doubt = UnreadableCell(reason, question, cells.index[at], cells.iloc[at])
                self._doubts.setdefault(pair, doubt)
        for spelling, values in readings.items():
            if self.dates and not np.isnan(values).all():
                self._ends[spelling] += np.nanmin(values), np.nanmax(values)
        return readings

    def settle(self, evident: Collection[str | None] = (), semicolons: bool = False) -> None:
        """Choose among the spellings, given those that are `evident` in the other columns.

        `semicolons` between a file's cells are a sign that its decimal mark may be a comma.
        """
        spans = {it: np.ptp(self._ends[it]) for it in self.allowed if self._ends[it]}
        is_spread = spans.get("year-first", 0) > max(
            _DAYS_AS_YEARS, 2 * min(spans.values(), default=0)
        )
        if is_spread and self._usual != "year-first":
            self.allowed.remove("year-first")
        doubts = [it for pair, it in self._doubts.items() if set(pair) <= set(self.allowed)]
        if not doubts:
            return
        votes, cell = set(self.allowed) & {*evident, self._usual}, as_text(doubts[0].cell)
        if self.dates and means_day_first(cell) and "year-first" not in self.allowed:
            votes.add("day-first")
        if not self.dates and not semicolons and means_point(cell):
            votes.add(".")
        if len(votes) != 1:
            raise doubts[0]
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
