"""The compiled passes over rows: `accumulate` fits, `score` predicts, `condition` imputes.

Rows are taken a strip at a time and turned on their side, so that one `Lanes` value is one
column of the strip. Each component is subtracted before anything is multiplied, which loses no
digits however far the data lie from zero. A missing cell is replaced by its conditional mean
under that component, and the rest of the arithmetic is the same as for a complete row. To score
a row that lacks many of its cells, it is cheaper to factorise the covariance of those that it has.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import integers, positions, zeros
from gmmclf.engine.kernels.compiling import allocating, compiled, helper, inlined
from gmmclf.engine.kernels.lanes import (
    WIDTH,
    dot,
    exp,
    fill,
    load,
    log,
    maximum,
    sqrt,
    store,
)
from gmmclf.engine.kernels.pooling import log_sum
from gmmclf.engine.kernels.tiles import (
    HEIGHT,
    add_one_column,
    add_squares,
    add_triangle,
    add_two_columns,
)
from gmmclf.scoring.covariances import SMALLEST_PIVOT
from gmmclf.scoring.rows import FARTHEST

# A component that no row of a strip gives more than this has nothing to add from it.
_NO_SHARE = 1e-17
# Arithmetic on one lane at a time is this many times slower than on all of them together.
_LOOKUP_COST = 10
_LOG_2PI = math.log(2 * math.pi)


class Densities(NamedTuple):
    """A mixture's components as the kernels read them. S is 1 if they share a covariance, or K."""

    means: np.ndarray  # (K, d)
    precision_cholesky: np.ndarray  # (S, d, d) inverse Cholesky factors; (S, 1, d) if diagonal
    precisions: np.ndarray  # like precision_cholesky; empty if no cell is missing
    log_scales: np.ndarray  # (S, d) logs of the diagonals of precision_cholesky
    log_levels: np.ndarray  # (K, L)
    diagonal: bool


class _Strip(NamedTuple):
    """Scratch space. Row d of `deviations` and `pulls` stays zero and pads short lists."""

    values: np.ndarray  # (d, WIDTH), zero where missing
    present: np.ndarray  # (d, WIDTH)
    observed: np.ndarray  # (1, WIDTH) count of numbers present
    listed: np.ndarray  # (d, WIDTH) each row's missing columns, then d; unsigned is faster
    levels: np.ndarray  # (q, WIDTH)
    deviations: np.ndarray  # (d + 1, WIDTH)
    pulls: np.ndarray  # (d + 1, WIDTH)
    spreads: np.ndarray  # (m * m, WIDTH) conditional covariance of the missing cells
    weighted: np.ndarray  # (HEIGHT, WIDTH) some of the deviations, times the rows' shares
    spare: np.ndarray  # (1, WIDTH)


@allocating
def _new_strip(d: int, level_columns: int, most_solved: int) -> _Strip:
    return _Strip(
        zeros((d, WIDTH)),
        zeros((d, WIDTH)),
        zeros((1, WIDTH)),
        positions((d, WIDTH)),
        integers((level_columns, WIDTH)),
        zeros((d + 1, WIDTH)),
        zeros((d + 1, WIDTH)),
        zeros((most_solved * most_solved, WIDTH)),
        zeros((HEIGHT, WIDTH)),
        zeros((1, WIDTH)),
    )


@helper
def _read(
    strip: _Strip, numbers: np.ndarray, levels: np.ndarray, order: np.ndarray, start: int, stop: int
) -> int:
    """Copy rows into the strip, repeating the last to fill it. Returns the most that one lacks."""
    d = numbers.shape[1]
    values, present, listed = strip.values, strip.present, strip.listed
    for lane in range(WIDTH):
        row = order[min(start + lane, stop - 1)]
        for j in range(d):
            values[j, lane] = numbers[row, j]
        for j in range(levels.shape[1]):
            strip.levels[j, lane] = levels[row, j]
    size = fill(0.0)
    for j in range(d):
        size += load(values, j) * load(values, j)
    store(strip.observed, 0, fill(d))
    if dot(size, fill(1.0)) < FARTHEST * FARTHEST:  # false if any cell is NaN
        return 0
    most = 0
    for lane in range(WIDTH):
        count = 0
        for j in range(d):
            value = values[j, lane]
            missing = value != value
            values[j, lane] = 0.0 if missing else min(max(value, -FARTHEST), FARTHEST)
            present[j, lane] = 0.0 if missing else 1.0
            listed[count, lane] = j
            count += missing
        for j in range(count, d):
            listed[j, lane] = d
        strip.observed[0, lane] = d - count
        most = max(most, count)
    return most


