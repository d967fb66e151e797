"""Recognise the rows of totals or averages that close a table."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from gmmclf.files.cells import MISSING_MARKS, UnreadableCell, tidy
from gmmclf.files.numbers import is_number
from gmmclf.files.spelling import SpelledColumn
from gmmclf.files.table import Chunk, Table, TableError

FOOTER_ROWS = 5

_SUMMARY_WORD = re.compile(
    r"\s*((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|average|avg|mean|median|count"
    r"|min(imum)?|max(imum)?|合计|合計|总计|итого)\s*:?\s*",
    re.IGNORECASE,
)


def summary_words(cells: Iterable[object]) -> set[str]:
    """Return the words such as "total" among some cells."""
    texts = (cell for cell in set(cells) if isinstance(cell, str))
    return {match[1].lower() for match in map(_SUMMARY_WORD.fullmatch, texts) if match}


def is_summary(
    table: Table, row: Chunk, above: Mapping[int, SpelledColumn], levels: set[str]
) -> bool:
    """Tell whether one of a table's last rows sums up the rows `above` it.

    It does if its numbers are their sums, or if its only text is a word such as "Total" that is
    not among the table's ordinary `levels`.
    """
    texts = [tidy(cells.item(0)) for cells in row.cells.values()]
    words = [text for text in texts if text not in MISSING_MARKS and not is_number(text)]
    if len(words) > 1:
        return False
    shares = _shares_of_sums(row, above)
    if not summary_words(words) - levels:
        return len(shares) > 1 and all(math.isclose(share, 1, rel_tol=1e-3) for share in shares)
    if "total" in words[0].lower() and shares and all(math.isclose(s, 0.5) for s in shares):
        raise TableError(
            f"the total in {table.place_name} {row.places[0]} is half the sum of the rows above "
            "it, so they include subtotals; remove those rows"
        )
    return True


def _shares_of_sums(row: Chunk, above: Mapping[int, SpelledColumn]) -> list[float]:
    """Return each of a row's numbers divided by the sum of the numbers above it."""
    shares = []
    for at, column in above.items():
        if column.dates or column.summands < 3:
            continue
        for spelling in column.spellings:
            with suppress(UnreadableCell, ZeroDivisionError):
                share = float(column.read(row.cells[at], spelling)[0]) / column.sums[spelling]
                shares += [] if math.isnan(share) else [share]
                break
    return shares
