"""Passes over rows of numbers that stay on their device. Only sums leave it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gmmclf.engine.devices import on_host
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import joint_scores
from gmmclf.engine.products import STRIP_ROWS, Expansion, Total
from gmmclf.scoring.arrays import Array
from gmmclf.scoring.rows import Rows


class Joints(NamedTuple):
    """A formula for a mixture's (K, n) log p(row, component), on a device."""

    formula: Callable[[Rows], Array]
    row_entries: int  # that each row adds to its largest array

    def scores(self, rows: Rows) -> Array:
        """Return the (2, n) log-densities of the mixture and of its best part."""
        return joint_scores(self.formula(rows))[1]


@dataclass(frozen=True, eq=False)
class DeviceRows:
    read: Callable[[Array | slice], Rows]  # the rows at some positions, in double precision
    # Each label's positions, which are None if it has all the rows, and its weights
    by_label: dict[int, tuple[Array | None, Array]]
    block_entries: int  # at most, in a block's largest array
    joints: Callable[[Mixture], Joints]

    def summed_scores(self, mixture: Mixture) -> np.ndarray:
        """Return the two weighted sums of `Joints.scores`."""
        joints = self.joints(mixture)
        blocks = (rows for it in self.by_label for rows in self._blocks(it, joints.row_entries))
        return on_host(sum(joints.scores(rows) @ rows.weights for rows in blocks))

    @property
    def label_totals(self) -> dict[int, Total]:
        """The rows, as `products.summarize` takes them."""
        return {label: partial(self._label_total, label) for label in self.by_label}

    def _label_total(self, label: int, sums: Expansion) -> np.ndarray:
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
