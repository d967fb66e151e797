"""Testing whether a number column says something about the class only together with another.

Two sensors may agree except in a fault, or a dose may help at one site and harm at the next. Then
no column's own distribution depends on the class, but the mean of a product of two columns does.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from gmmclf.scoring.rows import Rows

# Rarer levels are not tried as partners, since each would raise the bar for all the others.
_LEAST_LEVEL_SHARE = 0.05
# So many columns are asked about at a time, since all pairs of a wide table would fill the memory.
_COLUMNS_AT_ONCE = 256


def interaction_chances(bins: np.ndarray, asked: np.ndarray, rows: Rows) -> np.ndarray:
    """Return a p-value for each asked column, which allows for the number of partners tried.

    `bins` has the (n, d) quantile bins of the rows' numbers, and the weights count cases. A number
    takes part by the linear and the quadratic trend in its bins, so far cells count for no more.
    """
    classes = _Classes(rows)
    trends = classes.standardised(_trends(bins[classes.order], classes.weights))
    levels, starts = rows.levels[classes.order], range(0, len(asked), _COLUMNS_AT_ONCE)
    return np.concatenate(
        [_chances(asked[at : at + _COLUMNS_AT_ONCE], trends, levels, classes) for at in starts]
    )


def _chances(
    asked: np.ndarray, trends: np.ndarray, levels: np.ndarray, classes: "_Classes"
) -> np.ndarray:
    places = np.concatenate([asked, asked + trends.shape[1] // 2])
    own = trends[:, places]
    weighted = own * classes.weights[:, None]
    # Each trend finds its likeliest partner by matrix products, and only that pair is tested.
    best, partners, tried = np.zeros(len(places)), np.zeros_like(own), 0
    for block in _partners(trends, levels, classes):
        scores = classes.spread_of_products(weighted, block)
        if block is trends:  # a column is no partner to itself
            by_trend = scores.reshape(len(places), 2, -1)
            by_trend[np.arange(len(places)), :, np.tile(asked, 2)] = 0
        highest = scores.max(axis=1)
        is_better = highest > best
        partners[:, is_better] = block[:, scores[is_better].argmax(axis=1)]
        best, tried = np.maximum(best, highest), tried + block.shape[1]
    chances = classes.chances_of_equal_means(own * partners).reshape(2, -1).min(axis=0)
    return np.minimum(2 * tried * chances, 1)


def _trends(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (n, 2d) linear and then quadratic trends, centred. A blank cell gets 0."""
    is_known = bins >= 0
    cases = np.maximum(weights @ is_known, 1e-30)

    def centred(values: np.ndarray) -> np.ndarray:
        return (values - weights @ (values * is_known) / cases) * is_known

    linear = centred(bins.astype(np.float32))
    return np.hstack([linear, centred(linear**2)])


def _partners(trends: np.ndarray, levels: np.ndarray, classes: "_Classes") -> Iterator[np.ndarray]:
    """Yield the trends, and then for each level column the indicators of its common levels."""
    yield trends
    for codes in levels.T:
        shares = np.bincount(codes + 1, classes.weights)[1:] / classes.weights.sum()
        common = np.flatnonzero(np.minimum(shares, 1 - shares) >= _LEAST_LEVEL_SHARE)
        if len(common):
            yield classes.standardised((codes[:, None] == common).astype(np.float32))


class _Classes:
    """The rows in order of class. The methods take (n, k) values in that order."""

    def __init__(self, rows: Rows) -> None:
        self.order = np.argsort(rows.labels, kind="stable")
        self.weights = rows.weights[self.order].astype(np.float32)
        _, self.starts, self.sizes = np.unique(
            rows.labels[self.order], return_index=True, return_counts=True
        )
        self.cases = np.add.reduceat(self.weights, self.starts)
        self.shares = self.cases / self.cases.sum()

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * self.weights[:, None], self.starts) / self.cases[:, None]

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Return the deviations from each class's mean, with a pooled variance of 1."""
        deviations = values - np.repeat(self.means(values), self.sizes, axis=0)
        return deviations / np.sqrt(self.shares @ self.means(deviations**2) + 1e-6)

    def spread_of_products(self, weighted: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the sum of squares between classes, for the product of each pair of columns."""
        total, squares = np.zeros((2, weighted.shape[1], others.shape[1]), np.float32)
        for start, size, cases in zip(self.starts, self.sizes, self.cases, strict=True):
            sums = weighted[start : start + size].T @ others[start : start + size]
            total += sums
            squares += sums**2 / cases
        return squares - total**2 / self.cases.sum()

    def chances_of_equal_means(self, values: np.ndarray) -> np.ndarray:
        """Return (k,) p-values, by a chi-square test on the classes' means.

        A class has its own variance or that of all rows, whichever is larger. A small class's own
        is too low where it missed a sparse column's rare values, and the other where it met one.
        """
        means, squares = self.means(values), self.means(values**2)
        mean = self.shares @ means
        variances = np.maximum(self.shares @ squares - mean**2, squares - means**2) + 1e-6
        # The deviations are from each class's own mean, which uses up one of its cases.
        statistics = np.maximum(self.cases - 1, 0) @ ((means - mean) ** 2 / variances)
        return chdtrc(len(means) - 1, statistics.astype(float))
