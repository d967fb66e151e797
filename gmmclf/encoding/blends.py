"""Finding the rows that SMOTE and its kin invent, each on the line between two rows of its class.

A flexible model learns those lines, and the look of a blend, in place of the class. Held-out rows
cannot expose that, since they are blends of the same rows. Blends add no information, so they are
left out, and their class keeps their weight.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from gmmclf.encoding.tables import Block

# Three rows may lie in line by chance on a plane, or if they differ in only one column or two.
_FEWEST_AXES, _MOST_COLUMNS = 3, 50
_SAMPLED_ROWS = 500
# Rows on a grid, or at even steps, divide a line at simple fractions. A blend lies anywhere on it.
_FRACTIONS = np.unique(np.outer(np.arange(101), 1 / np.arange(1, 101)).clip(0, 1))
# Each row is compared with all others of its class. The search ends within half a minute, and
# does not start where a sample shows few lines, since it could not finish there.
_STEP_ROWS, _MOST_PAIRS, _PROBED_ROWS = 16, 2**30, 2**15


def without_blends(whole: Block) -> tuple[Block, int]:
    """Give blends no weight, and the other rows of their class more. Also count the blends."""
    frame = pd.DataFrame(whole.cells, copy=False)
    labels = pd.Series(np.where(whole.weights > 0, whole.labels.codes, -1))
    if not len(used := np.flatnonzero(labels >= 0)):
        return whole, 0
    sample = frame.iloc[_spread(used, _SAMPLED_ROWS)]
    columns, scales = _finest_columns(sample)
    if not len(columns):
        return whole, 0
    rounding = max(1e-11, *(2 * np.finfo(it).eps for it in frame.dtypes.iloc[columns]))
    step = _last_decimals(sample.iloc[:, columns].to_numpy(float), rounding) @ (1 / scales)

    def cloud(at: np.ndarray) -> _Cloud:
        return _Cloud(frame.iloc[at, columns].to_numpy(float) / scales, rounding, step)

    classes = [at for label, at in labels.groupby(labels).indices.items() if label >= 0]
    weights, count = whole.weights, 0
    with np.errstate(all="ignore"):
        has_lines = [cloud(_spread(at, _PROBED_ROWS)).has_lines() for at in classes]
        # Oversampling leaves the largest class alone. Lines that it has too come from the columns.
        plain = max(len(at) * (not it) for at, it in zip(classes, has_lines, strict=True))
        for at in compress(classes, has_lines):
            if len(at) < 2 * plain and (is_blend := cloud(at).blends()).any():
                weights, count = weights.copy(), count + int(is_blend.sum())
                weights[at] *= ~is_blend * (weights[at].sum() / weights[at[~is_blend]].sum())
    return replace(whole, weights=weights), count


def _finest_columns(sample: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that have the most distinct values, and their ranges; or none, if too few.

    Whole numbers do not count, since their blends may have been rounded.
    """
    columns = np.flatnonzero([it in (np.float32, np.float64) for it in sample.dtypes])
    values = sample.iloc[:, columns].to_numpy(float)
    with np.errstate(all="ignore"):
        ordered, ranges = np.sort(values, axis=0), np.ptp(values, axis=0)
        counts = ((np.diff(ordered, axis=0) > 0) & (ordered[1:] % 1 > 0)).sum(axis=0)
    fine = np.flatnonzero((counts > len(values) / 10) & np.isfinite(ranges))
    fine = fine[np.argsort(-counts[fine], kind="stable")[:_MOST_COLUMNS]]
    spreads = np.linalg.svdvals((values[:, fine] - values[0, fine]) / ranges[fine])
    fine = fine if np.count_nonzero(spreads > 1e-2) >= _FEWEST_AXES else fine[:0]
    return columns[fine], ranges[fine]


def _last_decimals(values: np.ndarray, rounding: float) -> np.ndarray:
    """Return the unit of each column's last decimal, or 0 where it has over ten."""
    fits = [np.isclose(values.round(it), values, rounding, 0).all(axis=0) for it in range(11)]
    return np.any(fits, axis=0) * 0.1 ** np.argmax(fits, axis=0)


