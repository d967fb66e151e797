"""Distances under a mixture's S covariances. S is K, or 1 if the K components share one.

`distances` takes (K, n, d) deviations from the means, which are zero in the cells that are not
`known`. That mask is (n, d), or None if every cell is known. It returns the (K, n) squared
Mahalanobis lengths of the known cells, and their log determinants, which broadcast to that shape.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gmmclf.scoring.arrays import Array, namespace, solved
from gmmclf.scoring.checks import POSITIVE, require, require_numbers

# A pivot below this share of its variance is rounding noise.
SMALLEST_PIVOT = 1e-13


@dataclass(frozen=True, eq=False)
class Diagonal:
    matrices: np.ndarray  # (S, d) variances

    @cached_property
    def precision_cholesky(self) -> np.ndarray:
        return np.maximum(self.matrices, 1e-200) ** -0.5

    @cached_property
    def _log_variances(self) -> tuple[np.ndarray, np.ndarray]:
        logs = -2 * np.log(self.precision_cholesky)
        return logs, logs.sum(axis=1, keepdims=True)

    def distances(self, deviations: Array, known: Array | None) -> tuple[Array, Array]:
        xp, (logs, totals) = namespace(deviations), self._log_variances
        white = deviations * xp.asarray(self.precision_cholesky[:, None])
        if known is None:
            return xp.vecdot(white, white), xp.asarray(totals)
        return xp.vecdot(white, white), xp.asarray(logs) @ xp.astype(known, xp.float64).T

    def scratch_size(self, missing: int) -> int:
        """Count the entries, besides the deviations, that a row with so many gaps needs."""
        return 0

    def check(self, count: int, d: int) -> None:
        require(len(self.matrices) in (1, count), "the count of covariances")
        require_numbers("a variance", self.matrices, (len(self.matrices), d), low=0)


@dataclass(frozen=True, eq=False)
class Dense:
    matrices: np.ndarray  # (S, d, d)

    @cached_property
    def precision_cholesky(self) -> np.ndarray:
        """Lower triangles W with W C W' = I. A column that the earlier ones determine is lifted."""
        lower = np.zeros_like(self.matrices)
        for j in range(lower.shape[1]):
            column = self.matrices[:, j:, j] - (lower[:, j:, :j] @ lower[:, j, :j, None])[..., 0]
            least = np.maximum(SMALLEST_PIVOT * self.matrices[:, j, j], 1e-200)
            lower[:, j, j] = np.sqrt(np.maximum(column[:, 0], least))
            lower[:, j + 1 :, j] = (
                column[:, 1:] * ((column[:, 0] > least) / lower[:, j, j])[:, None]
            )
        # With rows of unit length, the pivots of the inversion do not follow the columns' units.
        units = np.linalg.norm(lower, axis=2)
        return np.tril(np.linalg.inv(lower / units[:, :, None])) / units[:, None, :]

    @cached_property
    def precisions(self) -> np.ndarray:
        return self.precision_cholesky.mT @ self.precision_cholesky

    @cached_property
    def _log_determinants(self) -> np.ndarray:
        return -2 * np.log(self.precision_cholesky.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)

    def distances(self, deviations: Array, known: Array | None) -> tuple[Array, Array]:
        xp = namespace(deviations)
        log_determinants = xp.asarray(self._log_determinants)
        if known is not None:
            gaps = xp.astype(~known, xp.float64)
            deviations, gained = xp.sized_for(gaps, partial(self._filled, deviations, gaps))
            log_determinants = log_determinants + gained
        white = deviations @ xp.asarray(self.precision_cholesky.mT)
        return xp.vecdot(white, white), log_determinants

    def _filled(self, deviations: Array, gaps: Array, most: int) -> tuple[Array, Array]:
        """Fill the gaps with conditional means, which leave the known cells' distance as it is.

        Also return the log determinants of the gaps' blocks of the precision.
        """
        xp = namespace(deviations)
        if not most:
            return deviations, xp.asarray(np.zeros((1, 1)))
        # (n, most, d) picks a row's first gap, its second and so on, and nothing past its last.
        ranks = xp.cumulative_sum(gaps, axis=1) * gaps
        picks = xp.astype(
            ranks[:, None, :] == xp.asarray(np.arange(1.0, most + 1)[:, None]), gaps.dtype
        )
        picked = picks @ xp.asarray(self.precisions[:, None])
        # The identity stands in for the gaps that a row does not have. Its ones cancel first, or
        # they would swallow the tiny precision of a column in large units.
        blocks = picked @ picks.mT + (xp.asarray(np.eye(most)) - picks @ picks.mT)
        moves, log_determinants = solved(blocks, (picked @ deviations[..., None])[..., 0])
        return deviations - (moves[..., None, :] @ picks)[..., 0, :], log_determinants

    def scratch_size(self, missing: int) -> int:
        return self.matrices[:, :missing].size

    def check(self, count: int, d: int) -> None:
        require_numbers("a covariance", self.matrices, (len(self.matrices), d, d))
        variances = self.matrices.diagonal(0, 1, 2)
        Diagonal(variances).check(count, d)
        units = np.sqrt(np.maximum(variances, 1e-300))
        correlations = self.matrices / units[:, :, None] / units[:, None, :]
        require(np.linalg.eigvalsh(correlations).min(initial=0) > -1e-6, "a covariance")


