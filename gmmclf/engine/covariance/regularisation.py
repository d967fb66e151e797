"""Keeping covariance estimates away from singular, in EM, after it and in streams alike."""

from dataclasses import dataclass

import numpy as np

from gmmclf.engine.matrices import diagonals


@dataclass(frozen=True, eq=False)
class CovariancePrior:
    """What is added to scatter matrices, in the units of the rows."""

    floor: np.ndarray  # (d,) added to every row's variance
    # (1, d, d) or (1, d): the covariance of each estimate's pseudo-observations, and their number
    target: np.ndarray | None = None
    pseudo_observations: float = 0.0
    decorrelation: float = 0.0
    stand_ins: float = 0.0  # for each component, as `engine.stand_ins` describes
    least_stand_in_variances: np.ndarray | float = 0.0  # (d,)

    def applied(
        self, scatter: np.ndarray, mass: np.ndarray, tied: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the prior to the scatter and the mass."""
        variances = np.maximum(diagonals(scatter), 0) + mass[:, None] * self.floor
        scatter = scatter.copy()
        diagonals(scatter)[:] = variances
        if self.target is not None:
            count = self.pseudo_observations / (len(mass) if tied else 1)
            scatter, mass = scatter + count * self.target, mass + count
        if self.decorrelation:
            variances = diagonals(scatter).copy()
            scatter *= 1 - self.decorrelation
            diagonals(scatter)[:] = variances
        return scatter, mass


@dataclass(frozen=True)
class Regularisation:
    """Amounts that are relative to the pooled covariance, and so free of units."""

    shrinkage: float = 0.0  # pseudo-observations with the pooled covariance, for each column
    decorrelation: float = 0.0  # the share by which correlations are reduced
    ridge: float = 0.0  # added to every variance, as a share of the mean pooled variance

    def prior(
        self, scatter: np.ndarray, mass: np.ndarray, floor: np.ndarray, tied: bool
    ) -> CovariancePrior:
        pooled = pooled_covariance(scatter, mass)
        d = max(pooled.shape[1], 1)
        floor = floor + self.ridge * diagonals(pooled).sum() / d
        count = self.shrinkage * d
        if tied and count:  # already pooled, so it can only move toward its own diagonal
            return CovariancePrior(floor, decorrelation=count / (count + mass.sum()))
        diagonals(pooled)[:] += floor
        return CovariancePrior(floor, pooled if count else None, count, self.decorrelation)


def pooled_covariance(scatter: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Return the (1, d, d) or (1, d) covariance within components."""
    pooled = scatter.sum(axis=0, keepdims=True) / mass.sum()
    diagonals(pooled)[:] = np.maximum(diagonals(pooled), 0)
    return pooled
