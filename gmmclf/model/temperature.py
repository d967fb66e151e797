"""Fitting a temperature to held-out scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmclf.engine.kernels import compiled, scratch
from gmmclf.engine.lanes import WIDTH, dot, exp, fill, load, maximum, store
from gmmclf.model.member import Groups

# Added to the true class's probability, so that one mislabelled row cannot set the temperature.
SLIP = 1e-6
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that a mixture has not seen, as it scored them."""

    groups: Groups
    scores: np.ndarray  # (G, n)
    labels: np.ndarray
    weights: np.ndarray

    def own_log_densities(self) -> np.ndarray:
        """(n,) log p(row | its class)."""
        return self.groups.class_log_densities(self.scores)[
            self.labels, np.arange(len(self.labels))
        ]

    def judge(self, temperature: float) -> tuple[np.ndarray, float, float]:
        groups = self.groups
        return _judge(
            np.ascontiguousarray(self.scores),
            groups.log_priors,
            groups.table,
            self.labels,
            self.weights,
            1 / temperature,
        )


def fit_temperature(parts: Sequence[HeldOut], strength: float = 1.0) -> float:
    """Newton's method on log(1 / T), with a normal prior of that `strength` at T = 1.

    Without the prior, separable rows would drive the temperature to zero.
    """
    log_sharpness, reach, last = 0.0, 1.5, 0.0
    for _ in range(_MOST_STEPS):
        slope, curvature = strength * log_sharpness, strength
        for part in parts:
            _, part_slope, part_curvature = part.judge(math.exp(-log_sharpness))
            slope, curvature = slope + part_slope, curvature + part_curvature
        step = -slope / (curvature + max(slope, 0))
        if step * last < 0:  # overshot
            reach /= 2
        last = min(max(step, -reach), reach)
        log_sharpness += last
        if abs(last) < 0.003:
            break
    return math.exp(-log_sharpness)


@compiled
def _judge(
    scores: np.ndarray,
    log_priors: np.ndarray,
    table: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sharpness: float,
) -> tuple[np.ndarray, float, float]:
    """Each true class's probability; the loss's slope and curvature in log(sharpness)."""
    count, n = scores.shape
    truths = np.zeros(n)
    strip, votes, spare = scratch(count), scratch(count), scratch(np.intp(1))
    slope = curvature = 0.0
    for start in range(0, n, WIDTH):
        size = min(WIDTH, n - start)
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
