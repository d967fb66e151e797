"""Fitting a temperature to held-out scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmmclf.engine.kernels.tempering import tempered_loss
from gmmclf.model.groups import Groups

_MOST_STEPS = 30
# Each member is calibrated already, so the average is believed to need little more.
_FINAL_STRENGTH = 10.0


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
        return tempered_loss(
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


def final_temperature(
    probabilities: np.ndarray, base_rate: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """From the (C, n) held-out average. Averaging calibrated members makes it too timid."""
    seen = np.flatnonzero(base_rate)
    log_priors = np.log(base_rate[seen])
    groups = Groups(np.arange(len(seen) + 1), log_priors, np.eye(len(base_rate))[seen])
    scores = np.log(probabilities[seen]) - log_priors[:, None]
    return fit_temperature([HeldOut(groups, scores, labels, weights)], _FINAL_STRENGTH)
