"""Mixtures as predictions use them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import log_densities
from gmmclf.engine.rows import Rows


class Predictive(Protocol):
    """A mixture of any kind of component."""

    @property
    def weights(self) -> np.ndarray:
        """(K,)"""

    @property
    def table(self) -> np.ndarray:
        """(K, C) p(class | component)."""

    def log_densities(self, rows: Rows, bounds: np.ndarray) -> np.ndarray:
        """(G, n) log p(row | group), where group g is components bounds[g] to bounds[g + 1]."""


@dataclass(frozen=True, eq=False)
class GaussianPredictive(Mixture):
    """A Gaussian mixture that is scored with Student-t tails, if `tail_df` is finite."""

    tail_df: float = np.inf

    @staticmethod
    def of(mixture: Mixture, tail_df: float = np.inf) -> "GaussianPredictive":
        return GaussianPredictive(**{**vars(mixture), "tail_df": tail_df})

    def log_densities(self, rows: Rows, bounds: np.ndarray) -> np.ndarray:
        return log_densities(self, rows, bounds, (self.tail_df,))[0]


def log_joints(mixture: Predictive, rows: Rows) -> np.ndarray:
    """(K, n) log p(row, component)."""
    bounds = np.arange(len(mixture.weights) + 1)
    return mixture.log_densities(rows, bounds) + np.log(mixture.weights)[:, None]
