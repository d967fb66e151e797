"""Rows that come in families, such as one customer's applications or one patient's recordings.

Random folds reward a model for recognising the family, and it is then sure of itself, and wrong, on
a stranger. So the members are also tried with likely families held out whole. If they are too
sure there, a cautious panel is chosen on those folds, and each row gets a mix of the two panels.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gmmclf.encoding.folds import deal_folds, judged_folds
from gmmclf.encoding.nearest import nearest
from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.neighbourhoods import (
    clump_sizes,
    fit_space,
    neighbourhoods,
    prototypes,
    stretches,
)
from gmmclf.learning.panels import Panel
from gmmclf.scoring.gates import CLOSEST, Familiarity, Space
from gmmclf.scoring.groups import Groups

# The check refits the heaviest few candidates, on as many folds as hold this many rows.
_CHECKED_CANDIDATES = 2
_CHECKED_ROWS = 1_000
# A higher temperature must save this share of the loss, once so many standard errors are taken off.
# That is for 100 rows. In a longer table real families show more clearly, so more is asked.
_LEAST_EXCESS, _DOUBT = 0.05, 0.57
# The `certainty` is a half at this many standard errors. A little caution already goes a long way.
_HALF_SURE = 6.0
# It also rises from 0 to 1 between these shares of rows that lie in tight clumps.
_CLUMPED_SHARES = 0.4, 0.7
# Distances in any grid of levels step by up to the root of 2, so a clump's gap must be wider.
_NARROWEST_GAP = 1.5
# A stranger is the costlier row to get wrong, so those rows count this many times. Real ones also
# lie nearer than a whole neighbourhood away, so a sharp share for them costs this share of a
# cautious row's loss.
_STRANGER_WEIGHT = 2.0
_STRANGER_COST = 0.4


@dataclass(frozen=True, eq=False)
class Families:
    space: Space
    owners: np.ndarray  # (n,) each of the search's rows' family
    apart: CrossValidator  # whose folds keep a family whole
    log_loss: float  # of the sharp panel on those folds, at its best temperature
    certainty: float  # from 0 to 1, that the panel's overconfidence on those folds is not luck


@dataclass(frozen=True, eq=False)
class Suspects:
    """The rows that may be families, as far as that shows without any model."""

    space: Space
    clumped: float  # the share of rows that lie in tight clumps
    neighbourhoods: list[np.ndarray]
    stretches: list[tuple[np.ndarray, np.ndarray]]

    @staticmethod
    def of(validator: CrossValidator, positions: np.ndarray) -> "Suspects":
        """Look among a search's rows, whose order in the table `positions` give."""
        rows, count = validator.data.rows, len(validator.held_out)
        space = fit_space(rows, validator.data.level_columns)
        points = space.points(rows)
        unscaled = points / space.scales
        clumped = np.mean(clump_sizes(unscaled, _NARROWEST_GAP) > 1)
        in_order = stretches(unscaled, rows.labels, positions, count)
        return Suspects(space, float(clumped), neighbourhoods(points), in_order)


def find_families(sharp: Panel, suspects: Suspects) -> Families | None:
    """Hold out likely families in several ways, and return them if that fools the panel."""
    labels, count = sharp.validator.data.rows.labels, len(sharp.validator.held_out)
    # Near-copies show in the rows themselves, where a few labels could not prove them. That says
    # nothing for the larger neighbourhoods, which may be the levels of a column.
    evident = float(np.interp(suspects.clumped, _CLUMPED_SHARES, (0, 1)))
    tried = [
        _families(sharp, suspects.space, owners, deal_folds(owners, labels, count, 0), own)
        for owners, own in zip(suspects.neighbourhoods, (evident, 0.0), strict=False)
    ]
    for owners, folds in suspects.stretches:
        families = _families(sharp, suspects.space, owners, folds)
        # The next stretch may be kin, so only another fold is sure to be strange.
        tried.append(families and replace(families, owners=folds))
    if not (found := list(filter(None, tried))):
        return None
    # Folds that part a family flatter the members, so the hardest folds choose the cautious ones.
    # The surest set the gate's scale, and of those the smallest, as real strangers lie near.
    surest = max(found, key=lambda it: round(it.certainty, 8))
    return replace(surest, apart=max(found, key=lambda it: round(it.log_loss, 8)).apart)


