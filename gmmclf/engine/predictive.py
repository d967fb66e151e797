"""Mixtures that the kernels score, which is quicker than `log_scores` on many rows."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import log_densities
from gmmclf.scoring.arrays import Array, namespace, normalised
from gmmclf.scoring.components import Components
from gmmclf.scoring.rows import Rows


class Predictive(Components):
    @abstractmethod
    def log_densities(self, rows: Rows, starts: np.ndarray) -> np.ndarray:
        """Return (G, n) log p(row | group), for groups of components that begin at `starts`."""


@dataclass(frozen=True, eq=False)
class GaussianPredictive(Mixture, Predictive):
    @staticmethod
    def of(mixture: Mixture, tail_df: float = np.inf) -> "GaussianPredictive":
        own = mixture.weights, mixture.means, mixture.covariance, mixture.level_shares
        return GaussianPredictive(*own, mixture.table, tail_df)

    def log_densities(self, rows: Rows, starts: np.ndarray) -> np.ndarray:
        return log_densities(self, rows, starts, (self.tail_df,))[0]


def log_density(mixture: Predictive, rows: Rows) -> np.ndarray:
    """Return (n,) log p(row)."""
    return mixture.log_densities(rows, np.array([0, len(mixture.weights)]))[0]


def log_joints(mixture: Predictive, rows: Rows) -> np.ndarray:
    """Return (K, n) log p(row, component)."""
    log_weights = np.log(mixture.weights)[:, None]
    return mixture.log_densities(rows, np.arange(len(mixture.weights) + 1)) + log_weights


def joint_scores(joints: Array) -> tuple[Array, Array]:
    """Return (K, n) responsibilities; and (2, n) log-densities of the mixture and its best part."""
    xp = namespace(joints)
    shares, best = normalised(joints), xp.max(joints, axis=0)
    return shares, xp.stack([best - xp.log(xp.max(shares, axis=0)), best])
