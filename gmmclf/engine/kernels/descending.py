"""What the training of binned and projected mixtures shares: the loss's slopes, and Adam."""

from typing import Any, NamedTuple

import numpy as np

from gmmclf.engine.kernels.compiling import helper
from gmmclf.engine.kernels.lanes import at_least, dot, exp, fill, load, log, maximum, store

# Adam's rates of forgetting, for the gradient and for its square (Kingma and Ba, 2015).
MOMENTUM = 0.9
MEMORY = 0.99


class Batchable(NamedTuple):
    slots: np.ndarray  # (n, columns) the level, or the knot below the number
    fractions: np.ndarray  # (n, d) of the way to the next knot
    weights: np.ndarray
    labels: np.ndarray


@helper
def to_slopes(
    joints: np.ndarray, classes: np.ndarray, rows: Batchable, batch: np.ndarray, spare: np.ndarray
) -> float:
    """Replace a strip's log joints by the weighted log loss's slopes in them, and return the loss.

    `spare` is scratch space of two rows.
    """
    store(spare, 0, fill(0.0))
    for lane in range(len(batch)):
        spare[0, lane], spare[1, lane] = rows.weights[batch[lane]], rows.labels[batch[lane]]
    weights, labels, top = load(spare, 0), load(spare, 1), fill(-np.inf)
    for k in range(len(classes)):
        top = maximum(top, load(joints, k))
    total, right = fill(0.0), fill(1e-300)  # a spare lane may have a label with no component
    for k in range(len(classes)):
        odds = exp(load(joints, k) - top)
        store(joints, k, odds)
        total += odds
        right += _if_own(labels, classes[k], odds)
    everywhere, own = weights / total, weights / right
    for k in range(len(classes)):
        store(joints, k, load(joints, k) * (everywhere - _if_own(labels, classes[k], own)))
    return dot(weights, log(total / right))


@helper
def _if_own(labels: Any, label: int, values: Any) -> Any:
    gaps = labels - float(label)
    return at_least(gaps * gaps, 1.0, 0.0, values)
