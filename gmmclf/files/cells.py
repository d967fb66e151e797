"""Cells as text: tidying, marks for a missing value, and matching texts that look alike."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

# Text files give only text. Workbooks and Parquet also give numbers, which need no parsing.
Cell = str | int | float

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
)
MISSING_MARKS = SPREADSHEET_ERRORS | {
    *("", "?", ".", "\\N", "<NA>", "NaT", "NA", "na", "N/A", "n/a", "N.A.", "n.a."),
    *("NaN", "nan", "NAN", "NULL", "Null", "null"),
}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,](?!000$)0+")  # 5.0 is five, but 5,000 is not
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class UnreadableCell(ValueError):
    """A cell that cannot be read as asked. The message completes the sentence "The cell ..."."""

    def __init__(self, reason: str, index: int = 0) -> None:
        super().__init__(reason)
        self.index = index


def as_cell(value: Any) -> Cell:
    """Return a value from a workbook or a Parquet file as a number, or else as text."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if type(value) in (int, float) else str(value)


def as_text(cell: Cell) -> str:
    """Return a cell as a spreadsheet shows it: 1.0 as "1", and NaN as nothing."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    return str(cell)


def tidy(cell: Cell) -> str:
    """Return a cell's text without the differences that nobody can see."""
    text = " ".join(_INVISIBLE.sub("", as_text(cell)).split())
    if text.startswith("'") and text.startswith(FORMULA_STARTS, 1):
        text = text[1:]  # the apostrophe that keeps a spreadsheet from running the text
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """Return a key shared by texts that differ only in case, width, a final period or ".0"."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold()
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key.removesuffix(".") or key


def map_cells(function: Callable[[Any], Any], cells: np.ndarray, dtype: type) -> np.ndarray:
    """Apply `function` once to each distinct cell. An `UnreadableCell` gets the cell's index."""
    items = cells.tolist()
    results = dict.fromkeys(items)
    for cell in results:
        try:
            results[cell] = function(cell)
        except UnreadableCell as error:
            error.index = items.index(cell)
            raise
    return np.array([results[cell] for cell in items], dtype=dtype)


class Vocabulary:
    """Known labels or levels, found again however another file spells them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._by_key: dict[tuple[int, Hashable], set[str]] = defaultdict(set)
        for text in texts:
            for key in self._keys(text):
                self._by_key[key].add(text)

    def find(self, text: str) -> str | None:
        """Return the one known text that is closest to `text`, or None."""
        for key in self._keys(text):
            found = self._by_key.get(key, ())
            if len(found) == 1:
                return next(iter(found))
        return None

    @staticmethod
    def _keys(text: str) -> list[tuple[int, Hashable]]:
        # A spreadsheet saves 01 as 1, and programs disagree on how to write true and false.
        key = fold(text)
        try:
            value = float(re.sub(r",(?!\d{3}$)", ".", key))
        except ValueError:
            value = _TRUTH.get(key, np.nan)
        exact_in_a_float = abs(value) < 2**53
        return list(enumerate([text, tidy(text), key, value if exact_in_a_float else key]))


def quote(cell: Cell) -> str:
    """Return a cell as a message shows it: quoted, on one line, and short."""
    text = as_text(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def quote_some(texts: Iterable[str], most: int = 12) -> str:
    """Return the first few of `texts` as a message lists them."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def count(number: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
