"""Recognise the rows of totals or averages that close a table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.spelling import Spelling
from gmmclf.files.cells import quote
from gmmclf.files.table import TableError, TableFile
from gmmclf.scoring.numbers import is_number, read_number
from gmmclf.scoring.text import MISSING_MARKS, UnreadableCell, tidy

FOOTER_ROWS = 5

_TOTAL = re.compile(r"(grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|总计|итого")
_SUMMARY = re.compile(
    rf"\s*({_TOTAL.pattern}|average|avg|mean|median|count|min(imum)?|max(imum)?)\s*:?\s*",
    re.IGNORECASE,
)


class FooterFinder:
    """The running sums of a table's number columns, and the `levels` of its text columns."""

    def __init__(self, table: TableFile, levels: Iterable[str]) -> None:
        self._table, self._levels = table, _summary_words(levels)
        # By column and decimal mark: the sum, the count of values, and the count of those not 0.
        self._sums: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(3))

    def add_levels(self, texts: Iterable[str]) -> None:
        self._levels |= _summary_words(texts)

    def add_numbers(self, at: int, readings: Mapping[str, Any]) -> None:
        for mark, values in readings.items():
            filled = np.extract(~np.isnan(values), values)
            with np.errstate(over="ignore", invalid="ignore"):
                self._sums[at, mark] += [filled.sum(), len(filled), np.count_nonzero(filled)]

    def without_footer(
        self, tail: pd.DataFrame, above: int, spellings: Mapping[int, Spelling]
    ) -> pd.DataFrame:
        """Return a table's last rows, less those that sum up the rows above them."""
        footer: list[int] = []
        first = max(0, 2 - above)  # a summary has at least two rows above it
        for place, cells in zip(tail.index, tail.to_numpy(object), strict=True):
            row = dict(zip(tail.columns, cells, strict=True))
            words = {t for t in map(tidy, cells) if t not in MISSING_MARKS and not is_number(t)}
            numbers = {at: _readings(row[at], s) for at, s in spellings.items() if not s.dates}
            ratios = []
            for at, readings in numbers.items():
                for mark, value in list(readings.items())[:1]:
                    total, filled, nonzero = self._sums[at, mark].tolist()
                    if total and nonzero >= 3 and not np.isnan(value):
                        ratios.append((value / total, value / total * filled))
            if place not in tail.index[:first] and self._is_summary(place, words, ratios, footer):
                footer.append(place)
                where = f"{self._table.place_name} {place}"
                self._table.note(f"skipped {where}: it holds totals or another summary of the rows")
                continue
            self.add_levels(words)
            for at, readings in numbers.items():
                self.add_numbers(at, readings)
        return tail.drop(footer)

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


def _readings(cell: Any, spelling: Spelling) -> dict[str, float]:
    readings = {}
    for mark in spelling.allowed:
        with suppress(UnreadableCell):
            readings[mark] = read_number(cell, mark, spelling.percent)
    return readings


def _summary_words(texts: Iterable[str]) -> set[str]:
    return {match[1].lower() for match in map(_SUMMARY.fullmatch, texts) if match}
