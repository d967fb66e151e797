"""From a user's table to the engine's `Rows`, and back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import MISSING, Column, infer_column
from gmmclf.encoding.derived import Derived, Flag
from gmmclf.engine.rows import Rows

Cells: TypeAlias = np.ndarray | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Schema:
    """`Rows.levels` holds the level columns, and then the derived ones."""

    columns: tuple[Column, ...]
    derived: tuple[Derived, ...] = ()
    # Unless training had entirely empty rows, such a row's blanks are no evidence.
    empty_rows_seen: bool = True
    # For each level column, the chance that a row has a level not seen in training.
    new_level_chances: tuple[float, ...] = ()

    @cached_property
    def numeric(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind in ("number", "date")]

    @cached_property
    def categorical(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind == "level"]

    @cached_property
    def level_sources(self) -> list[int]:
        """The user's column behind each column of `Rows.levels`."""
        return self.categorical + [derived.column for derived in self.derived]

    @cached_property
    def flags(self) -> dict[int, Flag]:
        """By their column in `Rows.levels`."""
        columns = enumerate(self.derived, len(self.categorical))
        return {i: derived for i, derived in columns if isinstance(derived, Flag)}

    def flag_position(self, j: int) -> int:
        """The column of `Rows.levels` that has the flag of the user's column j, or -1."""
        return next((i for i, flag in self.flags.items() if flag.column == j), -1)

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each column of `Rows.levels` starts in the numbering of levels, then the end."""
        sizes = [len(self.columns[j].levels) for j in self.categorical] + [
            derived.size for derived in self.derived
        ]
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
            levels[:, i] = np.where(codes < 0, codes, codes + self.level_starts[i])
        return self.with_derived(Rows.of(numbers, levels))

    @cached_property
    def _has_dates(self) -> bool:
        return any(column.kind == "date" for column in self.columns)

    def _numbers(self, cells: Cells) -> np.ndarray:
        if isinstance(cells, pd.DataFrame):
            dtypes = set(cells.dtypes.to_numpy())
            plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
            if not plain or self._has_dates:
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
            decoded[j] = as_dates(values) if is_date else values
        for i, j in enumerate(self.categorical):
            texts = np.array(self.columns[j].levels, object)
            decoded[j] = pd.Series(texts[levels[:, i] - self.level_starts[i]])
        return dict(sorted(decoded.items()))

    def fill(self, frame: pd.DataFrame, guesses: Rows) -> pd.DataFrame:
        """A copy of the frame with the guesses in its gaps."""
        own = self._numbers(frame)
        numbers = np.where(np.isnan(own), guesses.numbers, own)
        frame, decoded = frame.copy(), self.decode(numbers, guesses.levels)
        for j, column in enumerate(self.columns):
            if frame.iloc[:, j].hasnans:
                frame.isetitem(j, column.fill(frame.iloc[:, j], decoded.get(j)))
        return frame

    def source(self, rows: Rows, j: int) -> np.ndarray:
        """A used column's numbers, or its level codes."""
        if self.columns[j].kind == "level":
            return rows.levels[:, self.categorical.index(j)]
        return rows.numbers[:, self.numeric.index(j)]

    def is_empty(self, rows: Rows) -> np.ndarray:
        """(n,) whether every used cell is blank."""
        blank_levels = rows.levels[:, : len(self.categorical)] == MISSING
        return np.isnan(rows.numbers).all(axis=1) & blank_levels.all(axis=1)

    def with_derived(self, rows: Rows) -> Rows:
        """The rows with their derived columns. A special code moves from the number to its flag."""
        if not self.derived:
            return rows
        levels = np.column_stack([it.levels(self.source(rows, it.column)) for it in self.derived])
        if not self.empty_rows_seen:
            levels[self.is_empty(rows)] = -1
        levels = np.where(levels < 0, -1, levels + self.level_starts[len(self.categorical) : -1])
        numbers = rows.numbers
        for flag in self.flags.values():
            if flag.codes:
                numbers = numbers.copy() if numbers is rows.numbers else numbers
                column = numbers[:, self.numeric.index(flag.column)]
                column[np.isin(column, flag.codes)] = np.nan
        return replace(rows, numbers=numbers, levels=np.hstack([rows.levels, levels]))

    def without_repeats(self, rows: Rows) -> Rows:
        """The rows without the derived columns that only repeat a number, as a density needs."""
        kept = [
            i < len(self.categorical) or i in self.flags for i in range(len(self.level_sources))
        ]
        return rows if all(kept) else replace(rows, levels=np.where(kept, rows.levels, -1))

    def without_columns(self, rows: Rows, hidden: np.ndarray) -> Rows:
        """The rows with nothing known of some cells, not even whether they are blank.

        `hidden` is a mask over all the schema's columns: (columns,), or (n, columns).
        """
        return replace(
            rows,
            numbers=np.where(hidden[..., self.numeric], np.nan, rows.numbers),
            levels=np.where(hidden[..., self.level_sources], -1, rows.levels),
        )


def infer_schema(cells: Cells, names: Sequence[str], categorical: Collection[int]) -> Schema:
    columns = enumerate(zip(names, pd.DataFrame(cells).items(), strict=True))
    return Schema(
        tuple(infer_column(name, values, j in categorical) for j, (name, (_, values)) in columns)
    )


def as_dates(seconds: pd.Series) -> pd.Series:
    """To the second, and held within the years 1 to 9999."""
    whole = seconds.clip(-62_135_596_800, 253_402_300_799).round().to_numpy()
    return pd.Series(whole.astype(np.int64).astype("datetime64[s]"))
