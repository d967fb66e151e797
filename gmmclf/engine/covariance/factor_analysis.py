"""Mixtures of factor analysers: each covariance is some noise variances plus a few factors.

Given the noise, the likeliest loadings are leading eigenvectors of the covariance in units of
that noise (Lawley and Maxwell, 1971). So only the noise has to be found by steps.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gmmclf.engine.covariance.base import Covariance, CovarianceModel
from gmmclf.engine.covariance.full import Tied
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
    def of(
        covariance: np.ndarray, noise: np.ndarray, rank: int, near: np.ndarray | None = None
    ) -> "_Analysis":
        """Find the factors, which may be known to lie `near` some (d, rank) loadings."""
        units = np.sqrt(noise)[:, None]
        if near is None or len(noise) <= 4 * rank + 20:
            values, vectors = leading_eigenpairs(covariance / (units * units.T), rank)
        else:
            # A large matrix only improves on the guess, by one step of Rayleigh and Ritz.
            guess = np.hstack([near, covariance @ (near / units**2)])
            basis = np.linalg.qr(guess / units)[0]
            scaled = basis / units
            values, turn = leading_eigenpairs(scaled.T @ covariance @ scaled, rank)
            vectors = basis @ turn
        return _Analysis(covariance, noise, np.maximum(values, 1), vectors)

    def cut(self, rank: int) -> "_Analysis":
        return self._replace(values=self.values[:rank], vectors=self.vectors[:, :rank])

    def with_noise(self, noise: np.ndarray) -> "_Analysis":
        directions = np.sqrt(self.noise)[:, None] * self.vectors
        return _Analysis.of(self.covariance, noise, len(self.values), directions)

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
        variances = self.covariance.diagonal()
        least = np.minimum(_LEAST_NOISE * variances, self.noise)
        safe = variances - (self.loadings**2).sum(axis=1) - self.noise
        bold = safe / np.maximum(1 - self.vectors**2 @ (1 - 1 / self.values), 1e-12) ** 2
        bold = np.clip(self.noise + bold, self.noise / _MOST_CHANGE, self.noise * _MOST_CHANGE)
        for noise in (bold, np.sqrt(bold * self.noise), self.noise + safe):
            moved = self.with_noise(np.maximum(noise, least))
            if moved.deviance < self.deviance:
                return moved
        return self


class FactorAnalysis(CovarianceModel):
    """All components have one rank. BIC chooses it where EM starts, and EM then keeps it."""

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> LowRankCovariance:
        covariances, d = scatter / mass[:, None, None], scatter.shape[1]
        if not d:
            return LowRankCovariance.of(np.empty((len(mass), 0)), np.empty((len(mass), 0, 0)))
        variances = diagonals(covariances)
        variances[:] = np.maximum(variances, 1e-200)
        if isinstance(previous, LowRankCovariance):
            own = np.arange(len(mass))
            if len(previous.noise) != len(mass):  # some components were dropped
                own = cdist(np.log(variances), np.log(previous.variances)).argmin(axis=1)
            analyses = [
                _Analysis.of(covariance, previous.noise[k], previous.rank, previous.loadings[k])
                for covariance, k in zip(covariances, own, strict=True)
            ]
        else:
            analyses = _starts(covariances, mass, self.highest_rank(d))
        analyses = [analysis.stepped() for analysis in analyses]
        return LowRankCovariance.of(
            np.array([analysis.noise for analysis in analyses]),
            np.array([analysis.loadings for analysis in analyses]),
        )

    def parameter_count(self, components: int, d: int, rank: int | None = None) -> int:
        """Count the parameters at a rank, or at the highest that may be chosen."""
        return components * _free_parameters(d, rank or self.highest_rank(d))

    def fitted_parameter_count(self, covariance: Covariance, components: int) -> int:
        assert isinstance(covariance, LowRankCovariance)
        return self.parameter_count(components, covariance.noise.shape[1], covariance.rank)

    def highest_rank(self, d: int) -> int:
        """Return Ledermann's bound, past which a full covariance has fewer parameters."""
        ledermann = int((2 * d + 1 - np.sqrt(8 * d + 1)) / 2 + 1e-9)
        return min(max(ledermann, 1), _MOST_FACTORS, d)


class TiedFactorAnalysis(FactorAnalysis, Tied):
    """All components have the same noise and factors, so a further one costs only its mean."""

    def constrain(
        self, scatter: np.ndarray, mass: np.ndarray, previous: Covariance | None = None
    ) -> LowRankCovariance:
        return super().constrain(scatter.sum(0, keepdims=True), mass.sum(keepdims=True), previous)

    def parameter_count(self, components: int, d: int, rank: int | None = None) -> int:
        return super().parameter_count(1, d, rank)

    def highest_rank(self, d: int) -> int:
        """Leave higher ranks to "tied", which is then nearly as good and settles far sooner."""
        return min(super().highest_rank(d), -(-d // 3))


def _starts(covariances: np.ndarray, mass: np.ndarray, most: int) -> list[_Analysis]:
    """Choose the rank and the noise in turn, each to lower BIC. Less noise reveals more factors."""
    count, d, _ = covariances.shape
    ranks = range(1, most + 1)
    prices = count * np.log(max(mass.sum(), 3)) * np.array([_free_parameters(d, r) for r in ranks])
    uncut = [_Analysis.of(covariance, covariance.diagonal(), most) for covariance in covariances]
    for _ in range(_STARTING_STEPS):
        gains = np.cumsum(mass @ [analysis.gains for analysis in uncut])
        rank = ranks[np.argmax(gains - prices)]
        analyses = [analysis.cut(rank).stepped() for analysis in uncut]
        pairs = list(zip(uncut, (analysis.noise for analysis in analyses), strict=True))
        if np.abs(np.log([noise / old.noise for old, noise in pairs])).max() < 0.05:
            break
        uncut = [old.with_noise(noise) for old, noise in pairs]
    return analyses


def _free_parameters(d: int, rank: int) -> int:
    """Turning the factors among themselves changes nothing, and so takes some away."""
    return min(d + d * rank - rank * (rank - 1) // 2, d * (d + 1) // 2)


LOW_RANK, TIED_LOW_RANK = FactorAnalysis("low_rank"), TiedFactorAnalysis("tied_low_rank")
