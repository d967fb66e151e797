"""Passes over complete rows of numbers that stay on their device. Only sums leave it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gmmclf.engine.devices import on_host
from gmmclf.engine.products import STRIP_ROWS, BlockSums, Total
from gmmclf.scoring.arrays import Array
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class DeviceRows:
    read: Callable[[Array | slice], Rows]  # the rows at some positions, in double precision
    # Each label's positions, which are None if it has all the rows, and its weights
    by_label: dict[int, tuple[Array | None, Array]]
    block_entries: int  # at most, in a block's largest array
    row_entries: int  # that each row adds to that array in `total`

    def total(self, work: Callable[[Rows], Array]) -> np.ndarray:
        """Add up the blocks' results, and bring the sum to the host."""
        blocks = (rows for it in self.by_label for rows in self._blocks(it, self.row_entries))
        return on_host(sum(map(work, blocks)))

    @property
    def label_totals(self) -> dict[int, Total]:
        """The rows, as `products.summarize` takes them."""
        return {label: partial(self._label_total, label) for label in self.by_label}

    def _label_total(self, label: int, sums: BlockSums) -> np.ndarray:
        blocks = self._blocks(label, sums.row_entries)
        return on_host(sum(map(sums.beside(self.by_label[label][1]), blocks)))

    def _blocks(self, label: int, row_entries: int) -> Iterator[Rows]:
        """Yield blocks of whole strips, and then the rows that are left."""
        positions, weights = self.by_label[label]
        start, count = 0, weights.shape[0]
        while size := min(self.block_entries // row_entries or 1, count - start):
            part = slice(start, start + (size - size % STRIP_ROWS or size))
            rows = self.read(part if positions is None else positions[part])
            yield Rows(rows.numbers, rows.levels, weights[part], rows.labels)
            start = part.stop
