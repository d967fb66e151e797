"""The parameters of a mixture of Gaussians and categoricals."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gmmclf.engine.covariance import Covariance, CovarianceModel
from gmmclf.scoring.components import Gaussians


@dataclass(frozen=True, eq=False)
class Mixture(Gaussians):
    covariance: Covariance

    def of_components(self, kept: np.ndarray) -> Self:
        """Return the components at these positions, with their weights as they are."""
        names = "weights", "means", "level_shares", "table"
        arrays = {name: getattr(self, name)[kept] for name in names}
        return replace(self, covariance=self.covariance.of_components(kept), **arrays)

    def parameter_count(
        self, model: CovarianceModel, level_columns: np.ndarray, count: int | None = None
    ) -> int:
        """Count the free parameters without the table; or those of `count` such components."""
        count, d = count or len(self.means), self.means.shape[1]
        is_free = np.diff(level_columns, prepend=-1) == 0  # a column's shares sum to 1
        shares = np.where(self.common_levels(level_columns), 1, count) @ is_free
        covariances = model.fitted_parameter_count(self.covariance, count)
        return count * (1 + d) - 1 + int(shares) + covariances

    def common_levels(self, level_columns: np.ndarray) -> np.ndarray:
        """Mark the (L,) levels of the columns that have the same shares in every component."""
        return np.bincount(level_columns, np.ptp(self.level_shares, axis=0))[level_columns] == 0


def information_criteria(log_likelihood: Any, parameters: Any, n: float) -> dict[str, Any]:
    """BIC and AIC for n rows, of one fit or of an array of fits. Lower is better."""
    deviance = -2 * log_likelihood
    return {"bic": deviance + parameters * np.log(n), "aic": deviance + 2 * parameters}
