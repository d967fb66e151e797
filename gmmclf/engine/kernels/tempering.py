"""The loss of tempered scores, and its derivatives in the temperature."""

import numpy as np

from gmmclf.engine.kernels.arrays import zeros
from gmmclf.engine.kernels.compiling import compiled
from gmmclf.engine.kernels.lanes import WIDTH, dot, exp, fill, load, maximum, minimum, store

# Added to the true class's probability, so that one mislabelled row cannot set the temperature.
SLIP = 1e-6


@compiled
def tempered_loss(
    scores: np.ndarray,
    log_priors: np.ndarray,
    table: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sharpness: float,
) -> tuple[np.ndarray, float, float]:
    """Return each true class's probability; the loss's slope and curvature in log(sharpness)."""
    count, n = scores.shape
    truths = zeros((n,))
    strip, votes, spare = zeros((count, WIDTH)), zeros((count, WIDTH)), zeros((1, WIDTH))
    slope = curvature = 0.0
    for start in range(0, n, WIDTH):
        size = minimum(WIDTH, n - start)
        top = fill(-np.inf)
        for g in range(count):
            for lane in range(size):
                strip[g, lane] = scores[g, start + lane]
                votes[g, lane] = table[g, labels[start + lane]]
            top = maximum(top, load(strip, g))
        total = first = second = right = right_first = fill(0.0)
        for g in range(count):
            score = maximum(sharpness * (load(strip, g) - top), fill(-300.0))
            odds = exp(score + log_priors[g])
            total += odds
            first += odds * score
            second += odds * score * score
            right += odds * load(votes, g)
            right_first += odds * load(votes, g) * score
        store(spare, 0, right / total)
        for lane in range(WIDTH):
            if lane < size:
                truths[start + lane] = spare[0, lane]
            spare[0, lane] = weights[start + lane] if lane < size else 0.0
        mean, pull = first / total, load(spare, 0) / (right + SLIP * total)
        slope += dot(pull, right * mean - right_first)
        curvature += dot(pull * right, second / total - mean * mean)
    return truths, slope, curvature
