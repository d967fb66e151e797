"""Where factors may bend: at quantiles, around spikes, and at steps in the classes' shares."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from gmmclf.engine.bins import Bins
from gmmclf.scoring.rows import Rows

_QUANTILES = 8
_MOST_STEPS = 6
# Twice the gain in nats that a step needs, besides 2 for each further class.
_STEP_STATISTIC = 12.0
_SPIKE_SHARE = 0.05
# Steps are looked for in a table of at most this many values times classes.
_MOST_TALLIES = 20_000


def fit_bins(
    rows: Rows, class_count: int, level_columns: np.ndarray, directions: np.ndarray
) -> Bins:
    """Choose the knots, and measure each slot's share of rows and each column's of evidence."""
    found = [_knots(column, rows, class_count) for column in rows.numbers.T]
    sizes = [*map(len, found), *np.bincount(level_columns)]
    knots = np.concatenate([np.empty(0), *found])
    bins = Bins(
        knots, np.cumsum([0, *sizes]), np.zeros(sum(sizes)), np.zeros(len(sizes)), directions
    )

    by_class = coo_array(
        (rows.weights, (np.arange(len(rows)), rows.labels)), (len(rows), class_count)
    )
    counts = (bins.design(rows).T @ by_class).toarray()
    totals = np.add.reduceat(counts, bins.starts[:-1])
    mass = counts.sum(axis=1) / np.maximum(totals.sum(axis=1), 1e-300)[bins.columns]
    gains = _entropy(totals) - np.bincount(bins.columns, _entropy(counts))
    by_chance = (np.bincount(bins.columns, mass > 1e-9) - 1) * (class_count - 1) / 2
    evidence = np.maximum(gains - by_chance, 0) + 1
    return replace(bins, mass=mass, shares=evidence / evidence.sum())


def with_blank_slots(bins: Bins) -> Bins:
    """Add a last column for training, with a slot for each real column's being unknown.

    Like any column's factors, its factors have mean zero. So a blank row gets the base rate.
    """
    count = len(bins.shares)
    return Bins(
        bins.knots,
        np.append(bins.starts, bins.starts[-1] + count),
        np.append(bins.mass, np.full(count, 1 / count)),
        np.append(bins.shares, 0),
        np.append(bins.directions, 0),
    )


def without_blank_slots(bins: Bins, factors: np.ndarray) -> tuple[Bins, np.ndarray]:
    """Undo `with_blank_slots`. Taking a blank's factor from its column's changes no score."""
    slots = bins.starts[-2]
    real = Bins(
        bins.knots, bins.starts[:-1], bins.mass[:slots], bins.shares[:-1], bins.directions[:-1]
    )
    return real, factors[:slots] - factors[slots + real.columns]


def _knots(column: np.ndarray, rows: Rows, class_count: int) -> np.ndarray:
    present = ~np.isnan(column)
    values, index = np.unique(column[present], return_inverse=True)
    if len(values) < 2:
        return np.array([0.0, 1.0])
    weights, labels, last = rows.weights[present], rows.labels[present], len(values) - 1
    shares = np.bincount(index, weights) / weights.sum()
    # Quantiles of the rows and of the distinct values alternate, and differ where values are tied.
    grid = np.linspace(0, 1, 2 * _QUANTILES + 1)
    if last <= len(grid):
        return values
    quantiles = np.searchsorted(np.cumsum(shares), grid[1::2] - 1e-9)
    spikes = np.flatnonzero(shares >= _SPIKE_SHARE - 1e-9)
    stride = -(-len(values) * class_count // _MOST_TALLIES)
    cells = index // stride * class_count + labels
    tallies = np.bincount(cells, weights, (last // stride + 1) * class_count).reshape(
        -1, class_count
    )
    ends = stride * _steps(tallies)
    chosen = [np.round(grid[::2] * last), quantiles, spikes - 1, spikes, spikes + 1, ends - 1, ends]
    return values[np.unique(np.concatenate(chosen).astype(int).clip(0, last))]


def _steps(tallies: np.ndarray) -> np.ndarray:
    """Find the rows of (values, C) counts before which a cut lowers the classes' entropy most."""
    passed = np.vstack([np.zeros(tallies.shape[1]), np.cumsum(tallies, axis=0)])

    def best_cut(low: int, high: int) -> tuple[float, int, int, int]:
        if high - low < 2:
            return 0.0, low, low, high
        inner = passed[low + 1 : high]
        costs = _entropy(inner - passed[low]) + _entropy(passed[high] - inner)
        # The first of those equal to rounding, so that the order of the classes cannot tip it.
        at = int(np.argmax(costs < costs.min() + 1e-7))
        return (
            round(float(_entropy(passed[high] - passed[low]) - costs[at]), 6),
            low + 1 + at,
            low,
            high,
        )

    open_cuts = [best_cut(0, len(tallies))]
    cuts: list[int] = []
    least = _STEP_STATISTIC + 2 * (tallies.shape[1] - 1)
    while len(cuts) < _MOST_STEPS and 2 * max(open_cuts)[0] > least:
        open_cuts.sort()
        _, cut, low, high = open_cuts.pop()
        cuts.append(cut)
        open_cuts += [best_cut(low, cut), best_cut(cut, high)]
    return np.array(cuts, int)


def _entropy(counts: np.ndarray) -> np.ndarray:
    """Return the entropy in nats, summed over the rows that are counted along the last axis."""
    counts = np.maximum(counts, 1e-300)
    totals = counts.sum(axis=-1)
    return totals * np.log(totals) - np.einsum("...c,...c->...", counts, np.log(counts))
