"""A density for each class that is better described without the others.

The model's density pulls every class's covariance toward the pooled one. That suits most classes,
but a steady one, such as a plant's normal operation, takes on the spread of the faults, and then
a new fault no longer stands out from it.
"""

from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import FULL, Covariance
from gmmclf.engine.em import Run
from gmmclf.learning import summaries
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learner import Trial
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.panels import Panel
from gmmclf.learning.training_set import TrainingSet
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble

_UNPOOLED = FULL.regularised(shrinkage=0.02)


class _Unpooled(Generative):
    """Reads the same runs of EM without the usual ridge, which would blur a tight correlation."""

    def _covariance(self, run: Run, data: TrainingSet) -> Covariance:
        return _UNPOOLED.estimate(run.stats, _UNPOOLED.prior(run.stats, self._floor(data.whole)))


def with_class_densities(model: Ensemble, panel: Panel) -> Ensemble:
    """Give `typicality` an unpooled density for the classes whose held-out rows prefer it."""
    validator, usual = panel.validator, panel.densest
    learner = usual.candidate.learner
    if type(learner) is not Generative or learner.em_model != FULL:
        return model
    if learner.em.shrinkage is not None:  # a value that the user gives is honoured
        return model
    candidate = replace(
        usual.candidate, learner=replace(_Unpooled(**vars(learner)), model=_UNPOOLED)
    )
    unpooled = replace(usual, candidate=candidate)
    gains = _log_likelihoods(validator, unpooled) - _log_likelihoods(validator, usual)
    if not (gains > 0).any():
        return model
    fit = candidate.learner.fit(validator.training_set(candidate.encoder))
    density = Density.of(validator.member(unpooled, fit))
    own = summaries.typicality(validator, unpooled, density).by_class
    by_class = tuple(
        replace(peers, density=density) if peers and gain > 0 else before
        for peers, before, gain in zip(own, model.typicality.by_class, gains, strict=True)
    )
    return replace(model, typicality=replace(model.typicality, by_class=by_class))


def _log_likelihoods(validator: CrossValidator, trial: Trial) -> np.ndarray:
    """Return the (C,) log-likelihoods of each class's held-out rows."""
    totals = np.zeros(validator.data.class_count)
    for fold, held_out in enumerate(validator.held_out):
        rows = summaries.summary_rows(validator, held_out)
        density = Density.of(validator.fold_member(trial, fold))
        scores = density.groups.class_log_densities(density.scores(density.encoder(rows)))
        own = np.nan_to_num(scores[rows.labels, np.arange(len(rows))], neginf=0)
        totals += np.bincount(rows.labels, rows.weights * own, len(totals))
    return totals
