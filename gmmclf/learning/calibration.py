"""Fitting an average's temperatures, weights, intercepts and priors to held-out scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto

import numpy as np
from scipy.optimize import minimize

from gmmclf.engine.kernels.tempering import SLIP, tempered_loss
from gmmclf.model.average import Average
from gmmclf.model.passes import in_passes
from gmmclf.scoring.arrays import known_shares, normalised
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows

_MOST_STEPS = 30
_WEIGHT_STEPS = 400


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that a mixture has not seen, as it scored them."""

    groups: Groups
    scores: np.ndarray  # (G, n)
    labels: np.ndarray
    weights: np.ndarray

    def own_log_densities(self) -> np.ndarray:
        """Return log p(row | its class)."""
        return self.groups.class_log_densities(self.scores)[
            self.labels, np.arange(len(self.labels))
        ]

    def errors(self, temperature: float) -> np.ndarray:
        """Return the (C, n) weighted differences between the probabilities and the truth."""
        votes = self.groups.votes(self.groups.posteriors(self.scores, temperature))
        return (votes - (np.arange(len(votes))[:, None] == self.labels)) * self.weights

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
    """Fit T by Newton's method on log(1 / T), with a normal prior of that `strength` at T = 1.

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


class Free(Flag):
    """The parts of an average that `calibrate` may change, in the order in which it fits them."""

    PRIORS = auto()
    TEMPERATURES = auto()  # the members' own
    WEIGHTS = auto()
    # These act on the members' mean, and so need each component to have one class.
    SHARPNESS_AND_INTERCEPTS = auto()
    CLASS_TEMPERATURES = auto()

    MEMBERS = TEMPERATURES | WEIGHTS
    MEAN = SHARPNESS_AND_INTERCEPTS | CLASS_TEMPERATURES


@dataclass(frozen=True, eq=False)
class Scored:
    """Labelled rows that an average has not seen, as its members scored them."""

    labels: np.ndarray
    weights: np.ndarray  # in cases
    unknown: np.ndarray  # as in `Rows`
    scores: tuple[np.ndarray, ...] = ()  # each member's (G, n)
    mean: np.ndarray | None = None  # (C, n) in place of `scores`, if the members will not change
    # (M, n) or (M, 1) the factors by which the rows themselves change the members' weights
    gates: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))

    @staticmethod
    def of(average: Average, rows: Rows, free: Free) -> "Scored":
        """Score bounded rows, and keep what a calibration of the `free` parts needs."""
        facts = rows.labels, rows.weights, rows.unknown
        if not free & Free.MEMBERS:
            return Scored(*facts, mean=in_passes(lambda it: average.uncalibrated(it).T, rows).T)
        pairs = zip(average.members, average.encoded(rows), strict=True)
        gates = average.shares(rows) / average.weights[:, None]
        return Scored(*facts, tuple(member.scores(own) for member, own in pairs), gates=gates)

    def __getitem__(self, at: np.ndarray) -> "Scored":
        facts = self.labels[at], self.weights[at], self.unknown[at]
        gates = np.broadcast_to(self.gates, (len(self.gates), len(self.labels)))[:, at]
        mean = None if self.mean is None else self.mean[:, at]
        return Scored(*facts, tuple(own[:, at] for own in self.scores), mean, gates)

    def mean_of(self, average: Average) -> np.ndarray:
        """Return the (C, n) weighted mean of the members' probabilities."""
        if self.mean is not None:
            return self.mean
        shares = average.weights[:, None] * self.gates
        parts = zip(average.members, self.scores, shares / shares.sum(axis=0), strict=True)
        return sum((m.groups.votes(m.posteriors(own)) * w for m, own, w in parts), np.zeros(1))

    def probabilities(self, average: Average) -> np.ndarray:
        """Return the (C, n) answers under a calibration of these members."""
        return average.calibrated(self.mean_of(average), self.unknown)

    def truths(self, average: Average) -> np.ndarray:
        """Return each row's probability of its own class, under a calibration of these members."""
        return self.probabilities(average)[self.labels, np.arange(len(self.labels))]


def calibrate(average: Average, scored: Scored, free: Free, strength: float = 10.0) -> Average:
    """Fit the `free` parts of an average to held-out rows, under a prior that they need no change.

    The prior's default `strength` suits members that are calibrated already.
    """
    if Free.PRIORS in free:
        average = _with_priors(average, scored, strength)
    if free & Free.MEMBERS:
        average = _with_members(average, scored, free, strength)
    if free & Free.MEAN and average.by_class:
        average = _with_mean(average, scored, free, strength)
    return average


