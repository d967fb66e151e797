"""Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50, (20.25) and 45%."""

import math
import re
import unicodedata
from contextlib import suppress
from functools import partial

import numpy as np

from gmmclf.files.cells import MISSING_MARKS, Cell, UnreadableCell, map_cells, tidy

DECIMAL_MARKS = (".", ",")
CURRENCY = re.compile(r"[$£¥\u20a0-\u20bf]")

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, groups in {".": ", '", ",": ". '"}.items()
}
_PLAIN = {mark: re.compile(rf"[0-9eE+\- {mark}]*") for mark in DECIMAL_MARKS}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_CURRENCY_AT_AN_END = re.compile(rf"^([(+-]?) ?{CURRENCY.pattern} ?| ?{CURRENCY.pattern}(?=\)?$)")
_LEDGER_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?([^\d\s.,:/-][^\s]{0,11})")
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_INFINITE = "is infinite; correct or empty it"


def read_numbers(cells: np.ndarray, decimal: str, percent: float | None = None) -> np.ndarray:
    """Return cells as floats, with NaN where one is missing.

    `percent` is the value of "1%", or None to refuse percentages.
    """
    values = _read_plain(cells, decimal) if cells.dtype == object else cells.astype(float)
    if values is None:
        values = map_cells(partial(_read_number, decimal=decimal, percent=percent), cells, float)
    if np.isinf(values).any():
        raise UnreadableCell(_INFINITE, int(np.isinf(values).argmax()))
    return values


def is_number(cell: Cell) -> bool:
    """Tell whether a cell is a number with either decimal mark."""
    if isinstance(cell, str) and _NUMBER["."].fullmatch(cell):
        return True
    for decimal in DECIMAL_MARKS:
        with suppress(UnreadableCell):
            return not math.isnan(_read_number(cell, decimal, percent=1))
    return False


def unit_of(text: str) -> str | None:
    """Return "kg" for "12.5 kg", and None for text that is not a number with a unit."""
    match = _WITH_UNIT.fullmatch(text)
    return match[1] if match else None


def _read_plain(cells: np.ndarray, decimal: str) -> np.ndarray | None:
    """Convert in bulk, or return None if some cell needs more than that."""
    with suppress(TypeError, ValueError):
        return _parse_plain(cells.tolist(), decimal)
    with suppress(TypeError, ValueError):
        filled = np.array([cell not in MISSING_MARKS for cell in cells.tolist()])
        values = np.full(len(cells), np.nan)
        values[filled] = _parse_plain(cells[filled].tolist(), decimal)
        return values
    return None


def _parse_plain(texts: list[str], decimal: str) -> np.ndarray:
    # float() alone would also accept 1_000, and the other decimal mark.
    if not _PLAIN[decimal].fullmatch("".join(texts)):
        raise ValueError
    if decimal == ",":
        texts = [text.replace(",", ".") for text in texts]
    return np.fromiter(map(float, texts), float, len(texts))


def _read_number(cell: Cell, decimal: str, percent: float | None) -> float:
    if not isinstance(cell, str):
        return float(cell)
    text = tidy(cell).translate(_TYPOGRAPHY)
    if text in MISSING_MARKS:
        return math.nan
    if _INFINITY.fullmatch(text):
        raise UnreadableCell(_INFINITE)
    # Only full-width forms are narrowed: normalising everything would turn 10² into 102.
    text = re.sub("[\uff01-\uff5e]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = _CURRENCY_AT_AN_END.sub(r"\1", text)
    if negative := _LEDGER_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    digits = text.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(digits):
        if unit_of(text) and not text.endswith("%"):
            raise UnreadableCell("is not a plain number; move any unit to the header")
        raise UnreadableCell("is not a number; correct or empty it")
    value = float(digits.translate(_TO_PYTHON[decimal]))
    if digits == text:
        return value
    if percent is None:
        raise UnreadableCell("is a percentage; say how to read 45%: --percent 45 or --percent 0.45")
    return value * percent
