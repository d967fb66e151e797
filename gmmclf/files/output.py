"""Write CSV that a spreadsheet opens as data, never as formulas."""

import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gmmclf.encoding.cells import map_distinct
from gmmclf.scoring.text import FORMULA_STARTS, as_text

_HARMLESS = r"(\w[\w .:/-]*)?"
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
    if not columns:
        return
    lines = pc.binary_join_element_wise(*map(_fields, columns), ",").to_pylist()
    rest = memoryview("\n".join([*lines, ""]).encode())
    while rest:  # standard output takes only a part at a time under `python -u`
        rest = rest[stream.write(rest) :]


def _fields(cells: Any) -> pa.Array:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return pc.cast(_rounded(cells), pa.string())
    cells = pd.Series(cells)
    # A column of identifiers has as many texts as rows, and usually none needs escaping.
    if cells.dtype == pd.ArrowDtype(pa.string()) and cells.str.fullmatch(_HARMLESS).all():
        return pa.array(cells.fillna(""))
    return pa.array(map_distinct(csv_field, cells, object), pa.string())


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round to ten digits, where the power of ten that it takes is exact in a float."""
    with np.errstate(all="ignore"):
        scale = 10 ** (9 - np.floor(np.log10(np.abs(values, dtype=float))))
        return np.where((scale >= 1) & (scale <= 1e22), np.round(values * scale) / scale, values)
