"""What a column holds: numbers, dates or levels. The rule is the same for frames and for files."""

import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

from gmmclf.encoding.cells import plain_numbers, typed_numbers
from gmmclf.scoring.columns import Kind
from gmmclf.scoring.dates import in_format, is_date
from gmmclf.scoring.numbers import number_in, unit_of
from gmmclf.scoring.text import MISSING_MARKS, tidy

_JUDGED_VALUES = 500  # the commonest ones
_MOST_GRADES = 20  # a scale with more steps than this is a measurement
_CODE = re.compile(r"[^\W\d_].*\d.*|\d+-?([A-Z]\w*|[a-f]|[x*#?_]+)|0\d+\w+")  # V45.1, 12A, 905xx
_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(-|to) ?\d+)")  # <1, 5+, 10-19
# NO in capitals is more likely nitric oxide.
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|row([ _.]?(id|no|number|names?))?|no\.|nr\.?|#)"
    r"|[Nn]o|.*[a-z]I[Dd]|Unnamed: \d+"
)
# A date cell that has lost its format is saved as a count of days, such as 45306.
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|dob|timestamp)(?![a-z])|^day$|_at$)|Date")
_AMOUNT_NAME = re.compile(r"(?i:(?<![a-z])(per|to|by)[ _-]date)|(Per|To|By)Date")
_RECENT_SERIAL = re.compile(r"[1-5]\d{4}([.,]\d+)?")
# Dates that are numbers too: 31012024 and 04.2024. Six digits are often codes, or 202401.
_DATE_DIGITS = re.compile(r"\d{7,8}|\d\d?\.\d{4}")
_SHORT_DATE_DIGITS = re.compile(r"(?!(19|20)\d\d(0\d|1[0-2]))\d{6}")


def infer_kind(
    name: str,
    cells: pd.Series,
    typed: bool = True,
    date_format: str | None = None,
    may_be_time: bool = False,
) -> Kind:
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
    is_named = bool(_DATE_NAME.search(name) and not _AMOUNT_NAME.search(name))
    may_be_text = not typed or may_be_time or date_format or cells.dtype.kind not in "fium"
    if may_be_text and _hides_dates(cells, date_format, is_named or may_be_time):
        return "date"
    may_be_serial = not typed and is_named
    if not may_be_serial and typed_numbers(cells) is not None:
        return "number"
    # Arrow is slow to refuse a column of words, so one cell is tried first.
    if not (typed or may_be_serial) and plain_numbers(cells.iloc[:1], ".") is not None:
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


def _hides_dates(cells: pd.Series, date_format: str | None, is_likely: bool) -> bool:
    """Tell whether nearly all of some cells are dates that look like numbers, or have a format."""

    def is_hidden(text: str) -> bool:
        if date_format and in_format(text, date_format):
            return True
        is_short = is_likely and _SHORT_DATE_DIGITS.fullmatch(text)
        return bool(is_short or _DATE_DIGITS.fullmatch(text)) and is_date(text)

    texts = set(map(tidy, cells.iloc[:: len(cells) // 50 + 1])) - MISSING_MARKS
    return sum(map(is_hidden, texts)) > 0.8 * len(texts)


def _kind_of_text(counts: Counter[str]) -> Kind:
    """Judge a column of text. Mostly numbers are numbers, so that a stray word is an error."""

    def mostly(texts: Collection[str]) -> bool:
        return len(texts) > len(counts) / 2 or sum(map(counts.__getitem__, texts)) > total / 2

    total = counts.total()
    numbers = {text: value for text in counts if (value := number_in(text)) is not None}
    limits = [text for text in counts if text[0] in "<>≤≥" and number_in(text, bounded=True)]
    # Most of a measurement's cells may lie past its limit of detection.
    if mostly(numbers) or (len(numbers) > len(limits) and mostly([*numbers, *limits])):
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
    others = [word for word in words if number_in(word, bounded=True) is None]
    if sum(map(bool, map(_CODE.fullmatch, words))) >= 3 or (whole and len(others) > _MOST_GRADES):
        return True
    if len(numbers) >= _MOST_GRADES or not (whole or others):
        return False
    if whole and any(map(_RANGE.fullmatch, words)):
        return True
    # A short scale may have a word for a step, as in 1, 2, 3, "more". Steps repeat; mistakes don't.
    rows, total = sum(counts[word] for word in words), counts.total()
    return total >= 2 * len(counts) and rows > max(len(words), 0 if whole else total / 10)
