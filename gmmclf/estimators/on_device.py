"""Fitting to, and answering for, a table that is an array of another library, where it lies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import get_config

from gmmclf.encoding.limits import LARGEST_NUMBER
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.engine.device_rows import DeviceRows, Joints
from gmmclf.engine.devices import adopted, is_foreign, lacking, on_host
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.products import expanded
from gmmclf.model.density import Density
from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.encoders import Bounds, Encoder, unchanged
from gmmclf.scoring.inputs import Inputs
from gmmclf.scoring.rows import Rows


def for_numpy(X: Any, obstacle: str = "This method") -> Any:
    """Return X in a form that NumPy can read, or else say which `obstacle` needs that."""
    if not is_foreign(X):
        return X
    if not _is_readable(X):
        raise NotImplementedError(
            f"{obstacle} is not supported on the device {X.device}. "
            "Copy X to NumPy first, as with X.cpu() or X.get()."
        )
    return np.asarray(X)


def _is_readable(X: Array) -> bool:
    try:
        np.asarray(X)
    except (TypeError, ValueError, RuntimeError):
        return False
    return True


@dataclass(frozen=True, eq=False)
class DeviceTable:
    cells: Array  # (n, columns)
    block_entries: int  # at most, in a block's largest array

    @staticmethod
    def of(
        X: Any, obstacle: Callable[["DeviceTable"], str], block_entries: int
    ) -> "DeviceTable | None":
        """Take X where it lies, or give None if it is for NumPy.

        An array that NumPy can read is taken only under scikit-learn's `array_api_dispatch`, and
        only if `obstacle` names nothing that a device cannot do.
        """
        if not is_foreign(X) or (not get_config()["array_api_dispatch"] and _is_readable(X)):
            return None
        table = DeviceTable(adopted(X), block_entries)
        xp = namespace(X)
        if X.ndim != 2 or 0 in X.shape or xp.isdtype(X.dtype, "complex floating"):
            raise ValueError(
                f"X must be rows and columns of real numbers; got {X.dtype} in {tuple(X.shape)}."
            )
        if found := lacking(X) or obstacle(table):
            for_numpy(X, found)
            return None
        return table

    @property
    def positions(self) -> np.ndarray:
        """A table of X's shape, in no memory, whose cells are their rows' positions.

        It stands in for X where rows are only counted and drawn.
        """
        return np.broadcast_to(np.arange(self.cells.shape[0])[:, None], self.cells.shape)

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether no cell is blank or vast, which the two extremes show."""
        xp, cells = namespace(self.cells), self.cells
        if not xp.isdtype(cells.dtype, "real floating"):
            return True
        return all(abs(float(extreme(cells))) <= LARGEST_NUMBER for extreme in (xp.min, xp.max))

    @cached_property
    def most_blanks(self) -> int:
        """The most blank cells in a row. Counting them also refuses an infinite one."""
        if self.is_ordinary:
            return 0
        xp, most = namespace(self.cells), 0
        for start, numbers in self._blocks(0):
            if xp.may_have(infinite := xp.isinf(numbers)):
                row, column = np.argwhere(on_host(infinite))[0]
                raise ValueError(f"Column {column} is infinite in row {start + row}. Correct it.")
            most = max(most, int(xp.max(xp.count_nonzero(xp.isnan(numbers), axis=1))))
        return most

    @property
    def fit_obstacle(self) -> str:
        """The kind of cell, if any, that keeps a device from fitting this table."""
        if self.most_blanks:
            return "Fitting to blank cells"
        return "" if self.is_ordinary else f"Fitting to numbers beyond {LARGEST_NUMBER}"

    def joints(self, mixture: Mixture, bounds: Bounds | None = None) -> Joints:
        """Choose the formula for these rows: matrix products where they apply, or the scorer's."""
        columns = self.cells.shape[1]  # a block is read whole, with any unused columns
        if self.is_ordinary and mixture.tail_df == np.inf and not bounds:
            expansion = expanded(mixture).beside(self.cells)
            return Joints(expansion.log_joints, max(expansion.row_entries, columns))
        log_weights = namespace(self.cells).asarray(np.log(mixture.weights)[:, None])
        # Bounds may blank a cell, so the blocks leave room for one more.
        entries = max(mixture.scratch_size(self.most_blanks + 1), columns)
        bounded = bounds or unchanged
        return Joints(lambda rows: mixture.log_scores(bounded(rows)) + log_weights, entries)

    def fetched(self, sample: Block, whole: Block, census: Census) -> Block:
        """Bring the cells of a sample of `positions` to the host."""
        xp, fetched = namespace(self.cells), self._with_cells(sample)
        # A column that is constant in the sample would be left out, so its extremes are added.
        if len(sample) < census.rows.sum():
            for j in np.flatnonzero(np.ptp(fetched.cells, axis=0) == 0).tolist():
                column = xp.astype(self.cells[:, j], xp.float64)
                ends = self._with_cells(
                    whole[np.array([int(f(column)) for f in (xp.argmin, xp.argmax)])]
                )
                unusual = (ends.cells[:, j] != fetched.cells[0, j]) & (ends.weights > 0)
                fetched = Block.joined([fetched, ends[np.flatnonzero(unusual)]], census.classes)
        return fetched

    def all_rows(
        self, schema: Schema, labels: np.ndarray, weights: np.ndarray, encoder: Encoder = unchanged
    ) -> DeviceRows:
        """Prepare the rows that have weight for passes."""
        xp, by_label, has_weight = namespace(self.cells), {}, weights > 0
        for label in range(labels.min(), labels.max() + 1):
            is_own = (labels == label) & has_weight
            if is_own.all():
                by_label[label] = None, xp.asarray(weights)
            elif len(own := np.flatnonzero(is_own)):
                by_label[label] = xp.asarray(own), xp.asarray(weights[own])
        return DeviceRows(
            lambda positions: encoder(_rows(schema, self._taken(positions))),
            by_label,
            self.block_entries,
            self.joints,
        )

    def answer(self, schema: Inputs, ask: Callable[[Rows], Array], row_entries: int) -> Array:
        """Ask about all rows, in blocks. Fractions come back in the precision of X."""
        xp = namespace(self.cells)
        blocks = self._blocks(row_entries)
        return xp.concat([beside(self.cells, ask(_rows(schema, it))) for _, it in blocks])

    def _blocks(self, row_entries: int) -> list[tuple[int, Array]]:
        count, columns = self.cells.shape
        size = self.block_entries // max(row_entries, columns) or 1
        return [(i, self.cells[i : min(i + size, count), :]) for i in range(0, count, size)]

    def _taken(self, positions: Array | slice) -> Array:
        xp, cells = namespace(self.cells), self.cells
        is_run = isinstance(positions, slice)
        taken = cells[positions, :] if is_run else xp.take(cells, positions, axis=0)
        return xp.astype(taken, xp.float64, copy=False)

    def _with_cells(self, block: Block) -> Block:
        return replace(
            block, cells=on_host(self._taken(namespace(self.cells).asarray(block.cells[:, 0])))
        )


