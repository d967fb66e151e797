"""Finding the pairs of level columns whose effects on the class do not simply add."""

from itertools import combinations

import numpy as np
from scipy.special import chdtrc, xlogy

from gmmclf.encoding.association import g_statistic, independence_test, quantile_bins, tally
from gmmclf.encoding.schema import Schema
from gmmclf.scoring.derived import Pair
from gmmclf.scoring.rows import Rows

# The chance, over all the pairs, of taking one whose effects do add.
_FALSE_CHANCE = 0.01
_MOST_COLUMNS, _MOST_PAIRS = 30, 10
# With fewer cases for each combination and class, the test finds interactions that are not there.
_FEWEST_CASES = 10
_SWEEPS = 12
# Beside a far stronger column, a pair mostly repeats that one. So it needs this share of its gain.
_LEAST_SHARE = 0.1
_BINS = 8


def telling_pairs(schema: Schema, rows: Rows) -> list[Pair]:
    """Return the strongest, given labelled rows whose weights count cases."""
    most_cells = rows.weights.sum() / (rows.labels.max() + 1) / _FEWEST_CASES
    small = [j for j in schema.categorical if 2 * len(schema.columns[j].levels) <= most_cells]
    alone = {j: independence_test(tally(schema.source(rows, j), rows)) for j in small}
    columns = sorted(sorted(small, key=alone.__getitem__)[:_MOST_COLUMNS])
    pairs = [it for own in combinations(columns, 2) if (it := schema.pair(*own)).size <= most_cells]
    gains = {}
    for pair in pairs:
        counts = tally(pair.levels(*(schema.source(rows, j) for j in pair.sources)), rows)
        counts = np.pad(counts, ((0, pair.size - len(counts)), (0, 0)))
        deviance, freedom = interaction(counts.reshape(*pair.counts, -1))
        if freedom > 0 and chdtrc(freedom, deviance) * len(pairs) < _FALSE_CHANCE:
            gains[pair] = round(deviance - freedom, 6)
    least = _LEAST_SHARE * _strongest_alone(rows) if gains else 0
    best = sorted(gains, key=gains.__getitem__, reverse=True)[:_MOST_PAIRS]
    return [pair for pair in best if gains[pair] > least]


def _strongest_alone(rows: Rows) -> float:
    """Return the most deviance that one column explains, beyond what chance gives it."""
    columns = (*(quantile_bins(it, _BINS) for it in rows.numbers.T), *rows.levels.T)
    tables = (it[it.any(axis=1)] for it in (tally(codes, rows) for codes in columns))
    return max(g_statistic(it) - (len(it) - 1) * (it.shape[1] - 1) for it in tables if len(it))


def interaction(counts: np.ndarray) -> tuple[float, int]:
    """Return the deviance of (A, B, classes) counts from additive log-odds, and its freedom.

    Iterative proportional fitting matches each of the three tables of margins in turn.
    """
    fitted, margins = np.ones(counts.shape), [counts.sum(axis, keepdims=True) for axis in range(3)]
    for axis in [0, 1, 2] * _SWEEPS:
        fitted *= margins[axis] / np.maximum(fitted.sum(axis, keepdims=True), 1e-300)
    seen = counts.sum(axis=2) > 0
    extra_cells = seen.sum() - seen.any(axis=0).sum() - seen.any(axis=1).sum() + 1
    deviance = 2 * xlogy(counts, counts / np.maximum(fitted, 1e-300)).sum()
    return max(float(deviance), 0), int(extra_cells * max(counts.any(axis=(0, 1)).sum() - 1, 0))
