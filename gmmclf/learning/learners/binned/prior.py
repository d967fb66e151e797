"""The normal prior on a binned mixture's parameters, with a variance for each column.

Learning those variances shrinks a useless column to nothing, and pools a column's rare levels as
far as its common ones show that levels are alike.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from gmmclf.engine.bins import Bins

# The variance of a level or of a number's slope, as a share of its column's. A number's rises have
# 1 in all.
_PLAIN_SHARE = 0.2
# Each column's variance is drawn toward this share of the mean, by one parameter's worth.
_TYPICAL_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class ColumnPrior:
    bins: Bins
    hides_cells: bool = False  # in training, and then the bins are from `with_blank_slots`

    @cached_property
    def units(self) -> np.ndarray:
        """(slots,) each parameter's variance, if its column's is 1."""
        bins = self.bins
        ranks = (bins.mass + np.roll(bins.mass, 1)) * bins.is_rise
        rises = sum(
            part / np.maximum(self.by_column(part), 1e-300)[bins.columns]
            for part in (ranks, bins.is_rise)
        )
        return np.where(bins.is_rise, rises / 2, _PLAIN_SHARE)

    @cached_property
    def leverages(self) -> np.ndarray:
        """(slots,) the variance, over rows, of what a parameter of 1 adds to a score."""
        bins = self.bins
        before = np.cumsum(bins.mass) - bins.mass
        shares = np.where(bins.is_knot, before - before[bins.starts[bins.columns]], bins.mass)
        return np.where(bins.is_knot & ~bins.is_rise, 1, np.maximum(shares * (1 - shares), 0))

    @cached_property
    def _spectrum(self) -> np.ndarray:
        """(slots,) the eigenvalues of each column's information for one row, over its prior's."""
        bins, spectrum = self.bins, self.leverages * self.units
        for first, end in pairwise(bins.starts[bins.starts <= len(bins.knots)]):
            mass, design = bins.mass[first:end], np.tri(end - first)
            design[:, 0] = np.cumsum(bins.widths[first:end])
            design = (design - mass @ design) * np.sqrt(self.units[first:end])
            spectrum[first:end] = np.linalg.eigvalsh(design.T * mass @ design).clip(0)
        return spectrum

    def by_slot(self, variances: np.ndarray) -> np.ndarray:
        """Return each parameter's variance, given its column's."""
        return variances[self.bins.columns] * self.units

    def by_column(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.bins.columns, values)

    def likeliest(
        self, variances: np.ndarray, squares: np.ndarray, information: float, weight: float
    ) -> np.ndarray:
        """Step toward the variances with the most evidence (MacKay, 1992).

        `squares` are the squared parameters over their `units`. `information` is the rows' Fisher
        information about a score, and `weight` that of the pull toward the other columns.
        """
        signal = self._spectrum * variances[self.bins.columns] * information
        determined, sizes = self.by_column(signal / (1 + signal)), self.by_column(squares)
        typical = _TYPICAL_SHARE * sizes.sum() / (determined.sum() + 1e-9)
        return np.clip((sizes + weight * typical) / (determined + weight), 1e-5, 1e3)