@inlined
def _find_pulls(strip: _Strip, precisions: np.ndarray, s: int, m: int) -> None:
    """Set pulls[a] to the precision times the deviations, at each row's missing cell number a."""
    d, listed, deviations, pulls = precisions.shape[1], strip.listed, strip.deviations, strip.pulls
    if m * _LOOKUP_COST <= d:
        for a in range(m):
            for lane in range(WIDTH):
                row, total = listed[a, lane], 0.0
                for j in range(d if row < d else 0):
                    total += precisions[s, row, j] * deviations[j, lane]
                pulls[a, lane] = total
        return
    for i in range(d):
        pull = fill(0.0)
        for j in range(d):
            pull += precisions[s, i, j] * load(deviations, j)
        store(pulls, i, pull)
    for a in range(m):  # the columns ascend, so no pull is overwritten before it is moved
        for lane in range(WIDTH):
            pulls[a, lane] = pulls[listed[a, lane], lane]


@helper
def _fill_missing(strip: _Strip, precisions: np.ndarray, s: int, m: int) -> Any:
    """Put conditional means in the missing deviations, and their covariance in `spreads`.

    Both come from the missing cells' block of the precision matrix, whose log determinant is
    returned. Solving on that block costs the same for every pattern of m cells.
    """
    d = precisions.shape[1]
    listed, deviations, pulls, spreads = strip.listed, strip.deviations, strip.pulls, strip.spreads
    _find_pulls(strip, precisions, s, m)
    for a in range(m):
        for b in range(a + 1):
            padding = 1.0 if a == b else 0.0
            for lane in range(WIDTH):
                row, column = listed[a, lane], listed[b, lane]
                spreads[a * m + b, lane] = precisions[s, row, column] if row < d else padding
            store(spreads, b * m + a, load(spreads, a * m + b))
    log_determinant = fill(0.0)
    for p in range(m):  # Gauss-Jordan inversion in place; a positive matrix needs no pivoting
        pivot = maximum(load(spreads, p * m + p), fill(1e-300))
        log_determinant += log(pivot)
        inverse = 1.0 / pivot
        store(spreads, p * m + p, fill(1.0))
        for b in range(m):
            store(spreads, p * m + b, load(spreads, p * m + b) * inverse)
        for a in range(m):
            if a != p:
                factor = load(spreads, a * m + p)
                store(spreads, a * m + p, fill(0.0))
                for b in range(m):
                    reduced = load(spreads, a * m + b) - factor * load(spreads, p * m + b)
                    store(spreads, a * m + b, reduced)
    for a in range(m):
        shift = fill(0.0)
        for b in range(m):
            shift -= load(spreads, a * m + b) * load(pulls, b)
        store(strip.spare, 0, shift)
        for lane in range(WIDTH):
            deviations[listed[a, lane], lane] = strip.spare[0, lane]
    return log_determinant


@inlined
def _deviate(strip: _Strip, densities: Densities, k: int, m: int) -> Any:
    """Subtract component k's mean. Returns -log(det(covariance of the observed cells)) / 2."""
    means, log_scales = densities.means, densities.log_scales
    s = min(k, len(log_scales) - 1)
    whole = 0.0
    if m == 0:
        for j in range(means.shape[1]):
            store(strip.deviations, j, load(strip.values, j) - means[k, j])
            whole += log_scales[s, j]
        return fill(whole)
    log_scale = fill(0.0)
    for j in range(means.shape[1]):
        present = load(strip.present, j)
        store(strip.deviations, j, (load(strip.values, j) - means[k, j]) * present)
        log_scale += present * log_scales[s, j]
        whole += log_scales[s, j]
    if densities.diagonal:
        return log_scale
    return whole - 0.5 * _fill_missing(strip, densities.precisions, s, m)


