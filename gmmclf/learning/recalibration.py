"""Adjusting a fitted classifier's probabilities on new labelled rows, without refitting it.

One number sharpens or softens the evidence, and one for each class moves its log-odds. Neither
changes the order of a binary model's answers. Both have a prior at "no change", for few rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.folds import deal_folds
from gmmclf.engine.rows import Rows
from gmmclf.model.average import Average, known_shares
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.model.passes import in_passes

# The precision of the normal prior on the log of the sharpness, and on each class's offset.
_STRENGTH = 4.0
# The old priors count as this many rows beside the new ones.
_PRIOR_ROWS = 20.0
_FOLDS = 5
_STEP = 1e-4


@dataclass(frozen=True)
class Recalibration:
    """What a recalibration did.

    Attributes
    ----------
    loss_before : float
        The old model's log loss on the rows.
    loss_after : float
        The log loss when each row is scored by a recalibration on the other folds' rows.
    standard_error : float
        Of the difference between the two.
    sharpness : float
        The factor on the evidence. Under 1, the model was too sure.
    """

    loss_before: float
    loss_after: float
    standard_error: float
    sharpness: float


def recalibrate(
    model: Ensemble, rows: Rows, groups: np.ndarray | None, seed: int
) -> tuple[Ensemble, Recalibration]:
    """Every row has a label, and a positive weight."""
    cases = find_cases(np.hstack([rows.numbers, rows.levels]), rows.labels, rows.weights, groups)
    weights = rows.weights / rows.weights.sum()
    count = 1 / (weights**2 / cases.counts).sum()  # Kish's, over the cases
    scored = _Scored.of(model.average, model.bounds(rows), weights * count)

    folds = deal_folds(cases.units, rows.labels, _FOLDS, seed)
    before, after = scored.losses(model.average), np.empty(len(rows))
    for fold in np.unique(folds):
        after[folds == fold] = scored[folds == fold].losses(_fit(scored[folds != fold])[0])
    average, sharpness = _fit(scored)
    gains = before - after
    error = math.sqrt(weights @ (gains - weights @ gains) ** 2 / count)
    found = Recalibration(float(weights @ before), float(weights @ after), error, sharpness)
    return replace(model, average=average), found


@dataclass(frozen=True, eq=False)
class _Scored:
    """Rows as an average's members scored them, so that any calibration is quick to try."""

    average: Average
    # The members' (C, n) mean or, if their own temperatures will change, each one's (G, n) scores
    scores: tuple[np.ndarray, ...]
    known: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(average: Average, rows: Rows, weights: np.ndarray) -> "_Scored":
        def scores_of(member: Member) -> np.ndarray:
            return in_passes(lambda some: member.scores(member.encoder(some)).T, rows).T

        scores = (
            (in_passes(lambda some: average.uncalibrated(some).T, rows).T,)
            if average.by_class
            else tuple(map(scores_of, average.members))
        )
        return _Scored(average, scores, known_shares(rows), rows.labels, weights)

    def __getitem__(self, at: np.ndarray) -> "_Scored":
        scores = tuple(part[:, at] for part in self.scores)
        return _Scored(self.average, scores, self.known[at], self.labels[at], self.weights[at])

    def log_probabilities(self, average: Average) -> np.ndarray:
        """(C, n) under another calibration of the same members."""
        mean = self.scores[0]
        if not average.by_class:
            pairs = zip(average.members, self.scores, strict=True)
            mean = np.sum([m.weight * m.groups.votes(m.posteriors(s)) for m, s in pairs], axis=0)
        return np.log(np.maximum(average.calibrated(mean, self.known), 1e-300))

    def losses(self, average: Average) -> np.ndarray:
        return -self.log_probabilities(average)[self.labels, np.arange(len(self.labels))]


def _fit(rows: _Scored) -> tuple[Average, float]:
    """The calibration that suits the rows, and its sharpness."""
    old, truth = rows.average, (rows.labels, np.arange(len(rows.labels)))
    if not len(rows.labels):
        return old, 1.0
    priors = old.base_rate * old.shift
    masses = np.bincount(rows.labels, rows.weights, len(priors))
    shares = (masses + _PRIOR_ROWS * priors) / (masses.sum() + _PRIOR_ROWS)
    # An offset acts as `Average.levels` does, or in a shared mixture as new priors do.
    reach = rows.known if old.by_class else np.ones(len(rows.known))
    typical_reach = max(np.average(reach, weights=rows.weights), 0.1)

    def adjusted(log_sharpness: float, offsets: np.ndarray) -> Average:
        sharpness = math.exp(log_sharpness)
        if not old.by_class:  # a component of several classes allows no other change
            members = (replace(m, temperature=m.temperature / sharpness) for m in old.members)
            moved = priors * np.exp(offsets)
            return replace(old, members=tuple(members), priors=moved / moved.sum())
        # The priors become the rows' own shares. The levels undo that until the rows ask for it,
        # because the shares also move when the model is right and the population has changed.
        moved = np.log(np.divide(shares, priors, out=np.ones_like(priors), where=priors > 0))
        levels = (0 if old.levels is None else old.levels * sharpness) - moved / typical_reach
        temperature = old.temperature / sharpness
        return replace(old, temperature=temperature, priors=shares, levels=levels + offsets)

    # Each parameter is scaled by about its standard error, so that few steps are needed.
    scales = (_STRENGTH + np.append(masses.sum(), masses) / 4) ** -0.5

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        values = scaled * scales
        logs, sharper = (
            rows.log_probabilities(adjusted(values[0] + step, values[1:])) for step in (0, _STEP)
        )
        errors = np.exp(logs)
        errors[truth] -= 1
        errors *= rows.weights
        gradient = np.append(np.vdot(errors, sharper - logs) / _STEP, errors @ reach)
        loss = _STRENGTH / 2 * values @ values - rows.weights @ logs[truth]
        return loss, (gradient + _STRENGTH * values) * scales

    limits = np.column_stack([-12 / scales, 12 / scales])
    options = {"gtol": 1e-2, "ftol": 1e-10, "maxiter": 60}
    start = np.zeros(len(scales))
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    values = best.x * scales
    return adjusted(values[0], values[1:]), math.exp(values[0])
