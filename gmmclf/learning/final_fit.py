"""Fitting the chosen candidates for good: on all the search's rows, then on all the table's.

The search judged other fits than these, so each is checked against the score that chose it.
"""

from dataclasses import replace
from functools import partial

from gmmclf.encoding.all_rows import AllRows
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.learning.cross_validation import CrossValidator, mean_log_loss
from gmmclf.learning.learner import Candidate, Fit, Trial

_CHECKED_ROWS = 2_000
# A fit has seen the rows that it is checked on, so a sound one does better than the held-out score.
_TOLERATED_RATIO = 1.1
_TOLERATED_RISE = 0.01


def fit_finally(
    validator: CrossValidator, trials: list[Trial], all_rows: AllRows | None, checked: bool
) -> dict[Trial, Fit]:
    """Fit the trials' candidates on all rows but the reserved ones.

    A fit that fails the check gives way to the one before: on the sample, or without a fold.
    """
    by_candidate = {trial.candidate: trial for trial in trials}

    def passes(candidate: Candidate, fit: Fit) -> bool:
        return not checked or _keeps_its_promise(validator, by_candidate[candidate], fit)

    def fit_sample(candidate: Candidate) -> Fit:
        fit = candidate.learner.fit(validator.training_set(candidate.encoder))
        if passes(candidate, fit):
            return fit
        return candidate.learner.fit(validator.training_set(candidate.encoder).folds[0])

    def fit_table(all_rows: AllRows, candidate: Candidate) -> Fit:
        data = validator.training_set(candidate.encoder)
        fit = candidate.learner.fit_all_rows(data, all_rows.unreserved().through(candidate.encoder))
        # The sample's fits may have needed sharpening for being shrunk, where this one does not.
        if validator.calibrate and validator.held_out:
            scored = _scored(validator, candidate, fit)[0]
            fit = replace(fit, least_temperature=fit_temperature([scored]))
        return fit if passes(candidate, fit) else fit_sample(candidate)

    fit = fit_sample if all_rows is None else partial(fit_table, all_rows)
    # A pass of EM over a table has threads of its own, so those fits go one at a time.
    in_turn = [it for it in by_candidate if all_rows and not it.learner.is_compiled]
    at_once = validator.batches([it for it in by_candidate if it not in in_turn])
    fits = {}
    for batches in (at_once, *([[candidate]] for candidate in in_turn)):
        for part in validator.workers.map("Fitting", lambda own: {c: fit(c) for c in own}, batches):
            fits.update(part)
    return {trial: fits[trial.candidate] for trial in trials}


def _keeps_its_promise(validator: CrossValidator, trial: Trial, fit: Fit) -> bool:
    """Tell whether a fit does about as well on the held-out rows as its candidate did."""
    if not len(trial.truths):
        return True
    scored, some = _scored(validator, trial.candidate, fit)
    truths = scored.judge(max(trial.temperature, fit.least_temperature))[0]
    promised = mean_log_loss(trial.truths[some], scored.weights)
    return mean_log_loss(truths, scored.weights) <= tolerated(promised)


def _scored(validator: CrossValidator, candidate: Candidate, fit: Fit) -> tuple[HeldOut, slice]:
    """Score some of the held-out rows, and say which."""
    some = slice(None, None, -(-len(validator.all_held_out) // _CHECKED_ROWS))
    rows = validator.training_set(candidate.encoder).whole.rows[validator.all_held_out[some]]
    scores = fit.mixture.log_densities(rows, fit.groups.starts)
    return HeldOut(fit.groups, scores, rows.labels, rows.weights), some


def tolerated(held_out_loss: float) -> float:
    """Return the most log loss that a sound fit may have on rows that it has seen."""
    return _TOLERATED_RATIO * held_out_loss + _TOLERATED_RISE
