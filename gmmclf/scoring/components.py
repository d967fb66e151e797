"""The kinds of component. Each gives the formula that scores rows, and checks its own arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmmclf.scoring.arrays import Array
from gmmclf.scoring.checks import POSITIVE, require, require_numbers, require_shares
from gmmclf.scoring.covariances import Dense, Diagonal, LowRank
from gmmclf.scoring.formulas import Ellipsoids, Places, Ramps, log_norms, with_spare_rows
from gmmclf.scoring.rows import Rows


class Components(ABC):
    """The K components of one mixture."""

    weights: np.ndarray  # (K,)
    table: np.ndarray  # (K, C) p(class | component); C is 0 for clustering

    @property
    @abstractmethod
    def likeness(self) -> Hashable:
        """Mixtures of one kind that agree in this can share a formula."""

    @staticmethod
    @abstractmethod
    def formula(mixtures: Sequence[Any]) -> Callable[[Rows], Array]:
        """Return a function that gives like mixtures' `log_scores`, one below another."""

    def log_scores(self, rows: Rows) -> Array:
        """Return (K, n) log p(row | component), up to a term that is the same for all of them."""
        return self.formula([self])(rows)

    def log_shares(self, starts: np.ndarray) -> np.ndarray:
        """Return each component's log share of its group, for groups that begin at `starts`."""
        totals = np.add.reduceat(self.weights, starts[:-1])
        return np.log(self.weights / np.repeat(totals, np.diff(starts)))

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

    @property
    def likeness(self) -> Hashable:
        covariance = self.covariance
        if isinstance(covariance, LowRank) or len(covariance.matrices) < len(self.means):
            return self
        return isinstance(covariance, Dense)

    @staticmethod
    def formula(mixtures: Sequence["Gaussians"]) -> Ellipsoids:
        covariance, d = mixtures[0].covariance, mixtures[0].means.shape[1]
        if len(mixtures) > 1:
            kind = Dense if isinstance(covariance, Dense) else Diagonal
            covariance = kind(np.concatenate([it.covariance.matrices for it in mixtures]))
        tail_dfs = np.array([[it.tail_df] for it in mixtures for _ in it.means], float)
        return Ellipsoids(
            np.vstack([it.means for it in mixtures])[:, None],
            covariance,
            np.isfinite(tail_dfs),
            np.where(np.isfinite(tail_dfs), tail_dfs, 1),
            np.array([log_norms(df, d) for [df] in tail_dfs]),
            with_spare_rows(np.log(np.vstack([it.level_shares for it in mixtures])).T),
        )

    def scratch_size(self, missing: int) -> int:
        return max(self.means.size, self.covariance.scratch_size(missing))

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        count, levels = len(self.weights), level_starts[-1]
        require_numbers("a mixture's means", self.means, (count, d))
        require_numbers("level shares", self.level_shares, (count, levels), POSITIVE, 1 + 1e-6)
        require(self.tail_df > 0, "the tails")
        self.covariance.check(count, d)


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

    def ramps(self, terms: np.ndarray) -> Ramps:
        """Return the formula that adds up (slots, width) terms for each row."""
        count = len(self.knots)
        is_rise, halves = self.is_rise[:count], self.knots / 2
        heights, before = terms[:count], np.roll(halves, 1)
        # The ramp up to a column's first knot has been climbed by every number.
        starts, widths = np.where(is_rise, before, -np.inf), np.where(is_rise, halves - before, 1)
        rises = heights - np.roll(heights, 1, axis=0) * is_rise[:, None]
        ramps = self.columns[:count], starts[:, None], widths[:, None], rises.T[None]
        return Ramps(*ramps, with_spare_rows(terms[count:]))

    def check(self, d: int, level_starts: np.ndarray) -> None:
        knots, starts = self.knots, self.starts
        require(starts.dtype == np.intp and starts[0] == 0, "the bins")
        require(np.array_equal(starts[d:], len(knots) + level_starts), "the bins")
        require_numbers("the bins", np.diff(starts[: d + 1]), (d,), low=2)
        require_numbers("the knots", knots, (starts[d],))
        require((knots[1:] > knots[:-1])[self.is_rise[self.is_knot][1:]].all(), "the knots")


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

    @property
    def likeness(self) -> Hashable:
        return self.bins

    @staticmethod
    def formula(mixtures: Sequence["Binned"]) -> Ramps:
        return mixtures[0].bins.ramps(np.hstack([it.log_factors for it in mixtures]))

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

    @property
    def likeness(self) -> Hashable:
        return self.means.shape, self.tail_df

    @staticmethod
    def formula(mixtures: Sequence["Projected"]) -> Places:
        return Places(
            Ramps.stacked([it.bins.ramps(it.coordinates) for it in mixtures]),
            np.array([it.means for it in mixtures])[..., None],
            np.array([it.precisions for it in mixtures])[..., None],
            np.concatenate([it.log_heights for it in mixtures])[:, None],
            np.concatenate([it.blank_scores for it in mixtures]),
            mixtures[0].tail_df,
        )

    @cached_property
    def blank_scores(self) -> np.ndarray:
        """(K, 1) the score of each component's class at the origin, where a blank row lies."""
        lengths = (self.means**2 * self.precisions).sum(axis=1)
        power = (self.tail_df + self.means.shape[1]) / 2
        scores = self.log_heights - power * np.log(self.tail_df + lengths)
        shares = self.table @ self.table.T * self.weights
        top = np.where(shares > 0, scores, -np.inf).max(axis=1, keepdims=True)
        odds = shares / shares.sum(axis=1, keepdims=True) * np.exp(np.minimum(scores - top, 0))
        return top + np.log(odds.sum(axis=1, keepdims=True))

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
