"""Binned and projected mixtures as the kernels score them, and as a stream moves them."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmmclf.engine.bins import Bins
from gmmclf.engine.kernels.arrays import aligned_zeros
from gmmclf.engine.kernels.lanes import BLOCK
from gmmclf.engine.kernels.projected import AXES
from gmmclf.engine.kernels.slotted import score_groups
from gmmclf.engine.predictive import Predictive
from gmmclf.scoring.checks import require
from gmmclf.scoring.components import Binned, Projected
from gmmclf.scoring.formulas import blankness
from gmmclf.scoring.rows import Rows, for_kernels

_TYPICAL_AXIS_INFORMATION = 0.5


class SlottedMixture(Predictive):
    """A mixture that begins by adding up a term for each of a row's cells."""

    bins: Bins

    @property
    @abstractmethod
    def terms(self) -> np.ndarray:
        """(slots, width)"""

    @abstractmethod
    def with_terms(self, terms: np.ndarray) -> Self:
        """Return the mixture with other terms, as near to these as its constraints allow."""

    @property
    @abstractmethod
    def typical_information(self) -> np.ndarray | float:
        """The Fisher information that an ordinary row has about each sum of terms."""

    @abstractmethod
    def scores_at(self, sums: np.ndarray, rows: Rows) -> np.ndarray:
        """Return the (K, n) scores of rows whose terms have these (width, n) sums."""

    @abstractmethod
    def slopes_at(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (width, n) slopes of the sum of the scores times their (K, n) weights."""

    @cached_property
    def _table(self) -> np.ndarray:
        slots, width = self.terms.shape
        table = aligned_zeros(slots + 2, in_blocks(width))
        table[:slots, :width] = self.terms
        return table

    def _group_scores(
        self, rows: Rows, starts: np.ndarray, log_heights: np.ndarray | float, *shapes: Any
    ) -> np.ndarray:
        if self.bins.key not in rows.located:
            rows.located[self.bins.key] = self.bins.locate(rows)
        offsets = log_heights + self.log_shares(starts)
        return score_groups(self._table, *rows.located[self.bins.key], offsets, starts, *shapes)


@dataclass(frozen=True, eq=False)
class BinnedMixture(Binned, SlottedMixture):
    bins: Bins

    @property
    def terms(self) -> np.ndarray:
        return self.log_factors

    def with_terms(self, terms: np.ndarray) -> Self:
        """Put the factors back in order where a column has a direction."""
        starts, sides, factors = self.bins.starts, 2 * self.table[:, -1] - 1, terms.copy()
        for j in np.flatnonzero(self.bins.directions):
            signs = sides * self.bins.directions[j]
            own = factors[starts[j] : starts[j + 1]] * signs
            above, below = np.maximum.accumulate(own), np.minimum.accumulate(own[::-1])[::-1]
            factors[starts[j] : starts[j + 1]] = (above + below) / 2 * signs
        return replace(self, log_factors=factors)

    @property
    def typical_information(self) -> np.ndarray:
        return self.weights * (1 - self.table @ (self.weights @ self.table))

    def log_densities(self, rows: Rows, starts: np.ndarray) -> np.ndarray:
        no_means = np.empty((0, AXES))
        return self._group_scores(rows, starts, 0.0, no_means, no_means, np.inf)

    def scores_at(self, sums: np.ndarray, rows: Rows) -> np.ndarray:
        return sums

    def slopes_at(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights


@dataclass(frozen=True, eq=False)
class ProjectedMixture(Projected, SlottedMixture):
    bins: Bins

    @property
    def terms(self) -> np.ndarray:
        return self.coordinates

    def with_terms(self, terms: np.ndarray) -> Self:
        return replace(self, coordinates=terms)

    @property
    def typical_information(self) -> float:
        return _TYPICAL_AXIS_INFORMATION

    def log_densities(self, rows: Rows, starts: np.ndarray) -> np.ndarray:
        shapes = map(for_kernels, (self.means, self.precisions))
        scores = self._group_scores(rows, starts, self.log_heights, *shapes, float(self.tail_df))
        if rows.has_unknown:
            scores -= self.blank_scores[starts[:-1]] * blankness(rows)
        return scores

    def scores_at(self, sums: np.ndarray, rows: Rows) -> np.ndarray:
        misfits = (self.tail_df + AXES) / 2 * np.log(self._lengths(sums))
        return self.log_heights[:, None] - misfits - self.blank_scores * blankness(rows)

    def slopes_at(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pulls = (self.tail_df + AXES) * weights / self._lengths(sums)
        return (self.precisions * self.means).T @ pulls - sums * (self.precisions.T @ pulls)

    def _lengths(self, places: np.ndarray) -> np.ndarray:
        """Return the degrees of freedom plus the (K, n) squared distances of (axes, n) places."""
        pulls = self.precisions * self.means
        at_origin = self.tail_df + (pulls * self.means).sum(axis=1, keepdims=True)
        return at_origin + self.precisions @ places**2 - 2 * pulls @ places

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        require(self.means.shape[1] == AXES, "a mixture's axes")


def in_blocks(count: int) -> int:
    """Round up to whole blocks, which the kernels' tables are made of."""
    return count + -count % BLOCK
