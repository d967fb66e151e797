"""A rough mixture that errors cannot bend, from which a search learns what to guard against.

Its components lie along the columns, and any cell may instead come from a background that is even
over orders of magnitude. A cell that the background explains better is a stray.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.folds import merge_copies
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.engine.starts import filled
from gmmclf.learning.clustering.partitions import k_means
from gmmclf.learning.clustering.sample import FEWEST_ROWS, WORKING_ROWS, resolutions
from gmmclf.learning.clustering.spikes import FEWEST_VALUES, spike_variances
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.rows import FARTHEST, Rows, column_moments

# In nats, what a cell pays to be taken for an error. That pays from about 7 standard deviations,
# which is where a search would begin to spend a component on it.
CHARGE = 20.0
# Up to this share of a column's cells may be errors, at each end.
DISTRUSTED = 0.1
# A normal curve's standard deviation is 4 times the span of its densest tenth. One that is this
# many times that span says nothing of how finely the column's values differ.
_MOST_SPANS = 100
_MOST_COMPONENTS, _ROWS_EACH, _STEPS = 12, 20, 10


@dataclass(frozen=True, eq=False)
class Sketch:
    weights: np.ndarray  # (K,) in rows
    means: np.ndarray  # (K, d)
    variances: np.ndarray  # (K, d)
    centres: np.ndarray  # (d,) the columns' means, with their ends drawn in
    scales: np.ndarray  # (d,) their standard deviations, likewise
    fine_scales: np.ndarray  # (d,) the same, unless a far group or a common code has swollen them
    spikes: np.ndarray  # (d,) the part of the variances that spreads out a spike
    codes: Bounds  # whose limits are where codes for "unknown" begin

    @staticmethod
    def of(rows: Rows, seed: int, steps: int = _STEPS) -> "Sketch":
        """Fit a sketch to some of these rows, whose weights count cases, by steps from k-means."""
        rows = at_most(merge_copies(rows)[0], WORKING_ROWS)
        numbers, weights = rows.squarable, rows.weights
        inner = Rows.of(
            np.column_stack([_drawn_in(it, weights) for it in numbers.T]), None, weights
        )
        centres, variances = column_moments(inner)
        least = resolutions(inner)
        scales = np.sqrt(variances + least)
        count = int(np.clip(weights.sum() // _ROWS_EACH, 1, min(_MOST_COMPONENTS, len(rows))))
        points = (filled(inner).numbers - centres) / scales
        spikes = spike_variances(numbers, points)
        shares = k_means(points, weights / weights.sum(), count, np.random.default_rng(seed))
        spans = np.array([_densest_span(column) for column in numbers.T])
        fine_scales, no_codes = np.minimum(scales, _MOST_SPANS * spans), Bounds.none(len(spans))

        def fitted(numbers: np.ndarray, shares: np.ndarray) -> Sketch:
            moments = _moments(numbers, shares * weights, centres, least + spikes)
            return Sketch(*moments, centres, scales, fine_scales, spikes, no_codes)

        sketch = fitted(inner.numbers, shares)
        for _ in range(steps):
            costs = sketch._row_costs(numbers)
            strays = sketch._strays(numbers, costs.argmin(axis=0))
            sketch = fitted(np.where(strays, np.nan, numbers), normalised(-costs))
        return sketch

    def with_group(self, group: Rows) -> "Sketch":
        """Add a component for these rows. It is no tighter than the tightest of the others."""
        means, variances = column_moments(replace(group, numbers=group.squarable))
        variances = np.maximum(variances, self.variances.min(axis=0))
        return replace(
            self,
            weights=np.append(self.weights, group.weights.sum()),
            means=np.vstack([self.means, means]),
            variances=np.vstack([self.variances, variances]),
        )

    def strays(self, rows: Rows) -> np.ndarray:
        """Mark codes, and cells that the background explains better than their component does."""
        is_code, rows = self.codes.strays(rows), self.codes(rows)
        # A row is sound if its likeliest component as it stands explains every cell.
        marks = self._strays(rows.squarable, self.guess(rows))
        at = np.flatnonzero(marks.any(axis=1))
        marks[at] = self._strays(rows[at].squarable, self.nearest(rows[at]))
        return marks | is_code

    def bounds(self) -> Bounds:
        """Return bounds that take a cell as unknown where it is a stray in every component."""
        # (2, steps, 1) standard deviations, down and up. Even the heaviest tail ends before these.
        scores = np.outer([-1, 1], np.geomspace(1, 1e12, 1000))[:, :, None]
        ends = []
        for k, (means, variances) in enumerate(zip(self.means, self.variances, strict=True)):
            cells = means + scores * np.sqrt(variances)
            sound = (~self._strays(cells, k)).cumprod(axis=1).sum(axis=1, keepdims=True)
            ends.append(np.take_along_axis(cells, np.maximum(sound - 1, 0), axis=1)[:, 0])
        limits = np.array([np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))])
        return replace(self.codes, limits=limits.clip(*self.codes.limits))

    def nearest(self, rows: Rows) -> np.ndarray:
        """Return each row's likeliest component."""
        return self._row_costs(rows.squarable).argmin(axis=0)

    def guess(self, rows: Rows) -> np.ndarray:
        """Return each row's likeliest component, if the tails were normal and no cell an error."""
        covariance, nothing = as_covariance(self.variances), np.empty((len(self.weights), 0))
        mixture = Mixture(self.weights, self.means, covariance, nothing, nothing)
        return log_joints(GaussianPredictive.of(mixture), Rows.of(rows.numbers)).argmax(axis=0)

    def costs(self, numbers: np.ndarray, components: np.ndarray | int) -> np.ndarray:
        """Return each cell's negative log-density in one component, or in one for each row.

        The tails are Student's, since components of few rows know little of their own spread.
        """
        variances, rows = self.variances[components], self.weights.mean()
        scores = np.clip((numbers - self.means[components]) / variances**0.5, -FARTHEST, FARTHEST)
        return ((rows + 1) * np.log1p(scores**2 / rows) + np.log(2 * np.pi * variances)) / 2

    def background_costs(self, numbers: np.ndarray) -> np.ndarray:
        """Return each cell's negative log-density in a background that just reaches it."""
        magnitudes = np.log(self.scales + np.abs(numbers - self.centres))
        return magnitudes + np.log(2 * (1 + magnitudes - np.log(self.scales)))

    def _strays(self, numbers: np.ndarray, components: np.ndarray | int) -> np.ndarray:
        return self.costs(numbers, components) > self.background_costs(numbers) + CHARGE

    def _row_costs(self, numbers: np.ndarray) -> np.ndarray:
        """Return (K, n) negative log-densities, with each cell explained in the cheaper way."""
        as_errors = np.nan_to_num(self.background_costs(numbers) + CHARGE)
        components = range(len(self.weights))
        costs = [np.fmin(self.costs(numbers, k), as_errors).sum(axis=1) for k in components]
        return np.array(costs) - np.log(self.weights)[:, None]


