"""Recognise the rows of totals or averages that close a table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.numbers import is_number, read_number
from gmmclf.encoding.spelling import Spelling
from gmmclf.encoding.text import MISSING_MARKS, UnreadableCell, tidy
from gmmclf.files.cells import quote
from gmmclf.files.table import Table, TableError

FOOTER_ROWS = 5

_TOTAL = re.compile(r"(grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|总计|итого")
_SUMMARY = re.compile(
    rf"\s*({_TOTAL.pattern}|average|avg|mean|median|count|min(imum)?|max(imum)?)\s*:?\s*",
    re.IGNORECASE,
)


class Totals:
    """The running sums of a table's number columns, and the `levels` of its text columns."""

    def __init__(
        self, table: Table, columns: Mapping[int, Spelling], levels: Iterable[str]
    ) -> None:
        self._table, self._levels = table, _summary_words(levels)
        self._numbers = {at: spelling for at, spelling in columns.items() if not spelling.dates}
        # By column and decimal mark: the sum, the count of values, and the count of those not 0.
        self._sums: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(3))

    def add(self, at: int, cells: pd.Series, readings: Mapping[str, np.ndarray] | None) -> None:
        """Count some cells of a column, given their values under each spelling if it has any."""
        if readings is None:
            self._levels |= _summary_words(cells.drop_duplicates().to_numpy(object))
        for mark, values in (readings or {}).items():
            self._add_numbers((at, mark), values, self._sums)

    def find_footer(self, tail: pd.DataFrame, rows_above: int) -> list[int]:
        """Return the places of those of a table's last rows that sum up the rows above them."""
        footer: list[int] = []
        sums = defaultdict(lambda: np.zeros(3), self._sums)
        for place, cells in zip(tail.index, tail.to_numpy(object), strict=True):
            numbers = self._numbers_in(dict(zip(tail.columns, cells, strict=True)))
            words = {t for t in map(tidy, cells) if t not in MISSING_MARKS and not is_number(t)}
            # Each column is compared once, under the first of its spellings that reads the cell.
            ratios = {
                at: (value / total, value / total * filled)
                for (at, mark), value in reversed(numbers.items())
                for total, filled, nonzero in [sums[at, mark].tolist()]
                if total and nonzero >= 3
            }
            if rows_above > 1 and self._is_summary(place, words, list(ratios.values()), footer):
                footer.append(place)
                where = f"{self._table.place_name} {place}"
                self._table.note(f"skipped {where}: it holds totals or another summary of the rows")
                continue
            rows_above += 1
            self._levels |= _summary_words(words)
            for key, value in numbers.items():
                self._add_numbers(key, np.array([value]), sums)
        return footer

    def _is_summary(self, place: int, words: set[str], ratios: list, footer: list[int]) -> bool:
        """Judge a row by its words, and by its numbers' ratios to the sums and the means above.

        A word is not enough, since Max is a name and Total a company: the numbers must agree,
        unless the footer has begun. Words among the table's ordinary levels mean nothing.
        """
        of_sum, of_mean = np.reshape(ratios, (-1, 2)).T
        names, bare = _summary_words(words) - self._levels, len(words) <= 1
        if bare and len(ratios) > 1 and np.allclose(of_sum, 1, rtol=1e-3):
            return True
        if bare and names and (footer or (ratios and np.allclose(of_mean, 1, rtol=0.02))):
            return True
        if not any(map(_TOTAL.fullmatch, names)):
            return False
        if np.isclose(of_sum, 1, rtol=0.02).any() or (bare and not ratios):
            return True
        if bare:
            cause = "subtotals above it" if np.allclose(of_sum, 0.5) else "it if it is a total"
            raise TableError(
                f"{self._table.place_name} {place} says {quote(min(words))}, but its numbers are "
                f"not the sums of the rows above; remove {cause}, or else reword it"
            )
        return False

    def _numbers_in(self, row: Mapping[int, Any]) -> dict[tuple[int, str], float]:
        numbers = {}
        for at, spelling in self._numbers.items():
            for mark in spelling.allowed:
                with suppress(UnreadableCell):
                    numbers[at, mark] = read_number(row[at], mark, spelling.percent)
        return {key: value for key, value in numbers.items() if not np.isnan(value)}

    @staticmethod
    def _add_numbers(key: tuple[int, str], values: np.ndarray, sums: dict) -> None:
        values = values[~np.isnan(values)]
        with np.errstate(over="ignore", invalid="ignore"):
            sums[key] = sums[key] + np.array([values.sum(), len(values), np.count_nonzero(values)])


def _summary_words(cells: Iterable[object]) -> set[str]:
    texts = (cell for cell in cells if isinstance(cell, str))
    return {match[1].lower() for match in map(_SUMMARY.fullmatch, texts) if match}
