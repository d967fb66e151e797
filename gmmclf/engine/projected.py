"""Projected mixtures as the kernels score them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.engine.binned import Bins, pooled
from gmmclf.engine.kernels.binned import add_factors
from gmmclf.engine.kernels.projected import AXES, misfits
from gmmclf.engine.predictive import Predictive
from gmmclf.scoring.checks import require
from gmmclf.scoring.components import Projected
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class ProjectedMixture(Projected, Predictive):
    bins: Bins

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self.coordinates, ((0, 2), (0, 0)))

    def log_densities(self, rows: Rows, starts: np.ndarray) -> np.ndarray:
        places = add_factors(self._padded, *self.bins.locate(rows))
        return pooled(self.scores_at(places.T, rows), self.weights, starts)

    def scores_at(self, places: np.ndarray, rows: Rows) -> np.ndarray:
        """Return the (K, n) scores of rows at these (axes, n) places."""
        places = np.ascontiguousarray(places.T)
        return self.scores_of(misfits(places, self.means, self.precisions, self.tail_df), rows)

    def slopes_at(self, places: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (axes, n) slopes of the sum of the scores times their (K, n) weights."""
        logs = misfits(np.ascontiguousarray(places.T), self.means, self.precisions, self.tail_df)
        pulls = (self.tail_df + AXES) * weights * np.exp(-logs)
        return (self.precisions * self.means).T @ pulls - places * (self.precisions.T @ pulls)

    def check(self, d: int, level_starts: np.ndarray, classes: int) -> None:
        super().check(d, level_starts, classes)
        require(self.means.shape[1] == AXES, "a mixture's axes")
