"""A density for each class that has enough rows to be described without the others.

The model's density pulls every class's covariance toward the pooled one. That suits most classes,
but a steady one, such as a plant's normal operation, takes on the spread of the faults, and then
a new fault no longer stands out from it.
"""

from dataclasses import replace

import numpy as np

from gmmclf.engine.covariance import FULL
from gmmclf.learning import summaries
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.panels import Panel
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble

_UNPOOLED = FULL.regularised(shrinkage=0.02)
# In each component. Held-out likelihood cannot choose, as it hardly minds one direction too wide.
_ROWS_A_COLUMN = 5


def with_class_densities(model: Ensemble, panel: Panel) -> Ensemble:
    """Give `typicality` an unpooled density for the classes that have the rows for one."""
    validator, usual = panel.validator, panel.densest
    learner = usual.candidate.learner
    if type(learner) is not Generative or learner.em_model != FULL:
        return model
    if learner.em.shrinkage is not None:  # a value that the user gives is honoured
        return model
    needed = _ROWS_A_COLUMN * len(model.schema.numeric) * np.array(learner.counts)
    if not (has_rows := validator.data.class_cases >= needed).any() or not needed.any():
        return model
    candidate = replace(usual.candidate, learner=replace(learner, model=_UNPOOLED))
    unpooled = replace(usual, candidate=candidate)
    fit = candidate.learner.fit(validator.training_set(candidate.encoder))
    density = Density.of(validator.member(unpooled, fit))
    own = summaries.typicality(validator, unpooled, density).by_class
    by_class = tuple(
        replace(peers, density=density) if peers and enough else before
        for peers, before, enough in zip(own, model.typicality.by_class, has_rows, strict=True)
    )
    return replace(model, typicality=replace(model.typicality, by_class=by_class))
