"""Finding rows that lie close together, without their labels."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmmclf.encoding.sampling import SEARCH_ROWS
from gmmclf.encoding.warp import fit_warp
from gmmclf.scoring.gates import Space
from gmmclf.scoring.rows import Rows

_MOST_LEVELS = 50
# The axes are scaled, and scaled again, by the nearest neighbours of this many rows.
_SCALING_ROWS = 300
_RESCALINGS = 4
_SHORTLIST = 30
# Added to neighbours' mean gap on an axis, so that one on which they all agree does not rule alone.
_LEAST_GAP = 0.001
# Rows are merged until there are this few neighbourhoods, for each row and in all.
_NEIGHBOURHOODS_A_ROW = 1 / 8
_MOST_NEIGHBOURHOODS = 400
_GAP, _FEWEST_FAMILIES = 5.0, 5
# Fewer may be whole regions, such as a column's levels, whose rows lie further out than strangers.
_MANY_FAMILIES = 50
# A centre of fewer rows would be little more than a copy of one.
_FEWEST_PROTOTYPE_ROWS = 3
_BLOCK_DISTANCES = 250_000


def fit_space(rows: Rows, level_columns: np.ndarray) -> Space:
    """Stretch the axes on which a row's nearest neighbour matches it closely.

    A subject's rows agree in some columns and not in others, such as the time of the visit.
    """
    counts = np.bincount(rows.levels[rows.levels >= 0], minlength=len(level_columns))
    levels = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    width = rows.numbers.shape[1] + len(levels)
    space = Space(fit_warp(rows, True), np.array([level_columns[levels], levels]), np.ones(width))
    points, scales = space.points(rows), space.scales
    some = np.arange(0, len(rows), 1 + len(rows) // _SCALING_ROWS)
    for _ in range(_RESCALINGS):
        offsets = np.abs(points[some, None] - points[_shortlists(points * scales, some)])
        # Square roots favour a row that matches exactly on most axes, however far off on the rest.
        gaps = offsets[
            np.arange(len(some)), np.sqrt(offsets * scales).sum(axis=2).argmin(axis=1)
        ].mean(axis=0)
        scales = 1 / (gaps / np.maximum(points.std(axis=0), _LEAST_GAP) + _LEAST_GAP)
    return replace(space, scales=scales / np.linalg.norm(scales))


def _shortlists(points: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Return the indexes of the points that are nearest to each of `some`, besides itself."""
    halves, count, found = (points**2).sum(axis=1) / 2, min(_SHORTLIST, len(points) - 1), []
    for own in np.array_split(some, 1 + len(some) * len(points) // _BLOCK_DISTANCES):
        distances = halves - points[own] @ points.T
        distances[np.arange(len(own)), own] = np.inf
        found.append(np.argpartition(distances, count - 1)[:, :count].copy())
    return np.vstack(found)


def neighbourhoods(points: np.ndarray) -> list[np.ndarray]:
    """Number the rows' neighbourhoods, by merging each with its nearest, round after round.

    Rows that are closer to each other than to any others merge first, and so are never parted.
    There may be two sizes: small ones, and larger ones that stand well apart. The likelier to hold
    whole families comes first.
    """
    owners = np.arange(len(points))
    small, large, were_whole = owners, [], False
    most, shortest = min(len(points) * _NEIGHBOURHOODS_A_ROW, _MOST_NEIGHBOURHOODS), np.inf
    while owners.max():
        merged, lengths = _merged(points, owners, np.arange(owners.max() + 1))
        # Large families take more rounds. They are whole once even the short links are far longer.
        before, shortest = shortest, np.quantile(lengths, 0.1)
        is_gap = shortest > _GAP * before and owners.max() >= _FEWEST_FAMILIES
        if small.max() >= most:
            small, were_whole = owners, were_whole or is_gap
        elif is_gap:
            large = [owners]
        owners = merged
    are_few = all(it.max() < _MANY_FAMILIES for it in large)
    return [small, *large] if were_whole and are_few else [*large, small]


def all_neighbourhoods(rows: Rows, level_columns: np.ndarray) -> np.ndarray:
    """Find neighbourhoods in a table of any length: those of a sample, which other rows join."""
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:SEARCH_ROWS]]
    space = fit_space(sample, level_columns)
    points, known = space.points(rows), space.points(sample)
    nearest = nearest_elsewhere(points, np.zeros(len(rows)), known, np.ones(len(known)))
    return neighbourhoods(known)[0][nearest]


def prototypes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres of the smallest neighbourhoods that can be kept, and each row's."""
    owners = np.arange(len(points))
    while owners.max() and len(
        small := np.flatnonzero(np.bincount(owners) < _FEWEST_PROTOTYPE_ROWS)
    ):
        owners = _merged(points, owners, small)[0]
    return _centres(points, owners), owners


def _merged(
    points: np.ndarray, owners: np.ndarray, joining: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge some neighbourhoods with their nearest, and give the lengths of those links too."""
    centres = _centres(points, owners)
    nearest = nearest_elsewhere(centres[joining], joining, centres, np.arange(len(centres)))
    links = np.ones(len(joining)), (joining, nearest)
    merged = connected_components(coo_array(links, [len(centres)] * 2), directed=False)[1]
    return merged[owners], np.linalg.norm(centres[joining] - centres[nearest], axis=1)


def _centres(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return coo_array((1 / np.bincount(owners)[owners], (owners, np.arange(len(owners))))) @ points


def nearest_elsewhere(
    points: np.ndarray, homes: np.ndarray, others: np.ndarray, other_homes: np.ndarray
) -> np.ndarray:
    """Return the index, for each point, of the nearest of the `others` that has another home."""
    # One product then gives half of each squared distance, less a term that is the same in a row.
    right = np.vstack([-others.T, (others**2).sum(axis=1) / 2])
    left, size = (
        np.column_stack([points, np.ones(len(points))]),
        _BLOCK_DISTANCES // len(others) + 16,
    )
    found = []
    for start in range(0, len(points), size):
        distances = left[start : start + size] @ right
        distances[homes[start : start + size, None] == other_homes] = np.inf
        found.append(distances.argmin(axis=1))
    return np.concatenate(found)
