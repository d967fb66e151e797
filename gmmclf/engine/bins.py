"""The knots and levels at which binned and projected mixtures have their terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gmmclf.engine.kernels.terms import Layout, locate
from gmmclf.scoring.checks import require_numbers
from gmmclf.scoring.components import Slots
from gmmclf.scoring.rows import Rows, for_kernels


@dataclass(frozen=True, eq=False)
class Bins(Slots):
    mass: np.ndarray  # (slots,) each slot's share of its column's rows
    shares: np.ndarray  # (columns,) of the evidence about the class, each column taken by itself
    directions: np.ndarray  # (columns,) in which the second class's probability must move, or 0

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

    @property
    def layout(self) -> Layout:
        return Layout(self.starts, self.widths, self.mass, self.shares)

    @cached_property
    def key(self) -> bytes:
        """Bins that agree in this locate cells alike."""
        return self.starts.tobytes() + self.knots.tobytes()

    def check(self, d: int, level_starts: np.ndarray) -> None:
        super().check(d, level_starts)
        require_numbers("the bins", self.mass, (self.starts[-1],), low=0)
        require_numbers(
            "the bins", [self.shares, self.directions], (2, len(self.starts) - 1), -1, 1
        )

    def locate(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        columns = for_kernels(rows.numbers.T)
        return locate(columns, for_kernels(rows.levels, np.intp), self.knots, self.starts)

    def design(self, rows: Rows) -> csr_array:
        """Return the (n, slots) share of each slot's factor in each row's score."""
        slots, fractions = self.locate(rows)
        d, ones = fractions.shape[1], np.ones(rows.levels.shape)
        slots = np.hstack([slots, slots[:, :d] + 1])
        shares = np.hstack([1 - fractions, ones, fractions])
        starts = np.arange(len(rows) + 1) * slots.shape[1]
        shape = len(rows), len(self.mass) + 2
        return csr_array((shares.ravel(), slots.ravel(), starts), shape)[:, :-2]
