"""The compiled passes over rows: `accumulate` fits, `score` predicts, `condition` imputes.

Each component is subtracted before anything is multiplied, which loses no digits however far the
data lie from zero. A missing cell is replaced by its conditional mean under that component, and the
rest of the arithmetic is the same as for a complete row. `blanks.py` solves for those cells.
"""

import math
from typing import Any

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.blanks import fill_listed, inverse_entry, invert_factor, whiten_listed
from gmmclf.engine.kernels.compiling import allocating, compiled, helper, inlined
from gmmclf.engine.kernels.lanes import WIDTH, dot, exp, fill, load, log, maximum, store
from gmmclf.engine.kernels.pooling import log_sum
from gmmclf.engine.kernels.strips import Densities, Strip, new_strip, read
from gmmclf.engine.kernels.tiles import (
    HEIGHT,
    add_one_column,
    add_squares,
    add_triangle,
    add_two_columns,
)

# A component that no row of a strip gives more than this has nothing to add from it.
_NO_SHARE = 1e-17
_LOG_2PI = math.log(2 * math.pi)


@inlined
def _deviation(strip: Strip, densities: Densities, k: int, m: int, j: int) -> Any:
    """Return column j less component k's mean, with zero where a cell is missing."""
    deviation = load(strip.values, j) - densities.means[k, j]
    return deviation * load(strip.present, j) if m else deviation


@inlined
def _deviate(strip: Strip, densities: Densities, k: int, m: int) -> Any:
    """Subtract component k's mean. Returns -log(det(covariance of the observed cells)) / 2.

    A diagonal component uses each deviation only once, and so is quicker for not storing them.
    """
    log_scales = densities.log_scales
    s = min(k, len(log_scales) - 1)
    whole = 0.0
    if densities.diagonal and m:
        log_scale = fill(0.0)
        for j in range(log_scales.shape[1]):
            log_scale += load(strip.present, j) * log_scales[s, j]
        return log_scale
    for j in range(log_scales.shape[1]):
        whole += log_scales[s, j]
        if not densities.diagonal:
            store(strip.deviations, j, _deviation(strip, densities, k, m, j))
    if m == 0:
        return fill(whole)
    whiten_listed(strip, densities, s, m)
    if densities.by_present:
        return load(strip.log_scale, 0)
    fill_listed(strip, m)
    return whole + load(strip.log_scale, 0)


@inlined
def _distance(strip: Strip, densities: Densities, k: int, m: int) -> Any:
    """Return the squared Mahalanobis length of the deviations."""
    precision_cholesky, deviations = densities.precision_cholesky, strip.deviations
    s = min(k, len(precision_cholesky) - 1)
    d, distance = precision_cholesky.shape[2], fill(0.0)
    if densities.by_present:
        for a in range(m):
            distance += load(strip.pulls, a) * load(strip.pulls, a)
        return distance
    # The shortest rows of the triangle are the ones left over from the tiles.
    untiled = d if densities.diagonal else d % HEIGHT
    for i in range(untiled):
        if densities.diagonal:
            white = precision_cholesky[s, 0, i] * _deviation(strip, densities, k, m, i)
        else:
            white = fill(0.0)
            for j in range(i + 1):
                white += precision_cholesky[s, i, j] * load(deviations, j)
        distance += white * white
    store(strip.spare, 0, distance)
    for top in range(untiled, d, HEIGHT):
        add_squares(strip.spare, precision_cholesky, s, top, deviations)
    return load(strip.spare, 0)


@helper
def _whiten(strip: Strip, densities: Densities) -> None:
    """Set `pulls` to complete rows' deviations from the first mean, whitened by the one covariance.

    Components that share it then differ only by `_whitened_means`.
    """
    for i in range(densities.means.shape[1]):
        store(strip.deviations, i, load(strip.values, i) - densities.means[0, i])
        white = fill(0.0)
        for j in range(i + 1):
            white += densities.precision_cholesky[0, i, j] * load(strip.deviations, j)
        store(strip.pulls, i, white)


@allocating
def _whitened_means(densities: Densities, count: int) -> np.ndarray:
    means = densities.means
    white = zeros((count, means.shape[1]))
    for k in range(count):
        for i in range(means.shape[1]):
            for j in range(i + 1):
                white[k, i] += densities.precision_cholesky[0, i, j] * (means[k, j] - means[0, j])
    return white


