"""What a column holds: numbers, dates or levels. The rule is the same for frames and for files."""

import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

from gmmclf.encoding.cells import plain_numbers, typed_numbers
from gmmclf.scoring.columns import Kind
from gmmclf.scoring.dates import is_date
from gmmclf.scoring.numbers import number_in, unit_of
from gmmclf.scoring.text import MISSING_MARKS, tidy

_JUDGED_VALUES = 500  # the commonest ones
_MOST_GRADES = 20  # a scale with more steps than this is a measurement
_CODE = re.compile(r"[^\W\d_].*\d.*|\d+-?[A-Z]\w*")  # KB 349443, V45.1, 12A
_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(-|to) ?\d+)")  # <1, 5+, 10-19
# A date cell that has lost its format is saved as a count of days, such as 45306.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|day|dob|timestamp)(?![a-z])|_at$)|Date")
_RECENT_SERIAL = re.compile(r"[1-5]\d{4}([.,]\d+)?")


def infer_kind(name: str, cells: pd.Series, typed: bool = True) -> Kind:
    """Return the kind of a column, which is "unused" if it has no values.

    A source is `typed` if it can store numbers and dates as such, as a DataFrame can and a CSV
    file cannot. Whole numbers that it stores as text are then codes.
    """
    cells = cells.dropna()
    if cells.empty:
        return "unused"
    if cells.dtype.kind == "b" or cells.dtype.type is pd.CategoricalDtype.type:
        return "level"
    if cells.dtype.kind == "M":
        return "date"
    may_be_serial = not typed and _DATE_NAME.search(name)
    if not may_be_serial and typed_numbers(cells) is not None:
        return "number"
    if not (typed or may_be_serial):
        values = plain_numbers(cells, ".")
        if values is not None and not pd.isna(values).all():
            return "number"

    counts: Counter[str] = Counter()
    for cell, repeats in cells.value_counts().head(_JUDGED_VALUES).items():
        counts[tidy(cell)] += repeats
    if typed and all(map(str.isdecimal, counts)):
        return "level"
    for mark in MISSING_MARKS:
        del counts[mark]
    if may_be_serial and counts and all(map(_RECENT_SERIAL.fullmatch, counts)):
        return "date"
    return _kind_of_text(counts) if counts else "unused"


def _kind_of_text(counts: Counter[str]) -> Kind:
    """A column that is mostly numbers is a number column, so that a stray word is an error."""

    def mostly(texts: Collection[str]) -> bool:
        return len(texts) > len(counts) / 2 or sum(map(counts.__getitem__, texts)) > total / 2

    total = counts.total()
    numbers = {text: value for text in counts if (value := number_in(text)) is not None}
    if mostly(numbers):
        return "level" if _are_codes(counts, numbers) else "number"
    if mostly(list(filter(is_date, counts))):
        return "date"
    # "2WD" and "12A" are levels, but many different amounts of "kg" are measurements.
    amounts = [text for text in counts if unit_of(text) and not _CODE.fullmatch(text)]
    if len(counts) > 12 and mostly(amounts) and len(set(map(unit_of, amounts))) <= 2:
        return "number"
    return "level"


def _are_codes(counts: Counter[str], numbers: dict[str, float]) -> bool:
    """Tell whether the words among some numbers are values of their own, and not mistakes."""
    words = [text for text in counts if text not in numbers]
    whole = all(value.is_integer() for value in numbers.values())
    if sum(map(bool, map(_CODE.fullmatch, words))) >= 3 or (whole and len(words) > _MOST_GRADES):
        return True
    if len(numbers) >= _MOST_GRADES:
        return False
    if whole and any(map(_RANGE.fullmatch, words)):
        return True
    # A short scale may have a word for a step, as in 1, 2, 3, "more". Steps repeat; mistakes don't.
    rows, total = sum(counts[word] for word in words), counts.total()
    return total >= 2 * len(counts) and rows > max(len(words), 0 if whole else total / 10)
