"""Dense covariances: one for each component, or one for all."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.engine.kernels.cholesky import inverse_factors
from gmmclf.engine.matrices import diagonals
from gmmclf.scoring.covariances import SMALLEST_PIVOT, Dense
from gmmclf.scoring.rows import for_kernels

# Past this, LAPACK's blocking repays the cost of calling it for each matrix.
_MOST_KERNEL_COLUMNS = 150


@dataclass(frozen=True, eq=False)
class FullCovariance(Dense, Covariance):
    @cached_property
    def precision_cholesky(self) -> np.ndarray:
        matrices = for_kernels(self.matrices)
        if matrices.shape[1] <= _MOST_KERNEL_COLUMNS:
            return inverse_factors(matrices)
        return np.array([_large_inverse_factor(matrix) for matrix in matrices])

    def marginal(self, columns: np.ndarray) -> np.ndarray:
        return self.matrices[:, columns][:, :, columns]

    def draw(self, component: int, count: int, generator: np.random.Generator) -> np.ndarray:
        factor = self.precision_cholesky[min(component, len(self.matrices) - 1)]
        return generator.standard_normal((len(factor), count)).T @ np.linalg.inv(factor).T


def factorised(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inverse Cholesky factors and log determinants, for any number of leading axes."""
    *leading, size, _ = matrices.shape
    factors = FullCovariance(matrices.reshape(math.prod(leading), size, size)).precision_cholesky
    log_determinants = -2 * np.log(diagonals(factors)).sum(axis=1)
    return factors.reshape(matrices.shape), log_determinants.reshape(leading)


def _large_inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """Factorise by LAPACK, unless the matrix is singular: only the kernel can lift it."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not (factor.diagonal() ** 2 > SMALLEST_PIVOT * matrix.diagonal()).all():
        return inverse_factors(matrix[None])[0]
    return np.ascontiguousarray(lapack.dtrtri(factor, lower=True)[0])


class Full(CovarianceModel):
    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        return FullCovariance(scatter / mass[:, None, None])

    def parameter_count(self, components: int, d: int) -> int:
        return components * d * (d + 1) // 2


class Tied(CovarianceModel):
    tied = True

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        return FullCovariance(scatter.sum(axis=0, keepdims=True) / mass.sum())

    def parameter_count(self, components: int, d: int) -> int:
        return d * (d + 1) // 2

    def shape(self, components: int, d: int) -> tuple[int, ...]:
        return (d, d)

    def compact(self, matrices: np.ndarray) -> np.ndarray:
        return matrices[0]

    def expand(self, matrices: np.ndarray, d: int) -> np.ndarray:
        return matrices[None]


FULL, TIED = Full("full"), Tied("tied")
