"""Finding the rows that SMOTE and its kin invent, each on the line between two rows of its class.

A flexible model learns those lines, and the look of a blend, in place of the class. Held-out rows
cannot expose that, since they are blends of the same rows. Blends add no information, so they are
left out, and their class keeps their weight.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from gmmclf.encoding.tables import Block

# Three rows may lie in line by chance if they differ in only one column or two.
_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 50
_SAMPLED_ROWS = 500
# The error that rounding leaves in a blend's place, and in a slope or a share made from it.
_PLACE_ERROR, _SLOPE_ERROR = 1e-12, 1e-8
# Rows on a grid, or at even steps, divide a line at simple fractions. A blend lies anywhere on it.
_FRACTIONS = np.unique(np.outer(np.arange(101), 1 / np.arange(1, 101)).clip(0, 1))
# Each row is compared with all others of its class. The search ends within half a minute, and
# does not start where a sample shows few lines, since it could not finish there.
_STEP_ROWS, _MOST_PAIRS, _PROBED_ROWS = 16, 2**30, 2**15


def without_blends(whole: Block) -> tuple[Block, int]:
    """Give blends no weight, and the other rows of their class more. Also count the blends."""
    frame = pd.DataFrame(whole.cells, copy=False)
    columns, scales = _finest_columns(frame.iloc[_spread(np.arange(len(frame)), _SAMPLED_ROWS)])
    if len(columns) < _FEWEST_COLUMNS:
        return whole, 0

    def points(at: np.ndarray) -> np.ndarray:
        return frame.iloc[at, columns].to_numpy() / scales

    labels = pd.Series(np.where(whole.weights > 0, whole.labels.codes, -1))
    classes = [at for label, at in labels.groupby(labels).indices.items() if label >= 0]
    weights, count = whole.weights, 0
    with np.errstate(all="ignore"):
        has_lines = [_has_lines(points(_spread(at, _PROBED_ROWS))) for at in classes]
        # Oversampling leaves the largest class alone. Lines that it has too come from the columns.
        plain = max(len(at) * (not it) for at, it in zip(classes, has_lines, strict=True))
        for at in compress(classes, has_lines):
            if len(at) < 2 * plain and (is_blend := _blends(points(at))).any():
                weights, count = weights.copy(), count + int(is_blend.sum())
                weights[at] *= ~is_blend * (weights[at].sum() / weights[at[~is_blend]].sum())
    return replace(whole, weights=weights), count


def _finest_columns(sample: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns that have the most distinct values, and their scales.

    Whole numbers and single precision do not count, since their blends may have been rounded.
    """
    columns = np.flatnonzero(sample.dtypes == np.float64)
    values = np.sort(sample.iloc[:, columns].to_numpy(float), axis=0)
    with np.errstate(all="ignore"):
        counts = ((np.diff(values, axis=0) > 0) & (values[1:] % 1 > 0)).sum(axis=0)
        scales = values[-1] - values[0]
    fine = np.flatnonzero((counts > len(values) / 10) & np.isfinite(scales))
    finest = fine[np.argsort(-counts[fine], kind="stable")[:_MOST_COLUMNS]]
    return columns[finest], scales[finest]


def _has_lines(points: np.ndarray) -> bool:
    """Tell whether over a quarter of the points lie in line with others, by trying a few."""
    tried = _spread(every := np.arange(len(points)), _STEP_ROWS)
    return bool(np.isin(tried, _triples(points, _plane(points), every, tried)).mean() > 1 / 4)


def _blends(points: np.ndarray) -> np.ndarray:
    """Mark the points that lie between two others, if their lines form a web."""
    is_blend, is_tried = np.zeros((2, len(points)), bool)
    plane, found, pairs = _plane(points), [], 0
    while pairs < _MOST_PAIRS and len(waiting := np.flatnonzero(~is_blend & ~is_tried)):
        others, tried = np.flatnonzero(~is_blend), _spread(waiting, _STEP_ROWS)
        found.append(_triples(points, plane, others, tried))
        is_tried[tried] = is_blend[found[-1][0]] = True
        pairs += len(tried) * len(others)
    # A real row is blended with several neighbours. Subjects' paths, or the rows in which some
    # columns are proportional, give lines that stay apart or all meet in one point.
    middles, *ends = np.hstack(found)
    angles = np.arctan2(*(plane[:, [middles]] - plane[:, ends])).round(3)
    places, is_real = plane[0, ends], ~is_blend[np.array(ends)]
    spokes = np.unique([places[is_real], angles[is_real]], axis=1)[0]
    return is_blend & ((np.unique_counts(spokes).counts >= 3).sum() >= 2)


def _plane(points: np.ndarray) -> np.ndarray:
    """Return (2, n) coordinates on a random plane, in which lines stay lines."""
    return np.random.default_rng(0).normal(size=(2, points.shape[1])) @ points.T


def _triples(
    points: np.ndarray, plane: np.ndarray, others: np.ndarray, tried: np.ndarray
) -> np.ndarray:
    """Find (3, m) points in line: a middle one, then the ends. One of each three is `tried`.

    Seen from a point, two `others` on its line have one slope, so sorting puts them side by side.
    """
    slopes = np.divide(*(axis[others] - axis[tried, None] for axis in plane))
    slopes = np.fmin(slopes, np.inf)  # NaN would make the sort several times as slow
    ordered = np.sort(slopes, axis=1)
    is_level = np.diff(ordered, axis=1) < _SLOPE_ERROR * (1 + ordered[:, 1:] ** 2)
    row, place = np.divmod(np.flatnonzero(is_level), len(others) - 1)
    own, pair = tried[row], others[np.argsort(slopes)[row, [place, place + 1]]]
    lengths = np.abs(points[pair] - points[own]).sum(axis=2)
    near, far = np.where(lengths[0] < lengths[1], pair, pair[::-1])
    short, long = points[near] - points[own], points[far] - points[own]
    shares = np.vecdot(short, long) / np.vecdot(long, long)
    misses = np.abs(short - shares[:, None] * long).sum(axis=1)
    below, above = (np.searchsorted(_FRACTIONS, abs(shares) + it * _SLOPE_ERROR) for it in (-1, 1))
    is_found = misses <= _PLACE_ERROR * np.abs([points[own], points[far]]).sum(axis=(0, 2))
    is_found &= (below == above) & (np.count_nonzero(long, axis=1) >= _FEWEST_COLUMNS)
    return np.where(shares < 0, [own, near, far], [near, own, far])[:, is_found]


def _spread(indices: np.ndarray, most: int) -> np.ndarray:
    """Take at most so many, evenly spaced."""
    return indices[:: -(-len(indices) // most)]
