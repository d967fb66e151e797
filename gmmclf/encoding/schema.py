"""From a user's table to the engine's `Rows`, and back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from gmmclf.encoding.columns import Column, infer_column
from gmmclf.engine.rows import Rows

Cells: TypeAlias = np.ndarray | pd.DataFrame

# The chance, for each column, of taking missingness as evidence when it is not.
_FLAG_LEVEL = 0.01


@dataclass(frozen=True, eq=False)
class Schema:
    """`Rows.levels` holds the level columns, then one present-or-missing flag a flagged column."""

    columns: tuple[Column, ...]

    @cached_property
    def numeric(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind in ("number", "date")]

    @cached_property
    def categorical(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind == "level"]

    @cached_property
    def flagged(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.flagged]

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each column of `Rows.levels` starts in the numbering of levels, then the end."""
        sizes = [len(self.columns[j].levels) for j in self.categorical] + [2] * len(self.flagged)
        return np.cumsum([0, *sizes])

    @cached_property
    def level_columns(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.level_starts) - 1), np.diff(self.level_starts))

    def encode(self, cells: Cells, first_row: int = 0) -> Rows:
        """`first_row` is the position of these rows in their table, for messages."""
        if isinstance(cells, np.ndarray) and (self.categorical or cells.dtype.kind not in "fiu"):
            cells = pd.DataFrame(cells, index=range(first_row, first_row + len(cells)))
        numbers = self._numbers(cells)
        if np.isinf(numbers).any():
            row, j = np.argwhere(np.isinf(numbers))[0]
            raise ValueError(
                f"Column {self.columns[self.numeric[j]].name!r} is infinite in row "
                f"{cells.index[row] if isinstance(cells, pd.DataFrame) else first_row + row}. "
                "Correct it, or make it a missing value (NaN)."
            )
        levels = np.empty((len(cells), len(self.categorical)), np.intp)
        for i, j in enumerate(self.categorical):
            codes = self.columns[j].as_codes(pd.DataFrame(cells).iloc[:, j])
            levels[:, i] = np.where(codes < 0, -1, codes + self.level_starts[i])
        return self.with_flags(Rows.of(numbers, levels))

    def _numbers(self, cells: Cells) -> np.ndarray:
        if isinstance(cells, pd.DataFrame):
            dtypes = cells.dtypes.to_numpy()
            plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
            if not plain or any(column.kind == "date" for column in self.columns):
                numbers = np.empty((len(cells), len(self.numeric)))
                for i, j in enumerate(self.numeric):
                    numbers[:, i] = self.columns[j].as_numbers(cells.iloc[:, j])
                return numbers
            cells = cells.to_numpy(np.float64)
        return cells if len(self.numeric) == len(self.columns) else cells[:, self.numeric]

    def decode(self, numbers: np.ndarray, levels: np.ndarray) -> dict[int, pd.Series]:
        """The used columns by position, as numbers, dates and level texts."""
        decoded = {}
        for i, j in enumerate(self.numeric):
            values = pd.Series(numbers[:, i])
            is_date = self.columns[j].kind == "date"
            decoded[j] = _dates(values) if is_date else values
        for i, j in enumerate(self.categorical):
            texts = np.array(self.columns[j].levels, object)
            decoded[j] = pd.Series(texts[levels[:, i] - self.level_starts[i]])
        return dict(sorted(decoded.items()))

    def fill(self, frame: pd.DataFrame, guesses: Rows) -> pd.DataFrame:
        """A copy of the frame with the guesses in its gaps."""
        frame, decoded = frame.copy(), self.decode(guesses.numbers, guesses.levels)
        for j, column in enumerate(self.columns):
            if frame.iloc[:, j].hasnans:
                frame.isetitem(j, column.fill(frame.iloc[:, j], decoded.get(j)))
        return frame

    def is_missing(self, rows: Rows, j: int) -> np.ndarray:
        if self.columns[j].kind == "level":
            return rows.levels[:, self.categorical.index(j)] < 0
        return np.isnan(rows.numbers[:, self.numeric.index(j)])

    def with_flags(self, rows: Rows) -> Rows:
        if not self.flagged:
            return rows
        starts = self.level_starts[len(self.categorical) : -1]
        flags = np.column_stack([self.is_missing(rows, j) for j in self.flagged]) + starts
        return replace(rows, levels=np.hstack([rows.levels, flags]))

    def without_columns(self, rows: Rows, hidden: np.ndarray) -> Rows:
        """The rows with nothing known of some cells, not even whether they are blank.

        `hidden` is a mask over all the schema's columns: (columns,), or (n, columns).
        """
        return replace(
            rows,
            numbers=np.where(hidden[..., self.numeric], np.nan, rows.numbers),
            levels=np.where(hidden[..., self.categorical + self.flagged], -1, rows.levels),
        )

    def flagging(self, rows: Rows) -> "Schema":
        """Flag the columns whose missingness depends on the class, by a G test."""
        rows = rows[rows.labels >= 0]
        columns = list(self.columns)
        for j in self.numeric + self.categorical:
            missing = self.is_missing(rows, j)
            if missing.any() and not missing.all():
                counts = np.array(
                    [np.bincount(rows.labels, rows.weights * side) for side in (missing, ~missing)]
                )
                counts = counts[:, counts.any(axis=0)]
                expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
                g = 2 * xlogy(counts, counts / expected).sum()
                if counts.shape[1] > 1 and chdtrc(counts.shape[1] - 1, g) < _FLAG_LEVEL:
                    columns[j] = replace(columns[j], flagged=True)
        return Schema(tuple(columns))


def infer_schema(cells: Cells, names: Sequence[str], categorical: Collection[int]) -> Schema:
    frame = pd.DataFrame(cells)
    return Schema(
        tuple(
            infer_column(name, frame.iloc[:, j], j in categorical) for j, name in enumerate(names)
        )
    )


def _dates(seconds: pd.Series) -> pd.Series:
    """To the second, and held within the years 1 to 9999."""
    whole = seconds.clip(-62_135_596_800, 253_402_300_799).round().to_numpy()
    return pd.Series(whole.astype(np.int64).astype("datetime64[s]"))
