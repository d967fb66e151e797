"""Reading a pandas column's cells in bulk, by the rules that `scoring` has for one cell."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.scoring.dates import read_date
from gmmclf.scoring.numbers import read_number
from gmmclf.scoring.text import MISSING_MARKS, UnreadableCell

_SECOND = pd.Timedelta(1, "s").as_unit("s")
_ISO = r"\d{4}-\d\d(-.*)?"


def map_distinct(function: Callable[[Any], Any], cells: pd.Series, dtype: type) -> np.ndarray:
    """Apply `function` once to each distinct cell. An `UnreadableCell` gets its first row."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    results: np.ndarray = np.empty(len(distinct), dtype)
    for code, cell in enumerate(distinct.to_numpy(object)):
        try:
            results[code] = function(cell)
        except UnreadableCell as error:
            error.row, error.cell = cells.index[np.argmax(codes == code)], cell
            raise
    return results[codes]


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


def plain_numbers(cells: pd.Series, decimal: str | None) -> np.ndarray | None:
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


def read_numbers(cells: pd.Series, decimal: str | None, percent: float | None = None) -> np.ndarray:
    """Return what `read_number` gives for each cell."""
    values = plain_numbers(cells, decimal)
    if values is None or np.isinf(values).any():
        return map_distinct(partial(read_number, decimal=decimal, percent=percent), cells, float)
    return values


def read_dates(cells: pd.Series, order: str | None) -> np.ndarray:
    """Return cells as microseconds since 1970 in UTC, with NaN where one is missing."""
    if str(cells.dtype).startswith(("date32", "date64")):
        cells = cells.astype("timestamp[ms][pyarrow]")
    if cells.dtype.kind == "M":
        zoned = getattr(cells.dtype, "tz", None) is not None
        dates = cells.dt.tz_convert(None) if zoned else cells
        moments = dates.to_numpy("datetime64[us]", na_value=np.datetime64("NaT"))
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))
    # pandas reads ISO dates in bulk. Left to itself it would also take "today" and a bare year.
    texts = cells.astype(str)
    iso = texts.where(texts.str.fullmatch(_ISO) & ("%" not in (order or "")))
    values = read_dates(pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce"), order)
    rest = np.isnan(values)
    values[rest] = map_distinct(partial(read_date, order=order), cells[rest], float)
    return values


def to_datetimes(microseconds: np.ndarray) -> np.ndarray:
    """Return the result of `read_dates` as NumPy dates."""
    return microseconds.astype("datetime64[us]")
