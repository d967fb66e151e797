"""Covariances without correlations: a variance for each column, or one for all columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.scoring.covariances import Diagonal


@dataclass(frozen=True, eq=False)
class DiagonalCovariance(Diagonal, Covariance):
    @cached_property
    def precisions(self) -> np.ndarray:
        return self.precision_cholesky**2

    def marginal(self, columns: np.ndarray) -> np.ndarray:
        return self.matrices[:, columns, None] * np.eye(len(columns))

    def draw(self, component: int, count: int, generator: np.random.Generator) -> np.ndarray:
        variances = self.matrices[min(component, len(self.matrices) - 1)]
        return generator.standard_normal((count, len(variances))) * np.sqrt(variances)


class Uncorrelated(CovarianceModel):
    diagonal = True

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        return DiagonalCovariance(scatter / mass[:, None])

    def parameter_count(self, components: int, d: int) -> int:
        return components * d


class Spherical(CovarianceModel):
    diagonal = True

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        d = scatter.shape[1]
        return DiagonalCovariance(self.expand(scatter.sum(axis=1) / max(d, 1) / mass, d))

    def parameter_count(self, components: int, d: int) -> int:
        return components

    def shape(self, components: int, d: int) -> tuple[int, ...]:
        return (components,)

    def compact(self, matrices: np.ndarray) -> np.ndarray:
        return matrices[:, 0]

    def expand(self, matrices: np.ndarray, d: int) -> np.ndarray:
        return np.repeat(matrices[:, None], d, axis=1)


DIAG, SPHERICAL = Uncorrelated("diag"), Spherical("spherical")
