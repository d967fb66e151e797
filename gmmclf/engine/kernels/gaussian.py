"""The compiled passes over rows: `sweep` fits or predicts, and `condition` imputes.

Each component is subtracted before anything is multiplied, which loses no digits however far the
data lie from zero. A missing cell is replaced by its conditional mean under that component, and the
rest of the arithmetic is the same as for a complete row. `blanks.py` solves for those cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gmmclf.engine.kernels.blanks import fill_listed, inverse_entry, invert_factor, whiten_listed
from gmmclf.engine.kernels.compiling import compiled, inlined
from gmmclf.engine.kernels.lanes import WIDTH, dot, exp, fill, load, log, maximum, minimum, store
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


class Sums(NamedTuple):
    """What the E step adds to, about the components' means. It fills lower triangles.

    For rows solved by their present cells, let A be the inverse of those cells' covariance, and z
    be A times their deviations. `first` and `second` then get z and zz' - A.
    """

    mass: np.ndarray  # (K, labels)
    first: np.ndarray  # (K, d)
    second: np.ndarray  # (K, d, d), or (K, 1, d) if diagonal
    level_mass: np.ndarray  # (K, L)


class Scores(NamedTuple):
    """The log of each group's weighted sum of densities, under each of T tails."""

    out: np.ndarray  # (T, G, n)
    starts: np.ndarray  # (G + 1,) group g is components starts[g] to starts[g + 1]
    tail_dfs: np.ndarray  # (T,)
    log_norms: np.ndarray  # (T, d + 1) of the normalising constant in so many dimensions


NO_SUMS = Sums(np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0)))
NO_SCORES = Scores(np.empty((0, 0, 0)), np.empty(0, np.intp), np.empty(0), np.empty((0, 0)))


@inlined
def _deviation(strip: Strip, densities: Densities, k: int, m: int, j: int) -> Any:
    """Return column j less component k's mean, with zero where a cell is missing."""
    deviation = load(strip.values, j) - densities.means[k, j]
    return deviation * load(strip.present, j) if m else deviation


@inlined
def _width(strip: Strip, densities: Densities) -> Any:
    """Count the columns that matter. Where blanks are monotone, the first row is the fullest."""
    return np.intp(strip.observed[0, 0]) if densities.monotone else densities.means.shape[1]


@inlined
def _deviate(strip: Strip, densities: Densities, k: int, m: int) -> Any:
    """Subtract component k's mean. Returns -log(det(covariance of the observed cells)) / 2.

    A diagonal component uses each deviation only once, and so is quicker for not storing them.
    """
    log_scales = densities.log_scales
    s = minimum(k, len(log_scales) - 1)
    d, whole = _width(strip, densities), 0.0
    for j in range(d):
        whole += log_scales[s, j]
        if not densities.diagonal:
            store(strip.deviations, j, _deviation(strip, densities, k, m, j))
    if m == 0:
        return fill(whole)
    if densities.diagonal or densities.monotone:
        log_scale = fill(0.0)
        for j in range(d):
            log_scale += load(strip.present, j) * log_scales[s, j]
        return log_scale
    whiten_listed(strip, densities, s, m)
    if densities.by_present:
        return load(strip.log_scale, 0)
    fill_listed(strip, m)
    return whole + load(strip.log_scale, 0)


@inlined
def _distance(strip: Strip, densities: Densities, k: int, m: int) -> Any:
    """Return the squared Mahalanobis length of the deviations, and whiten them in place."""
    precision_cholesky, deviations = densities.precision_cholesky, strip.deviations
    s = minimum(k, len(precision_cholesky) - 1)
    d, distance = _width(strip, densities), fill(0.0)
    if densities.by_present:
        for a in range(m):
            distance += load(strip.pulls, a) * load(strip.pulls, a)
        return distance
    if densities.diagonal:
        for i in range(d):
            white = precision_cholesky[s, 0, i] * _deviation(strip, densities, k, m, i)
            distance += white * white
        return distance
    store(strip.spare, 0, distance)
    for top in range(d - HEIGHT, -1, -HEIGHT):
        add_squares(strip.spare, precision_cholesky, s, top, deviations)
    distance = load(strip.spare, 0)
    # The shortest rows of the triangle are the ones left over from the tiles.
    for i in range(d % HEIGHT - 1, -1, -1):
        white = fill(0.0)
        for j in range(i + 1):
            white += precision_cholesky[s, i, j] * load(deviations, j)
        store(deviations, i, white)
        distance += white * white
    return distance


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
            precision = densities.matrices[minimum(k, len(densities.matrices) - 1), 0, i]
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


@inlined
def _measure(strip: Strip, densities: Densities, log_priors: np.ndarray, m: int) -> None:
    """Set the strip's `distances` and `offsets`, for each component that has a prior."""
    centres, log_scale, whitened = densities.whitened_means, fill(0.0), -1
    for k in range(len(log_priors)):
        if log_priors[k] == -np.inf:
            continue
        if whitened < 0:
            log_scale = _deviate(strip, densities, k, m)
            distance = _distance(strip, densities, k, m)
            whitened = k if len(centres) and (densities.monotone or not m) else -1
        elif not m:
            distance = fill(0.0)
            for j in range(centres.shape[1]):
                white = load(strip.deviations, j) - (centres[k, j] - centres[whitened, j])
                distance += white * white
        if densities.monotone:
            distance = fill(0.0)
            for j in range(_width(strip, densities)):
                gap = centres[k, j] - centres[whitened, j] if len(centres) else 0.0
                white = (load(strip.deviations, j) - gap) * load(strip.present, j)
                distance += white * white
        store(strip.distances, k, distance)
        offset = log_scale + log_priors[k] + _log_levels(strip, densities.log_levels, k)
        store(strip.offsets, k, offset)


