"""Write CSV that a spreadsheet opens as data, never as formulas."""

import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from gmmclf.encoding.text import FORMULA_STARTS, as_text, map_distinct

_SIGNED_NUMBER = re.compile(r"\s*[+-][.,]?\d[\d.,]*([eE][+-]?\d+)?%?\s*")
# Other programs split at semicolons and tabs, or end a line at a lone carriage return.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_field(cell: Any) -> str:
    """Return a cell as a CSV field. Text that would run as a formula gets an apostrophe."""
    text = as_text(cell)
    if text.lstrip().startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text.lstrip()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_columns(stream: BinaryIO, columns: Sequence[Any]) -> None:
    """Write columns as rows in UTF-8. A NumPy array of floats is written to ten digits."""
    layouts, fields = [], []
    for cells in columns:
        is_result = isinstance(cells, np.ndarray) and cells.dtype.kind == "f"
        layouts.append("%.10g" if is_result else "%s")
        fields.append(cells if is_result else map_distinct(csv_field, pd.Series(cells), object))
    rows = zip(*(column.tolist() for column in fields), strict=True)
    text = "".join(map((",".join(layouts) + "\n").__mod__, rows))
    rest = memoryview(text.encode())
    while rest:  # standard output takes only a part at a time under `python -u`
        rest = rest[stream.write(rest) :]
