"""Widening a column that is nearly always blank or one value, such as a rare flag or a rare fee.

A class that by chance has none of the few other cells has no spread there. A new row with such a
cell would lie far outside that class, whatever its other columns said.
"""

import numpy as np

from gmmclf.engine.stand_ins import ENOUGH_CELLS
from gmmclf.scoring.rows import Rows, column_moments

# The standard error that is allowed in a class's log-density of the furthest cell
_CHANCE_NATS = 0.25


def added_variances(rows: Rows, class_count: int) -> np.ndarray:
    """Return the (d,) variances to add in every class, so that chance differences say little."""
    spikes = [_for_a_spike(column, rows.weights, class_count) for column in rows.numbers.T]
    return _for_blanks(rows, class_count) + spikes


def _for_blanks(rows: Rows, class_count: int) -> np.ndarray:
    """Return what columns lack whose cell or two a class would seem to tell classes apart."""
    cells = np.maximum(rows.weights @ ~np.isnan(rows.numbers), 1)
    lacking = np.maximum(ENOUGH_CELLS * class_count / cells - 1, 0)
    # Where no column is much fuller, there is nothing better for it to outweigh.
    return lacking * (1 - cells / cells.max(initial=1)) ** 4 * column_moments(rows)[1]


def _for_a_spike(column: np.ndarray, weights: np.ndarray, class_count: int) -> float:
    """Return what one column's variance lacks.

    An error e in a variance v moves the log-density of a cell at distance r by r² e / (2 v²).
    """
    present = ~np.isnan(column)
    if not (cells := weights @ present):
        return 0.0
    column, shares = column[present], weights[present] / cells
    values, places = np.unique(column, return_inverse=True)
    totals = np.bincount(places, shares)
    squares = (values - values[totals.argmax()]) ** 2
    error = np.sqrt(totals @ squares**2 * class_count / max(cells, 1))
    needed = np.sqrt(squares.max() * error / (2 * _CHANCE_NATS))
    # Widening would hide what ordinary cells tell, so it fades out as they grow to half the column.
    majority = max(2 * totals.max() - 1, 0)
    return majority**2 * max(needed - totals @ squares, 0)
