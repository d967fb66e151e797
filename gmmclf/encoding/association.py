"""Tests of whether something about a column is related to the class.

They take rows whose weights count independent cases, so that copies and heavy rows prove nothing.
"""

import numpy as np
from scipy.special import chdtrc, xlogy

from gmmclf.scoring.rows import Rows


def tally(codes: np.ndarray, rows: Rows) -> np.ndarray:
    """Count rows by (code, class), without those whose code is negative."""
    used, classes = codes >= 0, rows.labels.max() + 1
    size = (codes.max(initial=0) + 1) * classes
    return np.bincount((codes * classes + rows.labels)[used], rows.weights[used], size).reshape(
        -1, classes
    )


def independence_test(counts: np.ndarray) -> float:
    """Return the p-value for independence in a table of counts.

    By chance the G statistic is too large where many cells expect a few cases each, as with many
    small classes, and Pearson's where a case falls in a very rare cell. So the lesser one counts.
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    expected = _expected(counts)
    statistic = min(g_statistic(counts), ((counts - expected) ** 2 / expected).sum())
    return float(chdtrc((counts.shape[0] - 1) * (counts.shape[1] - 1), statistic))


def g_statistic(counts: np.ndarray) -> float:
    """Return twice the log-likelihood that a table of counts gains over independence."""
    return max(2 * xlogy(counts, counts / _expected(counts)).sum(), 0)


def _expected(counts: np.ndarray) -> np.ndarray:
    return np.maximum(np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum(), 1e-300)


def quantile_bins(values: np.ndarray, count: int) -> np.ndarray:
    """Bin numbers, or -1 for NaN. A value that is tied at an edge gets a bin of its own."""
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return np.full(len(values), -1)
    edges = np.unique(present[np.arange(1, count) * len(present) // count])
    tied = (
        np.searchsorted(present, edges, "right") - np.searchsorted(present, edges)
        > len(present) / count / 2
    )
    bins = np.searchsorted(edges, values, "right") + np.searchsorted(edges[tied], values)
    return np.where(np.isnan(values), -1, bins)