@inlined
def _distance(strip: _Strip, densities: Densities, k: int) -> Any:
    """Return the squared Mahalanobis length of the deviations."""
    precision_cholesky, deviations = densities.precision_cholesky, strip.deviations
    s = min(k, len(precision_cholesky) - 1)
    d, distance = precision_cholesky.shape[2], fill(0.0)
    # The shortest rows of the triangle are the ones left over from the tiles.
    untiled = d if densities.diagonal else d % HEIGHT
    for i in range(untiled):
        if densities.diagonal:
            white = precision_cholesky[s, 0, i] * load(deviations, i)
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
def _whiten(strip: _Strip, densities: Densities) -> None:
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


@helper
def _list_present(strip: _Strip) -> int:
    """List each row's present columns in place of its missing ones. Returns the most in a row."""
    d, most = len(strip.values), 0
    for lane in range(WIDTH):
        count = 0
        for j in range(d):
            strip.listed[count, lane] = j
            count += strip.present[j, lane] > 0
        for j in range(count, d):
            strip.listed[j, lane] = d
        most = max(most, count)
    return most


@helper
def _factorise_present(strip: _Strip, covariances: np.ndarray, s: int, p: int) -> Any:
    """Put the Cholesky factor of the present cells' covariance in `spreads`, with its diagonal
    inverted. Returns -log(det(that covariance)) / 2."""
    d, listed, factor = covariances.shape[1], strip.listed, strip.spreads
    log_scale = fill(0.0)
    for a in range(p):
        for b in range(a + 1):
            padding = 1.0 if a == b else 0.0
            for lane in range(WIDTH):
                row, column = listed[a, lane], listed[b, lane]
                factor[a * p + b, lane] = covariances[s, row, column] if row < d else padding
            rest = load(factor, a * p + b)
            for c in range(b):
                rest -= load(factor, a * p + c) * load(factor, b * p + c)
            if b < a:
                store(factor, a * p + b, rest * load(factor, b * p + b))
                continue
            least = maximum(SMALLEST_PIVOT * load(factor, a * p + a), fill(1e-200))
            scale = 1.0 / sqrt(maximum(rest, least))
            store(factor, a * p + a, scale)
            log_scale += log(scale)
    return log_scale


@helper
def _present_distance(strip: _Strip, means: np.ndarray, k: int, p: int) -> Any:
    """Return the squared Mahalanobis length of the present cells, after `_factorise_present`."""
    d, factor, distance = means.shape[1], strip.spreads, fill(0.0)
    for a in range(p):
        for lane in range(WIDTH):
            j = strip.listed[a, lane]
            strip.pulls[a, lane] = strip.values[j, lane] - means[k, j] if j < d else 0.0
        white = load(strip.pulls, a)
        for b in range(a):
            white -= load(factor, a * p + b) * load(strip.pulls, b)
        white = white * load(factor, a * p + a)
        store(strip.pulls, a, white)
        distance += white * white
    return distance


@inlined
def _log_levels(strip: _Strip, log_levels: np.ndarray, k: int) -> Any:
    if not len(strip.levels):
        return fill(0.0)
    store(strip.spare, 0, fill(0.0))
    for j in range(len(strip.levels)):
        for lane in range(WIDTH):
            level = strip.levels[j, lane]
            if level >= 0:
                strip.spare[0, lane] += log_levels[k, level]
    return load(strip.spare, 0)


