"""The compiled scoring of binned and projected mixtures."""

import numpy as np

from gmmclf.engine.kernels.arrays import integers, zeros
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.lanes import WIDTH, load, log, minimum, store
from gmmclf.engine.kernels.pooling import log_sum
from gmmclf.engine.kernels.projected import AXES, POWERS, quadratics, set_lengths
from gmmclf.engine.kernels.terms import add_terms
from gmmclf.engine.kernels.tiles import HEIGHT


@compiled
def score_groups(
    table: np.ndarray,
    slots: np.ndarray,
    fractions: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    tail_df: float,
) -> np.ndarray:
    """Return the (G, n) scores of the groups of components that begin at `starts`.

    A row's summed terms are its components' scores or, if there are `means`, its place among them.
    `offsets` are added to each component's score.
    """
    n, count = len(slots), len(offsets)
    out, rows = zeros((len(starts) - 1, n)), integers((WIDTH,))
    coefficients = quadratics(means, precisions, tail_df)
    sums = zeros((POWERS if len(means) else table.shape[1], WIDTH))
    joints = zeros((count + HEIGHT, WIDTH))
    for top in range(0, n, WIDTH):
        size = minimum(WIDTH, n - top)
        for lane in range(size):
            rows[lane] = top + lane
        add_terms(table, slots, fractions, rows[:size], sums)
        if len(means):
            set_lengths(joints, coefficients, sums)
        for k in range(count):
            if len(means):
                store(joints, k, offsets[k] - (tail_df + AXES) / 2 * log(load(joints, k)))
            else:
                store(joints, k, offsets[k] + load(sums, k))
        for g in range(len(out)):
            store(sums, 0, log_sum(joints, starts[g], starts[g + 1]))
            for lane in range(size):
                out[g, np.uintp(top + lane)] = sums[0, lane]
    return out
