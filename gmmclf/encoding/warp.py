"""Fitting a `Warp`: the bend that makes each column most nearly normal, and its scale."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from gmmclf.scoring.encoders import Warp
from gmmclf.scoring.rows import Rows, column_moments

_ORIGIN_QUANTILES = (0.005, 0.5, 0.995)
_UNITS = np.array([3, 1.5, 0.75, 0.4, 0.15, 0.05])  # times the column's robust spread
_MOST_KNOTS = 128
_FEWEST_VALUES = 4
# Columns are fitted together, up to this many and this many cells.
_PIECE_COLUMNS = 64
_PIECE_CELLS = 100_000
# A bend must raise the correlation with normal scores by this much.
_LEAST_GAIN = 0.002
# Scaled columns span at most this. Scaled by its deviation alone, a column that is nearly always
# one value would put its few other rows far from everything.
_WIDEST = 5.0


def fit_warp(rows: Rows, bend: bool, one_scale: bool = False) -> Warp:
    """Bend and scale the columns. `one_scale` divides all by one number, to keep proportions."""
    n, d = rows.numbers.shape
    low, high = np.fmin.reduce(rows.numbers), np.fmax.reduce(rows.numbers)
    # Special codes may leave a column with one value, or none.
    bent, varies = np.zeros(d, bool), high > low
    origins, units = np.nan_to_num(low / 2 + high / 2), np.where(varies, high / 2 - low / 2, 1)
    width = int(np.clip(_PIECE_CELLS // n, 1, _PIECE_COLUMNS))
    for start in range(0, d if bend else 0, width):
        columns, *chosen = _best_bends(rows.numbers[:, start : start + width].T, rows.weights)
        bent[start + columns] = True
        origins[start + columns], units[start + columns] = chosen
    warp = Warp(bent, origins, units, np.zeros(d), np.ones(d))
    bent_rows = warp(rows)
    means, variances = column_moments(bent_rows)
    ranges = np.fmax.reduce(bent_rows.numbers) - np.fmin.reduce(bent_rows.numbers)
    scales = np.where(varies, np.maximum(np.sqrt(variances), ranges / _WIDEST), 1)
    if one_scale and d and not bent.any():
        scales = np.exp(np.log(scales * units).mean()) / units
    return replace(warp, means=means, scales=scales)


def _best_bends(
    columns: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find those of the (c, n) columns that a bend helps, and the best origin and unit for each.

    The best make the column's normal Q-Q plot straightest.
    """
    values, below, counts = _distinct_values(columns, weights)
    varied = np.flatnonzero(counts >= _FEWEST_VALUES)
    if not len(varied):
        return varied, np.empty(0), np.empty(0)
    values, below, counts = values[varied], below[varied], counts[varied, None]
    at = partial(np.take_along_axis, axis=1)
    origins = at(values, np.column_stack([(below < q - 1e-9).sum(1) for q in _ORIGIN_QUANTILES]))
    offsets = values - origins[:, [1]]
    spreads = _medians(np.where(offsets == 0, np.nan, np.abs(offsets))) / 0.6745
    # A unit finer than the measurements would only tear tied values apart.
    units = np.maximum(spreads * _UNITS, _medians(np.diff(values)))

    # A column with fewer values than knots repeats its last, with no mass.
    steps, few = np.arange(min(_MOST_KNOTS, counts.max())), counts <= _MOST_KNOTS
    spaced = (steps * ((counts - 1) / (_MOST_KNOTS - 1))).round().astype(int)
    knots = np.where(few, np.minimum(steps, counts - 1), spaced)
    shares = at(np.diff(below, prepend=0), knots)
    ranks = at(below, knots) - shares / 2
    between = np.diff((ranks[:, 1:] + ranks[:, :-1]) / 2, prepend=0, append=1)
    mass = np.where(few, shares * (steps < counts), between)[:, :, None]

    scores = ndtri(np.clip(ranks, 1e-12, 1 - 1e-12))
    straight = at(offsets, knots) / np.nanmax(np.abs(offsets), axis=1, keepdims=True)
    shifted = at(values, knots)[:, None] - origins[:, :, None]
    bends = np.arcsinh(shifted[:, :, None] / units[:, None, :, None])
    curves = np.hstack([scores[:, None], straight[:, None], *bends.swapaxes(0, 1)])
    curves -= curves @ mass
    curves /= np.sqrt(curves**2 @ mass)
    correlations = (curves[:, 1:] @ (mass * curves[:, 0, :, None]))[:, :, 0]
    straightness, fits = correlations[:, 0], correlations[:, 1:]
    # The first of those equal to rounding, so that the column's units cannot tip the choice.
    best = np.argmax(fits > fits.max(axis=1, keepdims=True) - 1e-6, axis=1)
    helped = np.flatnonzero(fits[np.arange(len(best)), best] >= straightness + _LEAST_GAIN)
    origin, unit = np.divmod(best[helped], len(_UNITS))
    return varied[helped], origins[helped, origin], units[helped, unit]


def _distinct_values(
    columns: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's ascending values and its share of weight up to each, padded with NaN;
    and their count."""
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    is_last = ~np.isnan(ordered)
    passed = np.cumsum(weights[order] * is_last, axis=1)
    is_last[:, :-1] &= ordered[:, :-1] != ordered[:, 1:]
    counts = is_last.sum(axis=1)
    values, below = np.full((2, len(columns), counts.max()), np.nan)
    packed = np.arange(counts.max()) < counts[:, None]
    shares = passed / np.maximum(passed[:, -1:], 1e-300)
    values[packed], below[packed] = ordered[is_last], shares[is_last]
    return values, below, counts


def _medians(values: np.ndarray) -> np.ndarray:
    """Return the (c, 1) medians without NaN. `np.nanmedian` is many times slower."""
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    middle = np.hstack([(counts - 1) // 2, counts // 2])
    return (np.take_along_axis(np.sort(values), middle, axis=1) / 2).sum(axis=1, keepdims=True)
