"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50, (20.25) and 45%."""

import math
import numbers
import re
import unicodedata
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.text import MISSING_MARKS, UnreadableCell, map_distinct, tidy

DECIMAL_MARKS = (".", ",")
CURRENCY = re.compile(r"[$£¥\u20a0-\u20bf]")

_SECOND = pd.Timedelta(1, "s").as_unit("s")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, groups in {".": ", '", ",": ". '"}.items()
}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_CURRENCY_AT_AN_END = re.compile(rf"^([(+-]?) ?{CURRENCY.pattern} ?| ?{CURRENCY.pattern}(?=\)?$)")
_LEDGER_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_DURATION = re.compile(r"-?\d{1,5} days \+?\d\d:\d\d:\d\d(\.\d+)?")  # as pandas writes one
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?([^\d\s.,:/-][^\s]{0,11})")
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)


def typed_numbers(cells: pd.Series) -> np.ndarray | None:
    """Return cells as floats if they are stored as numbers, with durations in seconds."""
    contents = pd.api.types.infer_dtype(cells.dropna()) if cells.dtype.kind in "Om" else None
    if cells.dtype.kind == "m" or contents in ("timedelta", "timedelta64"):
        cells = pd.to_timedelta(cells) / _SECOND
    elif contents in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        cells = cells.astype(object).where(cells.notna(), np.nan)
    elif cells.dtype.kind not in "fiub":
        return None
    return cells.to_numpy(np.float64, na_value=np.nan)


def plain_numbers(cells: pd.Series, decimal: str) -> np.ndarray | None:
    """Return cells as floats if that takes no Python loop: they are numbers, or bare digits."""
    if not (isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "U"):
        return typed_numbers(cells)
    if decimal == ",":
        if cells.str.contains(".", regex=False).any():
            return None
        cells = cells.str.replace(",", ".", regex=False)
    with suppress(ValueError):
        return cells.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    with suppress(ValueError):
        cells = cells.str.strip()
        cells = cells.mask(cells.isin(MISSING_MARKS))
        return cells.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return None


def read_numbers(cells: pd.Series, decimal: str, percent: float | None = None) -> np.ndarray:
    """Return cells as finite floats, with NaN where one is missing.

    `percent` is the value of "1%", or None to refuse percentages.
    """
    values = plain_numbers(cells, decimal)
    if values is None or np.isinf(values).any():
        return map_distinct(partial(read_number, decimal=decimal, percent=percent), cells, float)
    return values


def read_number(cell: Any, decimal: str, percent: float | None) -> float:
    """Return one cell as `read_numbers` does."""
    is_typed = isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, np.timedelta64)
    value = float(cell) if is_typed else _parse(cell, decimal, percent)
    if math.isinf(value):
        raise UnreadableCell("is infinite")
    return value


def number_in(cell: Any) -> float | None:
    """Return a cell's value under the first decimal mark that reads it, or None."""
    for decimal in DECIMAL_MARKS:
        with suppress(UnreadableCell):
            value = read_number(cell, decimal, percent=1)
            return None if math.isnan(value) else value
    return None


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    return number_in(cell) is not None


def unit_of(text: str) -> str | None:
    """Return "kg" for "12.5 kg", and None for text that is not a number with a unit."""
    match = _WITH_UNIT.fullmatch(text)
    return match[1] if match else None


def _parse(cell: Any, decimal: str, percent: float | None) -> float:
    if isinstance(cell, str) and _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    text = tidy(cell).translate(_TYPOGRAPHY)
    if text in MISSING_MARKS:
        return math.nan
    if _INFINITY.fullmatch(text):
        return math.inf
    if _DURATION.fullmatch(text):
        return pd.Timedelta(text) / _SECOND
    # Only full-width forms are narrowed: normalising everything would turn 10² into 102.
    text = re.sub("[\uff01-\uff5e]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = _CURRENCY_AT_AN_END.sub(r"\1", text)
    if negative := _LEDGER_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    digits = text.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(digits):
        if unit_of(text) and not text.endswith("%"):
            raise UnreadableCell("is not a plain number (move any unit to the header)", "kind")
        raise UnreadableCell("is not a number", "kind")
    value = float(digits.translate(_TO_PYTHON[decimal]))
    if digits == text:
        return value
    if percent is None:
        raise UnreadableCell("is a percentage", "percent")
    return value * percent
