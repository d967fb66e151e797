"""A training table as blocks of rows, wherever they are kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Cells, Schema
from gmmclf.engine.threads import in_threads
from gmmclf.scoring.rows import BLOCK_CELLS, Rows

Result = TypeVar("Result")
Combine = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Block:
    cells: Cells
    labels: pd.Categorical  # missing where a row has no label
    weights: np.ndarray
    groups: np.ndarray | None = None
    first_row: int = 0

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: np.ndarray | slice) -> "Block":
        return Block(
            take_rows(self.cells, index),
            self.labels[index],
            self.weights[index],
            None if self.groups is None else self.groups[index],
            self.first_row + (index.start if isinstance(index, slice) else 0),
        )

    @staticmethod
    def joined(blocks: Sequence["Block"], classes: np.ndarray) -> "Block":
        cells = [block.cells for block in blocks]
        groups = [block.groups for block in blocks if block.groups is not None]
        codes = np.concatenate([block.codes(classes) for block in blocks])
        return Block(
            np.concatenate(cells)
            if all(isinstance(part, np.ndarray) for part in cells)
            else _joined_frames(cells),
            pd.Categorical.from_codes(codes, pd.Index(classes, dtype=object)),
            np.concatenate([block.weights for block in blocks]),
            np.concatenate(groups) if len(groups) == len(blocks) else None,
        )

    def merged(self) -> "Block":
        """Keep one row for each distinct row and label, with their summed weights."""
        columns = [*(values for _, values in pd.DataFrame(self.cells).items()), self.labels]
        codes = np.column_stack([pd.factorize(values)[0] for values in columns])
        _, first, inverse = np.unique(codes, axis=0, return_index=True, return_inverse=True)
        return replace(self[first], weights=np.bincount(inverse.ravel(), self.weights))

    def codes(self, classes: np.ndarray) -> np.ndarray:
        """Return each row's index in `classes`, or -1."""
        if self.labels.categories.tolist() == classes.tolist():
            return self.labels.codes.astype(np.intp)
        known = pd.Index(classes, dtype=object).get_indexer(self.labels.categories.astype(object))
        return np.append(known, -1)[self.labels.codes]

    def rows(self, schema: Schema, classes: np.ndarray) -> Rows:
        rows = schema.encode(self.cells, self.first_row)
        return Rows.of(rows.numbers, rows.levels, self.weights, self.codes(classes))


class Table(Protocol):
    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        """Apply `work` to each block, where the block is, and give the results in order."""

    def total(self, work: Callable[[Block], Result], combine: Combine = add) -> Result:
        """Combine the blocks' results as they come, so that memory does not grow with the rows."""


@dataclass(frozen=True, eq=False)
class MemoryTable:
    whole: Block
    threads: int = 1
    block_cells: int = BLOCK_CELLS

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        size = block_rows(self.whole.cells, self.block_cells)
        starts = range(0, len(self.whole), size)
        return in_threads(
            lambda start: work(self.whole[start : start + size]), starts, self.threads
        )

    def total(self, work: Callable[[Block], Result], combine: Combine = add) -> Result:
        return reduce(combine, self.map(work))


def block_rows(cells: Cells, block_cells: int = BLOCK_CELLS) -> int:
    # Each column of a frame costs a call, so frames go in longer blocks. With a power of two, a
    # row's cells would all compete for one place in the processor's cache.
    return max(
        block_cells // max(cells.shape[1], 1), 1024 if isinstance(cells, np.ndarray) else 16_008
    )


def take_rows(cells: Cells, index: np.ndarray | slice) -> Cells:
    return cells[index] if isinstance(cells, np.ndarray) else cells.iloc[index]


def _joined_frames(parts: list[Cells]) -> pd.DataFrame:
    # Columns are already in the model's order, so from here on their positions name them.
    positions = range(parts[0].shape[1])
    frames = [pd.DataFrame(part).set_axis(positions, axis=1) for part in parts if len(part)]
    # Parts with different categories would join as plain values, and codes would become numbers.
    levels = {j: "category" for frame in frames for j in frame.select_dtypes("category")}
    # A column with no values has no type of its own, and would turn dates into plain objects.
    joined = pd.concat([frame.dropna(axis=1, how="all") for frame in frames])
    return joined.reindex(columns=positions).astype(levels)
