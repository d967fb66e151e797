"""The compiled training of projected mixtures.

A row's place in the space is a sum of terms over its cells. The components then take `WIDTH` rows
at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from gmmclf.engine.kernels.arrays import integers, positions, zeros
from gmmclf.engine.kernels.blocks import get, nothing, put
from gmmclf.engine.kernels.compiling import allocating, compiled, helper
from gmmclf.engine.kernels.descending import MEMORY, MOMENTUM, Batchable, to_slopes
from gmmclf.engine.kernels.lanes import (
    BLOCK,
    WIDTH,
    dot,
    fill,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
)
from gmmclf.engine.kernels.terms import Layout, add_terms, contract, expand, spread_terms
from gmmclf.engine.kernels.tiles import HEIGHT, add_two_columns, set_products

AXES = 16
# A place's powers are its axes, their squares and a 1. A 0 makes their number even, for the tiles.
_ONE = 2 * AXES
POWERS = _ONE + 2


class Parts(NamedTuple):
    """Views of one vector, in which all the parameters lie end to end."""

    loadings: np.ndarray  # (slots, AXES) as `Layout` describes, before any scaling
    scales: np.ndarray  # (columns,)
    means: np.ndarray  # (K, AXES)
    log_precisions: np.ndarray  # (K, AXES)
    biases: np.ndarray  # (K,)

    @staticmethod
    def of(values: np.ndarray, slots: int, columns: int, count: int) -> "Parts":
        sizes = slots * AXES, count * AXES, count * AXES, columns, count
        *matrices, scales, biases, _ = np.split(values.ravel(), np.cumsum(sizes))
        loadings, means, log_precisions = (it.reshape(-1, AXES) for it in matrices)
        return Parts(loadings, scales, means, log_precisions, biases)


class ProjectedPlan(NamedTuple):
    """What stays the same through training."""

    layout: Layout
    units: np.ndarray  # (slots,) of the loadings
    classes: np.ndarray  # (K,)
    decaying: np.ndarray  # (strips, WIDTH) 1 for each parameter that decays, and otherwise 0
    tail_df: float
    rate: float
    decay: float  # for each unit of rate
    sparsity: float  # the penalty on each unit of a column's scale
    jitter: float  # the range of the uniform noise on each axis
    most_hidden: float  # each visit to a row hides a share of its cells, from none up to this


@compiled
def fill_coordinates(plan: ProjectedPlan, parts: Parts, table: np.ndarray) -> None:
    """Fill the (slots + 2, AXES) table of what each slot adds to a row's place."""
    starts = plan.layout.starts
    for j in range(len(parts.scales)):
        for slot in range(starts[j], starts[j + 1]):
            factor = plan.units[slot] * parts.scales[j]
            for at in range(0, AXES, BLOCK):
                put(table, slot, at, get(parts.loadings, slot, at) * factor)
    expand(plan.layout, table)


@allocating
def quadratics(means: np.ndarray, precisions: np.ndarray, tail_df: float) -> np.ndarray:
    """Return the (1, padded K, POWERS) coefficients of the components' lengths.

    A length is the degrees of freedom plus the squared distance. Places are of ordinary size, so it
    can be expanded in their powers without losing digits.
    """
    coefficients = zeros((1, len(means) + -len(means) % HEIGHT, POWERS))
    for k in range(len(means)):
        coefficients[0, k, _ONE] = tail_df
        for a in range(AXES):
            coefficients[0, k, a] = -2 * precisions[k, a] * means[k, a]
            coefficients[0, k, AXES + a] = precisions[k, a]
            coefficients[0, k, _ONE] += precisions[k, a] * means[k, a] * means[k, a]
    return coefficients


@helper
def set_lengths(lengths: np.ndarray, coefficients: np.ndarray, powers: np.ndarray) -> None:
    """Complete a strip's `powers` from the places in its first rows, and measure it."""
    for a in range(AXES):
        store(powers, AXES + a, load(powers, a) * load(powers, a))
    store(powers, _ONE, fill(1.0))
    for top in range(0, coefficients.shape[1], HEIGHT):
        set_products(lengths, coefficients, 0, top, powers)


@helper
def _visit(
    plan: ProjectedPlan, rows: Batchable, visits: np.ndarray, noise: np.ndarray, out: Batchable
) -> None:
    """Copy rows with some cells hidden. Each visit is a row, and a place in the `noise`."""
    for row in range(len(visits)):
        i, at = np.uintp(visits[row, 0]), visits[row, 1] + AXES
        out.weights[row], out.labels[row] = rows.weights[i], rows.labels[i]
        share, spare = noise[at] * plan.most_hidden, np.uint32(len(plan.units))
        for j in range(rows.slots.shape[1]):
            slot = rows.slots[i, j]
            out.slots[row, j] = spare if noise[np.uintp(at + 1 + j)] < share else slot
        for j in range(rows.fractions.shape[1]):
            out.fractions[row, j] = rows.fractions[i, j]


