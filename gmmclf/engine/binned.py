"""Mixtures whose components have a free-form density for each column.

A component's density is a product over columns. Each column's part is the column's own histogram
times a factor, whose logarithm is piecewise linear in a number and free for each level. The
histograms are the same in all components and cancel in the responsibilities, so only the factors
are scored. A missing cell leaves its factor out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gmmclf.engine.kernels import binned as kernels
from gmmclf.engine.rows import Rows


@dataclass(frozen=True, eq=False)
class Bins:
    """The slots of a binned mixture: each number column's knots, and then all the levels."""

    knots: np.ndarray  # (knots,) ascending within each column, which has two or more
    starts: np.ndarray  # (columns + 1,) each column's first slot
    mass: np.ndarray  # (slots,) each slot's share of its column's rows
    shares: np.ndarray  # (columns,) of the evidence about the class, each column taken by itself
    directions: np.ndarray  # (columns,) in which the second class's probability must move, or 0

    @cached_property
    def columns(self) -> np.ndarray:
        """(slots,)"""
        return np.repeat(np.arange(len(self.shares)), np.diff(self.starts))

    @cached_property
    def is_knot(self) -> np.ndarray:
        """(slots,)"""
        return np.arange(len(self.mass)) < len(self.knots)

    @cached_property
    def is_rise(self) -> np.ndarray:
        """(slots,) whether it is a knot with another before it."""
        return (np.diff(self.columns, prepend=-1) == 0) & self.is_knot

    @cached_property
    def widths(self) -> np.ndarray:
        """(knots,) from the knot before, in the column's standard deviations."""
        columns, mass = self.columns[: len(self.knots)], self.mass[: len(self.knots)]
        gaps = np.diff(self.knots / 2, prepend=0) * self.is_rise[self.is_knot]
        gaps = gaps / np.bincount(columns, gaps)[columns]
        positions = np.cumsum(gaps)
        positions -= np.bincount(columns, mass * positions)[columns]
        # A column that is nearly always one value would otherwise put the rest very far out.
        return gaps / np.maximum(np.sqrt(np.bincount(columns, mass * positions**2)), 0.1)[columns]

    def locate(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return kernels.locate(rows.numbers, rows.levels, self.knots, self.starts)

    def design(self, rows: Rows) -> csr_array:
        """(n, slots) the share of each slot's factor in each row's score."""
        slots, fractions = self.locate(rows)
        d, ones = fractions.shape[1], np.ones(rows.levels.shape)
        slots = np.hstack([slots, slots[:, :d] + 1])
        shares = np.hstack([1 - fractions, ones, fractions])
        starts = np.arange(len(rows) + 1) * slots.shape[1]
        shape = len(rows), len(self.mass) + 2
        return csr_array((shares.ravel(), slots.ravel(), starts), shape)[:, :-2]


@dataclass(frozen=True, eq=False)
class BinnedMixture:
    weights: np.ndarray  # (K,)
    table: np.ndarray  # (K, C) one-hot
    bins: Bins
    log_factors: np.ndarray  # (slots, K)

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self.log_factors, ((0, 2), (0, -len(self.weights) % kernels.BLOCK)))

    def log_densities(self, rows: Rows, bounds: np.ndarray) -> np.ndarray:
        """(G, n) log p(row | group), less a term for each row that is the same in all groups."""
        sums = kernels.add_factors(self._padded, *self.bins.locate(rows))
        scores = np.ascontiguousarray(sums[:, : len(self.weights)].T)
        starts, sizes = bounds[:-1], np.diff(bounds)
        if sizes.max() == 1:
            return scores
        tops = np.maximum.reduceat(scores, starts)
        odds = self.weights[:, None] * np.exp(np.maximum(scores - tops.repeat(sizes, axis=0), -300))
        return tops + np.log(
            np.add.reduceat(odds, starts) / np.add.reduceat(self.weights, starts)[:, None]
        )
