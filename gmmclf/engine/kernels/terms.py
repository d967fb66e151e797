"""Tables of terms, which binned and projected mixtures add up over a row's cells.

A *slot* is a knot of a number column or a level of a level column. A table has a row for each slot,
and its width is a multiple of `BLOCK`. A number touches the two knots around it, and a level its
one slot. A missing cell points to two spare rows of zeros at the table's end.
"""

from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import positions, zeros
from gmmclf.engine.kernels.blocks import get, get_down, nothing, put, put_down
from gmmclf.engine.kernels.compiling import compiled, helper
from gmmclf.engine.kernels.lanes import BLOCK, WIDTH, at_least, fill, load, maximum, minimum, store


class Layout(NamedTuple):
    """How parameters make a table. They have a row for each slot, and then the intercepts.

    A level's parameter is its term. A knot's is the rise from the knot before, and the first
    knot's is the slope of the whole column.
    """

    starts: np.ndarray  # (columns + 1,) each column's first slot, numbers before levels
    widths: np.ndarray  # (knots,) from the knot before, in standard deviations
    mass: np.ndarray  # (slots,) each slot's share of its column's rows
    shares: np.ndarray  # (columns,) each column's share of the intercepts


@compiled
def locate(
    columns: np.ndarray, levels: np.ndarray, knots: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's level or the knot below it, and the fraction of the way to the next.

    `columns` are the (d, n) numbers. One beyond the knots stays at the last.
    """
    (d, n), spare = columns.shape, starts[-1]
    slots, fractions, strip = positions((n, d + levels.shape[1])), zeros((n, d)), zeros((2, WIDTH))
    for top in range(0, n, WIDTH):
        count = minimum(WIDTH, n - top)
        for j in range(d):
            for i in range(count):
                strip[0, np.uintp(i)] = columns[j, np.uintp(top + i)]
            # Knots are few, so comparing whole strips with each is quicker than bisecting.
            below = fill(starts[j])
            for knot in range(starts[j] + 1, starts[j + 1] - 1):
                below += at_least(load(strip, 0), knots[knot], 1.0, 0.0)
            store(strip, 1, below)
            for i in range(count):
                value, slot = strip[0, np.uintp(i)], np.intp(strip[1, np.uintp(i)])
                low, high = knots[np.uintp(slot)] * 0.5, knots[np.uintp(slot + 1)] * 0.5
                part = (value * 0.5 - low) / (high - low)
                slots[np.uintp(top + i), j] = slot if value == value else spare
                fractions[np.uintp(top + i), j] = minimum(maximum(part, 0.0), 1.0)
    for i in range(n):
        for j in range(levels.shape[1]):
            slots[i, d + j] = len(knots) + levels[i, j] if levels[i, j] >= 0 else spare
    return slots, fractions


@helper
def add_terms(
    table: np.ndarray, slots: np.ndarray, fractions: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Set a lane of the (width, WIDTH) `sums` to the terms of each of these rows' cells."""
    d = fractions.shape[1]
    for lane in range(len(rows)):
        i = np.uintp(rows[lane])
        for at in range(0, table.shape[1], BLOCK):
            total = nothing()
            for j in range(d):
                below = get(table, slots[i, j], at)
                total += below + fractions[i, j] * (get(table, slots[i, j] + 1, at) - below)
            for j in range(d, slots.shape[1]):
                total += get(table, slots[i, np.uintp(j)], at)
            put_down(sums, at, lane, total)


@helper
def spread_terms(
    table: np.ndarray, slots: np.ndarray, fractions: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Add each lane of `sums` to the table at its row's slots: the transpose of `add_terms`."""
    d = fractions.shape[1]
    for lane in range(len(rows)):
        i = np.uintp(rows[lane])
        for at in range(0, table.shape[1], BLOCK):
            own = get_down(sums, at, lane)
            for j in range(d):
                slot, fraction = slots[i, j], fractions[i, j]
                put(table, slot, at, get(table, slot, at) + (1 - fraction) * own)
                put(table, slot + 1, at, get(table, slot + 1, at) + fraction * own)
            for j in range(d, slots.shape[1]):
                slot = slots[i, np.uintp(j)]
                put(table, slot, at, get(table, slot, at) + own)


@helper
def expand(layout: Layout, table: np.ndarray) -> None:
    """Turn parameters into terms in place. A column's mean is its share of the intercepts."""
    starts, spare = layout.starts, len(layout.mass)
    for j in range(len(starts) - 1):
        first, end = starts[j], starts[j + 1]
        for at in range(0, table.shape[1], BLOCK):
            if first < len(layout.widths):
                slope, height = get(table, first, at), nothing()
                put(table, first, at, height)
                for slot in range(first + 1, end):
                    height += get(table, slot, at) + layout.widths[slot] * slope
                    put(table, slot, at, height)
            offset = layout.shares[j] * get(table, spare, at)
            for slot in range(first, end):
                offset -= layout.mass[slot] * get(table, slot, at)
            for slot in range(first, end):
                put(table, slot, at, get(table, slot, at) + offset)
    for at in range(0, table.shape[1], BLOCK):
        put(table, spare, at, nothing())


@helper
def contract(layout: Layout, table: np.ndarray) -> None:
    """Apply the transpose of `expand` in place."""
    starts, spare = layout.starts, len(layout.mass)
    for at in range(0, table.shape[1], BLOCK):
        put(table, spare, at, nothing())
    for j in range(len(starts) - 1):
        first, end = starts[j], starts[j + 1]
        for at in range(0, table.shape[1], BLOCK):
            total = nothing()
            for slot in range(first, end):
                total += get(table, slot, at)
            put(table, spare, at, get(table, spare, at) + layout.shares[j] * total)
            for slot in range(first, end):
                put(table, slot, at, get(table, slot, at) - layout.mass[slot] * total)
            if first < len(layout.widths):
                slope = above = nothing()
                for slot in range(end - 1, first, -1):
                    above += get(table, slot, at)
                    put(table, slot, at, above)
                    slope += layout.widths[slot] * above
                put(table, first, at, slope)
