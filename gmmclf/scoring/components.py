"""The kinds of component. Each scores rows, and checks its own arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gmmclf.scoring.arrays import Array, known_shares, may_have, namespace
from gmmclf.scoring.checks import POSITIVE, require, require_numbers, require_shares
from gmmclf.scoring.rows import Rows


class Components(ABC):
    """The K components of one mixture."""

    weights: np.ndarray  # (K,)
    table: np.ndarray  # (K, C) p(class | component); C is 0 for clustering

    @abstractmethod
    def log_scores(self, rows: Rows) -> Array:
        """Return (K, n) log p(row | component), up to a term that is the same for all of them."""

    @abstractmethod
    def scratch_size(self, missing: int) -> int:
        """Count the entries in the largest array that a row with so many missing numbers needs."""

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        count = len(self.weights)
        require_shares("a mixture's weights", self.weights, (count,))
        require_numbers("a class table", self.table, (count, classes), 0, 1 + 1e-6)


@dataclass(frozen=True, eq=False)
class Gaussians(Components):
    """Each is a Gaussian over the numbers, times a categorical for each level column."""

    weights: np.ndarray
    means: np.ndarray  # (K, d)
    covariance: Any  # one of the types in `covariances`
    level_shares: np.ndarray  # (K, L); each column's levels sum to 1
    table: np.ndarray
    tail_df: float = np.inf  # of Student-t tails, which predictions use and EM does not

    @cached_property
    def _level_terms(self) -> np.ndarray:
        return _with_spare_rows(np.log(self.level_shares).T)

    def log_scores(self, rows: Rows) -> Array:
        xp, df, d = namespace(rows.numbers), self.tail_df, self.means.shape[1]
        known, norms = rows.known, log_norms(df, d)
        deviations = rows.squarable - xp.asarray(self.means[:, None])
        if known is None:
            observed, norm = d, float(norms[d])
        else:
            deviations = xp.where(known, deviations, 0.0)
            counts = xp.count_nonzero(known, axis=1)
            observed, norm = xp.astype(counts, xp.float64), xp.take(xp.asarray(norms), counts)
        lengths, log_determinants = self.covariance.distances(deviations, known)
        misfits = lengths if df == np.inf else (df + observed) * xp.log1p(lengths / df)
        return _with_levels(norm - (misfits + log_determinants) / 2, self._level_terms, rows)

    def scratch_size(self, missing: int) -> int:
        return max(self.means.size, self.covariance.scratch_size(missing))

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        count, levels = len(self.weights), level_starts[-1]
        require_numbers("a mixture's means", self.means, (count, d))
        require_numbers("level shares", self.level_shares, (count, levels), POSITIVE, 1 + 1e-6)
        require(self.tail_df > 0, "the tails")
        self.covariance.check(count, d)


@lru_cache(maxsize=64)
def log_norms(tail_df: float, d: int) -> np.ndarray:
    """Return the logarithm of the density's constant in 0 to d dimensions."""
    halves = np.arange(d + 1) / 2
    if tail_df == np.inf:
        return -halves * np.log(2 * np.pi)
    gammas = np.array([math.lgamma(tail_df / 2 + half) for half in halves])
    return gammas - gammas[0] - halves * np.log(tail_df * np.pi)


@dataclass(frozen=True, eq=False)
class Slots:
    """The places at which a binned component has a factor: the knots, and then all the levels."""

    knots: np.ndarray  # ascending within each number column, which has two or more
    starts: np.ndarray  # (columns + 1,) each column's first slot

    @cached_property
    def columns(self) -> np.ndarray:
        """(slots,) the column of each."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def is_knot(self) -> np.ndarray:
        """(slots,) whether it belongs to a number column."""
        return np.arange(self.starts[-1]) < len(self.knots)

    @cached_property
    def is_rise(self) -> np.ndarray:
        """(slots,) whether it is a knot with another before it."""
        return (np.diff(self.columns, prepend=-1) == 0) & self.is_knot

    def check(self, d: int, level_starts: np.ndarray) -> None:
        knots, starts = self.knots, self.starts
        require(starts.dtype == np.intp and starts[0] == 0, "the bins")
        require(np.array_equal(starts[d:], len(knots) + level_starts), "the bins")
        require_numbers("the bins", np.diff(starts[: d + 1]), (d,), low=2)
        require_numbers("the knots", knots, (starts[d],))
        require((knots[1:] > knots[:-1])[self.is_rise[self.is_knot][1:]].all(), "the knots")


class Ramps(NamedTuple):
    """Terms at the slots, as sums of ramps that each lead up to a knot.

    Starts and widths are halved, so that no difference overflows.
    """

    columns: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    rises: np.ndarray  # (knots, width)
    levels: np.ndarray  # (L + 2, width)

    @staticmethod
    def of(bins: Slots, terms: np.ndarray) -> "Ramps":
        count = len(bins.knots)
        is_rise, halves = bins.is_rise[:count], bins.knots / 2
        heights, before = terms[:count], np.roll(halves, 1)
        # The ramp up to a column's first knot has been climbed by every number.
        starts, widths = np.where(is_rise, before, -np.inf), np.where(is_rise, halves - before, 1)
        rises = heights - np.roll(heights, 1, axis=0) * is_rise[:, None]
        return Ramps(bins.columns[:count], starts, widths, rises, _with_spare_rows(terms[count:]))

    def sums(self, rows: Rows) -> Array:
        """Return the (width, n) sums of the terms of each row's known cells."""
        xp = namespace(rows.numbers)
        columns, starts, widths, rises = map(xp.asarray, self[:-1])
        passed = xp.take(rows.numbers / 2, columns, axis=1) - starts
        # A missing number compares as false, and so climbs no ramp.
        climbed = xp.where(passed > 0, xp.minimum(passed / widths, 1.0), 0.0)
        return _with_levels((climbed @ rises).T, self.levels, rows)


