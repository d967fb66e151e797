"""The members that one way of holding rows out has chosen."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmmclf.learning.cross_validation import CrossValidator, mean_log_loss
from gmmclf.learning.learner import Trial
from gmmclf.model.average import Average
from gmmclf.scoring.encoders import Warp


@dataclass(frozen=True, eq=False)
class Panel:
    validator: CrossValidator
    weights: dict[Trial, float]  # of every trial; 0 for one that gives no member

    @cached_property
    def chosen(self) -> list[Trial]:
        """The members' trials, heaviest first."""
        return sorted(
            filter(self.weights.get, self.weights), key=lambda t: -round(self.weights[t], 6)
        )

    @property
    def densest(self) -> Trial:
        """The best at describing rows or, if none could be judged, the first Gaussian one."""
        if described := [trial for trial in self.weights if not np.isnan(trial.log_density)]:
            return max(described, key=lambda trial: round(trial.log_density, 6))
        return next(
            t for t in (*self.chosen, *self.weights) if isinstance(t.candidate.encoder, Warp)
        )

    @property
    def sturdy(self) -> np.ndarray:
        """Whether each member can do without any one cell."""
        return np.array([trial.candidate.learner.is_sturdy for trial in self.chosen])

    @property
    def truths(self) -> np.ndarray:
        """The members' mean probability of the true class, for each held-out row."""
        return np.array([self.weights[t] for t in self.chosen]) @ [t.truths for t in self.chosen]

    @property
    def log_loss(self) -> float:
        """On the held-out rows, or NaN if there are none."""
        weights = self.validator.data.rows.weights[self.validator.all_held_out]
        return mean_log_loss(self.truths, weights) if len(weights) else np.nan

    def fitted_without(self, fold: int) -> Average:
        """Return the members as they are when fitted without one fold."""
        members = (self.validator.fold_member(trial, fold) for trial in self.chosen)
        return Average(
            tuple(
                replace(m, weight=self.weights[t])
                for m, t in zip(members, self.chosen, strict=True)
            )
        )

    def truths_on(self, other: CrossValidator) -> np.ndarray:
        """Return `truths` for another validator's folds, with the temperatures found on these."""
        other.batches([trial.candidate for trial in self.chosen])
        moved = replace(self, validator=other)

        def truths(fold: int) -> np.ndarray:
            rows = other.data.rows[other.held_out[fold]]
            return moved.fitted_without(fold).uncalibrated(rows)[rows.labels, np.arange(len(rows))]

        return np.concatenate(other.workers.map("Calibrating", truths, range(len(other.held_out))))
