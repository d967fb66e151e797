"""Where EM starts: k-means++ seeds, and Lloyd steps taken with the E step itself."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.kernels import compiled
from gmmclf.engine.maximize import Prior, shares_by_column, without_starved
from gmmclf.engine.mixture import Mixture, Stats
from gmmclf.engine.passes import label_log_priors, summarize
from gmmclf.engine.rows import Rows

# Assignments are all but hard, yet a row midway between two centres is shared. So rounding,
# which changes with the units, cannot send the fit another way.
_SHARPNESS = 1000.0
# Each seed is the best of this many draws.
SEED_TRIALS = 3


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


def filled(rows: Rows) -> Rows:
    """The rows with each column's mean in its missing cells. Only for placing seeds."""
    if not rows.most_holes:
        return rows
    present = ~np.isnan(rows.numbers)
    means = rows.weights @ np.nan_to_num(rows.numbers) / np.maximum(rows.weights @ present, 1e-300)
    return replace(rows, numbers=np.where(present, rows.numbers, means))


def choose_seeds(rows: Rows, draws: np.ndarray, scales: np.ndarray | float = 1.0) -> Rows:
    rows = filled(rows)
    return rows[spread_seeds(rows.numbers / scales, rows.levels, rows.weights, draws)]


def cluster(
    rows: Rows,
    seeds: Rows,
    class_count: int,
    prior: Prior,
    steps: int,
    scales: np.ndarray | float = 1.0,
) -> Stats:
    """Statistics of the k-means clusters after some Lloyd steps, with columns over `scales`.

    A labelled row goes to the nearest seed with its own label, unless the prior is blind.
    """
    count, d = seeds.numbers.shape
    variances = np.ones((1, d)) * scales**2

    def assign(means: np.ndarray, levels: np.ndarray, owns: np.ndarray, last: bool) -> Stats:
        # Odds of e to 1 for the centre's own level match the distance in `spread_seeds`.
        odds = np.exp(shares_by_column(levels + 1e-9, prior.level_columns))
        full = last and not prior.structure.diagonal
        spread = np.diag(variances[0])[None] if full else variances
        centres = Mixture(np.ones(len(means)), means, spread, odds, owns.astype(float))
        log_priors = label_log_priors(centres, prior.blind)
        return without_starved(summarize(rows, centres, log_priors, sharpness=_SHARPNESS))

    levels = np.zeros((count, len(prior.level_columns) + 1))
    np.put_along_axis(levels, seeds.levels, 1.0, axis=1)
    centres = seeds.numbers, levels[:, :-1], seeds.labels[:, None] == np.arange(class_count)
    for _ in range(steps):
        stats = assign(*centres, last=False)
        centres = stats.means, stats.level_mass, stats.class_mass[:, :-1] > 0
        if d and np.abs((stats.means - stats.centres) / scales).max() < 1e-3:
            break
    return assign(*centres, last=True)
