"""The components' formulas, on arrays that are prepared once.

On a few rows a call to an array library costs more than its arithmetic. So each formula takes
several like mixtures side by side, and gives the (K, n) scores of all their components.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gmmclf.scoring.arrays import Array, may_have, namespace
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """Gaussians or Student-t's over the numbers, times a categorical for each level column."""

    means: np.ndarray  # (K, 1, d)
    covariance: Any
    has_tails: np.ndarray  # (K, 1)
    tail_dfs: np.ndarray  # (K, 1), finite even where there are no tails
    norms: np.ndarray  # (K, d + 1) as from `log_norms`
    levels: np.ndarray  # (L + 2, K)

    def __call__(self, rows: Rows) -> Array:
        xp, known, d = namespace(rows.numbers), rows.known, self.means.shape[2]
        deviations = rows.squarable - xp.asarray(self.means)
        if known is None:
            observed, norms = d, xp.asarray(self.norms[:, d:])
        else:
            deviations = xp.where(known, deviations, 0.0)
            counts = xp.sum(xp.astype(known, xp.int64), axis=1)
            observed = xp.astype(counts, xp.float64)
            norms = xp.take(xp.asarray(self.norms), counts, axis=1)
        misfits, log_determinants = self.covariance.distances(deviations, known)
        if may_have(self.has_tails):
            dfs = xp.asarray(self.tail_dfs)
            heavy = (dfs + observed) * xp.log1p(misfits / dfs)
            misfits = xp.where(xp.asarray(self.has_tails), heavy, misfits)
        return _with_levels(norms - (misfits + log_determinants) / 2, self.levels, rows)


@lru_cache(maxsize=64)
def log_norms(tail_df: float, d: int) -> np.ndarray:
    """Return the logarithm of the density's constant in 0 to d dimensions."""
    halves = np.arange(d + 1) / 2
    if tail_df == np.inf:
        return -halves * np.log(2 * np.pi)
    gammas = np.array([math.lgamma(tail_df / 2 + half) for half in halves])
    return gammas - gammas[0] - halves * np.log(tail_df * np.pi)


@dataclass(frozen=True, eq=False)
class Ramps:
    """M tables of terms at R knots and at the levels, as sums of ramps that lead up to a knot.

    Starts and widths are halved, so that no difference overflows.
    """

    columns: np.ndarray  # (M R,)
    starts: np.ndarray  # (M R, 1)
    widths: np.ndarray  # (M R, 1)
    rises: np.ndarray  # (M, width, R)
    levels: np.ndarray  # (L + 2, M width)

    @staticmethod
    def stacked(parts: Sequence["Ramps"]) -> "Ramps":
        """Join tables of one width. Those with fewer knots repeat their last, with no rise."""
        count = max(len(part.columns) for part in parts)
        padded = []
        for part in parts:
            at = np.arange(count).clip(max=len(part.columns) - 1)
            rises = part.rises[..., at] * (at == np.arange(count))
            padded.append((part.columns[at], part.starts[at], part.widths[at], rises))
        columns, starts, widths, rises = map(np.concatenate, zip(*padded, strict=True))
        return Ramps(columns, starts, widths, rises, np.hstack([part.levels for part in parts]))

    def __call__(self, rows: Rows) -> Array:
        """Return the (M width, n) sums of the terms of each row's known cells."""
        xp, (tables, width, count) = namespace(rows.numbers), self.rises.shape
        if not count:
            zeros = xp.asarray(np.zeros((tables * width, 0))) @ rows.numbers[:, :0].T
            return _with_levels(zeros, self.levels, rows)
        passed = xp.take(rows.numbers.T / 2, xp.asarray(self.columns), axis=0)
        passed -= xp.asarray(self.starts)
        # A missing number compares as false, and so climbs no ramp.
        climbed = xp.where(passed > 0, xp.minimum(passed / xp.asarray(self.widths), 1.0), 0.0)
        sums = xp.asarray(self.rises) @ xp.reshape(climbed, (tables, count, -1))
        return _with_levels(xp.reshape(sums, (tables * width, -1)), self.levels, rows)


@dataclass(frozen=True, eq=False)
class Places:
    """M mixtures of K diagonal Student-t's, each at the place that its own ramps give a row."""

    ramps: Ramps
    means: np.ndarray  # (M, K, axes, 1)
    precisions: np.ndarray  # (M, K, axes, 1)
    log_heights: np.ndarray  # (M K, 1)
    blank_scores: np.ndarray  # (M K, 1) of each component's class, for a blank row
    tail_df: float

    def __call__(self, rows: Rows) -> Array:
        xp, (mixtures, count, axes, _) = namespace(rows.numbers), self.means.shape
        deviations = xp.reshape(self.ramps(rows), (mixtures, 1, axes, -1)) - xp.asarray(self.means)
        lengths = xp.asarray(self.precisions.mT) @ (deviations * deviations)
        misfits = xp.log(self.tail_df + xp.reshape(lengths, (mixtures * count, -1)))
        scores = xp.asarray(self.log_heights) - (self.tail_df + axes) / 2 * misfits
        if rows.has_unknown:
            scores -= xp.asarray(self.blank_scores) * blankness(rows)
        return scores


def blankness(rows: Rows) -> Array:
    """Return 1 for a blank row, which is no evidence, and next to 0 for one with a few blanks."""
    blank = 1 - rows.known_shares
    return blank * blank * blank * blank


def with_spare_rows(terms: np.ndarray) -> np.ndarray:
    """Add two rows of zeros, which the negative codes of blanks and unseen levels point to."""
    return np.pad(terms, ((0, 2), (0, 0)))


def _with_levels(scores: Array, terms: np.ndarray, rows: Rows) -> Array:
    """Add the (L + 2, K) terms of the rows' levels to their (K, n) scores."""
    xp, q = namespace(rows.numbers), rows.levels.shape[1]
    if not q:
        return scores
    picked = xp.take(xp.asarray(terms), xp.reshape(rows.levels, (-1,)), axis=0)
    return scores + xp.sum(xp.reshape(picked, (-1, q, terms.shape[1])), axis=1).T
