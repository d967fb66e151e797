"""k-means++ seeding."""

import numpy as np

from gmmclf.engine.kernels.compiling import compiled


@compiled
def spread_seeds(
    numbers: np.ndarray, levels: np.ndarray, weights: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Greedy k-means++: one row for each row of uniform `draws`, fewer if the rest are copies.

    Any prefix of the result is itself a k-means++ seeding. Differing levels are 2 apart, as two
    draws from a standardised column are on average. `numbers` has no missing cells.
    """
    n = len(numbers)
    seeds = np.zeros(len(draws), np.intp)
    odds, nearest = weights.copy(), np.full(n, np.inf)
    trial, best = np.zeros(n), np.zeros(n)
    total = 0.0
    for i in range(n):
        total += odds[i]
    for s in range(len(draws)):
        lowest = np.inf
        for t in range(draws.shape[1] if s else 1):
            row, passed = 0, odds[0]
            while passed <= draws[s, t] * total and row < n - 1:
                row += 1
                passed += odds[row]
            cost = 0.0
            for i in range(n):
                distance = 0.0
                for j in range(numbers.shape[1]):
                    distance += (numbers[i, j] - numbers[row, j]) ** 2
                for j in range(levels.shape[1]):
                    distance += 2.0 * (levels[i, j] != levels[row, j])
                trial[i] = min(distance, nearest[i])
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
