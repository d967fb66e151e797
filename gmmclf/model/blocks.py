"""A training table as blocks of rows, wherever they are kept, and the sample that is searched."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Cells, Schema
from gmmclf.engine.rows import Rows
from gmmclf.engine.threads import in_threads

Result = TypeVar("Result")

BLOCK_CELLS = 262_144
# Tables up to this size are searched whole. Beyond it the sample grows slowly, up to three times.
SEARCH_ROWS = 20_000
_SAMPLE_GROWTH = 0.02
_RARE_CLASS_ROWS = 500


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

    def codes(self, classes: np.ndarray) -> np.ndarray:
        """Each row's index in `classes`, or -1."""
        known = pd.Index(classes, dtype=object).get_indexer(self.labels.categories.astype(object))
        return np.append(known, -1)[self.labels.codes]

    def rows(self, schema: Schema, classes: np.ndarray) -> Rows:
        rows = schema.encode(self.cells, self.first_row)
        return Rows.of(rows.numbers, rows.levels, self.weights, self.codes(classes))


class Table(Protocol):
    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        """Apply `work` to each block, where the block is, and give the results in order."""


@dataclass(frozen=True, eq=False)
class MemoryTable:
    whole: Block
    threads: int = 1

    def map(self, work: Callable[[Block], Result]) -> Iterable[Result]:
        size = block_rows(self.whole.cells)
        starts = range(0, len(self.whole), size)
        return in_threads(
            lambda start: work(self.whole[start : start + size]), starts, self.threads
        )


@dataclass(frozen=True, eq=False)
class Census:
    """Rows of positive weight in each class. The last entry is for unlabelled rows."""

    classes: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    def quotas(self, size: float) -> np.ndarray:
        """Rows of each class in a sample of about that size that keeps the rare classes."""
        floor = min(_RARE_CLASS_ROWS, size / len(self.rows))
        return np.minimum(self.rows, np.maximum(self.rows * size / self.rows.sum(), floor))

    def reweighted(self, block: Block) -> Block:
        """A sample, with weights that make each class as heavy as it is in the table."""
        codes = block.codes(self.classes)
        sampled = np.bincount(codes % len(self.rows), block.weights, len(self.rows))
        return replace(block, weights=block.weights * (self.weights[codes] / sampled[codes]))


def take_census(table: Table, more_classes: Iterable[Any] = ()) -> Census:
    rows: dict[Any, np.ndarray] = {label: np.zeros(2) for label in [*more_classes, None]}
    for counts in table.map(_count):
        for label, count in counts.items():
            rows[label] = rows.get(label, 0) + count
    try:
        classes = sorted(label for label in rows if label is not None)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in rows if label is not None})
        raise TypeError(f"The labels mix types ({', '.join(kinds)}); use one type.") from None
    counts, weights = np.array([rows[label] for label in [*classes, None]]).T
    is_text = any(isinstance(label, str) for label in classes)
    return Census(np.array(classes, object if is_text else None), counts, weights)


def draw_sample(table: Table, census: Census, seed: int) -> Block:
    """All rows of positive weight if they are few enough, or else a stratified sample."""
    total = census.rows.sum()
    size = SEARCH_ROWS + min(_SAMPLE_GROWTH * total, 2 * SEARCH_ROWS)
    rates = census.quotas(size) / np.maximum(census.rows, 1)
    parts = list(table.map(partial(_thin, classes=census.classes, rates=rates, seed=seed)))
    sample = Block.joined(parts, census.classes)
    return sample if len(sample) == total else census.reweighted(sample)


def lowest_in_class(keys: np.ndarray, labels: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The positions, ascending, of each label's lowest keys."""
    order = np.lexsort((keys, labels))
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[ranks < quotas[labels[order]]])


def block_rows(cells: Cells) -> int:
    # Each column of a frame costs a call, so frames go in longer blocks.
    return max(
        BLOCK_CELLS // max(cells.shape[1], 1), 1024 if isinstance(cells, np.ndarray) else 16384
    )


def take_rows(cells: Cells, index: np.ndarray | slice) -> Cells:
    return cells.iloc[index] if isinstance(cells, pd.DataFrame) else cells[index]


def _joined_frames(parts: list[Cells]) -> pd.DataFrame:
    # Columns are already in the model's order, so from here on their positions name them.
    frames = [
        pd.DataFrame(part).set_axis(range(part.shape[1]), axis=1) for part in parts if len(part)
    ]
    # Parts with different categories would join as plain values, and codes would become numbers.
    levels = {j: "category" for frame in frames for j in frame.select_dtypes("category")}
    with warnings.catch_warnings():
        # pandas 2 announces that empty columns will one day count toward the type. Either is fine.
        warnings.simplefilter("ignore", FutureWarning)
        return pd.concat(frames).astype(levels)


def _count(block: Block) -> dict[Any, np.ndarray]:
    labels = [None, *block.labels.categories]
    codes = block.labels.codes.astype(np.intp) + 1
    counts = np.array(
        [np.bincount(codes, w, len(labels)) for w in (block.weights > 0, block.weights)]
    )
    return {labels[code]: counts[:, code] for code in np.flatnonzero(counts[0])}


def _thin(block: Block, classes: np.ndarray, rates: np.ndarray, seed: int) -> Block:
    draws = np.random.default_rng([seed, block.first_row]).random(len(block))
    return block[np.flatnonzero((draws < rates[block.codes(classes)]) & (block.weights > 0))]