@dataclass(frozen=True, eq=False)
class _Cloud:
    """The rows of one class."""

    points: np.ndarray  # (n, d)
    rounding: float  # how far that may have moved a point, as a share of its size
    step: float  # and how far a file with few decimals may have, summed over the columns

    @cached_property
    def _plane(self) -> np.ndarray:
        """(2, n) coordinates on a random plane, in which lines stay lines."""
        return np.random.default_rng(0).normal(size=(2, self.points.shape[1])) @ self.points.T

    def has_lines(self) -> bool:
        """Tell whether over a quarter of the points lie in line with others, by trying a few."""
        tried = _spread(every := np.arange(len(self.points)), _STEP_ROWS)
        return bool(np.isin(tried, self._triples(tried, every)).mean() > 1 / 4)

    def blends(self) -> np.ndarray:
        """Mark the points that lie between two others, if their lines form a web."""
        is_blend, is_tried = np.zeros((2, len(self.points)), bool)
        plane, found, pairs = self._plane, [], 0
        while pairs < _MOST_PAIRS and len(waiting := np.flatnonzero(~is_blend & ~is_tried)):
            tried, others = _spread(waiting, _STEP_ROWS), np.flatnonzero(~is_blend)
            found.append(self._triples(tried, others))
            is_tried[tried] = is_blend[found[-1][0]] = True
            pairs += len(tried) * len(others)
        # A real row is blended with several neighbours. Subjects' paths, or the rows in which some
        # columns are proportional, give lines that stay apart or all meet in one point.
        middles, *ends = np.hstack(found)
        angles = np.arctan2(*(plane[:, [middles]] - plane[:, ends])).round(2)
        places, is_real = plane[0, ends], ~is_blend[np.array(ends)]
        hubs = np.unique([places[is_real], angles[is_real]], axis=1)[0]
        return is_blend & (np.count_nonzero(np.unique_counts(hubs).counts >= 3) >= 2)

    def _triples(self, tried: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Find (3, m) points in line: a middle one, then the ends. One of each three is `tried`.

        Seen from a point, two `others` on its line have one slope, so sorting puts them together.
        """
        points = self.points
        slopes = np.divide(*(axis[others] - axis[tried, None] for axis in self._plane))
        slopes = np.fmin(slopes, np.inf)  # NaN would make the sort several times as slow
        ordered = np.sort(slopes, axis=1)
        # Only neighbours under a hundredth of the usual angle apart are checked in all columns.
        is_level = np.diff(ordered, axis=1) < np.pi / 100 / len(others) * (1 + ordered[:, 1:] ** 2)
        row, place = np.divmod(np.flatnonzero(is_level), len(others) - 1)
        own, pair = tried[row], others[np.argsort(slopes)[row, [place, place + 1]]]
        is_nearer = np.less(*np.abs(points[pair] - points[own]).sum(axis=2))
        near, far = np.where(is_nearer, pair, pair[::-1])
        short, long = points[near] - points[own], points[far] - points[own]
        shares = np.vecdot(short, long) / np.vecdot(long, long)
        lengths, sizes = np.abs([long, points[own]]).sum(axis=2)
        slack = self.rounding * (1 + sizes / lengths) + self.step / lengths
        is_found = np.abs(short - shares[:, None] * long).sum(axis=1) <= slack * lengths
        below, above = (np.searchsorted(_FRACTIONS, abs(shares) + it) for it in (-slack, slack))
        is_found &= (below == above) & (np.count_nonzero(long, axis=1) >= _FEWEST_AXES)
        is_found &= abs(abs(shares) - 0.5) < 0.5 - 100 * slack  # a near-copy is in line with any
        return np.where(shares < 0, [own, near, far], [near, own, far])[:, is_found]


def _spread(indices: np.ndarray, most: int) -> np.ndarray:
    """Take at most so many, evenly spaced."""
    return indices[:: -(-len(indices) // most)]
