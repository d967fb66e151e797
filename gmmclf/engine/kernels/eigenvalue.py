"""The M step of the volume, shape and orientation models (Celeux and Govaert, 1995).

Where there is no closed form, the parts are improved in turn, each exactly with the others held,
so that any number of rounds raises the likelihood. Axes are turned by Jacobi rotations, which
keep small eigenvalues accurate however far apart the columns' units are.
"""

import math
from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.cholesky import inverse_factors
from gmmclf.engine.kernels.compiling import allocating, compiled, helper, inlined
from gmmclf.engine.kernels.lanes import maximum, minimum

# The values of `Constraint`'s fields, in the order of the letters I, E and V.
IDENTITY, EQUAL, VARYING = range(3)

_TINY = 1e-100
_MOST_SWEEPS = 30
# Two axes are principal once their squared correlation is below this.
_UNCORRELATED = 1e-14
# Rounds stop when one gains less than this in the mean log volume.
_SETTLED = 1e-12


class Constraint(NamedTuple):
    """A model's three letters, and the parts of its last estimate that the next one starts from."""

    volume: int
    shape: int
    orientation: int
    volumes: np.ndarray  # (K,) each covariance's determinant to the power 1 / d
    axes: np.ndarray  # (K, d, d) an axis in each row; (1, d, d) if the components share them


@compiled
def constrain(
    scatter: np.ndarray, mass: np.ndarray, constraint: Constraint, rounds: int
) -> np.ndarray:
    """Fit covariances to scatter matrices, both (K, d, d), or (K, 1, d) if they are diagonal."""
    count, _, d = scatter.shape
    if constraint.shape == constraint.orientation != IDENTITY:
        return _proportional(scatter, mass, constraint, rounds)
    axes, diagonal = constraint.axes, constraint.orientation == IDENTITY
    if constraint.orientation == VARYING:
        turned = principal_axes(scatter, axes)
    else:
        turned = scatter if diagonal else _along(scatter, axes)
    variances, last = zeros((count, 1, d)), np.inf
    for done in range(rounds + 1):
        loss = _fit_variances(turned, mass, constraint, variances)
        if last - loss < _SETTLED or done == rounds:
            break
        if constraint.orientation == EQUAL:
            _turn_shared_axes(turned, variances, axes)
        last = loss
    if diagonal:
        return variances
    covariances = zeros(scatter.shape)
    for k in range(count):
        s = minimum(k, len(axes) - 1)
        for a in range(d):
            for i in range(d):
                for j in range(d):
                    covariances[k, i, j] += variances[k, 0, a] * (axes[s, a, i] * axes[s, a, j])
    return covariances


@allocating
def _proportional(
    scatter: np.ndarray, mass: np.ndarray, constraint: Constraint, rounds: int
) -> np.ndarray:
    """EEE, VEE, EVV and VVV: a covariance is a multiple of its own scatter or of a pooled one."""
    count, _, d = scatter.shape
    volumes, sizes, last = constraint.volumes, zeros((count,)), np.inf
    pooled = zeros((1, d, d))
    bases = pooled if constraint.shape == EQUAL else scatter
    determinants = zeros((count,))
    for _ in range(rounds):
        if constraint.shape == EQUAL:
            for i in range(d):
                for j in range(d):
                    pooled[0, i, j] = 0.0
                    for k in range(count):
                        pooled[0, i, j] += scatter[k, i, j] / volumes[k]
        factors = inverse_factors(bases)
        for k in range(count):
            s, log_determinant, trace = minimum(k, len(bases) - 1), 0.0, 0.0
            for a in range(d):
                log_determinant -= 2 * math.log(factors[s, a, a])
            determinants[k] = math.exp(log_determinant / d)
            if constraint.shape == EQUAL and constraint.volume == VARYING:
                for a in range(d):
                    for i in range(a + 1):
                        for j in range(a + 1):
                            trace += factors[0, a, i] * scatter[k, i, j] * factors[0, a, j]
            elif constraint.shape == EQUAL:  # only the sum over components is used, and is known
                trace = d * volumes[0] / count
            else:
                trace = d
            sizes[k] = determinants[k] * trace / d
        loss = _fit_volumes(sizes, mass, constraint)
        if last - loss < _SETTLED or constraint.volume == EQUAL or constraint.shape == VARYING:
            break
        last = loss
    covariances = zeros(scatter.shape)
    for k in range(count):
        s, factor = minimum(k, len(bases) - 1), volumes[k] / determinants[k]
        for i in range(d):
            for j in range(d):
                covariances[k, i, j] = bases[s, i, j] * factor
    return covariances


