"""Runs of EM that can be paused, for a search that races many starts on unlabelled rows.

On a table of a few hundred rows, a step of `run_em` spends most of its time making arrays.
`Climb` takes the same steps with two kernel calls on arrays that it keeps.
"""

from functools import partial

import numpy as np

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.covariance.eigenvalue import letters_of, starting_constraint
from gmmclf.engine.em import run_em
from gmmclf.engine.kernels.climbing import Sums, maximize_in_place
from gmmclf.engine.kernels.gaussian import Densities, accumulate
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import summarize
from gmmclf.engine.rows import Rows
from gmmclf.engine.statistics import Stats

# An M step without a closed form gets this many rounds. EM's next step goes on from there.
_ROUNDS = 2


class Climb:
    """A run of EM under any covariance model. `start` holds sums about the components' means."""

    objective = -np.inf  # for each row, before the last M step; NaN once a component has starved
    gain = np.inf  # of the last step
    mixture: Mixture

    def __init__(self, rows: Rows, start: Stats, prior: Prior) -> None:
        self._summarize, self._prior = partial(summarize, rows), prior
        self.mixture = maximize(start, prior)
        self.weights, self.variances = self.mixture.weights, self.mixture.covariance.variances

    def advance(self, steps: int, tol: float) -> None:
        """Take that many steps, or fewer if one gains less than `tol`."""
        run = run_em(self._summarize, self.mixture, self._prior, steps, tol)
        whole = len(run.mixture.weights) == len(self.weights)
        self.gain = np.diff([self.objective, *run.history])[-1]
        self.objective, self.mixture = run.history[-1] if whole else np.nan, run.mixture
        self.weights, self.variances = self.mixture.weights, self.mixture.covariance.variances


class CompiledClimb(Climb):
    """The same for the volume, shape and orientation models, and several times as fast."""

    def __init__(self, rows: Rows, start: Stats, prior: Prior) -> None:
        model, (count, d) = prior.model, start.centres.shape
        second = start.second
        if model.diagonal:
            second = (second if second.ndim == 2 else second.diagonal(0, 1, 2))[:, None]
        sums = Sums(
            start.class_mass.copy(), np.zeros((count, d)), second.copy(), start.level_mass.copy()
        )
        self._densities = densities = Densities(
            start.centres.copy(),
            np.empty(second.shape),
            np.empty(second.shape if rows.most_holes else (0, 0, 0)),
            np.empty((count, d)),
            np.empty(start.level_mass.shape),
            model.diagonal,
        )
        log_priors, self._covariances = np.empty((1, count)), np.empty(second.shape)
        self._tied, self._weight = model.tied, rows.weights.sum()
        self.weights = np.empty(count)
        self.variances = (
            self._covariances[:, 0] if model.diagonal else self._covariances.diagonal(0, 1, 2)
        )
        self._expect = partial(
            accumulate,
            *(rows.numbers, rows.levels, rows.weights, rows.labels, rows.by_holes),
            *(0 if model.diagonal else rows.most_holes, densities, log_priors, 1.0, *sums),
        )
        self._maximize = partial(
            maximize_in_place,
            *(sums, prior.covariance.floor, prior.level_mass, prior.level_columns),
            *(starting_constraint(letters_of(model), sums.second), _ROUNDS),
            *(densities, log_priors, self.weights, self._covariances),
        )
        self._log_prior = self._maximize()

    def advance(self, steps: int, tol: float) -> None:
        for _ in range(steps):
            if not self.gain >= tol:
                return
            objective = (self._expect() + self._log_prior) / self._weight
            self._log_prior = self._maximize()
            # Adding zero times the prior carries a starved component's NaN into the objective.
            objective += 0 * self._log_prior
            self.gain, self.objective = objective - self.objective, objective

    @property
    def mixture(self) -> Mixture:  # type: ignore[override]
        densities, covariances = self._densities, self._covariances[: 1 if self._tied else None]
        return Mixture(
            self.weights.copy(),
            densities.means.copy(),
            as_covariance((covariances[:, 0] if densities.diagonal else covariances).copy()),
            np.exp(densities.log_levels),
            np.empty((len(self.weights), 0)),
        )


def begin_climb(rows: Rows, start: Stats, prior: Prior) -> Climb:
    return (CompiledClimb if letters_of(prior.model) else Climb)(rows, start, prior)
