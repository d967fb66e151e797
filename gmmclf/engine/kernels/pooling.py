"""Scoring groups of components, from strips of the components' own scores."""

from typing import Any

import numpy as np

from gmmclf.engine.kernels.compiling import helper
from gmmclf.engine.kernels.lanes import exp, fill, load, log, maximum


@helper
def log_sum(joints: np.ndarray, start: int, stop: int) -> Any:
    """Return the log of the sum of exp(joints[k]), over that range of k."""
    best = load(joints, start)
    if stop == start + 1:
        return best
    total = fill(0.0)
    for k in range(start + 1, stop):
        best = maximum(best, load(joints, k))
    for k in range(start, stop):
        total += exp(load(joints, k) - best)
    return best + log(total)
