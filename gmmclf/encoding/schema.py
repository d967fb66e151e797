"""From a user's table to the engine's `Rows`, and back."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import Column, infer_column
from gmmclf.scoring.columns import UNSEEN
from gmmclf.scoring.derived import Derived, WholeCodes
from gmmclf.scoring.inputs import Inputs
from gmmclf.scoring.rows import FEW_ROWS, UNLABELLED, Rows

Cells: TypeAlias = np.ndarray | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Schema(Inputs):
    """The inputs' rules, applied to pandas frames and back."""

    columns: tuple[Column, ...]
    # For each level column, the chance that a row has a level not seen in training.
    new_level_chances: tuple[float, ...] = ()

    def encode(self, cells: Cells, first_row: int = 0) -> Rows:
        """Turn cells into rows. `first_row` is their position in their table, for messages."""
        if isinstance(cells, np.ndarray) and (
            self.categorical or self._has_order or cells.dtype.kind not in "fiu"
        ):
            cells = pd.DataFrame(cells, index=range(first_row, first_row + len(cells)))
        if isinstance(cells, pd.DataFrame) and (rows := self._ordinary_rows(cells)):
            return self.with_derived(rows)
        numbers = self._numbers(cells)
        if np.isinf(numbers).any():
            row, j = np.argwhere(np.isinf(numbers))[0]
            raise ValueError(
                f"Column {self.columns[self.numeric[j]].name!r} is infinite in row "
                f"{cells.index[row] if isinstance(cells, pd.DataFrame) else first_row + row}. "
                "Correct it, or make it a missing value (NaN)."
            )
        levels = np.empty((len(cells), len(self.categorical)), np.intp, order="F")
        for i, j in enumerate(self.categorical):
            codes = self.columns[j].as_codes(cells.iloc[:, j])  # type: ignore[union-attr]
            levels[:, i] = np.where(codes < 0, codes, codes + self.level_starts[i])
        weights, labels = np.ones(len(cells)), np.full(len(cells), UNLABELLED)
        return self.with_derived(Rows(numbers, levels, weights, labels))

    def _ordinary_rows(self, frame: pd.DataFrame) -> Rows | None:
        """Read a few rows cell by cell, or return None if they may need an error or a warning."""
        if len(frame) > FEW_ROWS:
            return None
        cells = frame.to_numpy(object).T.tolist()
        with suppress(ValueError):
            rows = self.read([cells[j] for j in self.numeric + self.categorical], len(frame))
            if UNSEEN not in rows.levels and not (self._has_order and rows.most_missing):
                return rows
        return None

    @property
    def number_names(self) -> list[str]:
        """The names of the columns of `Rows.numbers`."""
        return [self.columns[j].name for j in self.numeric]

    @cached_property
    def _has_dates(self) -> bool:
        return any(column.kind == "date" for column in self.columns)

    @cached_property
    def _has_order(self) -> bool:
        return any(column.order for column in self.columns)

    def _numbers(self, cells: Cells) -> np.ndarray:
        if isinstance(cells, pd.DataFrame):
            dtypes = set(cells.dtypes.to_numpy())
            plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
            if not plain or self._has_dates or self._has_order:
                numbers = np.empty((len(cells), len(self.numeric)), order="F")
                for i, j in enumerate(self.numeric):
                    numbers[:, i] = self.columns[j].as_numbers(cells.iloc[:, j])
                return numbers
            cells = cells.to_numpy(np.float64)
        used = cells if len(self.numeric) == len(self.columns) else cells[:, self.numeric]
        return np.require(used, np.float64, "E")

    def without_gaps(self, numbers: np.ndarray) -> np.ndarray:
        """Turn gaps back into dates. An origin's own gap comes earlier in `gaps`."""
        numbers = numbers.copy()
        for i, origin in self.gaps.items():
            numbers[:, i] += numbers[:, origin]
        return numbers

    def decode(self, numbers: np.ndarray, levels: np.ndarray) -> dict[int, pd.Series]:
        """Return the used columns by position, as numbers, dates and level texts."""
        columns = zip(self.numeric, self.without_gaps(numbers).T, strict=True)
        decoded = {j: self.columns[j].decoded(values) for j, values in columns}
        for i, j in enumerate(self.categorical):
            texts = np.array(self.columns[j].levels, object)
            decoded[j] = pd.Series(texts[levels[:, i] - self.level_starts[i]])
        return dict(sorted(decoded.items()))

    def made_up(self, rows: Rows) -> pd.DataFrame:
        """Return rows that a mixture has drawn as a table, with numbered columns."""
        used = self.decode(self._with_codes(rows), rows.levels)
        columns = {j: used.get(j, column.constant) for j, column in enumerate(self.columns)}
        return pd.DataFrame(columns, range(len(rows)))

    def derived_levels(self, rows: Rows) -> Iterator[tuple[Derived, np.ndarray]]:
        """Pair each derived column with the rows' levels in it, counted from 0."""
        levels = (rows.levels - self.level_starts[:-1]).T[len(self.categorical) :]
        return zip(self.derived, levels, strict=True)

    def _with_codes(self, rows: Rows) -> np.ndarray:
        """Return made-up numbers, with a real code in each column whose numbers name things."""
        numbers = rows.numbers.copy()
        for codes, levels in self.derived_levels(rows):
            if isinstance(codes, WholeCodes):
                numbers[:, self.numeric.index(codes.column)] = codes.values[levels]
        return numbers

    def fill(self, frame: pd.DataFrame, guesses: Rows) -> pd.DataFrame:
        """Return a copy of the frame with the guesses in its gaps."""
        own = self._numbers(frame)
        numbers = np.where(np.isnan(own), self.without_gaps(self._with_codes(guesses)), own)
        frame, decoded = frame.copy(), replace(self, derived=()).decode(numbers, guesses.levels)
        for j, column in enumerate(self.columns):
            if frame.iloc[:, j].hasnans:
                frame.isetitem(j, column.fill(frame.iloc[:, j], decoded.get(j)))
        return frame

    def without_repeats(self, rows: Rows) -> Rows:
        """Drop the derived columns that only repeat a number, as a density needs."""
        kept = [
            i < len(self.categorical) or i in self.flags for i in range(len(self.level_sources))
        ]
        return rows if all(kept) else replace(rows, levels=np.where(kept, rows.levels, -1))


def infer_schema(
    cells: Cells, names: Sequence[str], categorical: Collection[int], constrained: Collection[int]
) -> Schema:
    """Describe the columns of a classifier's table, with ordered levels as their ranks."""
    columns = []
    for j, (name, (_, values)) in enumerate(zip(names, pd.DataFrame(cells).items(), strict=True)):
        column = infer_column(name, values, j in categorical)
        columns.append(column if j in categorical else column.ranked(values, j in constrained))
    return Schema(tuple(columns))
