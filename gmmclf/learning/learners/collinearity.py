"""Keeping Gaussians from leaning on a column that the others nearly determine.

Where a total follows its parts, or one sensor another, the rows have next to no spread in some
direction. Classes differ there by chance, and a new row that is slightly out of line lies hundreds
of deviations away, so that chance difference would decide its class.
"""

from dataclasses import replace

from gmmclf.engine.matrices import diagonals
from gmmclf.engine.mixture import Mixture
from gmmclf.learning.learner import Candidate, Trial
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.search import Search

# A blunt covariance leaves each column this share of its variance, whatever the others say.
_BLUNT = 0.01


def blunt_collinear(search: Search) -> None:
    """Let blunt covariances vote in place of nearly singular ones, unless that clearly loses.

    The signal may lie in that very direction, as it does between a gross weight and its tare.
    """
    twins = {trial: twin for trial in search.trials if (twin := _blunted(trial.candidate))}
    smallest = {trial.candidate.encoder: trial for trial in reversed(twins)}
    collinear = {encoder for encoder, trial in smallest.items() if _is_collinear(search, trial)}
    if not (fine := [trial for trial in twins if trial.candidate.encoder in collinear]):
        return
    blunt = search.judge([twins[trial] for trial in fine])
    best_fine, best_blunt = (min(it, key=lambda trial: trial.log_loss) for it in (fine, blunt))
    if not search.is_clearly_better(best_fine, best_blunt):
        search.retired.update(fine)


def _blunted(candidate: Candidate) -> Candidate | None:
    """Return a candidate with weaker correlations, or None if the search has no need of one."""
    learner = candidate.learner
    assert isinstance(learner, Generative)
    amounts = learner.model.regularisation
    if not 0 < amounts.decorrelation < _BLUNT:
        return None
    model = learner.model.regularised(amounts.shrinkage, _BLUNT)
    return replace(candidate, learner=replace(learner, model=model))


def _is_collinear(search: Search, trial: Trial) -> bool:
    """Tell whether some column has less variance left, given the others, than a blunt one has."""
    if not search.validator.held_out:
        return False
    mixture = search.validator.fold_member(trial, 0).mixture
    assert isinstance(mixture, Mixture)
    inflation = diagonals(mixture.covariance.precisions) * mixture.covariance.variances
    return bool((inflation > 1 / _BLUNT).any())
