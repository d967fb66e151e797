"""Passes over all the rows of a table, in memory or on Dask."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.encoding.sizes import Sizes
from gmmclf.encoding.tables import Block, MemoryTable, Table
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import summarize
from gmmclf.engine.statistics import Stats
from gmmclf.engine.threads import in_threads
from gmmclf.scoring.rows import Rows

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class AllRows:
    """A table's rows, block by block, after some encoders."""

    total_of_blocks: Callable[[Callable], Any]
    encoders: tuple[Callable[[Rows], Rows], ...] = ()
    span: tuple[float, float] = (0, 1)  # of the random numbers whose rows are kept
    reserved_share: float = 0.0
    part_cells: int = Sizes.part_cells
    table_rows: float = 0.0  # before any encoder drops some
    threads: int = 1  # for work on a part in memory

    @staticmethod
    def of(
        table: Table, schema: Schema, classes: np.ndarray, weight_unit: float = 1.0
    ) -> "AllRows":
        """Encode a table's rows, dividing the user's weights by `weight_unit`."""
        encode = partial(_encode, schema, classes, weight_unit)
        if isinstance(table, MemoryTable):  # encoded once, and for a float64 array not even copied
            blocks = list(table.map(encode))
            return AllRows(lambda work: reduce(add, in_threads(work, blocks, table.threads)))
        return AllRows(lambda work: table.total(partial(_chained, (encode, work))))

    def through(self, *encoders: Callable[[Rows], Rows]) -> "AllRows":
        return replace(self, encoders=self.encoders + encoders)

    def total(self, work: Callable[[Rows], Result]) -> Result:
        """Add up the blocks' results, by `+`.

        `work` may go to other processes, so it must not hold on to the table.
        """
        draw = () if self.span == (0, 1) else (partial(_drawn, *self.span),)
        return self.total_of_blocks(partial(_chained, (*draw, *self.encoders, work)))

    def part_count(self, cells: float) -> int:
        """Count the parts that so many cells need, to be held in memory one at a time."""
        return max(int(-(-cells // self.part_cells)), 1)

    def part(self, index: int, count: int) -> Rows:
        """Bring one of `count` random parts into memory. They hold each weighted row once."""
        low, high = np.linspace(*self.span, count + 1)[index : index + 2]
        return Rows.joined(replace(self, span=(low, high)).total(_listed))

    def reserved(self) -> "AllRows":
        """Keep a few random rows, on which models that were fitted to the others can be judged."""
        return replace(self, span=(0, self.reserved_share))

    def unreserved(self) -> "AllRows":
        return replace(self, span=(self.reserved_share, 1))

    def summarize(self, mixture: Mixture, log_priors: np.ndarray) -> Stats:
        return self.total(partial(summarize, mixture=mixture, log_priors=log_priors))


def _encode(schema: Schema, classes: np.ndarray, weight_unit: float, block: Block) -> Rows:
    rows = block.rows(schema, classes)
    return rows if weight_unit == 1 else replace(rows, weights=rows.weights / weight_unit)


def _drawn(low: float, high: float, rows: Rows) -> Rows:
    """Keep the rows that draw a number in this range. Each draws the same on every pass."""
    block = zlib.crc32(
        rows.numbers[:8].tobytes() + rows.levels[:8].tobytes() + rows.labels.tobytes()
    )
    draws = np.random.default_rng([1, block]).random(len(rows))
    return rows[(low <= draws) & (draws < high)]


def _listed(rows: Rows) -> list[Rows]:
    return [rows if rows.weights.all() else rows[rows.weights > 0]]


def _chained(steps: tuple[Callable, ...], value: object) -> object:
    for step in steps:
        value = step(value)
    return value