@allocating
def gradient(
    plan: ProjectedPlan,
    parts: Parts,
    table: np.ndarray,
    rows: Batchable,
    visits: np.ndarray,
    noise: np.ndarray,
    by_slot: np.ndarray,
    out: Parts,
) -> None:
    """Put the gradient of the visits' weighted log loss in `out`, adding only to its scales.

    The rest of it comes in as zeros, and so does `by_slot`, which stays so. The `noise` is uniform
    from 0 to 1. It moves the rows' places, and hides some of their cells.
    """
    count, power = len(plan.classes), (plan.tail_df + AXES) / 2
    precisions, offsets = zeros((count, AXES)), zeros((count,))
    for k in range(count):
        offsets[k] = parts.biases[k]
        for a in range(AXES):
            precisions[k, a] = math.exp(parts.log_precisions[k, a])
            offsets[k] += parts.log_precisions[k, a] / 2
    coefficients = quadratics(parts.means, precisions, plan.tail_df)
    padded = coefficients.shape[1]
    transposed, by_coefficient = zeros((1, _ONE, padded)), zeros((1, padded, POWERS))
    for k in range(count):
        for a in range(_ONE):
            transposed[0, a, k] = coefficients[0, k, a]
    powers, pulls, spare = zeros((POWERS, WIDTH)), zeros((_ONE, WIDTH)), zeros((2, WIDTH))
    lengths, joints, lanes = zeros((padded, WIDTH)), zeros((padded, WIDTH)), integers((WIDTH,))
    slots, fractions = rows.slots.shape[1], rows.fractions.shape[1]
    seen = Batchable(
        positions((WIDTH, slots)), zeros((WIDTH, fractions)), zeros((WIDTH,)), integers((WIDTH,))
    )
    for lane in range(WIDTH):
        lanes[lane] = lane
    for start in range(0, len(visits), WIDTH):
        strip = visits[start : start + WIDTH]
        used = lanes[: len(strip)]
        _visit(plan, rows, strip, noise, seen)
        add_terms(table, seen.slots, seen.fractions, used, powers)
        for lane in range(len(strip)):
            for a in range(AXES):
                powers[a, lane] += (noise[np.uintp(strip[lane, 1] + a)] - 0.5) * plan.jitter
        set_lengths(lengths, coefficients, powers)
        for k in range(count):
            store(joints, k, log(load(lengths, k)) * -power + offsets[k])
        to_slopes(joints, plan.classes, seen, used, spare)
        # The slopes go back from the joints to the lengths, their coefficients and the places.
        for k in range(count):
            out.biases[k] += dot(load(joints, k), fill(1.0))
            store(joints, k, load(joints, k) * -power / load(lengths, k))
        for top in range(0, padded, HEIGHT):
            for j in range(0, POWERS, 2):
                add_two_columns(by_coefficient, 0, top, j, joints[top:], powers)
        for top in range(0, _ONE, HEIGHT):
            set_products(pulls, transposed, 0, top, joints)
        for a in range(AXES):
            store(pulls, a, load(pulls, a) + 2.0 * load(powers, a) * load(pulls, AXES + a))
        spread_terms(by_slot, seen.slots, seen.fractions, used, pulls)
    for k in range(count):
        for a in range(AXES):
            mean, first = parts.means[k, a], by_coefficient[0, k, a]
            pull = mean * by_coefficient[0, k, _ONE] - first
            square = by_coefficient[0, k, AXES + a] + mean * (pull - first)
            out.means[k, a] = 2 * precisions[k, a] * pull
            out.log_precisions[k, a] = precisions[k, a] * square + out.biases[k] / 2
    contract(plan.layout, by_slot)
    for j in range(len(parts.scales)):
        along = nothing()
        for slot in range(plan.layout.starts[j], plan.layout.starts[j + 1]):
            for at in range(0, AXES, BLOCK):
                slope = get(by_slot, slot, at) * plan.units[slot]
                put(by_slot, slot, at, nothing())
                put(out.loadings, slot, at, slope * parts.scales[j])
                along += slope * get(parts.loadings, slot, at)
        out.scales[j] += dot(along, nothing() + 1.0)


@compiled
def descend(
    plan: ProjectedPlan,
    rows: Batchable,
    visits: np.ndarray,
    noise: np.ndarray,
    adam: np.ndarray,
    parts: Parts,
    out: Parts,
    done: int,
) -> None:
    """Take a step of AdamW for each batch of (steps, rows, 2) `visits`, after `done` steps.

    `adam` has the strips of the parameters, their gradient, its momenta and squares, and their
    running mean. `parts` and `out` are views of the first two. The rows' weights have mean 1.
    """
    values, slopes, momenta, squares, means = adam[0], adam[1], adam[2], adam[3], adam[4]
    size, shape = visits.shape[1], (len(plan.units) + 2, AXES)
    table, by_slot = zeros(shape), zeros(shape)
    for step in range(len(visits)):
        t = done + step + 1.0
        for j in range(len(out.scales)):
            out.scales[j] = plan.sparsity * size
        fill_coordinates(plan, parts, table)
        gradient(plan, parts, table, rows, visits[step], noise, by_slot, out)
        pace, unbias = 1 / (1 - MOMENTUM**t), 1 / (1 - MEMORY**t)
        for s in range(len(values)):
            slope, value = load(slopes, s), load(values, s)
            momentum = MOMENTUM * load(momenta, s) + (1 - MOMENTUM) * slope
            square = MEMORY * load(squares, s) + (1 - MEMORY) * slope * slope
            move = pace * momentum / (sqrt(square * unbias) + 1e-8 * size)
            store(
                values, s, value - plan.rate * (move + plan.decay * load(plan.decaying, s) * value)
            )
            store(momenta, s, momentum)
            store(squares, s, square)
            store(slopes, s, fill(0.0))
        for j in range(len(parts.scales)):
            parts.scales[j] = maximum(parts.scales[j], 0.0)
        # The mean forgets the early steps, so that it is mostly of the latest quarter.
        share = minimum(4 / (t + 1), 1.0)
        for s in range(len(values)):
            store(means, s, load(means, s) + share * (load(values, s) - load(means, s)))
