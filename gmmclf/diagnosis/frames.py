"""A user's table as a pandas frame, and its amounts as floats."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse


def to_pandas(X: Any) -> pd.DataFrame:
    """A frame of pandas, Polars or Dask under its own names, or an array under 0, 1 and so on."""
    if hasattr(X, "compute"):
        X = X.compute()
    if isinstance(X, pd.DataFrame):
        return X
    if issparse(X):
        raise TypeError("X is sparse; make it dense with X.toarray()")
    if hasattr(X, "get_columns"):
        # Polars' own `to_pandas` needs pyarrow.
        return pd.DataFrame({column.name: column.to_numpy() for column in X.get_columns()})
    if np.ndim(X) != 2:
        raise ValueError(f"X must be a table of rows and columns, got shape {np.shape(X)}")
    return pd.DataFrame(X)


def as_frame(X: Any) -> pd.DataFrame:
    """``X`` as a checked DataFrame; an array's columns are named x0, x1 and so on."""
    frame = to_pandas(X) if hasattr(X, "columns") else to_pandas(X).add_prefix("x")
    if frame.empty:
        raise ValueError(f"X is empty: its shape is {frame.shape}")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"X has two columns named {repeated!r}")
    return frame.infer_objects()


def number_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that are amounts, as floats with NaN for a missing cell. Dates become days."""
    columns = {}
    for name, column in frame.items():
        contents = pd.api.types.infer_dtype(column) if column.dtype == object else None
        if column.dtype.kind == "M" or contents in ("date", "datetime"):
            # In nanoseconds, the common placeholder 9999-12-31 would overflow.
            column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds() / 86_400
        # pd.NA leaves a column of numbers with the dtype of text.
        if contents == "decimal" or column.dropna().infer_objects().dtype.kind in "iuf":
            columns[name] = column.to_numpy(dtype=float, na_value=np.nan)
    return pd.DataFrame(columns, index=range(len(frame)))
