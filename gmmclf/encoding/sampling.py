"""Counting a table's classes, and drawing the sample that is searched."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gmmclf.encoding.tables import Block, Table

# Tables up to this size are searched whole. Beyond it the sample grows slowly, up to three times.
SEARCH_ROWS = 20_000
_SAMPLE_GROWTH = 0.02
_RARE_CLASS_ROWS = 500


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
