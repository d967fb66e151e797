"""Choosing members, their weights, and the temperature of their average."""

import numpy as np

from gmmclf.model.member import Groups
from gmmclf.model.temperature import SLIP, HeldOut, fit_temperature

# A member with less weight costs time and changes little.
_LEAST_WEIGHT = 0.02
# Each member is calibrated already, so the average is believed to need little more.
_FINAL_STRENGTH = 10.0


def choose_members(truths: np.ndarray, row_weights: np.ndarray, most: int) -> np.ndarray:
    """A weight for each candidate, from its (candidates, n) probabilities of the true class.

    Candidates join one at a time, each the one that most helps an even average. None joins twice:
    on a small table the best candidate is mostly the luckiest, and company guards against that.
    """
    chosen: list[int] = []
    total = np.full(truths.shape[1], SLIP)
    for _ in range(min(most, len(truths))):
        gains = np.array([np.log(total + truth) @ row_weights for truth in truths])
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains > gains.max() - 1e-6)))
        total += truths[chosen[-1]] + SLIP
    shares = member_weights(truths[chosen], row_weights)
    kept = np.array(chosen)[shares >= min(_LEAST_WEIGHT, shares.max())]
    weights = np.zeros(len(truths))
    weights[kept] = member_weights(truths[kept], row_weights)
    return weights


def member_weights(truths: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The likeliest weights by EM, with one imagined row for each member."""
    truths = truths + SLIP
    weights = np.full(len(truths), 1 / len(truths))
    for _ in range(50):
        weights = weights * (truths @ (row_weights / (weights @ truths))) + 1
        weights /= weights.sum()
    return weights


def final_temperature(
    probabilities: np.ndarray, base_rate: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """From the (C, n) held-out average. Averaging calibrated members makes it too timid."""
    seen = np.flatnonzero(base_rate)
    log_priors = np.log(base_rate[seen])
    groups = Groups(np.arange(len(seen) + 1), log_priors, np.eye(len(base_rate))[seen])
    scores = np.log(probabilities[seen]) - log_priors[:, None]
    return fit_temperature([HeldOut(groups, scores, labels, weights)], _FINAL_STRENGTH)
