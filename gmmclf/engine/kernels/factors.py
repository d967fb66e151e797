"""Scoring rows under factor models one cell at a time, as a Kalman filter does.

Each cell costs the square of the rank. A row that only adds cells to an earlier row goes on from
where that one ended, so all the copies that explain a row cost little more than the row itself.
"""

import numpy as np

from gmmclf.engine.kernels.arrays import integers, zeros
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.lanes import maximum, minimum

# In noise deviations. Squares of larger values could overflow.
FARTHEST = 1e100
_OPEN_CHAINS = 32


@compiled
def find_chains(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Number the rows' chains, given each row's count of present cells.

    Within a chain, every row has all the cells of the row before it, with the same values.
    """
    n, d = numbers.shape
    chains, ends = integers((n,)), integers((_OPEN_CHAINS,))
    started = 0
    for row in range(n):
        best = -1
        for slot in range(minimum(started, _OPEN_CHAINS)):
            end = ends[slot]
            if best < 0 or counts[end] > counts[ends[best]]:
                j = 0
                while j < d and (np.isnan(numbers[end, j]) or numbers[end, j] == numbers[row, j]):
                    j += 1
                if j == d:
                    best = slot
        if best < 0:
            best, chains[row] = started % _OPEN_CHAINS, started
            started += 1
        else:
            chains[row] = chains[ends[best]]
        ends[best] = row
    return chains


@compiled
def filter_cells(
    numbers: np.ndarray,
    chains: np.ndarray,
    means: np.ndarray,
    units: np.ndarray,
    factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the present cells' (K, n) squared Mahalanobis lengths and (n,) log determinants.

    The K means share the covariance I + W W' in these `units`, for (d, r) `factors` W. The rows of
    a chain are side by side.
    """
    (n, d), count, rank = numbers.shape, len(means), factors.shape[1]
    lengths, log_determinants = zeros((count, n)), zeros((n,))
    # The factors' covariance and means, given the cells so far
    spread, scores = zeros((rank, rank)), zeros((count, rank))
    gain = zeros((rank,))
    for row in range(n):
        continues = row > 0 and chains[row] == chains[row - 1]
        if continues:
            log_determinants[row] = log_determinants[row - 1]
            for k in range(count):
                lengths[k, row] = lengths[k, row - 1]
        else:
            for a in range(rank):
                for b in range(rank):
                    spread[a, b] = a == b
                for k in range(count):
                    scores[k, a] = 0.0
        for j in range(d):
            if np.isnan(numbers[row, j]) or (continues and not np.isnan(numbers[row - 1, j])):
                continue
            for b in range(rank):
                gain[b] = 0.0
            for a in range(rank):
                loading = factors[j, a]
                for b in range(rank):
                    gain[b] += loading * spread[a, b]
            variance = 1.0
            for a in range(rank):
                variance += factors[j, a] * gain[a]
            variance = maximum(variance, 1.0)
            log_determinants[row] += np.log(variance)
            shrink = 1 / np.sqrt(variance)
            for a in range(rank):
                gain[a] *= shrink
            for a in range(rank):
                own = gain[a]
                for b in range(rank):
                    spread[a, b] -= own * gain[b]
            for k in range(count):
                error = minimum(
                    maximum((numbers[row, j] - means[k, j]) / units[j], -FARTHEST), FARTHEST
                )
                for a in range(rank):
                    error -= factors[j, a] * scores[k, a]
                error *= shrink
                lengths[k, row] += error * error
                for a in range(rank):
                    scores[k, a] += error * gain[a]
    return lengths, log_determinants
