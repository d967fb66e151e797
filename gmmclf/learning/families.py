"""Rows that come in families, such as one customer's applications or one patient's recordings.

Random folds reward a model for recognising the family, and it is then sure of itself, and wrong, on
a stranger. So the members are also tried with whole neighbourhoods held out. If they are far too
sure there, a cautious panel is chosen on those folds, and each row gets a mix of the two panels.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gmmclf.encoding.folds import deal_folds, judged_folds
from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.neighbourhoods import fit_space, nearest_elsewhere, neighbourhoods, prototypes
from gmmclf.learning.panels import Panel
from gmmclf.scoring.gates import CLOSEST, Familiarity, Space
from gmmclf.scoring.groups import Groups

# The check refits the heaviest few candidates, on as many folds as hold this many rows.
_CHECKED_CANDIDATES = 2
_CHECKED_ROWS = 1_000
# A higher temperature must save this share of the loss, once so many standard errors are taken off.
_LEAST_EXCESS, _DOUBT = 0.05, 1.3
# A stranger is the costlier row to get wrong, so those rows count this many times. Real ones also
# lie nearer than a whole neighbourhood away, so a sharp share for them costs this share of a
# cautious row's loss.
_STRANGER_WEIGHT = 2.0
_STRANGER_COST = 0.4


@dataclass(frozen=True, eq=False)
class Families:
    space: Space
    owners: np.ndarray  # (n,) each of the search's rows' neighbourhood
    apart: CrossValidator  # whose folds keep a neighbourhood whole
    certainty: float  # from 0 to 1: the share of the panel's excess loss that chance cannot explain


def find_families(sharp: Panel) -> Families | None:
    """Return the rows' neighbourhoods, if the panel is too sure when those are held out."""
    data = sharp.validator.data
    space = fit_space(data.rows, data.level_columns)
    found = (_families(sharp, space, it) for it in neighbourhoods(space.points(data.rows)))
    return next(filter(None, found), None)


def _families(sharp: Panel, space: Space, owners: np.ndarray) -> Families | None:
    usual, rows = sharp.validator, sharp.validator.data.rows
    folds = judged_folds(deal_folds(owners, rows.labels, len(usual.held_out), 0), rows.labels)
    apart = CrossValidator(usual.data, folds, True, usual.workers)
    if len(apart.held_out) < 2 or not (found := _family_size(sharp, apart, owners)):
        return None
    size, certainty = found
    # A family's rows tell little more than one of them does.
    data = replace(
        usual.data, rows=replace(rows, weights=rows.weights / size), cases=usual.data.cases / size
    )
    apart = CrossValidator(data, folds, True, usual.workers, is_apart=True)
    return Families(space, owners, apart, certainty)


def _family_size(
    sharp: Panel, apart: CrossValidator, owners: np.ndarray
) -> tuple[float, float] | None:
    """Return the rows that make one case, and `certainty`, if strangers are clearly misjudged."""
    # A candidate's members share its held-out scores, and here the first stands for them all.
    firsts, weights = {id(t.truths): t for t in reversed(sharp.chosen)}, Counter[int]()
    for trial in sharp.chosen:
        weights[id(trial.truths)] += sharp.weights[trial]  # type: ignore[assignment]
    heaviest = Panel(apart, {firsts[key]: w for key, w in weights.most_common(_CHECKED_CANDIDATES)})
    apart.batches([trial.candidate for trial in heaviest.chosen])

    def scored(fold: int) -> HeldOut:
        rows, average = (
            apart.data.rows[apart.held_out[fold]],
            heaviest.fitted_without(fold),
        )
        rate = average.base_rate + 1e-300
        classes = Groups(np.arange(len(rate) + 1), np.log(rate / rate.sum()), np.eye(len(rate)))
        evidence = np.log(average.uncalibrated(rows) / rate[:, None] + 1e-300)
        return HeldOut(classes, evidence, rows.labels, rows.weights)

    count = 1 + np.searchsorted(np.cumsum([*map(len, apart.held_out[:-1])]), _CHECKED_ROWS)
    parts = apart.workers.map("Looking for families", scored, range(count))
    checked, temperature = np.concatenate(apart.held_out[:count]), max(fit_temperature(parts), 1)
    before, after = (
        -np.log(np.concatenate([part.judge(t)[0] for part in parts]) + SLIP)
        * apart.data.rows.weights[checked]
        for t in (1, temperature)
    )
    own = np.unique(owners[checked], return_inverse=True)[1]
    gains = np.bincount(own, before - after)
    sure = gains.sum() - _DOUBT * gains.std() * np.sqrt(len(gains))
    if sure <= _LEAST_EXCESS * abs(before.sum()):
        return None
    # This is the design effect of a cluster sample: a family's errors all go the same way.
    errors = np.hstack([part.errors(temperature) for part in parts])
    size = sum((np.bincount(own, it) ** 2).sum() for it in errors) / (errors**2).sum()
    return max(size, 1), sure / gains.sum()


def fit_familiarity(families: Families, sharp: Panel, cautious: Panel) -> Familiarity:
    """Fit the gate between the panels to rows held out at random, and to those held out apart."""
    rows = sharp.validator.data.rows
    points = families.space.points(rows)
    centres, owners = prototypes(points)
    # A known row's distance is to the centre of the other rows of its prototype. A stranger's is to
    # the nearest prototype of another neighbourhood.
    sizes, homes = np.bincount(owners)[owners], np.zeros(len(centres), int)
    homes[owners] = families.owners
    near = np.linalg.norm(points - centres[owners], axis=1) * sizes / (sizes - 1)
    far = np.linalg.norm(
        points - centres[nearest_elsewhere(points, families.owners, centres, homes)], axis=1
    )
    known, strangers = sharp.validator.all_held_out, families.apart.all_held_out
    stranger_weight = _STRANGER_WEIGHT * families.certainty
    intercept, slope = _fit_gate(
        np.append(sharp.truths, sharp.truths_on(families.apart)),
        np.append(cautious.truths_on(sharp.validator), cautious.truths),
        np.append(rows.weights[known], stranger_weight * rows.weights[strangers]),
        np.append(
            np.zeros(len(known)), np.full(len(strangers), _STRANGER_COST * cautious.log_loss)
        ),
        np.log(np.maximum(np.append(near[known], far[strangers]), CLOSEST)),
    )
    return Familiarity(families.space, centres, intercept, slope)


def _fit_gate(
    sharp: np.ndarray,
    cautious: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray,
    distances: np.ndarray,
) -> tuple[float, float]:
    """Fit a logistic share of the sharp probabilities, which falls with the log `distances`."""
    centre, unit = distances.mean(), distances.std() + 1e-6
    design = np.array([np.ones(len(distances)), (centre - distances) / unit])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        shares = expit(values @ design)
        mixed = shares * sharp + (1 - shares) * cautious + SLIP
        slopes = weights * ((cautious - sharp) / mixed + costs) * shares * (1 - shares)
        return values @ values / 20 + weights @ (
            costs * shares - np.log(mixed)
        ), design @ slopes + values / 10

    intercept, slope = minimize(objective, [0, 1], jac=True, bounds=[(None, None), (0, None)]).x
    return intercept + slope * centre / unit, slope / unit
