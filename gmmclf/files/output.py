"""Write CSV that a spreadsheet opens as data, never as formulas."""

import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from gmmclf.files.cells import FORMULA_STARTS, Cell, as_text

_SIGNED_NUMBER = re.compile(r"\s*[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?\s*")
# Other programs split at semicolons and tabs, or end a line at a lone carriage return.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_field(cell: Cell) -> str:
    """Return a cell as a CSV field. Text that would run as a formula gets an apostrophe."""
    text = as_text(cell)
    if text.lstrip().startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text.lstrip()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_rows(stream: BinaryIO, rows: Iterable[Sequence[str]]) -> None:
    """Write rows of finished fields in UTF-8."""
    rest = memoryview("".join(",".join(row) + "\n" for row in rows).encode())
    while rest:  # standard output takes only a part at a time under `python -u`
        rest = rest[stream.write(rest) :]
