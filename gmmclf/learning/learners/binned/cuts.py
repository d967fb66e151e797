"""Choosing a few round cuts, so that steps follow a smooth scorecard's curves."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from gmmclf.engine.slotted import BinnedMixture
from gmmclf.scoring.rows import Rows

_MOST_BINS = 8
# In nats over all the rows. A cut must gain this much, and may give up as much to be rounder,
_LEAST_GAIN = 0.5
# as long as it keeps this share of its gain.
_KEPT_SHARE = 0.9


def fit_cuts(smooth: BinnedMixture, rows: Rows, dates: tuple[int, ...]) -> list[np.ndarray]:
    """Return each number column's cuts. `dates` are the positions of those that count seconds."""
    bins, curves = smooth.bins, smooth.log_factors[:, -1] - smooth.log_factors[:, 0]
    chances = expit(bins.design(rows) @ curves + np.log(smooth.weights[-1] / smooth.weights[0]))
    # An error in a row's log-odds costs half its square times this.
    information = rows.weights * chances * (1 - chances)
    found = []
    for i, column in enumerate(rows.numbers.T):
        present, own = ~np.isnan(column), slice(*bins.starts[i : i + 2])
        values, index = np.unique(column[present], return_inverse=True)
        heights = np.interp(values / 2, bins.knots[own] / 2, curves[own])
        found.append(_cuts(values, heights, np.bincount(index, information[present]), i in dates))
    return found


def _cuts(
    values: np.ndarray, heights: np.ndarray, weights: np.ndarray, is_date: bool
) -> np.ndarray:
    """Split the values again and again, where that most lowers the steps' squared error."""
    passed = np.pad(np.cumsum([weights, weights * heights], axis=1), ((0, 0), (1, 0)))
    cuts, places = np.empty(0), np.arange(len(values))
    while len(cuts) < min(_MOST_BINS, len(values)) - 1:
        ends = np.r_[0, np.searchsorted(values, cuts), len(values)]
        own = np.searchsorted(cuts, values, "right")
        left, left_sum = passed[:, :-1] - passed[:, ends[own]]
        right, right_sum = passed[:, ends[own + 1]] - passed[:, :-1]
        gains = (left_sum * right - right_sum * left) ** 2
        gains /= 2 * left * right * (left + right) + 1e-9
        # Rounded, so that the order of the classes cannot tip a tie.
        best = int(gains.round(6).argmax())
        if gains[best] < _LEAST_GAIN:
            break
        is_worse = gains < max(gains[best] - _LEAST_GAIN, _KEPT_SHARE * gains[best])
        low = values[places[is_worse & (places < best)][-1]]
        high = values[places[is_worse & (places > best)].min(initial=len(values)) - 1]
        tries = (_round_dates if is_date else _round_numbers)(float(low), float(high))
        cuts = np.union1d(cuts, [next((cut for cut in tries if low < cut <= high), high)])
    return cuts


def _round_numbers(low: float, high: float) -> Iterator[float]:
    """Yield numbers near a range, the roundest first: 0, 100, 150, 130, 135 and so on."""
    yield 0.0
    first = -int(np.floor(np.log10(max(abs(low), abs(high)))))
    for digits in range(max(first, -300), first + 16):
        for parts in (1, 2):
            yield from (round(it * parts, digits) / parts for it in (low / 2 + high / 2, high))


def _round_dates(low: float, high: float) -> Iterator[float]:
    """Yield the starts of years, months, days and so on that lie near a range of seconds."""
    for unit in "YMDhms":
        starts = np.array([low / 2 + high / 2, high]).astype("M8[s]").astype(f"M8[{unit}]")
        yield from starts.astype("M8[s]").astype(float)
