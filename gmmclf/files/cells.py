"""Cells and counts as messages show them."""

from collections.abc import Iterable
from typing import Any

from gmmclf.drawing import some_of
from gmmclf.scoring.text import as_text


def quote(cell: Any) -> str:
    """Return a cell quoted, on one line, and short."""
    text = as_text(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def quote_some(texts: Iterable[str], most: int = 12) -> str:
    """Return the first few of `texts` as a message lists them."""
    return some_of(list(map(quote, texts)), most=most)


def count(number: int, noun: str, plural: str = "") -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
