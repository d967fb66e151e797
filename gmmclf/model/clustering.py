"""A fitted mixture without labels, in the user's own units."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.generating import imputed
from gmmclf.engine.mixture import Mixture, normalised
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.engine.rows import Rows


@dataclass(frozen=True, eq=False)
class Clustering:
    mixture: Mixture
    covariance_model: CovarianceModel
    floor: np.ndarray  # (d,)
    seen: float
    history: np.ndarray
    converged: bool
    search_results: dict[str, np.ndarray]

    def log_joint(self, rows: Rows) -> np.ndarray:
        """(K, n)"""
        return log_joints(GaussianPredictive.of(self.mixture), rows)

    def log_density(self, rows: Rows) -> np.ndarray:
        return logsumexp(self.log_joint(rows), axis=0)

    def responsibilities(self, rows: Rows) -> np.ndarray:
        return normalised(self.log_joint(rows)).T

    def impute(self, rows: Rows) -> np.ndarray:
        filled = imputed(self.mixture, rows, lambda r: self.responsibilities(r).T, np.zeros(1, int))
        return np.where(np.isnan(rows.numbers), filled.numbers, rows.numbers)
