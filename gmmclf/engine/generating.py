"""What a mixture can make up: the numbers that a row lacks, and whole new rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import conditionals
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.rows import Rows

# Conditional means are held for this many components, rows and columns at once.
_MOST_CONDITIONALS = 2_000_000
# A component with less of a row than this has no say in its guesses.
_NO_SHARE = 1e-12


def imputed(
    mixture: GaussianPredictive,
    rows: Rows,
    level_starts: np.ndarray,
    expectation: Callable[..., np.ndarray] = lambda means, variances, columns: means,
) -> Rows:
    """Guess the cells that rows lack: conditional means, and likeliest levels.

    `expectation` takes cells' normal means and variances, given their columns, to the scale on
    which they are to be averaged. The numbers that were present come back as NaN.
    """
    numbers, levels = np.full(rows.numbers.shape, np.nan), rows.levels.copy()
    incomplete = np.flatnonzero((rows.missing_counts > 0) | (rows.levels < 0).any(axis=1))
    size = max(_MOST_CONDITIONALS // (mixture.means.size + len(mixture.means)), 64)
    for start in range(0, len(incomplete), size):
        index = incomplete[start : start + size]
        own = rows[index]
        shares = normalised(log_joints(mixture, own))
        row, column = np.nonzero(np.isnan(own.numbers))
        k, cell = np.nonzero(shares[:, row] > _NO_SHARE)
        means, variances = (it[k, row[cell], column[cell]] for it in conditionals(mixture, own))
        parts = shares[k, row[cell]] * expectation(means, variances, column[cell])
        numbers[index[row], column] = np.bincount(cell, parts, len(row))
        for i, first in enumerate(level_starts[:-1]):
            odds = shares.T @ mixture.level_shares[:, first : level_starts[i + 1]]
            levels[index, i] = np.where(
                own.levels[:, i] < 0, first + odds.argmax(axis=1), own.levels[:, i]
            )
    return replace(rows, numbers=numbers, levels=levels)


def draw_rows(
    mixture: Mixture,
    components: np.ndarray,
    level_starts: np.ndarray,
    generator: np.random.Generator,
    tail_df: float = np.inf,
) -> Rows:
    """Draw a row from each of these components."""
    numbers = np.empty((len(components), mixture.means.shape[1]))
    levels = np.empty((len(components), len(level_starts) - 1), np.intp)
    for k in np.flatnonzero(np.bincount(components)).tolist():
        own = np.flatnonzero(components == k)
        numbers[own] = mixture.covariance.draw(k, len(own), generator)
        for i, first in enumerate(level_starts[:-1]):
            shares = mixture.level_shares[k, first : level_starts[i + 1]]
            levels[own, i] = first + generator.choice(
                len(shares), len(own), p=shares / shares.sum()
            )
    if tail_df != np.inf:
        numbers /= np.sqrt(generator.chisquare(tail_df, (len(numbers), 1)) / tail_df)
    numbers += mixture.means.take(components, axis=0)
    return Rows.of(numbers, levels)
