"""k-means++ seeding."""

import numpy as np

from gmmclf.engine.kernels.arrays import integers, zeros
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.lanes import minimum


@compiled
def spread_seeds(
    numbers: np.ndarray, levels: np.ndarray, weights: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Greedy k-means++: one row for each row of uniform `draws`, fewer if the rest are copies.

    Any prefix of the result is itself a k-means++ seeding. Differing levels are 2 apart, as two
    draws from a standardised column are on average. The cells are (columns, n), and none of the
    `numbers` is missing.
    """
    n = len(weights)
    seeds = integers((len(draws),))
    odds, nearest = zeros((n,)), zeros((n,))
    trial, best = zeros((n,)), zeros((n,))
    total = 0.0
    for i in range(n):
        odds[i], nearest[i] = weights[i], np.inf
        total += odds[i]
    for s in range(len(draws)):
        lowest = np.inf
        for t in range(draws.shape[1] if s else 1):
            row, passed = 0, odds[0]
            while passed <= draws[s, t] * total and row < n - 1:
                row += 1
                passed += odds[row]
            for i in range(n):
                trial[i] = 0.0
            for j in range(len(numbers)):
                centre = numbers[j, row]
                for i in range(n):
                    trial[i] += (numbers[j, i] - centre) * (numbers[j, i] - centre)
            for j in range(len(levels)):
                level = levels[j, row]
                for i in range(n):
                    trial[i] += 2.0 * (levels[j, i] != level)
            cost = 0.0
            for i in range(n):
                trial[i] = minimum(trial[i], nearest[i])
                cost += weights[i] * trial[i]
            if cost < lowest * (1 - 1e-6):
                seeds[s], lowest = row, cost
                trial, best = best, trial
        if lowest == 0:
            return seeds[: s + 1]
        nearest, best, total = best, nearest, lowest
        for i in range(n):
            odds[i] = weights[i] * nearest[i]
    return seeds
