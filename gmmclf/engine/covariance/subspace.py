"""Low-rank covariances straight from rows, for tables too wide for scatter matrices.

The leading factors of the pooled covariance, with a diagonal for the rest, are the *base*. Each
component is then a multiple of the base plus factors of its own, which is probabilistic PCA
(Tipping and Bishop, 1999) in the coordinates that the base whitens.
"""

from collections.abc import Sequence

import numpy as np

from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.matrices import leading_eigenpairs


def leading_factors(rows: np.ndarray, rank: int) -> np.ndarray:
    """Return (d, r) loadings L, largest first, for which L L' is nearest to rows' rows."""
    return rows.T @ _leading_scores(rows, rank)[0]


def base_covariance(common: np.ndarray, noise: np.ndarray) -> LowRankCovariance:
    return LowRankCovariance(noise[None], common, np.ones(1), np.empty((1, len(noise), 0)))


def own_factors(
    base: LowRankCovariance, rows: Sequence[np.ndarray], rank: int, denoised: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each rows[k]' rows[k] as (K,) multiples of the base plus L L', for (K, d, r) L.

    Only the noise and the common factors of `base` are read. `denoised` factors keep only what
    exceeds the largest eigenvalue that noise alone would give (Marchenko and Pastur, 1967).
    """
    units = np.sqrt(base.noise[0])
    common, d = base.common / units[:, None], len(units)
    # The inverse square root of I + F F' is I - A A' for these axes A.
    variances, turn = np.linalg.eigh(common.T @ common)
    roots = np.sqrt(1 + np.maximum(variances, 0))
    axes = common @ (turn / np.sqrt(roots * (1 + roots)))
    multiples, loadings = np.zeros(len(rows)), np.zeros((len(rows), d, rank))
    for k, own in enumerate(rows):
        white = own / units
        white -= white @ axes @ axes.T
        scores, leading = _leading_scores(white, rank)
        total = np.vdot(white, white)
        if denoised:
            noise = total / d * (1 + np.sqrt(d / max(len(own), 1))) ** 2
        else:
            noise = max(total - leading.sum(), 0) / max(d - len(leading), 1)
        excess = np.maximum(leading - noise, 0)
        multiples[k] = max(total - excess.sum(), 0) / d
        loadings[k, :, : len(leading)] = own.T @ (scores * np.sqrt(excess / leading))
    used = max(np.count_nonzero(loadings.any(axis=(0, 1))), 1) if denoised else rank
    return multiples, loadings[:, :, :used]


def _leading_scores(rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, r) left singular vectors and squared values, from the smaller Gram matrix."""
    n, d = rows.shape
    if not (rank := min(n, d, rank)):
        return np.empty((n, 0)), np.empty(0)
    values, vectors = leading_eigenpairs(rows @ rows.T if n <= d else rows.T @ rows, rank)
    real = values > 1e-12 * max(values[0], 1e-280)
    values, vectors = values[real], vectors[:, real]
    return vectors if n <= d else rows @ (vectors / np.sqrt(values)), values