def beside(like: Array, values: Any) -> Array:
    """Put values on the device of an array, and fractions in single precision if it has that."""
    xp = namespace(like)
    values = values if is_foreign(values) else xp.asarray(values)
    is_narrowed = like.dtype == xp.float32 and values.dtype == xp.float64
    return xp.astype(values, xp.float32) if is_narrowed else values


def log_densities(table: DeviceTable, schema: Schema, density: Density) -> Array:
    """Return `density.log_density` for a density whose columns are standardised but not bent."""
    xp, warp, joints = namespace(table.cells), density.encoder, table.joints(density.mixture)
    log_scales = xp.asarray(np.log(warp.units * warp.scales))

    def ask(rows: Rows) -> Array:
        known = xp.astype(~xp.isnan(rows.numbers), xp.float64)
        return joints.scores(warp(rows))[0, :] - known @ log_scales

    return table.answer(schema, ask, joints.row_entries)


def _rows(schema: Inputs, cells: Array) -> Rows:
    xp, nothing = namespace(cells), np.empty(0)
    numbers = xp.astype(cells, xp.float64, copy=False)
    if len(schema.numeric) < cells.shape[1]:
        numbers = xp.take(numbers, xp.asarray(schema.numeric), axis=1)
    return Rows(numbers, xp.astype(numbers[:, :0], xp.int64), nothing, nothing)
