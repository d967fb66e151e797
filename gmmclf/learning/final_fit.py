"""Fitting the chosen candidates for good: on all the search's rows, then on all the table's."""

from dataclasses import replace

from gmmclf.encoding.all_rows import AllRows
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learner import Candidate, Fit, Trial


def fit_finally(
    validator: CrossValidator, trials: list[Trial], all_rows: AllRows | None
) -> list[Fit]:
    def fit(batch: list[Candidate]) -> dict[Candidate, Fit]:
        return {c: c.learner.fit(validator.training_set(c.encoder)) for c in batch}

    candidates = [trial.candidate for trial in trials]
    fits: dict[Candidate, Fit] = {}
    for part in validator.workers.map("Fitting", fit, validator.batches(candidates)):
        fits |= part
    if all_rows is None:
        return [fits[candidate] for candidate in candidates]

    def fit_all_rows(candidate: Candidate) -> Fit:
        data = validator.training_set(candidate.encoder)
        return candidate.learner.fit_all_rows(data, all_rows.through(candidate.encoder))

    # One at a time, since each pass over the table has threads of its own.
    return replace(validator.workers, threads=1).map("Fitting all rows", fit_all_rows, candidates)