def losses_and_slopes(
    answers: np.ndarray, labels: np.ndarray, slip: float = SLIP
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' log losses, and turn a (C, n) softmax into their slopes in its logits."""
    right = answers[labels, np.arange(len(labels))]
    answers[labels, np.arange(len(labels))] -= 1
    answers *= right / (right + slip)
    return -np.log(right + slip), answers


def member_weights(truths: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Find the likeliest weights by EM, with half a pseudo-observation for each member."""
    truths = truths + SLIP
    weights = np.full(len(truths), 1 / len(truths))
    # EM is slow here, as members agree on most rows. It still stops short, nearer to even weights.
    for _ in range(_WEIGHT_STEPS if len(truths) > 1 else 0):
        weights = weights * (truths @ (row_weights / (weights @ truths))) + 0.5
        weights /= weights.sum()
    return weights


def _with_priors(average: Average, scored: Scored, strength: float) -> Average:
    """Move the priors until the rows' probabilities add up to the classes' counts."""
    probabilities = scored.probabilities(average)
    counts = np.bincount(scored.labels, scored.weights, len(probabilities))
    shift = np.ones(len(counts))
    for _ in range(_MOST_STEPS):
        expected = probabilities @ (scored.weights / (shift @ probabilities))
        shift = (counts + strength / 2) / (expected + strength / 2)
    priors = average.base_rate * average.shift * shift
    return replace(average, priors=priors / priors.sum())


def _with_members(average: Average, scored: Scored, free: Free, strength: float) -> Average:
    """Fit each member's temperature by itself, under the average's priors; then their weights."""
    members, truths = [], []
    for member, scores in zip(average.members, scored.scores, strict=True):
        groups = member.groups.shifted(np.maximum(average.shift, 1e-100))
        part = HeldOut(groups, scores / member.temperature, scored.labels, scored.weights)
        factor = fit_temperature([part], strength) if Free.TEMPERATURES in free else 1.0
        members.append(replace(member, temperature=member.temperature * factor))
        truths.append(part.judge(factor)[0])
    if Free.WEIGHTS in free:
        weights = member_weights(np.array(truths), scored.weights)
        members = [replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True)]
    return replace(average, members=tuple(members))


def _with_mean(average: Average, scored: Scored, free: Free, strength: float) -> Average:
    """Fit a common sharpness, since averaging makes members timid, and each class's intercept.

    A class's own temperature may differ a little. None can move its mean probability, which its
    intercept does.
    """
    seen = np.flatnonzero(average.shift)
    used, count = np.isin(scored.labels, seen), len(average.shift)
    known, weights = known_shares(scored.unknown[used]), scored.weights[used]
    temperatures = np.ones(count) * average.temperature
    intercepts = np.zeros(count) if average.intercepts is None else average.intercepts.copy()
    evidence = np.log(np.maximum(scored.mean_of(average)[np.ix_(seen, used)], 1e-300))
    evidence = (evidence - np.log(average.base_rate[seen, None])) / temperatures[seen, None]
    if average.trust:
        evidence *= np.exp(scored.unknown[used] @ average.trust.log_sharpness)
    log_priors = np.log((average.base_rate * average.shift)[seen, None])
    labels = np.searchsorted(seen, scored.labels[used])
    # Each parameter is scaled by about its standard error, so that few steps are needed.
    cases = np.bincount(labels, weights, len(seen))
    scales = (strength + np.r_[cases.sum(), cases, cases] / 4) ** -0.5
    scales[1 : 1 + len(seen)] *= Free.CLASS_TEMPERATURES in free

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, moves = np.split(values[1:], 2)
        return np.exp(np.clip(values[0] + own, -5, 5)), intercepts[seen] + moves

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = scaled * scales
        sharpness, own_intercepts = unpacked(values)
        tempered = evidence * sharpness[:, None]
        answers = normalised(tempered + log_priors + own_intercepts[:, None] * known)
        losses, errors = losses_and_slopes(answers, labels)
        errors *= weights
        slopes = np.einsum("cn,cn->c", errors, tempered)
        gradient = np.r_[slopes.sum(), slopes, errors @ known] + strength * values
        return strength / 2 * values @ values + weights @ losses, gradient * scales

    options = {"gtol": 1e-3, "ftol": 0, "maxiter": 30}
    best = minimize(objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options=options)
    sharpness, intercepts[seen] = unpacked(best.x * scales)
    temperatures[seen] /= sharpness
    return replace(average, temperature=temperatures, intercepts=intercepts)
