"""Rows and Gaussian components as the kernels hold them.

Rows are taken a strip at a time and turned on their side, so that one `Lanes` value is one column
of the strip.
"""

from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import integers, positions, zeros
from gmmclf.engine.kernels.compiling import allocating, helper
from gmmclf.engine.kernels.lanes import WIDTH, dot, fill, load, maximum, minimum, store
from gmmclf.engine.kernels.tiles import HEIGHT
from gmmclf.scoring.rows import FARTHEST


class Densities(NamedTuple):
    """A mixture's components. S is 1 if they share a covariance, or K."""

    means: np.ndarray  # (K, d)
    precision_cholesky: np.ndarray  # (S, d, d) inverse Cholesky factors; (S, 1, d) if diagonal
    # Like `precision_cholesky`, or empty if no cell is missing. These are the precisions, or the
    # covariances where rows are solved `by_present` cells.
    matrices: np.ndarray
    log_scales: np.ndarray  # (S, d) logs of the diagonals of precision_cholesky
    log_levels: np.ndarray  # (K, L)
    diagonal: bool
    by_present: bool = False  # then every row must lack a cell
    # (K, d) if one dense covariance whitens a complete row for all components at once
    whitened_means: np.ndarray = np.empty((0, 0))
    # Whether every row lacks its last cells and no others. A whitened cell depends only on those
    # before it, so such rows need no solving. They come fullest first, and only to be scored.
    monotone: bool = False


class Strip(NamedTuple):
    """Scratch space. Row d of `deviations` stays zero and pads short lists."""

    values: np.ndarray  # (d, WIDTH), zero where missing
    present: np.ndarray  # (d, WIDTH)
    observed: np.ndarray  # (1, WIDTH) count of numbers present
    listed: np.ndarray  # (d, WIDTH) solved columns, then d to the longest list; unsigned is faster
    listed_counts: np.ndarray  # (WIDTH,) how many columns those are
    levels: np.ndarray  # (WIDTH, q) each row's known levels come first
    known_levels: np.ndarray  # (WIDTH,) how many those are
    deviations: np.ndarray  # (d + 1, WIDTH)
    upright: np.ndarray  # (WIDTH, d) the deviations, row by row
    pulls: np.ndarray  # (d, WIDTH) a row for each listed cell
    factor: np.ndarray  # the lower triangle of a listed block's Cholesky factor, row after row
    factorised: np.ndarray  # (1,) the matrix that `factor` belongs to, or -1
    log_scale: np.ndarray  # (1, WIDTH) -log(det(that block)) / 2
    weighted: np.ndarray  # (HEIGHT, WIDTH) some of the deviations, times the rows' shares
    distances: np.ndarray  # (K, WIDTH) squared, from each component
    offsets: np.ndarray  # (K, WIDTH) the rest of its log joint density, less the constant
    joints: np.ndarray  # (K, WIDTH)
    spare: np.ndarray  # (1, WIDTH)


@allocating
def new_strip(d: int, level_columns: int, most_solved: int, components: int) -> Strip:
    return Strip(
        zeros((d, WIDTH)),
        zeros((d, WIDTH)),
        zeros((1, WIDTH)),
        positions((d, WIDTH)),
        positions((WIDTH,)),
        positions((WIDTH, level_columns)),
        positions((WIDTH,)),
        zeros((d + 1, WIDTH)),
        zeros((WIDTH, d)),
        zeros((d, WIDTH)),
        zeros((most_solved * (most_solved + 1) // 2, WIDTH)),
        integers((1,)),
        zeros((1, WIDTH)),
        zeros((HEIGHT, WIDTH)),
        zeros((components, WIDTH)),
        zeros((components, WIDTH)),
        zeros((components, WIDTH)),
        zeros((1, WIDTH)),
    )


@helper
def read(
    strip: Strip, numbers: np.ndarray, levels: np.ndarray, rows: np.ndarray, by_present: bool
) -> int:
    """Copy rows into the strip, repeating the last to fill it, and list the cells to solve for.

    Return the length of the longest list, which is 0 only if no cell is missing.
    """
    d = numbers.shape[1]
    values, present, listed = strip.values, strip.present, strip.listed
    # A square at a time, since a whole row of a wide table would push the strip out of the cache.
    for left in range(0, d, WIDTH):
        for lane in range(WIDTH):
            row = rows[minimum(lane, len(rows) - 1)]
            for j in range(minimum(WIDTH, d - left)):
                values[np.uintp(left + j), lane] = numbers[row, np.uintp(left + j)]
    for lane in range(WIDTH):
        row, known = rows[minimum(lane, len(rows) - 1)], 0
        for j in range(levels.shape[1]):
            strip.levels[lane, np.uintp(known)] = levels[row, j]
            known += levels[row, j] >= 0
        strip.known_levels[lane] = known
    size = fill(0.0)
    for j in range(d):
        size += load(values, j) * load(values, j)
    store(strip.observed, 0, fill(d))
    if dot(size, fill(1.0)) < FARTHEST * FARTHEST:  # false if any cell is NaN
        return 0
    most, strip.factorised[0], counts = 1 if by_present else 0, -1, strip.listed_counts
    for lane in range(WIDTH):
        counts[lane] = 0
    for j in range(d):
        for lane in range(WIDTH):
            value = values[j, lane]
            missing = value != value
            values[j, lane] = 0.0 if missing else minimum(maximum(value, -FARTHEST), FARTHEST)
            present[j, lane] = 0.0 if missing else 1.0
        for lane in range(WIDTH):
            listed[counts[lane], lane] = j
            counts[lane] += (present[j, lane] == 0) != by_present
    for lane in range(WIDTH):
        strip.observed[0, lane] = counts[lane] if by_present else d - counts[lane]
        most = maximum(most, counts[lane])
    for lane in range(WIDTH):
        for j in range(counts[lane], most):
            listed[j, lane] = d
    return most