@dataclass(frozen=True, eq=False)
class LowRank:
    """Covariance s is scales[s] * (diag(noise[s]) + F F') + L[s] L[s]'.

    In units of the noise it is I + W W'. A row's squared length is then the least, over factor
    scores z, of |z|^2 plus what W z leaves of the known cells.
    """

    noise: np.ndarray  # (S, d), or (1, d) for all; positive
    common: np.ndarray  # (d, r0), which is F
    scales: np.ndarray  # (S,)
    loadings: np.ndarray  # (S, d, r1), which is L

    @property
    def rank(self) -> int:
        return self.common.shape[1] + self.loadings.shape[2]

    @cached_property
    def _prepared(self) -> tuple[Diagonal, np.ndarray, Dense]:
        """The noise, W, and I + W' W."""
        noise = Diagonal(self.noise * self.scales[:, None])
        common = np.sqrt(self.scales)[:, None, None] * self.common
        factors = np.concatenate([common, self.loadings], 2) * noise.precision_cholesky[:, :, None]
        return noise, factors, Dense(np.eye(self.rank) + factors.mT @ factors)

    def distances(self, deviations: Array, known: Array | None) -> tuple[Array, Array]:
        xp, (noise, own_factors, inner) = namespace(deviations), self._prepared
        units, factors = xp.asarray(noise.precision_cholesky[:, None]), xp.asarray(own_factors)
        pulls = (deviations * units) @ factors
        if known is None:
            scores = pulls @ xp.asarray(inner.precisions)
            gained, left = (
                xp.asarray(inner._log_determinants),
                deviations - scores @ factors.mT / units,
            )
        else:
            present = xp.astype(known, xp.float64)
            seen = factors[:, None, ...] * present[..., None]
            scores, gained = solved(xp.asarray(np.eye(self.rank)) + seen.mT @ seen, pulls)
            left = deviations - scores @ factors.mT / units * present
        lengths, log_determinants = noise.distances(left, known)
        return lengths + xp.vecdot(scores, scores), log_determinants + gained

    def scratch_size(self, missing: int) -> int:
        return self._prepared[1].size if missing else 0

    def check(self, count: int, d: int) -> None:
        size, noises = len(self.scales), len(self.noise)
        require(size in (1, count) and noises in (1, size), "the count of covariances")
        require_numbers("a covariance's noise", self.noise, (noises, d), low=POSITIVE)
        require_numbers("a covariance's scale", self.scales, (size,), low=POSITIVE)
        for loadings, shape in ((self.common, (d,)), (self.loadings, (size, d))):
            require_numbers(
                "a covariance's loadings", loadings, (*shape, min(loadings.shape[-1], d))
            )
