"""Inverse Cholesky factors of many small matrices, without the interpreter's lock."""

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.lanes import maximum
from gmmclf.scoring.covariances import SMALLEST_PIVOT


@compiled
def inverse_factors(covariances: np.ndarray) -> np.ndarray:
    """Find (S, d, d) lower triangles W with W C W' = I, lifting a singular C till it factorises.

    Elimination on [C | I] leaves the inverse factor on the right. A column that the earlier
    ones determine gets the smallest pivot, which adds that much to its variance alone.
    """
    count, d, _ = covariances.shape
    factors = zeros((count, d, d))
    work = zeros((d, d))
    column = zeros((d,))
    for s in range(count):
        for i in range(d):
            for j in range(d):
                work[i, j] = covariances[s, i, j] if j <= i else 0.0
        for p in range(d):
            least = maximum(SMALLEST_PIVOT * covariances[s, p, p], 1e-200)
            singular = not work[p, p] > least
            scale = 1 / np.sqrt(least if singular else work[p, p])
            work[p, p] = 1.0
            # Left of p, `work` holds the inverse so far; from p on, what remains of C.
            for j in range(p + 1):
                column[j] = factors[s, p, j] = work[p, j] * scale
            for i in range(p + 1, d):
                column[i] = 0.0 if singular else work[i, p] * scale
                work[i, p] = 0.0
                factor = column[i]
                row = work[i]
                for j in range(i + 1):
                    row[j] -= factor * column[j]
    return factors
