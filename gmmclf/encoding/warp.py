"""Standardising columns, after an optional bend toward a normal shape.

The bend is asinh((x - origin) / unit): a line near the origin and a logarithm beyond it. With the
origin at one end of a column it removes skew, and in the middle it pulls in both tails. It is
smooth, strictly increasing and has a closed inverse, so densities and samples carry through.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from gmmclf.engine.rows import Rows, column_moments

_ORIGIN_QUANTILES = (0.005, 0.5, 0.995)
_UNITS = np.array([3, 1.5, 0.75, 0.4, 0.15, 0.05])  # times the column's robust spread
_MOST_KNOTS = 128
# A bend must raise the correlation with normal scores by this much.
_LEAST_GAIN = 0.002
_LARGEST = 1e300
# Scaled columns span at most this. Scaled by its deviation alone, a column that is nearly always
# one value would put its few other rows far from everything.
_WIDEST = 5.0


@dataclass(frozen=True, eq=False)
class Warp:
    bent: np.ndarray  # (d,) bool
    origins: np.ndarray
    units: np.ndarray
    means: np.ndarray  # of the values after bending
    scales: np.ndarray

    def __call__(self, rows: Rows) -> Rows:
        values = self._bend(rows.numbers)
        values -= self.means
        with np.errstate(over="ignore"):
            values /= self.scales
        return replace(rows, numbers=values)

    def _reduce(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = numbers - self.origins
            values /= self.units
        return np.clip(values, -_LARGEST, _LARGEST, out=values)

    def _bend(self, numbers: np.ndarray) -> np.ndarray:
        values = self._reduce(numbers)
        if self.bent.any():
            values[:, self.bent] = np.arcsinh(values[:, self.bent])
        return values

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray:
        """(n,) what to add to a log-density of warped rows to get one in the user's units."""
        slopes = np.log(np.hypot(1, self._reduce(numbers))) * self.bent
        return -np.nansum(slopes + np.log(self.units) + np.log(self.scales), axis=1)

    def invert(self, values: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """The mean, in the user's units, of a normal variable on the warped scale."""
        values = values * self.scales + self.means
        growth = np.exp(np.minimum(variances * self.scales**2 / 2, 100))
        unbent = np.sinh(np.clip(values, -100, 100)) * growth
        return np.where(self.bent, unbent, values) * self.units + self.origins


def fit_warp(rows: Rows, bend: bool, one_scale: bool = False) -> Warp:
    """With `one_scale`, all columns are divided by one number, and keep their proportions."""
    d = rows.numbers.shape[1]
    bent, origins, units = np.zeros(d, bool), np.zeros(d), np.ones(d)
    for j, column in enumerate(rows.numbers.T):
        present = ~np.isnan(column)
        low, high = column[present].min(), column[present].max()
        origins[j], units[j] = low / 2 + high / 2, high / 2 - low / 2
        if bend and (choice := _best_bend(column[present], rows.weights[present])):
            bent[j], (origins[j], units[j]) = True, choice
    warp = Warp(bent, origins, units, np.zeros(d), np.ones(d))
    bent_rows = warp(rows)
    means, variances = column_moments(bent_rows)
    ranges = np.fmax.reduce(bent_rows.numbers) - np.fmin.reduce(bent_rows.numbers)
    scales = np.maximum(np.sqrt(variances), ranges / _WIDEST)
    if one_scale and d and not bent.any():
        scales = np.exp(np.log(scales * units).mean()) / units
    return replace(warp, means=means, scales=scales)


def _best_bend(column: np.ndarray, weights: np.ndarray) -> tuple[float, float] | None:
    """The origin and unit that make the column's normal Q-Q plot straightest, if any helps."""
    values, inverse = np.unique(column, return_inverse=True)
    if len(values) < 4:
        return None
    shares = np.bincount(inverse, weights) / weights.sum()
    below = np.cumsum(shares)
    origins = values[np.searchsorted(below, np.subtract(_ORIGIN_QUANTILES, 1e-9))]
    distances = np.abs(values - origins[1])
    spread = np.median(distances[distances > 0]) / 0.6745
    # A unit finer than the measurements would only tear tied values apart.
    units = np.maximum(spread * _UNITS, np.median(np.diff(values)))

    knots = np.unique(np.linspace(0, len(values) - 1, _MOST_KNOTS).round().astype(int))
    ranks = (below - shares / 2)[knots]
    mass = np.diff(np.concatenate([[0], (ranks[1:] + ranks[:-1]) / 2, [1]]))
    if len(knots) == len(values):
        mass = shares
    scores = ndtri(np.clip(ranks, 1e-12, 1 - 1e-12))
    bends = np.arcsinh((values[knots] - origins[:, None, None]) / units[:, None])
    straight = (values[knots] - origins[1]) / distances.max()
    curves = np.vstack([scores, straight, bends.reshape(-1, len(knots))])
    curves -= (curves @ mass)[:, None]
    curves /= np.sqrt(curves**2 @ mass)[:, None]
    straightness, *fits = curves[1:] @ (mass * curves[0])
    # The first of those equal to rounding, so that the column's units cannot tip the choice.
    best = int(np.argmax(np.array(fits) > max(fits) - 1e-6))
    if fits[best] < straightness + _LEAST_GAIN:
        return None
    return origins[best // len(units)], units[best % len(units)]
