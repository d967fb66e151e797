"""Covariances that are a diagonal plus a few factors.

In units of the noise such a covariance is I + W W' for (d, r) factors W. By Woodbury's identity
its inverse is I - G G', for a G of the same shape.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gmmclf.engine.covariance.base import Covariance
from gmmclf.engine.covariance.full import FullCovariance, factorised
from gmmclf.engine.matrices import diagonals, squared_lengths
from gmmclf.scoring.covariances import LowRank


class Factors(NamedTuple):
    """W or G. B is 1 if the components share their noise, or S."""

    common: np.ndarray  # (B, d, r0)
    own: np.ndarray  # (S, d, r1)

    def at(self, cells: np.ndarray) -> "Factors":
        return Factors(self.common[:, cells], self.own[:, cells])

    def products(self) -> np.ndarray:
        return self.own @ self.own.mT + self.common @ self.common.mT

    def joined(self) -> np.ndarray:
        common = np.broadcast_to(self.common, (len(self.own), *self.common.shape[1:]))
        return np.concatenate([common, self.own], axis=-1)


@dataclass(frozen=True, eq=False)
class LowRankCovariance(LowRank, Covariance):
    """`matrices`, `precisions` and `precision_cholesky` are dense. Scoring needs none."""

    @staticmethod
    def of(noise: np.ndarray, loadings: np.ndarray) -> "LowRankCovariance":
        """Make one with no common factors."""
        common = np.empty((noise.shape[1], 0))
        return LowRankCovariance(noise, common, np.ones(len(loadings)), loadings)

    @property
    def variances(self) -> np.ndarray:
        shared = self.noise + squared_lengths(self.common)
        return self.scales[:, None] * shared + squared_lengths(self.loadings)

    @property
    def matrices(self) -> np.ndarray:  # type: ignore[override]
        return self.marginal(np.arange(self.noise.shape[1]))

    @cached_property
    def precision_cholesky(self) -> np.ndarray:
        return FullCovariance(self.matrices).precision_cholesky

    @cached_property
    def precisions(self) -> np.ndarray:
        units = np.sqrt(self.noise * self.scales[:, None])
        precisions = np.eye(units.shape[1]) - self.inverse()[0].products()
        # Where the factors explain nearly all of a column, the difference may round to nothing.
        diagonals(precisions)[:] = np.maximum(diagonals(precisions), units**2 / self.variances)
        return precisions / units[:, :, None] / units[:, None, :]

    def marginal(self, columns: np.ndarray) -> np.ndarray:
        common, own = self.common[columns], self.loadings[:, columns]
        matrices = own @ own.mT + self.scales[:, None, None] * (common @ common.T)
        diagonals(matrices)[:] += self.scales[:, None] * self.noise[:, columns]
        return matrices

    def of_components(self, kept: np.ndarray) -> Self:
        if len(self.scales) == 1:
            return self
        noise = self.noise[kept] if len(self.noise) > 1 else self.noise
        return replace(self, noise=noise, scales=self.scales[kept], loadings=self.loadings[kept])

    def of_columns(self, kept: np.ndarray) -> "LowRankCovariance":
        """Return the marginal, still in low rank."""
        noise, common, own = self.noise[:, kept], self.common[kept], self.loadings[:, kept]
        return LowRankCovariance(noise, common, self.scales, own)

    def draw(self, component: int, count: int, generator: np.random.Generator) -> np.ndarray:
        s = min(component, len(self.scales) - 1)
        noise, own = self.noise[s % len(self.noise)], self.loadings[s]
        shared = generator.standard_normal((count, len(noise))) * np.sqrt(noise)
        shared += generator.standard_normal((count, self.common.shape[1])) @ self.common.T
        own_part = generator.standard_normal((count, own.shape[1])) @ own.T
        return np.sqrt(self.scales[s]) * shared + own_part

    def factors(self) -> Factors:
        """W, for the covariances over their scales."""
        units = np.sqrt(self.noise)[:, :, None]
        own = self.loadings / (units * np.sqrt(self.scales)[:, None, None])
        return Factors(self.common / units, own)

    def inverse(self) -> tuple[Factors, np.ndarray]:
        """G, and the (S,) log determinants of I + W W'. The common factors are eliminated first."""
        common, own = self.factors()
        common, common_part = _eliminated(common, common)
        own, own_part = _eliminated(own, own - common @ (common.mT @ own))
        return Factors(common, own), common_part + own_part


def _eliminated(factors: np.ndarray, solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given W and P W, find G with (P^-1 + W W')^-1 = P - G G', and the log determinant's gain.

    G's columns are contiguous, so that the G of many components stack without a copy.
    """
    inner, log_determinants = factorised(np.eye(factors.shape[2]) + factors.mT @ solved)
    return (inner @ solved.mT).mT, log_determinants
