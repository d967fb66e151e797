"""Letting each component keep its own variances, where the classes differ mainly in spread.

The search shrinks covariances toward the pooled one by some rows for each column, as a dense one
needs. A fault that only makes sensors noisier is then shrunk away, unless its rows are many.
"""

from dataclasses import replace

from gmmclf.engine.covariance import DIAG
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.search import Search

# Pseudo-observations with the pooled variances. A variance needs no more for having more columns.
_POOLED_ROWS = 3


def try_own_spreads(search: Search) -> None:
    """Judge the best diagonal mixture again with little shrinkage. It votes if it clearly leads.

    It is surer than the others, so where it leads by chance its mistakes cost more.
    """
    configuration, d = search.configuration, len(search.data.directions)
    is_open = configuration.covariance_model is None and configuration.em.shrinkage is None
    diagonal = {
        trial: learner
        for trial in search.trials
        if isinstance(learner := trial.candidate.learner, Generative) and learner.model.diagonal
    }
    if not (is_open and d and diagonal and search.validator.held_out):
        return
    best = min(diagonal, key=lambda trial: trial.log_loss)
    learner = replace(diagonal[best], model=DIAG.regularised(_POOLED_ROWS / d))
    leader = search.best
    (own,) = search.judge([replace(best.candidate, learner=learner)])
    if not search.is_clearly_better(own, leader):
        search.retired.add(own)
