"""Fitting temperatures, and the levels of classes, to held-out scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from gmmclf.engine.kernels.tempering import SLIP, tempered_loss
from gmmclf.engine.mixture import normalised
from gmmclf.model.average import Average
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


def fit_calibration(
    average: Average,
    probabilities: np.ndarray,
    known: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> Average:
    """The average with the temperatures and class levels that suit its held-out answers.

    `probabilities` are (C, n) from `Average.uncalibrated`, and `known` is from `known_shares`.
    Averaging makes calibrated members timid, which a common temperature mends. Each class's
    own may differ a little from it. None can move a class's mean probability, which the levels do.
    """
    seen = np.flatnonzero(average.base_rate)
    used = np.isin(labels, seen)
    known, weights = known[used], weights[used]
    log_priors = np.log(average.base_rate[seen, None])
    evidence = np.log(np.maximum(probabilities[np.ix_(seen, used)], 1e-300)) - log_priors
    truth = np.searchsorted(seen, labels[used]), np.arange(len(weights))
    # Each parameter is scaled by about its standard error, so that few steps are needed.
    cases = np.bincount(truth[0], weights, len(seen))
    scales = (_FINAL_STRENGTH + np.r_[cases.sum(), cases, cases] / 4) ** -0.5

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, levels = np.split(values[1:], 2)
        return np.exp(np.clip(values[0] + own, -5, 5)), levels

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = scaled * scales
        sharpness, levels = unpacked(values)
        tempered = evidence * sharpness[:, None]
        errors = normalised(tempered + log_priors + levels[:, None] * known)
        right = errors[truth]
        errors[truth] -= 1
        errors *= weights * right / (right + SLIP)
        slopes = np.einsum("cn,cn->c", errors, tempered)
        gradient = np.r_[slopes.sum(), slopes, errors @ known] + _FINAL_STRENGTH * values
        loss = _FINAL_STRENGTH / 2 * values @ values - weights @ np.log(right + SLIP)
        return loss, gradient * scales

    options = {"gtol": 1e-3, "ftol": 0, "maxiter": 30}
    best = minimize(objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options)
    sharpness, levels = np.ones(len(average.base_rate)), np.zeros(len(average.base_rate))
    sharpness[seen], levels[seen] = unpacked(best.x * scales)
    return replace(average, temperature=1 / sharpness, levels=levels)
