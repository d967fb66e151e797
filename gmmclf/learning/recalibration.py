"""Adjusting a fitted classifier's probabilities on new labelled rows, without refitting it.

One number sharpens or softens the evidence, and one for each class moves its log-odds. Neither
changes the order of a binary model's answers. Both have a prior at "no change", for few rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.folds import deal_folds
from gmmclf.learning.calibration import Free, Scored, calibrate
from gmmclf.learning.standings import group_counts, standings
from gmmclf.model.average import Average
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.arrays import known_shares
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_count

# The precision of the normal prior on the log of the sharpness, and on each class's intercept.
_STRENGTH = 4.0
# The old priors count as this many rows beside the new ones.
_PRIOR_ROWS = 20.0
_FOLDS = 5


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
    """Adjust a model to rows that each have a label and a positive weight."""
    cases = find_cases(np.hstack([rows.numbers, rows.levels]), rows.labels, rows.weights, groups)
    weights = rows.weights / rows.weights.sum()
    count = effective_count(weights / cases.counts, cases.counts)
    # A component of several classes allows no other change than its temperature and the priors.
    old = model.average
    free = Free.SHARPNESS_AND_INTERCEPTS if old.by_class else Free.PRIORS | Free.TEMPERATURES
    scored = Scored.of(old, model.bounds(replace(rows, weights=weights * count)), free)

    folds = deal_folds(cases.units, rows.labels, _FOLDS, seed)
    answers = np.empty((len(model.classes), len(rows)))
    for fold in np.unique(folds):
        own, without = scored[folds == fold], _fit(old, scored[folds != fold], free)
        answers[:, folds == fold] = own.probabilities(without)
    truths = answers[rows.labels, np.arange(len(rows))]
    before, after = -np.log(np.maximum([scored.truths(old), truths], 1e-300))
    average = _fit(old, scored, free)
    sharpness = math.exp(_log_temperature(old) - _log_temperature(average))
    gains = before - after
    error = math.sqrt(weights @ (gains - weights @ gains) ** 2 / count)
    found = Recalibration(float(weights @ before), float(weights @ after), error, sharpness)
    most = group_counts(groups, rows.labels, weights, len(answers))
    final = scored.probabilities(average)
    stood = standings(average, (answers, final), scored, cases.counts, most)
    return replace(model, average=average, standings=stood), found


def _fit(average: Average, scored: Scored, free: Free) -> Average:
    if not len(scored.labels):
        return average
    if not average.by_class:  # the best priors and the best temperatures depend on each other
        return calibrate(
            calibrate(average, scored, free, _STRENGTH), scored, Free.PRIORS, _STRENGTH
        )
    # The priors become the rows' own shares. The intercepts undo that until the rows ask for it,
    # because the shares also move when the model is right and the population has changed.
    priors = average.class_shares
    masses = np.bincount(scored.labels, scored.weights, len(priors))
    shares = (masses + _PRIOR_ROWS * priors) / (masses.sum() + _PRIOR_ROWS)
    moved = np.log(np.divide(shares, priors, out=np.ones_like(priors), where=priors > 0))
    moved /= max(np.average(known_shares(scored.unknown), weights=scored.weights), 0.1)
    intercepts = -moved if average.intercepts is None else average.intercepts - moved
    return calibrate(
        replace(average, priors=shares, intercepts=intercepts), scored, free, _STRENGTH
    )


def _log_temperature(average: Average) -> float:
    own = sum(member.weight * math.log(member.temperature) for member in average.members)
    return own + float(np.log(average.temperature).max())