def at_most(rows: Rows, size: int) -> Rows:
    """Keep evenly spaced rows, each with the weight of those that it stands for."""
    stride = max(-(-len(rows) // size), 1)
    return Rows.of(rows.numbers[::stride], rows.levels[::stride], rows.weights[::stride] * stride)


def value_weights(column: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's distinct values in order, and the weight of each."""
    present = ~np.isnan(column)
    values, index = np.unique(column[present], return_inverse=True)
    return values, np.bincount(index, weights[present])


def _drawn_in(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Move the distrusted cells at a column's ends in to the next value."""
    values, mass = value_weights(column, weights)
    if not len(values):
        return column
    # One value may be nearly all of the column, so the share is taken of the others.
    distrusted = min(
        np.ceil(DISTRUSTED * (mass.sum() - mass.max())), (mass.sum() - FEWEST_ROWS) / 2
    )
    low = (np.cumsum(mass) > distrusted).argmax()
    high = -1 - (np.cumsum(mass[::-1]) > distrusted).argmax()
    return np.clip(column, values[low], values[high])


def _densest_span(column: np.ndarray) -> float:
    """Return the least span of more distinct values than errors or rounding would account for."""
    values = np.unique(column[~np.isnan(column)])
    count = max(int(DISTRUSTED * len(values)), FEWEST_VALUES)
    return np.min(values[count:] - values[:-count], initial=np.inf)


def _moments(
    numbers: np.ndarray, mass: np.ndarray, centres: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weights, means and variances of the components that have (K, n) `mass` enough.

    Each has a few more rows with the pooled variance, so that none can shrink onto tied values.
    """
    weights = mass.sum(axis=1)
    mass = mass[weights >= min(FEWEST_ROWS, weights.max())]
    present, deviations = ~np.isnan(numbers), np.nan_to_num(numbers - centres)
    counts = mass @ present + 1e-9
    means = mass @ deviations / counts
    pairs = zip(mass, means, strict=True)
    scatter = np.array([own @ ((deviations - mean) * present) ** 2 for own, mean in pairs])
    pooled = scatter.sum(axis=0) / counts.sum(axis=0)
    variances = (scatter + FEWEST_ROWS * pooled) / (counts + FEWEST_ROWS)
    return mass.sum(axis=1), centres + means, variances + least
