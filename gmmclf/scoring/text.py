"""Cells as text: tidying, marks for a missing value, and matching texts that look alike."""

import datetime
import numbers
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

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
_TRUTH = dict.fromkeys(["true", "yes", "y", "t", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "f", "0"], False
)


class UnreadableCell(ValueError):
    """A cell that cannot be read as asked.

    `reason` completes the sentence "The cell ...". `question` names what the user could state to
    make the cell readable: "kind", "decimal", "dates", "zone" or "percent".
    """

    def __init__(
        self, reason: str, question: str | None = None, row: Any = None, cell: Any = None
    ) -> None:
        super().__init__(reason)
        self.reason, self.question, self.row, self.cell = reason, question, row, cell


def is_blank(cell: Any) -> bool:
    """Tell whether a cell is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, numbers.Number | np.generic | datetime.date):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"


def as_text(cell: Any) -> str:
    """Return a cell as a spreadsheet shows it: 1.0 as "1", and a missing value as nothing."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if is_blank(cell):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def tidy(cell: Any) -> str:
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


def truth_order(texts: Iterable[str]) -> tuple[str, ...]:
    """Return a text for false and then one for true, or nothing if these are any others."""
    truths = {text: _TRUTH.get(fold(text)) for text in texts}
    is_pair = len(truths) == 2 and set(truths.values()) == {False, True}
    return tuple(sorted(truths, key=lambda text: bool(truths[text]))) if is_pair else ()


class Vocabulary:
    """Known labels or levels, found again however another program spells them."""

    def __init__(self, texts: Iterable[str]) -> None:
        texts = list(texts)
        # F is false beside T, but not beside M.
        self._truths = all(fold(text) in _TRUTH for text in texts)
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

    def _keys(self, text: str) -> Iterable[tuple[int, Hashable]]:
        yield 0, text
        yield 1, tidy(text)
        yield 2, (key := fold(text).removesuffix(" 00:00:00"))
        if self._truths and key in _TRUTH:
            yield 3, _TRUTH[key]
        # A spreadsheet saves 01 as 1. Past 2**53, different numbers would share a float.
        number = re.sub(r",(?!\d{3}$)", ".", key)
        if re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]\d+)?", number) and abs(float(number)) < 2**53:
            yield 4, float(number)
