"""Finding rows that may be one family, because they lie close together or follow each other."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from gmmclf.encoding.nearest import nearest
from gmmclf.encoding.sizes import Sizes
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
# In many dimensions a central neighbourhood is the nearest of almost every other. Held out, it
# would leave too few rows to learn from, so one with over this share of the rows stays in pieces.
_HUB_SHARE = 1 / 3
_GAP, _FEWEST_FAMILIES, _MOST_REGIONS = 5.0, 5, 50
_GAP_CHANCE = 0.002
# Order counts if the next row is this share as far as a later one, less so many standard errors.
_SERIAL_SHARE, _SERIAL_DOUBT = 0.8, 2.0
_MIXED_CHANGES = 2  # of class, in a stretch
# A centre of fewer rows would be little more than a copy of one.
_FEWEST_PROTOTYPE_ROWS = 3
_MOST_COMPARED = 4_000


def fit_space(rows: Rows, level_columns: np.ndarray) -> Space:
    """Stretch the axes on which a row's nearest neighbour matches it closely.

    A subject's rows agree in some columns and not in others, such as the time of the visit.
    """
    counts = np.bincount(rows.levels[rows.levels >= 0], minlength=len(level_columns))
    levels = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    width = rows.numbers.shape[1] + len(levels)
    space = Space(fit_warp(rows, True), np.array([level_columns[levels], levels]), np.ones(width))
    points, scales = space.points(rows), space.scales
    for _ in range(_RESCALINGS):
        some, shortlists = _shortlists(points * scales, len(rows) - 1)
        offsets = np.abs(points[some, None] - points[shortlists])
        # Square roots favour a row that matches exactly on most axes, however far off on the rest.
        gaps = offsets[
            np.arange(len(some)), np.sqrt(offsets * scales).sum(axis=2).argmin(axis=1)
        ].mean(axis=0)
        scales = 1 / (gaps / np.maximum(points.std(axis=0), _LEAST_GAP) + _LEAST_GAP)
    return replace(space, scales=scales / np.linalg.norm(scales))


def clump_sizes(points: np.ndarray, narrowest_gap: float = _GAP) -> np.ndarray:
    """Count, for some rows, each with its nearest few if those are far nearer than the next one.

    In d dimensions the next is g times as far with the chance g^-d, so with more of them the gap
    may be as small as `narrowest_gap`. By chance a quarter of the rows on a line have over 1, and
    next to none in more dimensions.
    """
    some, shortlists = _shortlists(points, len(points) // _FEWEST_FAMILIES + 1)
    distances = np.sort(np.linalg.norm(points[some, None] - points[shortlists], axis=2))
    near, further, sizes = distances[:, :-1], distances[:, 1:], 1 + np.arange(1, distances.shape[1])
    # Twice as many rows lie within 2^(1 / d) times the distance.
    logs = np.log2(distances + 1e-300)
    inverse_d = min(np.median(logs[:, -1] - logs[:, len(sizes) // 2]), 1)
    is_gap = (near > 0) & (further > np.clip(_GAP_CHANCE**-inverse_d, narrowest_gap, _GAP) * near)
    return (is_gap * sizes).max(axis=1, initial=1)


def _shortlists(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Pick evenly spaced rows, and list the nearest other rows of each, up to `most` of them."""
    every = np.arange(len(points))
    some = every[:: 1 + len(points) // _SCALING_ROWS]
    return some, nearest(points[some], points, (some, every), min(_SHORTLIST, most))


def neighbourhoods(points: np.ndarray, with_regions: bool = True) -> list[np.ndarray]:
    """Number the rows' neighbourhoods, by merging each with its nearest, round after round.

    Rows that are closer to each other than to any others merge first, and so are never parted.
    There may be two sizes: small ones, and larger ones that stand well apart. Where those are few
    and the small ones stand apart too, they are likelier to be regions than families.
    """
    owners = np.arange(len(points))
    small, large, were_whole, count = owners, [], False, owners.max()
    most, shortest = min(len(points) * _NEIGHBOURHOODS_A_ROW, _MOST_NEIGHBOURHOODS), np.inf
    while owners.max():
        merged, lengths = _merged(points, owners, np.arange(owners.max() + 1))
        # Large families take more rounds. They are whole once even the short links are far longer.
        before, shortest = shortest, np.quantile(lengths, 0.1)
        is_gap = shortest > _GAP * before and owners.max() >= _FEWEST_FAMILIES
        if count >= most:
            is_hub = np.bincount(owners)[owners] > _HUB_SHARE * len(owners)
            small = np.unique(np.where(is_hub, len(owners) + small, owners), return_inverse=True)[1]
            count, were_whole = owners.max(), were_whole or is_gap
        elif is_gap and (with_regions or not were_whole or owners.max() >= _MOST_REGIONS):
            large = [owners]
        owners = merged
    return [small, *large]


def stretches(
    points: np.ndarray, labels: np.ndarray, positions: np.ndarray, fold_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Number short stretches of consecutive rows, and give each fold one long run of them.

    A subject's rows, or a sensor's, usually follow each other in the table. The list is empty
    unless, apart from any trend, a row is clearly more like the next than like one a stretch
    further on.
    """
    length = int(np.sqrt(len(points))) + 1
    # Classes that come in long runs are cut separately, so that each fold has them all. Were mixed
    # ones cut so, a fit would see some families in one class only and be judged on the other.
    is_mixed = np.count_nonzero(np.diff(labels[np.argsort(positions)])) > _MIXED_CHANGES * length
    series = np.zeros_like(labels) if is_mixed else labels + 1
    order = np.lexsort((positions, series))
    series = series[order]
    parts = np.split(points[order], np.flatnonzero(np.diff(series)) + 1)
    points = np.vstack([_without_trend(part) for part in parts])
    near, far = (np.abs(points[lag:] - points[:-lag]).sum(axis=1) for lag in (1, length))
    is_own = series[length:] == series[:-length]
    gains = _SERIAL_SHARE * far[is_own] - near[: len(far)][is_own]
    if not gains.sum() > _SERIAL_DOUBT * np.linalg.norm(gains):
        return []
    # Each stretch ends at the largest jump nearby, which is likeliest to lie between two families.
    windows = near[: len(near) // length * length].reshape(-1, length)
    is_last = series[1:] != series[:-1]
    is_last[windows.argmax(axis=1) + length * np.arange(len(windows))] = True
    owners = np.append(0, np.cumsum(is_last))
    sizes, series_sizes = np.bincount(owners), np.bincount(series)
    middles = (np.cumsum(sizes) - sizes / 2)[owners] - np.searchsorted(series, series)
    folds, ranks = (middles * fold_count / series_sizes[series]).astype(int), np.argsort(order)
    return [(owners[ranks], folds[ranks])]


def _without_trend(points: np.ndarray) -> np.ndarray:
    """Take out what sorting would explain: by size, say, which every column then follows."""
    shares = (np.arange(len(points)) + 0.5) / len(points)
    curves = np.column_stack([np.ones(len(points)), shares, ndtri(shares)])
    return points - curves @ (np.linalg.pinv(curves) @ points)


def likely_families(
    rows: Rows, level_columns: np.ndarray, sizes: Sizes, by_closeness: bool
) -> np.ndarray | None:
    """Number the largest likely families in a table of any length, whose rows are in its order.

    They are stretches of consecutive rows or, `by_closeness`, neighbourhoods if those are larger.
    """
    sample = rows[np.random.default_rng(0).permutation(len(rows))[: sizes.search_rows]]
    space = fit_space(sample, level_columns)
    points, known = space.points(rows), space.points(sample)
    ways = [it for it, _ in stretches(points / space.scales, rows.labels, np.arange(len(rows)), 1)]
    if by_closeness:
        ways.append(neighbourhoods(known, with_regions=False)[-1][nearest(points, known)[:, 0]])
    return min(ways, key=np.max, default=None)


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
    partners = _partners(centres)[joining]
    links = np.ones(len(joining)), (joining, partners)
    merged = connected_components(coo_array(links, [len(centres)] * 2), directed=False)[1]
    return merged[owners], np.linalg.norm(centres[joining] - centres[partners], axis=1)


def _partners(points: np.ndarray) -> np.ndarray:
    """Return each point's nearest other one, or a near one if there are many.

    Many points are halved across the line to the farthest, so that time does not grow with their
    square. The cut seldom passes through a tight family.
    """
    every = np.arange(len(points))
    if len(points) <= _MOST_COMPARED:
        return nearest(points, points, (every, every))[:, 0]
    deviations = points - points.mean(axis=0)
    heights = deviations @ deviations[np.linalg.norm(deviations, axis=1).argmax()]
    for half in np.array_split(np.argsort(heights, kind="stable"), 2):
        every[half] = half[_partners(points[half])]
    return every


def _centres(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return coo_array((1 / np.bincount(owners)[owners], (owners, np.arange(len(owners))))) @ points
