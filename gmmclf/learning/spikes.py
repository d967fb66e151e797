"""Widening a column that is nearly always one value, such as a rare flag or a rare fee.

A class that by chance has none of the few other cells has no spread there. A new row with such a
cell would lie far outside that class, whatever its other columns said.
"""

import numpy as np

from gmmclf.scoring.rows import Rows

# The standard error that is allowed in a class's log-density of the furthest cell
_CHANCE_NATS = 0.25


def spike_variances(rows: Rows, class_count: int) -> np.ndarray:
    """Return the (d,) variances to add in every class, so that chance differences say little."""
    return np.array([_widening(column, rows.weights, class_count) for column in rows.numbers.T])


def _widening(column: np.ndarray, weights: np.ndarray, class_count: int) -> float:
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