@inlined
def _log_levels(strip: Strip, log_levels: np.ndarray, k: int) -> Any:
    if not strip.levels.shape[1]:
        return fill(0.0)
    for lane in range(WIDTH):
        total = 0.0
        for j in range(strip.known_levels[lane]):
            total += log_levels[k, strip.levels[lane, j]]
        strip.spare[0, lane] = total
    return load(strip.spare, 0)


@inlined
def _add_moments(
    strip: Strip,
    densities: Densities,
    k: int,
    m: int,
    share: Any,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Add the deviations' weighted sums and lower-triangle products, and the block's inverse."""
    d, deviations = first.shape[1], strip.deviations
    if densities.by_present:
        fill_listed(strip, m)
    untiled = d if densities.diagonal else d % HEIGHT
    for top in range(untiled, d, HEIGHT):
        for a in range(HEIGHT):
            store(strip.weighted, a, share * load(deviations, top + a))
            first[k, top + a] += dot(load(strip.weighted, a), fill(1.0))
        if top % 2:
            add_one_column(second, k, top, 0, strip.weighted, deviations)
        for j in range(top % 2, top, 2):
            add_two_columns(second, k, top, j, strip.weighted, deviations)
        add_triangle(second, k, top, top, strip.weighted, deviations)
    for i in range(untiled):
        own = _deviation(strip, densities, k, m, i) if densities.diagonal else load(deviations, i)
        first[k, i] += dot(share, own)
        weighted = share * own
        if not densities.diagonal:
            for j in range(i + 1):
                second[k, i, j] += dot(weighted, load(deviations, j))
            continue
        second[k, 0, i] += dot(weighted, own)
        if m:
            precision = densities.matrices[min(k, len(densities.matrices) - 1), 0, i]
            second[k, 0, i] += dot(share, 1.0 - load(strip.present, i)) / precision
    if densities.diagonal or not m:
        return
    invert_factor(strip, m)
    signed = share * (-1.0 if densities.by_present else 1.0)
    for a in range(m):
        for b in range(a + 1):
            store(strip.spare, 0, signed * inverse_entry(strip, a, b, m))
            for lane in range(WIDTH):
                row, column = strip.listed[a, lane], strip.listed[b, lane]
                if row < d:
                    second[k, row, column] += strip.spare[0, lane]


@compiled
def accumulate(
    numbers: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    most_solved: int,
    densities: Densities,
    log_priors: np.ndarray,
    sharpness: float,
    mass: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    level_mass: np.ndarray,
) -> float:
    """Take one E step over the rows in `order`, and add it to the last four arrays.

    `log_priors[label]` holds each component's log weight for such a row, and -inf for those that
    it does not visit. Returns the weighted log-likelihood if `sharpness` is 1.

    For rows solved by their present cells, let A be the inverse of those cells' covariance, and z
    be A times their deviations. `first` and `second` then get z and zz' - A.
    """
    strip = new_strip(numbers.shape[1], levels.shape[1], most_solved)
    shares = zeros((len(mass), WIDTH))
    log_likelihood = 0.0
    start: Any = np.intp(0)  # a literal would have its callees compiled twice
    while start < len(order):
        label = labels[order[start]]
        stop = start + 1
        while stop < min(start + WIDTH, len(order)) and labels[order[stop]] == label:
            stop += 1
        m = read(strip, numbers, levels, order[start:stop], densities.by_present)
        for lane in range(WIDTH):
            strip.spare[0, lane] = weights[order[start + lane]] if start + lane < stop else 0.0
        row_weights = load(strip.spare, 0)
        start = stop

        best = fill(-np.inf)
        for k in range(len(mass)):
            if log_priors[label, k] > -np.inf:
                joint = _deviate(strip, densities, k, m) - 0.5 * _distance(strip, densities, k, m)
                joint += _log_levels(strip, densities.log_levels, k) + log_priors[label, k]
                store(shares, k, joint)
                best = maximum(best, joint)
        total = fill(0.0)
        for k in range(len(mass)):
            if log_priors[label, k] > -np.inf:
                store(shares, k, exp(sharpness * (load(shares, k) - best)))
                total += load(shares, k)
        constant = 0.5 * _LOG_2PI * load(strip.observed, 0)
        log_likelihood += dot(row_weights, best + log(total) - constant)

        row_weights = row_weights / total
        for k in range(len(mass) - 1, -1, -1):  # the last component's factor is still there
            if log_priors[label, k] > -np.inf:
                share = load(shares, k) * row_weights
                mass[k, label] += dot(share, fill(1.0))
                if dot(load(shares, k), fill(1.0)) < _NO_SHARE:
                    continue
                store(shares, k, share)
                _deviate(strip, densities, k, m)
                _add_moments(strip, densities, k, m, share, first, second)
                for lane in range(WIDTH if levels.shape[1] else 0):
                    own = shares[k, lane]
                    for j in range(strip.known_levels[lane]):
                        level_mass[k, strip.levels[lane, j]] += own
    return log_likelihood


@compiled
def score(
    numbers: np.ndarray,
    levels: np.ndarray,
    order: np.ndarray,
    most_solved: int,
    densities: Densities,
    at_peak: bool,
    log_weights: np.ndarray,
    starts: np.ndarray,
    tail_dfs: np.ndarray,
    log_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out[t, g, row]` to the log of group g's weighted sum of densities under tails t.

    Group g is components `starts[g]` to `starts[g + 1]`. `log_norms[t, n]` is the log of the
    normalising constant in n dimensions. `at_peak` takes every distance to be zero.
    """
    strip = new_strip(numbers.shape[1], levels.shape[1], most_solved)
    count = len(log_weights)
    distances, offsets, joints = zeros((count, WIDTH)), zeros((count, WIDTH)), zeros((count, WIDTH))
    # Components with one covariance share its determinant, its factors and the whitened rows.
    tied = len(densities.log_scales) < count and not densities.diagonal
    centres = _whitened_means(densities, count if tied else 0)
    for start in range(0, len(order), WIDTH):
        stop = min(start + WIDTH, len(order))
        m = read(strip, numbers, levels, order[start:stop], densities.by_present)
        log_scale = fill(0.0)
        for k in range(count):
            if tied and m == 0 and k > 0:
                if k == 1:
                    _whiten(strip, densities)
                distance = fill(0.0)
                for j in range(centres.shape[1]):
                    white = load(strip.pulls, j) - centres[k, j]
                    distance += white * white
            else:
                log_scale = _deviate(strip, densities, k, m)
                distance = fill(0.0) if at_peak else _distance(strip, densities, k, m)
            store(distances, k, fill(0.0) if at_peak else distance)
            offset = log_scale + log_weights[k]
            store(offsets, k, offset + _log_levels(strip, densities.log_levels, k))
        for t in range(len(tail_dfs)):
            df = tail_dfs[t]
            power = 0.5 * (df + load(strip.observed, 0))
            for lane in range(WIDTH):
                strip.spare[0, lane] = log_norms[t, int(strip.observed[0, lane])]
            log_norm = load(strip.spare, 0)
            for g in range(len(starts) - 1):
                for k in range(starts[g], starts[g + 1]):
                    if df == np.inf:
                        joint = load(offsets, k) - 0.5 * load(distances, k)
                    else:
                        joint = load(offsets, k) - power * log(1.0 + load(distances, k) * (1 / df))
                    store(joints, k, joint)
                store(strip.spare, 0, log_sum(joints, starts[g], starts[g + 1]) + log_norm)
                for lane in range(stop - start):
                    out[t, g, order[start + lane]] = strip.spare[0, lane]


@compiled
def condition(
    numbers: np.ndarray,
    levels: np.ndarray,
    order: np.ndarray,
    most_solved: int,
    densities: Densities,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Set `[k, row, column]` of the last two arrays for each missing cell, given component k."""
    d = numbers.shape[1]
    strip = new_strip(d, levels.shape[1], most_solved)
    for start in range(0, len(order), WIDTH):
        stop = min(start + WIDTH, len(order))
        m = read(strip, numbers, levels, order[start:stop], densities.by_present)
        for k in range(len(means)):
            _deviate(strip, densities, k, m)
            s = min(k, len(densities.matrices) - 1)
            if not densities.diagonal:
                invert_factor(strip, m)
                for a in range(m):
                    store(strip.pulls, a, inverse_entry(strip, a, a, m))
            for lane in range(stop - start):
                for a in range(d - int(strip.observed[0, lane])):
                    row, j = order[start + lane], strip.listed[a, lane]
                    means[k, row, j] = densities.means[k, j] + strip.deviations[j, lane]
                    if densities.diagonal:
                        variances[k, row, j] = 1 / densities.matrices[s, 0, j]
                    else:
                        variances[k, row, j] = strip.pulls[a, lane]
