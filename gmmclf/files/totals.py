"""Recognise the rows of totals or averages that close a table."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np

from gmmclf.files.cells import MISSING_MARKS, UnreadableCell, quote, tidy
from gmmclf.files.numbers import is_number
from gmmclf.files.spelling import SpelledColumn
from gmmclf.files.table import Chunk, Table, TableError

FOOTER_ROWS = 5

_TOTAL = re.compile(r"(grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|总计|итого")
_SUMMARY = re.compile(
    rf"\s*({_TOTAL.pattern}|average|avg|mean|median|count|min(imum)?|max(imum)?)\s*:?\s*",
    re.IGNORECASE,
)


def summary_words(cells: Iterable[object]) -> set[str]:
    """Return the words such as "total" among some cells."""
    texts = (cell for cell in set(cells) if isinstance(cell, str))
    return {match[1].lower() for match in map(_SUMMARY.fullmatch, texts) if match}


def is_summary(
    table: Table, row: Chunk, above: Mapping[int, SpelledColumn], levels: set[str], in_footer: bool
) -> bool:
    """Tell whether one of a table's last rows sums up the rows `above` it.

    A word is not enough, since Max is a name and Total a company: the numbers must agree, unless
    the row is already `in_footer`. Words among the table's ordinary `levels` mean nothing.
    """
    texts = [tidy(cells.item(0)) for cells in row.cells.values()]
    words = [text for text in texts if text not in MISSING_MARKS and not is_number(text)]
    names = summary_words(words) - levels
    of_sum, of_mean = _ratios(row, above)
    bare = len(words) <= 1
    if bare and len(of_sum) > 1 and np.allclose(of_sum, 1, rtol=1e-3):
        return True
    if bare and names and (in_footer or (of_mean and np.allclose(of_mean, 1, rtol=0.02))):
        return True
    if not any(map(_TOTAL.fullmatch, names)):
        return False
    if np.isclose(of_sum, 1, rtol=0.02).any() or (bare and not of_sum):
        return True
    if bare:
        cause = "subtotals above it" if np.allclose(of_sum, 0.5) else "it if it is a total"
        raise TableError(
            f"{table.place_name} {row.places[0]} says {quote(words[0])}, but its numbers are not "
            f"the sums of the rows above; remove {cause}, or else reword it"
        )
    return False


def _ratios(row: Chunk, above: Mapping[int, SpelledColumn]) -> tuple[list[float], list[float]]:
    """Return a row's numbers divided by the sums of the numbers above them, and by their means."""
    of_sum, of_mean = [], []
    for at, column in above.items():
        if column.dates or column.nonzero < 3:
            continue
        for spelling in column.spellings:
            with suppress(UnreadableCell, ZeroDivisionError):
                ratio = float(column.read(row.cells[at], spelling)[0]) / column.sums[spelling]
                if not math.isnan(ratio):
                    of_sum.append(ratio)
                    of_mean.append(ratio * column.filled)
                break
    return of_sum, of_mean