@inlined
def _add_sums(
    strip: Strip,
    densities: Densities,
    log_priors: np.ndarray,
    label: int,
    m: int,
    row_weights: Any,
    sharpness: float,
    sums: Sums,
) -> float:
    """Share a measured strip among the components, and return its weighted log-likelihood."""
    shares, best, total = strip.joints, fill(-np.inf), fill(0.0)
    for k in range(len(log_priors)):
        if log_priors[k] > -np.inf:
            store(shares, k, load(strip.offsets, k) - 0.5 * load(strip.distances, k))
            best = maximum(best, load(shares, k))
    for k in range(len(log_priors)):
        if log_priors[k] > -np.inf:
            store(shares, k, exp(sharpness * (load(shares, k) - best)))
            total += load(shares, k)
    log_likelihood = dot(row_weights, best + log(total) - 0.5 * _LOG_2PI * load(strip.observed, 0))
    row_weights = row_weights / total
    for k in range(len(log_priors) - 1, -1, -1):  # the last component's factor is still there
        if log_priors[k] > -np.inf:
            share = load(shares, k) * row_weights
            sums.mass[k, label] += dot(share, fill(1.0))
            if dot(load(shares, k), fill(1.0)) < _NO_SHARE:
                continue
            store(shares, k, share)
            _deviate(strip, densities, k, m)
            _add_moments(strip, densities, k, m, share, sums.first, sums.second)
            for lane in range(WIDTH if strip.levels.shape[1] else 0):
                own = shares[k, lane]
                for j in range(strip.known_levels[lane]):
                    sums.level_mass[k, strip.levels[lane, j]] += own
    return log_likelihood


@inlined
def _set_scores(strip: Strip, rows: np.ndarray, scores: Scores) -> None:
    """Pool a measured strip's components, and write the groups' scores for these rows."""
    starts = scores.starts
    for t in range(len(scores.tail_dfs)):
        df = scores.tail_dfs[t]
        power = 0.5 * (df + load(strip.observed, 0))
        for lane in range(WIDTH):
            strip.spare[0, lane] = scores.log_norms[t, np.intp(strip.observed[0, lane])]
        log_norm = load(strip.spare, 0)
        for g in range(len(starts) - 1):
            for k in range(starts[g], starts[g + 1]):
                distance = load(strip.distances, k)
                misfit = 0.5 * distance if df == np.inf else power * log(1.0 + distance * (1 / df))
                store(strip.joints, k, load(strip.offsets, k) - misfit)
            store(strip.spare, 0, log_sum(strip.joints, starts[g], starts[g + 1]) + log_norm)
            for lane in range(len(rows)):
                scores.out[t, g, rows[lane]] = strip.spare[0, lane]


@compiled
def sweep(
    numbers: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    most_solved: int,
    densities: Densities,
    log_priors: np.ndarray,
    sharpness: float,
    sums: Sums,
    scores: Scores,
) -> float:
    """Pass over the rows in `order`, and either add an E step to `sums` or fill in `scores`.

    The other is `NO_SUMS` or `NO_SCORES`. As two kernels they would compile what they share twice.
    `log_priors[label]` holds each component's log weight for such a row, and -inf for those that
    it does not visit. One row of them serves all labels. An E step returns the weighted
    log-likelihood if `sharpness` is 1.
    """
    strip = new_strip(numbers.shape[1], levels.shape[1], most_solved, log_priors.shape[1])
    log_likelihood, by_label = 0.0, len(log_priors) > 1
    start: Any = np.intp(0)  # a literal would have its callees compiled twice
    while start < len(order):
        label = labels[order[start]] * by_label
        stop = start + 1
        while stop < minimum(start + WIDTH, len(order)) and labels[order[stop]] * by_label == label:
            stop += 1
        rows, start = order[start:stop], stop
        m = read(strip, numbers, levels, rows, densities.by_present)
        _measure(strip, densities, log_priors[label], m)
        if len(scores.out):
            _set_scores(strip, rows, scores)
            continue
        for lane in range(WIDTH):
            strip.spare[0, lane] = weights[rows[lane]] if lane < len(rows) else 0.0
        log_likelihood += _add_sums(
            strip, densities, log_priors[label], label, m, load(strip.spare, 0), sharpness, sums
        )
    return log_likelihood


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
    strip = new_strip(d, levels.shape[1], most_solved, len(means))
    for start in range(0, len(order), WIDTH):
        stop = minimum(start + WIDTH, len(order))
        m = read(strip, numbers, levels, order[start:stop], densities.by_present)
        for k in range(len(means)):
            _deviate(strip, densities, k, m)
            s = minimum(k, len(densities.matrices) - 1)
            if not densities.diagonal:
                invert_factor(strip, m)
                for a in range(m):
                    store(strip.pulls, a, inverse_entry(strip, a, a, m))
            for lane in range(stop - start):
                for a in range(d - np.intp(strip.observed[0, lane])):
                    row, j = order[start + lane], strip.listed[a, lane]
                    means[k, row, j] = densities.means[k, j] + strip.deviations[j, lane]
                    if densities.diagonal:
                        variances[k, row, j] = 1 / densities.matrices[s, 0, j]
                    else:
                        variances[k, row, j] = strip.pulls[a, lane]
