"""Where EM starts: k-means++ seeds, and Lloyd steps taken with the E step itself."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.kernels.climbing import add_shared_rows
from gmmclf.engine.kernels.gaussian import Sums
from gmmclf.engine.kernels.seeds import spread_seeds
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.maximize import Prior, shares_by_column, without_starved
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors, summarize
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.rows import Rows, column_moments

# Assignments are all but hard, yet a row midway between two centres is shared. So rounding,
# which changes with the units, cannot send the fit another way.
_SHARPNESS = 1000.0
# Each seed is the best of this many draws.
SEED_TRIALS = 3


def filled(rows: Rows) -> Rows:
    """Put each column's mean in its missing cells. This is only for placing seeds."""
    if not rows.most_missing:
        return rows
    means = column_moments(rows)[0]
    return replace(rows, numbers=np.where(np.isnan(rows.numbers), means, rows.numbers))


def choose_seeds(rows: Rows, draws: np.ndarray, scales: np.ndarray | float = 1.0) -> Rows:
    rows = filled(rows)
    numbers, levels = map(np.ascontiguousarray, ((rows.numbers / scales).T, rows.levels.T))
    return rows[spread_seeds(numbers, levels, rows.weights, draws)]


def class_seeds(rows: Rows, counts: tuple[int, ...], draws: np.ndarray) -> Rows:
    """Seed each class. All take the same draws, so the classes' order does not matter."""
    order = np.argsort(rows.labels, kind="stable")
    starts = np.searchsorted(rows.labels[order], np.arange(len(counts) + 1))
    seeds = []
    for label in np.flatnonzero(counts):
        own = rows[order[starts[label] : starts[label + 1]]]
        if counts[label] > 1:
            seeds.append(choose_seeds(own, draws[: counts[label]]))
        else:
            seeds.append(replace(own[:1], numbers=column_moments(own)[0][None]))
    return Rows.joined(seeds)


def cluster(
    rows: Rows,
    seeds: Rows,
    class_count: int,
    prior: Prior,
    steps: int,
    scales: np.ndarray | float = 1.0,
) -> Stats:
    """Summarise the k-means clusters after some Lloyd steps, with columns over `scales`.

    A labelled row goes to the nearest seed with its own label, unless the prior is blind.
    """
    count, d = seeds.numbers.shape
    variances = np.ones((1, d)) * scales**2

    def assign(means: np.ndarray, levels: np.ndarray, owns: np.ndarray, last: bool) -> Stats:
        # Odds of e to 1 for the centre's own level match the distance in `spread_seeds`.
        odds = np.exp(shares_by_column(levels + 1e-9, prior.level_columns))
        full = last and not prior.model.diagonal
        spread = np.diag(variances[0])[None] if full else variances
        centres = Mixture(
            np.ones(len(means)), means, as_covariance(spread), odds, owns.astype(float)
        )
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


def shared_stats(rows: Rows, shares: np.ndarray, level_count: int, diagonal: bool) -> Stats:
    """Summarise unlabelled rows that are given out to components in (K, n) `shares`.

    A spread takes two cells. As far as blanks leave a component fewer, it borrows the column's.
    """
    count, d = len(shares), rows.numbers.shape[1]
    means = np.empty((count, d))
    means[:], variances = column_moments(rows) if rows.most_missing else (rows.numbers[0], None)
    sums = Sums(
        np.zeros((count, 1)),
        np.zeros((count, d)),
        np.zeros((count, 1 if diagonal else d, d)),
        np.zeros((count, level_count)),
    )
    shares = np.ascontiguousarray(shares, np.float64)
    add_shared_rows(rows.numbers, rows.levels, rows.weights, shares, means, sums)
    second = sums.second[:, 0] if diagonal else sums.second
    if rows.most_missing:
        blanks = shares * rows.weights @ np.isnan(rows.numbers)
        lacking = np.clip(1 - (sums.mass - blanks) / 2, 0, 1)
        diagonals(second)[:] += lacking * blanks * variances
    return Stats(sums.mass, means, sums.first, second, sums.level_mass, 0.0)