@allocating
def _fit_variances(
    turned: np.ndarray, mass: np.ndarray, constraint: Constraint, variances: np.ndarray
) -> float:
    """Fit the shapes for these axes and volumes, and then the volumes for those shapes."""
    count, height, d = turned.shape
    volumes, sizes, pooled = constraint.volumes, zeros((count,)), zeros((d,))
    for k in range(count):
        for j in range(d):
            variances[k, 0, j] = maximum(turned[k, minimum(j, height - 1), j], _TINY)
            pooled[j] += variances[k, 0, j] / volumes[k]
    scale = 1.0
    for k in range(count):
        own = variances[k, 0]
        shape = own if constraint.shape == VARYING else pooled
        if constraint.shape == VARYING or (constraint.shape == EQUAL and k == 0):
            logs = 0.0
            for j in range(d):
                logs += math.log(shape[j])
            scale = math.exp(-logs / d)
        for j in range(d):
            proportion = 1.0 if constraint.shape == IDENTITY else shape[j] * scale
            sizes[k] += own[j] / proportion / d
            own[j] = proportion
    loss = _fit_volumes(sizes, mass, constraint)
    for k in range(count):
        for j in range(d):
            variances[k, 0, j] *= volumes[k]
    return loss


@helper
def _fit_volumes(sizes: np.ndarray, mass: np.ndarray, constraint: Constraint) -> float:
    """Fit the volumes to `sizes`, the scatters' mean variances relative to their shapes.

    Returns the mean log volume, which is all of the negative log-likelihood that still varies.
    """
    whole_size = whole_mass = loss = 0.0
    for k in range(len(mass)):
        whole_size += sizes[k]
        whole_mass += mass[k]
    for k in range(len(mass)):
        volume = whole_size / whole_mass if constraint.volume == EQUAL else sizes[k] / mass[k]
        constraint.volumes[k] = maximum(volume, _TINY)
        loss += mass[k] * math.log(constraint.volumes[k])
    return loss / whole_mass


@allocating
def _along(matrices: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Turn the matrices into the coordinates of their axes."""
    count, _, d = matrices.shape
    half, turned = zeros(matrices.shape), zeros(matrices.shape)
    for k in range(count):
        s = minimum(k, len(axes) - 1)
        for a in range(d):
            for i in range(d):
                weight = axes[s, a, i]
                for j in range(d):
                    half[k, a, j] += weight * matrices[k, i, j]
            for b in range(a + 1):
                entry = 0.0
                for j in range(d):
                    entry += half[k, a, j] * axes[s, b, j]
                turned[k, a, b] = turned[k, b, a] = entry
    return turned


@inlined
def _rotate_rows(matrices: np.ndarray, k: int, i: int, j: int, cos: float, sin: float) -> None:
    for column in range(matrices.shape[2]):
        first, second = matrices[k, i, column], matrices[k, j, column]
        matrices[k, i, column] = cos * first + sin * second
        matrices[k, j, column] = cos * second - sin * first


@helper
def _rotate(turned: np.ndarray, k: int, i: int, j: int, cos: float, sin: float) -> None:
    """Bring a symmetric matrix up to date with a rotation of its axes i and j."""
    _rotate_rows(turned, k, i, j, cos, sin)
    for row in range(turned.shape[1]):
        first, second = turned[k, row, i], turned[k, row, j]
        turned[k, row, i] = cos * first + sin * second
        turned[k, row, j] = cos * second - sin * first


@compiled
def principal_axes(matrices: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Turn `axes` into the matrices' eigenvectors, longest first. Returns the diagonal forms."""
    turned = _along(matrices, axes)
    count, _, d = turned.shape
    for k in range(count):
        for _ in range(_MOST_SWEEPS):
            moved = False
            for i in range(d):
                for j in range(i + 1, d):
                    first, second, between = turned[k, i, i], turned[k, j, j], turned[k, i, j]
                    if between**2 <= _UNCORRELATED * abs(first * second) and first >= second:
                        continue
                    half_gap = (first - second) / 2
                    tan = between / (math.hypot(half_gap, between) + abs(half_gap))
                    cos = 1 / math.sqrt(1 + tan * tan)
                    sin = tan * cos
                    if half_gap < 0:  # a further quarter turn puts the longer axis first
                        cos, sin = sin, cos
                    _rotate(turned, k, i, j, cos, sin)
                    _rotate_rows(axes, k, i, j, cos, sin)
                    turned[k, i, j] = turned[k, j, i] = 0.0
                    moved = True
            if not moved:
                break
    return turned


@helper
def _turn_shared_axes(turned: np.ndarray, variances: np.ndarray, axes: np.ndarray) -> None:
    """Give each pair of axes its best angle for these variances, as in Flury and Gautschi (1986).

    At an angle t, the loss is a constant plus p cos(2t) + q sin(2t).
    """
    count, _, d = turned.shape
    for i in range(d):
        for j in range(i + 1, d):
            p = q = 0.0
            for k in range(count):
                contrast = 1 / variances[k, 0, i] - 1 / variances[k, 0, j]
                p += contrast * (turned[k, i, i] - turned[k, j, j]) / 2
                q += contrast * turned[k, i, j]
            run = math.hypot(p, q) - p
            if run > 0:
                length = math.hypot(run, q)
                for k in range(count):
                    _rotate(turned, k, i, j, run / length, -q / length)
                _rotate_rows(axes, 0, i, j, run / length, -q / length)