@inlined
def _add_moments(
    strip: _Strip,
    densities: Densities,
    k: int,
    m: int,
    share: Any,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Add the deviations' weighted sums and lower-triangle products, and `spreads`."""
    d, deviations = first.shape[1], strip.deviations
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
        first[k, i] += dot(share, load(deviations, i))
        weighted = share * load(deviations, i)
        if not densities.diagonal:
            for j in range(i + 1):
                second[k, i, j] += dot(weighted, load(deviations, j))
            continue
        second[k, 0, i] += dot(weighted, load(deviations, i))
        if m:
            precision = densities.precisions[min(k, len(densities.precisions) - 1), 0, i]
            second[k, 0, i] += dot(share, 1.0 - load(strip.present, i)) / precision
    for a in range(0 if densities.diagonal else m):
        for b in range(a + 1):
            store(strip.spare, 0, share * load(strip.spreads, a * m + b))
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
    """
    strip = _new_strip(numbers.shape[1], levels.shape[1], most_solved)
    shares = zeros((len(mass), WIDTH))
    log_likelihood = 0.0
    start: Any = np.intp(0)  # a literal would have its callees compiled twice
    while start < len(order):
        label = labels[order[start]]
        stop = start + 1
        while stop < min(start + WIDTH, len(order)) and labels[order[stop]] == label:
            stop += 1
        m = _read(strip, numbers, levels, order, start, stop)
        for lane in range(WIDTH):
            strip.spare[0, lane] = weights[order[start + lane]] if start + lane < stop else 0.0
        row_weights = load(strip.spare, 0)
        start = stop

        best = fill(-np.inf)
        for k in range(len(mass)):
            if log_priors[label, k] > -np.inf:
                joint = _deviate(strip, densities, k, m) - 0.5 * _distance(strip, densities, k)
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
        for k in range(len(mass)):
            if log_priors[label, k] > -np.inf:
                share = load(shares, k) * row_weights
                mass[k, label] += dot(share, fill(1.0))
                if dot(load(shares, k), fill(1.0)) < _NO_SHARE:
                    continue
                store(shares, k, share)
                _deviate(strip, densities, k, m)
                _add_moments(strip, densities, k, m, share, first, second)
                for j in range(levels.shape[1]):
                    for lane in range(WIDTH):
                        if strip.levels[j, lane] >= 0:
                            level_mass[k, strip.levels[j, lane]] += shares[k, lane]
    return log_likelihood


@compiled
def score(
    numbers: np.ndarray,
    levels: np.ndarray,
    order: np.ndarray,
    most_solved: int,
    densities: Densities,
    covariances: np.ndarray,
    at_peak: bool,
    log_weights: np.ndarray,
    starts: np.ndarray,
    tail_dfs: np.ndarray,
    log_norms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out[t, g, row]` to the log of group g's weighted sum of densities under tails t.

    Group g is components `starts[g]` to `starts[g + 1]`. `log_norms[t, n]` is the log of the
    normalising constant in n dimensions. If `covariances` is not empty, the rows' present cells are
    solved for, and `most_solved` counts those. `at_peak` takes every distance to be zero.
    """
    strip = _new_strip(numbers.shape[1], levels.shape[1], most_solved)
    count = len(log_weights)
    distances, offsets, joints = zeros((count, WIDTH)), zeros((count, WIDTH)), zeros((count, WIDTH))
    # Components with one covariance share its determinant, its factors and the whitened rows.
    tied = len(densities.log_scales) < count and not densities.diagonal
    centres = _whitened_means(densities, count if tied else 0)
    for start in range(0, len(order), WIDTH):
        stop = min(start + WIDTH, len(order))
        m = _read(strip, numbers, levels, order, start, stop)
        p = _list_present(strip) if len(covariances) else 0
        log_scale = fill(0.0)
        for k in range(count):
            if len(covariances):
                if k < len(covariances):
                    log_scale = _factorise_present(strip, covariances, k, p)
                distance = _present_distance(strip, densities.means, k, p)
            elif tied and m == 0 and k > 0:
                if k == 1:
                    _whiten(strip, densities)
                distance = fill(0.0)
                for j in range(centres.shape[1]):
                    white = load(strip.pulls, j) - centres[k, j]
                    distance += white * white
            else:
                log_scale = _deviate(strip, densities, k, m)
                distance = fill(0.0) if at_peak else _distance(strip, densities, k)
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
    strip = _new_strip(d, levels.shape[1], most_solved)
    for start in range(0, len(order), WIDTH):
        stop = min(start + WIDTH, len(order))
        m = _read(strip, numbers, levels, order, start, stop)
        for k in range(len(means)):
            _deviate(strip, densities, k, m)
            s = min(k, len(densities.precisions) - 1)
            for lane in range(stop - start):
                for a in range(d - int(strip.observed[0, lane])):
                    row, j = order[start + lane], strip.listed[a, lane]
                    means[k, row, j] = densities.means[k, j] + strip.deviations[j, lane]
                    if densities.diagonal:
                        variances[k, row, j] = 1 / densities.precisions[s, 0, j]
                    else:
                        variances[k, row, j] = strip.spreads[a * m + a, lane]
