"""Mixtures of factor analysers: each component has its own noise variances and its own factors.

Given the noise, the likeliest loadings are leading eigenvectors of the covariance in units of
that noise (Lawley and Maxwell, 1971). So only the noise has to be found by steps.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.matrices import diagonals, leading_eigenpairs

_MOST_FACTORS = 64
_STARTING_STEPS = 12
# As a share of the column's variance. The likelihood may rise all the way to no noise at all.
_LEAST_NOISE = 1e-7
# In one step a noise variance changes by this factor at most.
_MOST_CHANGE = 4.0


class _Analysis(NamedTuple):
    """One covariance's leading eigenvalues and eigenvectors, in units of some noise."""

    covariance: np.ndarray  # (d, d)
    noise: np.ndarray  # (d,)
    values: np.ndarray  # (r,) descending, and at least 1
    vectors: np.ndarray  # (d, r)

    @staticmethod
    def of(covariance: np.ndarray, noise: np.ndarray, rank: int) -> "_Analysis":
        units = np.sqrt(noise)
        values, vectors = leading_eigenpairs(covariance / units / units[:, None], rank)
        return _Analysis(covariance, noise, np.maximum(values, 1), vectors)

    def cut(self, rank: int) -> "_Analysis":
        return self._replace(values=self.values[:rank], vectors=self.vectors[:, :rank])

    @property
    def loadings(self) -> np.ndarray:
        return np.sqrt(self.noise)[:, None] * self.vectors * np.sqrt(self.values - 1)

    @property
    def gains(self) -> np.ndarray:
        """(r,) what each factor takes off a row's deviance."""
        return self.values - 1 - np.log(self.values)

    @property
    def deviance(self) -> float:
        noise_alone = np.log(self.noise) + self.covariance.diagonal() / self.noise
        return float(noise_alone.sum() - self.gains.sum())

    def stepped(self) -> "_Analysis":
        """Move each noise variance to where it alone would be best, if that helps when all do.

        Otherwise they take EM's step, which is sure to help but is slow where the noise is small.
        """
        variances, rank = self.covariance.diagonal(), len(self.values)
        least = np.minimum(_LEAST_NOISE * variances, self.noise)
        safe = variances - (self.loadings**2).sum(axis=1) - self.noise
        bold = safe / np.maximum(1 - self.vectors**2 @ (1 - 1 / self.values), 1e-12) ** 2
        bold = np.clip(self.noise + bold, self.noise / _MOST_CHANGE, self.noise * _MOST_CHANGE)
        for noise in (bold, np.sqrt(bold * self.noise), self.noise + safe):
            moved = _Analysis.of(self.covariance, np.maximum(noise, least), rank)
            if moved.deviance < self.deviance:
                return moved
        return self


class FactorAnalysis(CovarianceModel):
    """All components have one rank. BIC chooses it where EM starts, and EM then keeps it."""

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> Covariance:
        covariances, d = scatter / mass[:, None, None], scatter.shape[1]
        if not d:
            return LowRankCovariance.of(np.empty((len(mass), 0)), np.empty((len(mass), 0, 0)))
        variances = diagonals(covariances)
        variances[:] = np.maximum(variances, 1e-200)
        if isinstance(previous, LowRankCovariance):
            noise = previous.noise
            if len(noise) != len(mass):  # a component was dropped, and the others have hardly moved
                noise = noise[cdist(np.log(variances), np.log(previous.variances)).argmin(axis=1)]
            pairs = zip(covariances, noise, strict=True)
            analyses = [_Analysis.of(*pair, previous.rank) for pair in pairs]
        else:
            analyses = _starts(covariances, mass)
        analyses = [analysis.stepped() for analysis in analyses]
        return LowRankCovariance.of(
            np.array([analysis.noise for analysis in analyses]),
            np.array([analysis.loadings for analysis in analyses]),
        )

    def parameter_count(self, components: int, d: int) -> int:
        """Count the parameters at the highest rank that may be chosen."""
        return components * _free_parameters(d, _highest_rank(d))

    def fitted_parameter_count(self, covariance: Covariance, components: int) -> int:
        assert isinstance(covariance, LowRankCovariance)
        return components * _free_parameters(covariance.noise.shape[1], covariance.rank)


def _starts(covariances: np.ndarray, mass: np.ndarray) -> list[_Analysis]:
    """Choose the rank and the noise in turn, each to lower BIC. Less noise reveals more factors."""
    count, d, _ = covariances.shape
    ranks = range(1, _highest_rank(d) + 1)
    prices = count * np.log(max(mass.sum(), 3)) * np.array([_free_parameters(d, r) for r in ranks])
    noise = diagonals(covariances)
    for _ in range(_STARTING_STEPS):
        analyses = [
            _Analysis.of(*pair, len(ranks)) for pair in zip(covariances, noise, strict=True)
        ]
        gains = np.cumsum(mass @ [analysis.gains for analysis in analyses])
        rank = ranks[np.argmax(gains - prices)]
        analyses = [analysis.cut(rank).stepped() for analysis in analyses]
        before, noise = noise, np.array([analysis.noise for analysis in analyses])
        if np.abs(np.log(noise / before)).max() < 0.05:
            break
    return analyses


def _free_parameters(d: int, rank: int) -> int:
    """Turning the factors among themselves changes nothing, and so takes some away."""
    return min(d + d * rank - rank * (rank - 1) // 2, d * (d + 1) // 2)


def _highest_rank(d: int) -> int:
    """Return Ledermann's bound, past which factors have more parameters than a full covariance."""
    ledermann = int((2 * d + 1 - np.sqrt(8 * d + 1)) / 2 + 1e-9)
    return min(max(ledermann, 1), _MOST_FACTORS, d)


LOW_RANK = FactorAnalysis("low_rank")
