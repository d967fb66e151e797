"""Runs of EM that can be paused, for a search that races many starts on unlabelled rows.

On a table of a few hundred rows, a step of `run_em` spends most of its time making arrays.
`CompiledClimb` takes the same steps with two kernel calls on arrays that it keeps.
"""

import math
from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.covariance.eigenvalue import letters_of, starting_constraint
from gmmclf.engine.em import run_em
from gmmclf.engine.kernels.climbing import maximize_in_place
from gmmclf.engine.kernels.gaussian import NO_SCORES, Sums, sweep
from gmmclf.engine.kernels.strips import Densities
from gmmclf.engine.maximize import Prior, maximize
from gmmclf.engine.mixture import Mixture, information_criteria
from gmmclf.engine.passes import summarize
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.rows import Rows

# An M step without a closed form gets this many rounds. EM's next step goes on from there.
_ROUNDS = 2


class Climb(ABC):
    """A run of EM. It begins from statistics that are taken about the components' own means."""

    objective = -np.inf  # for each row, before the last M step; NaN once a component has starved
    gain = np.inf  # of the last step
    weights: np.ndarray  # (K,)
    variances: np.ndarray  # (S, d)

    def advance(self, steps: int, tol: float) -> None:
        """Take that many steps, or fewer if one gains less than `tol`."""
        for _ in range(steps):
            if not self.gain >= tol:
                return
            objective = self._step()
            self.gain, self.objective = objective - self.objective, objective

    @abstractmethod
    def _step(self) -> float:
        """Take an E step and an M step, and return the objective."""

    @abstractmethod
    def mixture(self) -> Mixture:
        """Return the mixture that the run has reached."""


class PlainClimb(Climb):
    """For any covariance model. Starts may choose other ranks, so BIC's charge is taken off."""

    def __init__(self, rows: Rows, start: Stats, prior: Prior) -> None:
        self._summarize, self._prior = partial(summarize, rows), prior
        self._reach(maximize(start, prior))

    def _step(self) -> float:
        run, count = run_em(self._summarize, self._mixture, self._prior, 1, 0), len(self.weights)
        self._reach(run.mixture)
        n = run.stats.mass.sum()
        parameters = self._prior.model.fitted_parameter_count(run.mixture.covariance, count)
        charged = information_criteria(n * run.history[-1], parameters, n)["bic"] / (-2 * n)
        return charged if count == len(self.weights) else math.nan

    def mixture(self) -> Mixture:
        return self._mixture

    def _reach(self, mixture: Mixture) -> None:
        self._mixture, self.weights = mixture, mixture.weights
        self.variances = mixture.covariance.variances


class CompiledClimb(Climb):
    """For the volume, shape and orientation models."""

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
            np.zeros(second.shape if rows.most_missing else (0, 0, 0)),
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
        table = (rows.numbers, rows.levels, rows.weights, rows.labels, rows.by_missing)
        most_missing = 0 if model.diagonal else rows.most_missing
        self._expect = partial(
            sweep, *table, most_missing, densities, log_priors, 1.0, sums, NO_SCORES
        )
        spread = prior.covariance
        least = np.full(d, spread.least_stand_in_variances)
        priors = (spread.floor, spread.stand_ins, least, prior.level_mass, prior.level_columns)
        constraint = starting_constraint(letters_of(model), sums.second)
        results: tuple = (densities, log_priors, self.weights, self._covariances)
        self._maximize = partial(maximize_in_place, sums, *priors, constraint, _ROUNDS, *results)
        self._log_prior = self._maximize()

    def _step(self) -> float:
        objective = (self._expect() + self._log_prior) / self._weight
        self._log_prior = self._maximize()
        return math.nan if math.isnan(self._log_prior) else objective

    def mixture(self) -> Mixture:
        densities, covariances = self._densities, self._covariances[: 1 if self._tied else None]
        return Mixture(
            self.weights.copy(),
            densities.means.copy(),
            as_covariance((covariances[:, 0] if densities.diagonal else covariances).copy()),
            np.exp(densities.log_levels),
            np.empty((len(self.weights), 0)),
        )


def begin_climb(rows: Rows, start: Stats, prior: Prior) -> Climb:
    return (CompiledClimb if letters_of(prior.model) else PlainClimb)(rows, start, prior)
