"""Solving for a strip's missing cells under a dense covariance, on a block of m listed cells.

Most rows list their missing cells. The precision's block on those is the inverse of their
conditional covariance. A row that lacks most of its cells lists the present ones instead, and the
covariance's block on them is all that its density needs. Either way the cost is the same for every
pattern of m cells.
"""

from typing import Any

import numpy as np

from gmmclf.engine.kernels.blocks import get, get_down, nothing, put
from gmmclf.engine.kernels.compiling import helper, inlined
from gmmclf.engine.kernels.lanes import BLOCK, WIDTH, dot, fill, load, log, maximum, sqrt, store
from gmmclf.engine.kernels.strips import Densities, Strip
from gmmclf.scoring.covariances import SMALLEST_PIVOT


@inlined
def _start(row: int) -> int:
    """Return where a row of `Strip.factor` starts."""
    return row * (row + 1) >> 1


@helper
def whiten_listed(strip: Strip, densities: Densities, s: int, m: int) -> None:
    """Take the first half of solving matrix s's block, and leave the result in `pulls`.

    Where present cells are listed, the sum of its squares is their squared Mahalanobis length.
    """
    if strip.factorised[0] != s:
        _factorise(strip, densities.matrices, s, m)
    _find_pulls(strip, densities, s, m)
    for a in range(m):
        rest, own = load(strip.pulls, a), _start(a)
        for b in range(a):
            rest -= load(strip.factor, own + b) * load(strip.pulls, b)
        store(strip.pulls, a, rest * load(strip.factor, own + a))


@helper
def fill_listed(strip: Strip, m: int) -> None:
    """Finish what `whiten_listed` began, and put the solution in the listed `deviations`.

    Missing cells get their conditional means. Present ones get their deviations times the inverse
    of their covariance.
    """
    factor, pulls = strip.factor, strip.pulls
    for a in range(m - 1, -1, -1):
        rest = load(pulls, a)
        for b in range(a + 1, m):
            rest -= load(factor, _start(b) + a) * load(pulls, b)
        store(pulls, a, rest * load(factor, _start(a) + a))
        for lane in range(WIDTH):
            strip.deviations[strip.listed[a, lane], lane] = pulls[a, lane]


@helper
def invert_factor(strip: Strip, m: int) -> None:
    """Replace the factor by its inverse, which `inverse_entry` reads."""
    factor, strip.factorised[0] = strip.factor, -1
    for a in range(m):
        own = _start(a)
        for b in range(a):
            total = fill(0.0)
            for c in range(b, a):
                total -= load(factor, own + c) * load(factor, _start(c) + b)
            store(factor, own + b, total * load(factor, own + a))


@inlined
def inverse_entry(strip: Strip, a: int, b: int, m: int) -> Any:
    """Return entry (a, b) of the inverse of the block, for b <= a."""
    total = fill(0.0)
    for c in range(a, m):
        total += load(strip.factor, _start(c) + a) * load(strip.factor, _start(c) + b)
    return total


@inlined
def _factorise(strip: Strip, matrices: np.ndarray, s: int, m: int) -> None:
    """Find the Cholesky factor of matrix s's block, with its diagonal inverted."""
    d, listed, factor, log_scale = matrices.shape[1], strip.listed, strip.factor, fill(0.0)
    for a in range(m):
        own = _start(a)
        for b in range(a + 1):
            padding, other = 1.0 if a == b else 0.0, _start(b)
            for lane in range(WIDTH):
                row, column = listed[a, lane], listed[b, lane]
                factor[np.uintp(own + b), lane] = matrices[s, row, column] if row < d else padding
            rest = load(factor, own + b)
            for c in range(b):
                rest -= load(factor, own + c) * load(factor, other + c)
            if b < a:
                store(factor, own + b, rest * load(factor, other + b))
                continue
            least = maximum(SMALLEST_PIVOT * load(factor, own + a), fill(1e-300))
            scale = 1.0 / sqrt(maximum(rest, least))
            store(factor, own + a, scale)
            log_scale += log(scale)
    store(strip.log_scale, 0, log_scale)
    strip.factorised[0] = s


@inlined
def _find_pulls(strip: Strip, densities: Densities, s: int, m: int) -> None:
    """Set `pulls` to the right-hand side of the block's equations.

    A present cell has its deviation. A missing one has minus the precision times the deviations.
    """
    listed, deviations, pulls, upright = strip.listed, strip.deviations, strip.pulls, strip.upright
    if densities.by_present:
        for a in range(m):
            for lane in range(WIDTH):
                pulls[a, lane] = deviations[listed[a, lane], lane]
        return
    # Each lane needs other rows of the precision, so the products run along the columns.
    precision, d = densities.matrices[s], upright.shape[1]
    tail = d - d % BLOCK
    for at in range(0, tail, BLOCK):
        for lane in range(WIDTH):
            put(upright, lane, at, get_down(deviations, at, lane))
    for a in range(m):
        for lane in range(WIDTH):
            row, total = listed[a, lane], 0.0
            if row < d:
                block = nothing()
                for at in range(0, tail, BLOCK):
                    block += get(precision, row, at) * get(upright, lane, at)
                total = dot(block, nothing() + 1.0)
                for j in range(tail, d):
                    total += precision[row, np.uintp(j)] * deviations[np.uintp(j), lane]
            pulls[a, lane] = -total
