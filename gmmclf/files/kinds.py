"""Decide what each column of a training table holds."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from gmmclf.files.cells import MISSING_MARKS, Cell, tidy
from gmmclf.files.dates import is_date
from gmmclf.files.numbers import is_number, unit_of
from gmmclf.files.reader import Kind
from gmmclf.files.table import Table

_SAMPLE_CELLS = 500
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|row([ _.]?(id|no|number|names?))?|no\.?|nr\.?|#)"
    r"|.*[a-z]I[Dd]|Unnamed: \d+|__index_level_\d+__"
)
# A date cell that has lost its format is saved as a count of days, such as 45306.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|day|dob|timestamp)(?![a-z])|_at$)|Date")
_RECENT_SERIAL = re.compile(r"[1-5]\d{4}([.,]\d+)?")


def infer_kinds(table: Table, columns: Sequence[int]) -> dict[int, Kind]:
    """Return the kind of each column that has a value, judged by its first filled cells."""
    samples: dict[int, Counter[str]] = {at: Counter() for at in columns}
    unfilled = list(columns)
    for chunk in table.chunks(columns):
        for at in unfilled:
            cells: Counter[Cell] = Counter(chunk.cells[at].tolist())
            for cell, repeats in cells.items():
                if (text := tidy(cell)) not in MISSING_MARKS:
                    samples[at][text] += repeats
                    if len(samples[at]) >= _SAMPLE_CELLS:
                        break
        unfilled = [at for at in unfilled if samples[at].total() < _SAMPLE_CELLS]
        if not unfilled:
            break
    return {at: _kind(table.names[at], sample) for at, sample in samples.items() if sample}


def numbers_the_rows(table: Table, column: int, values: np.ndarray) -> bool:
    """Tell whether a column of numbers is a row number or an identifier, and no measurement."""
    filled = values[~np.isnan(values)]
    if len(filled) < max(5, 0.9 * len(values)) or (filled != np.round(filled)).any():
        return False
    if len(np.unique(filled)) < len(filled):
        return False
    if column in table.unnamed or _IDENTIFIER_NAME.fullmatch(table.names[column]):
        return True
    # Sorting a table shuffles its row numbers, and deleting rows leaves gaps in them.
    span, steps = np.ptp(filled) + 1, np.diff(filled)
    if (steps > 0).all() or (steps < 0).all():
        return span == len(filled) or (len(filled) >= 20 and span <= 3 * len(filled))
    return len(filled) >= 20 and span <= 1.5 * len(filled)


def _kind(name: str, sample: Counter[str]) -> Kind:
    """A column that is mostly numbers is a number column, so that a stray word is an error."""

    def mostly(test: Callable[[str], object]) -> bool:
        passing = [repeats for text, repeats in sample.items() if test(text)]
        return len(passing) > len(sample) / 2 or sum(passing) > sample.total() / 2

    if _DATE_NAME.search(name) and all(map(_RECENT_SERIAL.fullmatch, sample)):
        return "date"
    if mostly(is_number):
        return "number"
    if mostly(is_date):
        return "date"
    # "2WD" and "4WD" are levels, but many different amounts of "kg" are measurements.
    if len(sample) > 12 and len(set(map(unit_of, sample))) <= 3 and mostly(unit_of):
        return "number"
    return "text"