def _families(
    sharp: Panel, space: Space, owners: np.ndarray, folds: np.ndarray, evident: float = 0.0
) -> Families | None:
    """Return these families, if the panel is overconfident on the folds that keep them whole.

    `evident` is their certainty before any label is seen.
    """
    data, workers = sharp.validator.data, sharp.validator.workers
    folds, rows = judged_folds(folds, data.rows.labels), data.rows
    if len((apart := CrossValidator(data, folds, True, workers)).held_out) < 2:
        return None
    parts = _scored(sharp, apart)
    checked = np.concatenate(apart.held_out[: len(parts)])
    temperature, weights = max(fit_temperature(parts), 1), rows.weights[checked]
    before, after = (
        -np.log(np.concatenate([part.judge(t)[0] for part in parts]) + SLIP) * weights
        for t in (1, temperature)
    )
    own = np.unique(owners[checked], return_inverse=True)[1]
    gains = np.bincount(own, before - after)
    gain, error = gains.sum(), gains.std() * np.sqrt(len(gains))
    excess = gain - _DOUBT * (len(rows) / 100) ** 0.25 * error
    if excess <= _LEAST_EXCESS * abs(before.sum()) and not evident:
        return None
    # A family's rows tell less than as many strangers, by the design effect of a cluster sample.
    # Errors also agree among neighbours who are no kin, so only its root is taken.
    errors = np.hstack([part.errors(temperature) for part in parts])
    effect = sum((np.bincount(own, it) ** 2).sum() for it in errors) / ((errors**2).sum() + 1e-300)
    size = np.sqrt(max(effect, 1))
    data = replace(data, rows=replace(rows, weights=rows.weights / size), cases=data.cases / size)
    apart = CrossValidator(data, folds, True, workers, is_apart=True)
    certainty = max(gain**2 / (gain**2 + (_HALF_SURE * error) ** 2 + 1e-300), evident)
    return Families(space, owners, apart, after.sum() / weights.sum(), certainty)


def _scored(sharp: Panel, apart: CrossValidator) -> list[HeldOut]:
    """Score the first few of other folds, with the panel's heaviest candidates refitted to them."""
    # A candidate's members share its held-out scores, and here the first stands for them all.
    firsts, weights = {id(t.truths): t for t in reversed(sharp.chosen)}, Counter[int]()
    for trial in sharp.chosen:
        weights[id(trial.truths)] += sharp.weights[trial]  # type: ignore[assignment]
    heaviest = Panel(apart, {firsts[key]: w for key, w in weights.most_common(_CHECKED_CANDIDATES)})
    apart.batches([trial.candidate for trial in heaviest.chosen])

    def scored(fold: int) -> HeldOut:
        rows, average = apart.data.rows[apart.held_out[fold]], heaviest.fitted_without(fold)
        rate = average.base_rate + 1e-300
        classes = Groups(np.arange(len(rate) + 1), np.log(rate / rate.sum()), np.eye(len(rate)))
        evidence = np.log(average.uncalibrated(rows) / rate[:, None] + 1e-300)
        return HeldOut(classes, evidence, rows.labels, rows.weights)

    count = 1 + np.searchsorted(np.cumsum([*map(len, apart.held_out[:-1])]), _CHECKED_ROWS)
    # A fit is kept once it is made, so these only share the training out among the threads.
    tasks = list(product(heaviest.chosen, range(count)))
    apart.workers.map("Looking for families", lambda it: apart.fold_member(*it), tasks, True)
    return list(map(scored, range(count)))


def fit_familiarity(families: Families, sharp: Panel, cautious: Panel) -> Familiarity:
    """Fit the gate between the panels to rows held out at random, and to those held out apart."""
    rows = sharp.validator.data.rows
    points = families.space.points(rows)
    centres, owners = prototypes(points)
    # A known row's distance is to the centre of the other rows of its prototype. A stranger's is to
    # the nearest prototype of another family.
    sizes, homes = np.bincount(owners)[owners], np.zeros(len(centres), int)
    homes[owners] = families.owners
    near = np.linalg.norm(points - centres[owners], axis=1) * sizes / (sizes - 1)
    elsewhere = nearest(points, centres, (families.owners, homes))[:, 0]
    far = np.linalg.norm(points - centres[elsewhere], axis=1)
    known, strangers = sharp.validator.all_held_out, families.apart.all_held_out
    stranger_weight = _STRANGER_WEIGHT * families.certainty
    stranger_cost = _STRANGER_COST * families.certainty * cautious.log_loss
    intercept, slope = _fit_gate(
        np.append(sharp.truths, sharp.truths_on(families.apart)),
        np.append(cautious.truths_on(sharp.validator), cautious.truths),
        np.append(rows.weights[known], stranger_weight * rows.weights[strangers]),
        np.append(np.zeros(len(known)), np.full(len(strangers), stranger_cost)),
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
        loss = weights @ (costs * shares - np.log(mixed))
        return loss + values @ values / 20, design @ slopes + values / 10

    intercept, slope = minimize(objective, [0, 1], jac=True, bounds=[(None, None), (0, None)]).x
    return intercept + slope * centre / unit, slope / unit
