"""Finding the number columns that say something about the class, alone or beside the others."""

import numpy as np
from scipy.special import chdtrc

from gmmclf.encoding.association import independence_test, quantile_bins, tally
from gmmclf.learning.interactions import interaction_chances
from gmmclf.scoring.rows import Rows

# The expected share of useless columns among those kept (Benjamini and Hochberg, 1995).
_FALSE_SHARE = 0.05
_MOST_BINS = 8
# A column with less than this share of its variance left is determined by those already kept.
_LEAST_RESIDUAL = 1e-6


def telling_columns(rows: Rows) -> np.ndarray:
    """Return their positions, given labelled and standardised rows whose weights count cases."""
    bins = int(np.clip(np.sqrt(rows.weights.sum()) / 3, 2, _MOST_BINS))
    binned = np.array([quantile_bins(it, bins) for it in rows.numbers.T])
    alone = np.array([independence_test(tally(it, rows)) for it in binned])
    cells, classes = np.nan_to_num(rows.numbers), len(np.unique(rows.labels))
    deviations = _deviations(cells, rows)
    scatter = deviations.mT @ deviations
    freedom, d = rows.weights.sum() - classes, len(alone)
    # Given all the others, Wilks' lambda for a column is a ratio of its two precisions.
    ridge = (_LEAST_RESIDUAL * scatter[0].diagonal() + 1e-9) * np.eye(d)
    total, within = (
        np.linalg.inv(scatter + ridge).diagonal(0, 1, 2) if freedom > 2 * d else np.ones((2, d))
    )
    together = chdtrc(classes - 1, max(freedom - d, 0) * np.log(np.maximum(within / total, 1)))
    # A few far rows of one class hardly change a bin or a mean, but they do change its spread.
    total, within = (_deviations(cells**2, rows) ** 2).sum(axis=1) + 1e-9
    spread = chdtrc(classes - 1, max(freedom, 0) * (1 - within / total))
    kept = _discoveries(alone) | _discoveries(together) | _discoveries(spread)
    if not kept.all():
        paired = np.zeros(d)  # those already kept count as discoveries
        paired[~kept] = interaction_chances(binned.T, np.flatnonzero(~kept), rows)
        kept = _discoveries(paired)
    kept[alone.argmin()] |= not kept.any()  # a mixture needs a column
    return np.flatnonzero(_with_helpers(scatter, freedom, classes, kept, np.argsort(alone)))


def _discoveries(chances: np.ndarray) -> np.ndarray:
    ranked = np.sort(chances)
    passed = ranked[ranked <= _FALSE_SHARE * np.arange(1, len(ranked) + 1) / len(ranked)]
    return chances <= passed.max(initial=0)


def _deviations(cells: np.ndarray, rows: Rows) -> np.ndarray:
    """Return the (2, n, d) deviations from the mean of all rows and of the class, weighted."""
    _, labels = np.unique(rows.labels, return_inverse=True)
    members = (labels == np.arange(labels.max() + 1)[:, None]) * rows.weights
    means = members @ cells / members.sum(axis=1, keepdims=True)
    overall = rows.weights @ cells / rows.weights.sum()
    return np.array([cells - overall, cells - means[labels]]) * np.sqrt(rows.weights)[:, None]


def _with_helpers(
    scatter: np.ndarray, whole_freedom: float, classes: int, kept: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Add the columns whose class means differ once the kept ones are allowed for.

    This is stepwise discriminant analysis, by Wilks' lambda. It finds a shape, for example, that
    shows only once size is known, and it works with more columns than rows.
    """
    # Both scatters, given the columns so far, are the whole ones less these factors' products.
    left, d = scatter.diagonal(0, 1, 2).copy(), len(kept)
    least, factors = _LEAST_RESIDUAL * left[0] + 1e-300, np.zeros((2, 0, d))
    kept, waiting = kept.copy(), [j for j in order if kept[j]]
    while (freedom := whole_freedom - len(factors[0])) > max(whole_freedom / 2, 0):
        if not waiting:
            total, within = np.maximum(left, least)
            chances = chdtrc(classes - 1, freedom * np.log(np.maximum(total / within, 1)))
            waiting = [int(np.where(kept, 1, chances).argmin())]
            if kept[waiting[0]] or not chances[waiting[0]] < _FALSE_SHARE * (kept.sum() + 1) / d:
                break
        kept[j := waiting.pop(0)] = True
        if left[:, j].min() > least[j]:
            factor = scatter[:, None, j] - factors[:, None, :, j] @ factors
            factor /= np.sqrt(left[:, j, None, None])
            factors, left = np.concatenate([factors, factor], axis=1), left - factor[:, 0] ** 2
    return kept
