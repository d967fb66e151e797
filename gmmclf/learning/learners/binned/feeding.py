"""Rows in the form that the kernels train on, a part of a large table at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.bins import Bins
from gmmclf.engine.kernels.descending import Batchable
from gmmclf.learning.training_set import SearchRows
from gmmclf.scoring.rows import Rows, labelled


def batchable(bins: Bins, rows: Rows) -> Batchable:
    return Batchable(*bins.locate(rows), rows.weights / rows.weights.mean(), rows.labels)


def batches(n: int, steps: int, size: int, generator: np.random.Generator) -> np.ndarray:
    """Return (steps, size) indexes, which go through n rows in a new random order each time."""
    epochs = np.tile(np.arange(n), (-(-size * steps // n), 1))
    return generator.permuted(epochs, axis=1).ravel()[: size * steps].reshape(steps, size)


def class_weights(class_count: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.labels, rows.weights, class_count)


def _weights_and_count(class_count: int, rows: Rows) -> np.ndarray:
    return np.append(class_weights(class_count, rows), len(rows))


@dataclass(frozen=True, eq=False)
class TableParts:
    """A table's labelled rows, in parts that each fit in memory."""

    all_rows: AllRows
    count: int
    first: Rows
    rows: float  # in all of them
    class_weights: np.ndarray

    @staticmethod
    def of(all_rows: AllRows, whole: SearchRows) -> "TableParts":
        all_rows = all_rows.through(labelled)
        totals = all_rows.total(partial(_weights_and_count, whole.class_count))
        parts = all_rows.part_count(totals[-1] * whole.rows.unknown.shape[1])
        return TableParts(all_rows, parts, all_rows.part(0, parts), totals[-1], totals[:-1])

    def in_turn(self, convert: Callable[[Rows], Batchable]) -> Iterator[Batchable]:
        converted = convert(self.first)
        for turn in count(1):
            yield converted
            if self.count > 1:
                converted = convert(self.all_rows.part(turn % self.count, self.count))
