"""The compiled training of binned mixtures.

Their parameters have a column for each component and then one for each class, both padded to whole
blocks. A component's factors come from its own parameters plus its class's.
"""

from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.blocks import get, nothing, put
from gmmclf.engine.kernels.compiling import allocating, compiled
from gmmclf.engine.kernels.descending import MEMORY, MOMENTUM, Batchable, to_slopes
from gmmclf.engine.kernels.lanes import BLOCK, WIDTH, load, maximum, sqrt, store
from gmmclf.engine.kernels.terms import Layout, add_terms, contract, expand, spread_terms

_FAINTEST_GRADIENT = 1e-6


class BinnedPlan(NamedTuple):
    """What stays the same through training."""

    layout: Layout
    classes: np.ndarray  # (K,)
    log_weights: np.ndarray  # (K,)
    starts: np.ndarray  # (C + 1,) each class's first component


class Adam(NamedTuple):
    """Arrays with a row for each slot, and one for the intercepts."""

    parameters: np.ndarray
    momenta: np.ndarray
    squares: np.ndarray
    means: np.ndarray  # of the parameters over the latest steps, which averages out their noise
    # These have two columns, for the components and for the classes.
    precisions: np.ndarray  # of the normal prior at zero, for each unit of row weight
    strides: np.ndarray  # the size of a step at a rate of 1
    # A parameter keeps to the side of zero that the product of these gives, unless that is 0.
    directions: np.ndarray  # (slots + 1,)
    sides: np.ndarray  # (1, width)


@compiled
def fill_factors(plan: BinnedPlan, parameters: np.ndarray, table: np.ndarray) -> None:
    """Fill the (slots + 2, padded K) table of log factors."""
    padded = table.shape[1]
    for row in range(len(parameters)):
        for k in range(len(plan.classes)):
            table[row, k] = parameters[row, k] + parameters[row, np.uintp(padded + plan.classes[k])]
    expand(plan.layout, table)


@allocating
def gradient(
    plan: BinnedPlan, table: np.ndarray, rows: Batchable, batch: np.ndarray, out: np.ndarray
) -> float:
    """Find a batch's weighted log loss, and put its gradient in `out`, which comes in as zeros."""
    joints, spare, loss = zeros((table.shape[1], WIDTH)), zeros((2, WIDTH)), 0.0
    for start in range(0, len(batch), WIDTH):
        strip = batch[start : start + WIDTH]
        add_terms(table, rows.slots, rows.fractions, strip, joints)
        for k in range(len(plan.classes)):
            store(joints, k, load(joints, k) + plan.log_weights[k])
        loss += to_slopes(joints, plan.classes, rows, strip, spare)
        spread_terms(out, rows.slots, rows.fractions, strip, joints)
    contract(plan.layout, out)
    return loss


@compiled
def descend(
    plan: BinnedPlan, rows: Batchable, batches: np.ndarray, rate: float, adam: Adam, done: int
) -> float:
    """Take a step of Adam for each of the `batches`, after `done` steps. Return the summed loss.

    The rows' weights have mean 1. The prior is applied implicitly, which is stable at any strength.
    """
    (height, width), count, loss = adam.parameters.shape, len(plan.classes), 0.0
    padded = count + -count % BLOCK
    table, slopes = zeros((height + 1, padded)), zeros((height + 1, padded))
    by_class = zeros((height, width - padded))
    for step in range(len(batches)):
        fill_factors(plan, adam.parameters, table)
        loss += gradient(plan, table, rows, batches[step], slopes)
        # In a loop of their own these long sums overlap, where each step below would wait for one.
        for p in range(height):
            for c in range(len(plan.starts) - 1):
                total = 0.0
                for k in range(plan.starts[c], plan.starts[c + 1]):
                    total += slopes[p, np.uintp(k)]
                by_class[p, c] = total
        pace = 1 / (1 - MOMENTUM ** (done + step + 1.0))
        unbias = 1 / (1 - MEMORY ** (done + step + 1.0))
        for p in range(height):
            for at in range(0, width, BLOCK):
                kind = np.uintp(at >= padded)
                if kind:
                    slope = get(by_class, p, at - padded)
                else:
                    slope = get(slopes, p, at)
                    put(slopes, p, at, nothing())
                stride = adam.strides[p, kind] * rate
                if stride == 0:
                    continue
                slope = slope * (1 / batches.shape[1])
                momentum = MOMENTUM * get(adam.momenta, p, at) + (1 - MOMENTUM) * slope
                square = MEMORY * get(adam.squares, p, at) + (1 - MEMORY) * slope * slope
                scale = sqrt(square * unbias) + _FAINTEST_GRADIENT
                moved = get(adam.parameters, p, at) * scale - pace * stride * momentum
                moved = moved / (scale + stride * adam.precisions[p, kind])
                sign = adam.directions[p] * get(adam.sides, 0, at)
                moved += sign * maximum(0.0 - moved * sign, 0.0)
                put(adam.momenta, p, at, momentum)
                put(adam.squares, p, at, square)
                put(adam.parameters, p, at, moved)
                put(adam.means, p, at, get(adam.means, p, at) + moved * (1 / len(batches)))
    return loss