@dataclass(frozen=True, eq=False)
class Binned(Components):
    """Each has a free-form density for each column: the column's own histogram times a factor.

    A factor's logarithm is piecewise linear in a number, and free for each level. The histograms
    are the same in all components and cancel. A missing cell leaves its factor out.
    """

    weights: np.ndarray
    table: np.ndarray  # one-hot
    bins: Slots
    log_factors: np.ndarray  # (slots, K)

    @cached_property
    def _ramps(self) -> Ramps:
        return Ramps.of(self.bins, self.log_factors)

    def log_scores(self, rows: Rows) -> Array:
        return self._ramps.sums(rows)

    def scratch_size(self, missing: int) -> int:
        return len(self.bins.knots)

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        self.bins.check(d, level_starts)
        require_numbers("the factors", self.log_factors, (self.bins.starts[-1], len(self.weights)))


@dataclass(frozen=True, eq=False)
class Projected(Components):
    """Each is a diagonal Student-t in a small space, where a row's place is a sum over its cells.

    A cell's part is piecewise linear in a number, free for each level, and zero on average. A
    missing cell adds nothing.
    """

    weights: np.ndarray
    table: np.ndarray  # one-hot
    bins: Slots
    coordinates: np.ndarray  # (slots, axes)
    means: np.ndarray  # (K, axes)
    precisions: np.ndarray  # (K, axes)
    log_heights: np.ndarray  # (K,)
    tail_df: float

    @cached_property
    def _ramps(self) -> Ramps:
        return Ramps.of(self.bins, self.coordinates)

    @cached_property
    def _blank_scores(self) -> np.ndarray:
        """(K, 1) the score of each component's class at the origin, where a blank row lies."""
        lengths = (self.means**2 * self.precisions).sum(axis=1)
        scores = self.log_heights - self._power * np.log(self.tail_df + lengths)
        shares = self.table @ self.table.T * self.weights
        top = np.where(shares > 0, scores, -np.inf).max(axis=1, keepdims=True)
        odds = shares / shares.sum(axis=1, keepdims=True) * np.exp(np.minimum(scores - top, 0))
        return top + np.log(odds.sum(axis=1, keepdims=True))

    @property
    def _power(self) -> float:
        return (self.tail_df + self.means.shape[1]) / 2

    def log_scores(self, rows: Rows) -> Array:
        xp = namespace(rows.numbers)
        deviations = self._ramps.sums(rows) - xp.asarray(self.means[:, :, None])
        lengths = xp.asarray(self.precisions[:, None]) @ (deviations * deviations)
        return self.scores_of(xp.log(self.tail_df + lengths[:, 0, :]), rows)

    def scores_of(self, misfits: Array, rows: Rows) -> Array:
        """Return the scores of rows whose log(df + squared distance) are these (K, n) `misfits`."""
        xp = namespace(misfits)
        scores = xp.asarray(self.log_heights[:, None]) - self._power * misfits
        if not may_have(rows.unknown):
            return scores
        # A blank row is no evidence. This hardly moves rows with a few blanks, as in training.
        blank = 1 - known_shares(rows.unknown)
        return scores - xp.asarray(self._blank_scores) * (blank * blank * blank * blank)

    def scratch_size(self, missing: int) -> int:
        return max(len(self.bins.knots), self.means.size)

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        self.bins.check(d, level_starts)
        shape = len(self.weights), self.means.shape[-1]
        require_numbers("the coordinates", self.coordinates, (self.bins.starts[-1], shape[1]))
        require_numbers("a mixture's means", self.means, shape)
        require_numbers("a mixture's precisions", self.precisions, shape, POSITIVE)
        require_numbers("a mixture's heights", self.log_heights, shape[:1])
        require_numbers("the tails", self.tail_df, low=POSITIVE)


def _with_spare_rows(terms: np.ndarray) -> np.ndarray:
    """Add two rows of zeros, which the negative codes of blanks and unseen levels point to."""
    return np.pad(terms, ((0, 2), (0, 0)))


def _with_levels(scores: Array, terms: np.ndarray, rows: Rows) -> Array:
    """Add the (L + 2, K) terms of the rows' levels to their (K, n) scores."""
    xp, q = namespace(scores), rows.levels.shape[1]
    if not q:
        return scores
    picked = xp.take(xp.asarray(terms), xp.reshape(rows.levels, (-1,)), axis=0)
    return scores + xp.sum(xp.reshape(picked, (-1, q, terms.shape[1])), axis=1).T
