"""Spikes: values that many rows share in a finely measured column, such as a zero or a cap.

A component gains far more by sitting on a spike than by finding a cluster, and so each pattern of
zeros would get one. A floor under the column's variances spreads the spike out. It shrinks as far
as the spike is a real group: apart from the column's other values, or foretold by other columns.
"""

import numpy as np

from gmmclf.learning.clustering.sample import FEWEST_ROWS

# With no more distinct values than this, a column may hold settings and not measurements.
FEWEST_VALUES = 10
# Rounding may make a value this many times as common as the third commonest. The second may be a
# spike too.
_HEAPING = 3
# A spike becomes at most this many times as wide as the other values.
_WIDEST = 3
_ASKED_ROWS = 200


def spike_variances(numbers: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (d,) floors for distinct rows' `numbers`, which are 0 in a column without a spike.

    The `points` are the same cells, standardised and without blanks.
    """
    spikes, widths = np.transpose([_spike(it[~np.isnan(it)]) for it in numbers.T])
    if widths.any():
        # Squared, less a term that is the same along a row
        distances = (points**2).sum(axis=1) - 2 * points @ points.T
        np.fill_diagonal(distances, np.inf)
        for j in np.flatnonzero(widths):
            widths[j] *= _mingling(numbers[:, j] - spikes[j], points[:, j], distances)
    return widths**2


def _spike(column: np.ndarray) -> tuple[float, float]:
    """Return the commonest value, and the deviation that makes it half as dense as the others.

    A gap between them lowers the limit on that deviation.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= FEWEST_VALUES:
        return np.nan, 0.0
    spike, usual = values[counts.argmax()], _HEAPING * np.sort(counts)[-3] + FEWEST_ROWS
    if (excess := counts.max() - usual) <= 0:
        return spike, 0.0
    others = np.repeat(values, np.minimum(counts, usual) * (values != spike))
    quarter = max(len(others) // 4, FEWEST_ROWS)
    densest = np.min(others[quarter:] - others[:-quarter])
    nearness = min(densest / np.sort(np.abs(others - spike))[quarter], 1)
    # Of the normal curve whose peak is as dense as the densest quarter of the other values
    deviation = densest * len(others) / quarter / np.sqrt(2 * np.pi)
    return spike, deviation * min(2 * excess / len(others), _WIDEST * nearness)


def _mingling(offsets: np.ndarray, column: np.ndarray, distances: np.ndarray) -> float:
    """Measure how far rows in and off a spike are neighbours, in all but its `column` of points.

    That is 1 if they are at least half as often as by chance, and 0 if they never are. The cells'
    `offsets` from the spike are NaN where blank.
    """
    rare, common = sorted(map(np.flatnonzero, (offsets == 0, np.abs(offsets) > 0)), key=len)
    asked, known = rare[:: 1 + len(rare) // _ASKED_ROWS, None], np.append(rare, common)
    apart = distances[asked, known] - (column[asked] - column[known]) ** 2
    is_nearest = apart <= apart.min(axis=1, keepdims=True) + 1e-9
    crossings = is_nearest[:, len(rare) :].sum(axis=1) / is_nearest.sum(axis=1)
    return min(2 * crossings.mean() * len(known) / len(common), 1)
