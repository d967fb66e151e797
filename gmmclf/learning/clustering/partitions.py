"""Starts that really differ, as (K, n) shares of the rows.

k-means on standardised columns finds much the same clusters from any seed, and they are slices of
the longest axis, which in measurements of living things is only their size. So the rows are also
looked at with that axis shortened, and by splitting an earlier fit.
"""

import numpy as np

from gmmclf.engine.starts import SEED_TRIALS, choose_seeds, filled
from gmmclf.learning.clustering.sample import Sample
from gmmclf.scoring.rows import Rows, column_moments

_LLOYD_STEPS = 6
# Starts see only the commonest levels, and only the longest axes of a wide table.
_MOST_LEVELS = 100
_MOST_AXES = 50


class Views:
    """The rows as points in several geometries, all centred."""

    def __init__(self, sample: Sample) -> None:
        rows = sample.rows
        self._weights = weights = rows.weights / sample.weight
        centred = filled(rows).numbers - column_moments(rows)[0]
        common = np.argsort(-sample.level_mass, kind="stable")[:_MOST_LEVELS]
        flags = rows.levels[:, sample.level_columns[common]] == common
        points = np.hstack([centred / sample.scales, flags - weights @ flags])
        variances, axes = np.linalg.eigh(points.T * weights @ points)
        used = np.flatnonzero(variances > 1e-9 * variances[-1])[-_MOST_AXES:]
        self.standard = points @ axes[:, used]
        self.half_sphered = self.standard / variances[used] ** 0.25
        self.sphered = self.standard / variances[used] ** 0.5

    def k_means(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        views = (self.standard, self.half_sphered, self.sphered)
        return [k_means(view, self._weights, count, generator) for view in views]

    def splits(
        self, shares: np.ndarray, most: int, generator: np.random.Generator
    ) -> list[np.ndarray]:
        """Cut each of the first `most` components in two, most likely across its widest way."""
        points, weighted = self.sphered, shares[:most] * self._weights
        centres = weighted @ points / weighted.sum(axis=1, keepdims=True)
        centred = points - centres[:, None]
        # A random sum of its rows leans along a component's widest way, whatever the axes' signs.
        directions = (generator.standard_normal(weighted.shape) * weighted)[:, None] @ centred
        sides = (centred @ directions.swapaxes(1, 2))[:, :, 0]
        splits = [np.vstack([shares, shares[k] * (side > 0)]) for k, side in enumerate(sides)]
        for k, split in enumerate(splits):
            split[k] -= split[-1]
        return splits


def k_means(
    points: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Share out centred points by a few of Lloyd's steps."""
    draws = generator.random((count, SEED_TRIALS))
    centres = choose_seeds(Rows.of(points, weights=weights), draws).numbers
    for _ in range(_LLOYD_STEPS):
        nearest = ((centres**2).sum(axis=1) / 2 - points @ centres.T).argmin(axis=1)
        shares = _as_shares(nearest, count)
        weighted = shares[: len(centres)] * weights
        centres = weighted @ points / (weighted.sum(axis=1, keepdims=True) + 1e-300)
    return shares


def removals(shares: np.ndarray, most: int) -> list[np.ndarray]:
    """Give the rows of each of the first `most` components, in turn, to the others."""
    rest = (np.delete(shares, k, axis=0) for k in range(min(most, len(shares))))
    return [own / own.sum(axis=0) for own in rest]


def _as_shares(labels: np.ndarray, count: int) -> np.ndarray:
    return (labels == np.arange(count)[:, None]).astype(float)
