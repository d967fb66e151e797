"""Discriminative steps: moving a per-class mixture to predict the labels better.

EM spends its parameters on describing every column. These steps spend them on the borders between
classes. The gradient of log p(class | row) is the E step's statistics for rows under their true
class, less those under each class in proportion to its probability. So this is the engine's
ordinary pass, with signed weights.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.matrices import diagonals, each
from gmmclf.engine.maximize import over_column, shares_by_column
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors, log_densities, summarize
from gmmclf.engine.rows import Rows
from gmmclf.engine.statistics import Stats
from gmmclf.learning.calibration import HeldOut, fit_temperature
from gmmclf.model.groups import Groups

_STEPS = 25
_LEAST_GAIN = 3e-3  # of a step, as a share of the loss
# Pseudo-observations that hold each component to where EM left it.
_ANCHOR = 1.0
_SLIP = 1e-4
# Smaller errors are left out of the gradient, which skips most pairs of row and class.
_NEGLIGIBLE = 1e-3
_ROOT_2 = np.sqrt(2)


def train(start: Mixture, rows: Rows, level_columns: np.ndarray) -> Mixture:
    """`start` has a full or diagonal covariance for each component, and `rows` all have labels."""
    objective = Objective(start, rows, level_columns)
    options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "maxcor": 6, "ftol": _LEAST_GAIN}
    best = minimize(
        objective, np.zeros(objective.size), jac=True, method="L-BFGS-B", options=options
    )
    return objective.mixture(best.x)


class Objective:
    """The labels' log loss plus a penalty on moving from the start, as a function of one vector."""

    def __init__(self, start: Mixture, rows: Rows, level_columns: np.ndarray) -> None:
        self.rows, self.groups = rows, Groups.by_class(start)
        scores = log_densities(start, rows, self.groups.bounds)[0]
        scored = HeldOut(self.groups, scores, rows.labels, rows.weights)
        self.temperature = max(fit_temperature([scored]), 1.0)
        self.moves = _Moves(start, self.groups, level_columns)
        self.size = self.moves.size
        # Scaling each component by the weight of the errors near it evens out the curvature.
        errors = _errors(scores, rows, self.groups, self.temperature)[1]
        nearby = _statistics(start, replace(errors, weights=np.abs(errors.weights))).mass
        self.scales = np.sqrt(nearby / self.temperature**2 + _ANCHOR)[:, None]

    def mixture(self, vector: np.ndarray) -> Mixture:
        return self.moves.apply(vector.reshape(len(self.scales), -1) / self.scales)

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, and its gradient."""
        move, mixture = vector.reshape(len(self.scales), -1) / self.scales, self.mixture(vector)
        scores = log_densities(mixture, self.rows, self.groups.bounds)[0]
        loss, errors = _errors(scores, self.rows, self.groups, self.temperature)
        ascent = self.moves.gradient(mixture, _statistics(mixture, errors)) / self.temperature
        gradient = (_ANCHOR * move - ascent) / self.scales
        return loss + _ANCHOR / 2 * np.sum(move**2), gradient.ravel()


def _errors(
    scores: np.ndarray, rows: Rows, groups: Groups, temperature: float
) -> tuple[float, Rows]:
    """The log loss, and a copy of each row for each class, weighted by truth less probability."""
    classes = groups.table.argmax(axis=1)
    truth = np.searchsorted(classes, rows.labels), np.arange(len(rows))
    errors = groups.posteriors(scores, temperature)
    right = errors[truth]
    errors[truth] -= 1
    errors *= -right / (right + _SLIP)
    group, row = np.nonzero(np.abs(errors) > _NEGLIGIBLE)
    errors = errors[group, row]
    # Faded out and not cut off, so that the gradient is continuous.
    errors *= np.minimum(np.abs(errors) / _NEGLIGIBLE - 1, 1)
    copies = Rows(rows.numbers[row], rows.levels[row], errors * rows.weights[row], classes[group])
    return -float(rows.weights @ np.log(right + _SLIP)), copies


def _statistics(mixture: Mixture, rows: Rows) -> Stats:
    return summarize(rows, mixture, label_log_priors(mixture))


class _Moves:
    """Unconstrained changes to a mixture, a row a component, in units of its own spread."""

    def __init__(self, start: Mixture, groups: Groups, level_columns: np.ndarray) -> None:
        self.start, self.groups, self.level_columns = start, groups, level_columns
        count, d = start.means.shape
        inverse = start.covariance.precision_cholesky
        self.diagonal = inverse.ndim == 2
        self.factors = 1 / inverse if self.diagonal else np.linalg.inv(inverse)
        self.lower = np.tril_indices(0 if self.diagonal else d, -1)
        self.level_units = np.sqrt(start.level_shares + 0.02)
        self.splits = np.cumsum([1, d, d, len(self.lower[0])])
        self.size = count * (self.splits[-1] + len(level_columns))

    def apply(self, move: np.ndarray) -> Mixture:
        start, group = self.start, self.groups.of_component
        weight, shift, stretch, shear, level = np.split(np.clip(move, -20, 20), self.splits, axis=1)
        weights = start.weights * np.exp(weight[:, 0])
        weights *= (np.exp(self.groups.log_priors) / np.bincount(group, weights))[group]
        change = np.zeros_like(self.factors)
        diagonals(change)[:] = np.exp(stretch / _ROOT_2)
        if self.diagonal:
            means, covariances = self.factors * shift, (self.factors * change) ** 2
        else:
            change[:, *self.lower] = shear
            factors = self.factors @ change
            means = np.einsum("kij,kj->ki", self.factors, shift)
            covariances = factors @ factors.swapaxes(1, 2)
        odds = start.level_shares * np.exp(np.clip(level / self.level_units, -20, 20))
        level_shares = shares_by_column(odds, self.level_columns)
        return Mixture(
            weights, start.means + means, as_covariance(covariances), level_shares, start.table
        )

    def gradient(self, mixture: Mixture, stats: Stats) -> np.ndarray:
        """Of the weighted log p(row | class) that `stats` sums, at a moved `mixture`."""
        group, mass, inverse = (
            self.groups.of_component,
            stats.mass,
            mixture.covariance.precision_cholesky,
        )
        class_share = np.bincount(group, mass) / np.exp(self.groups.log_priors)
        weight = mass - mixture.weights * class_share[group]
        if self.diagonal:
            shift = self.factors * inverse**2 * stats.first
            stretch = (inverse**2 * stats.second - mass[:, None]) / _ROOT_2
            shear = np.empty((len(mass), 0))
        else:
            back = (inverse @ self.factors).swapaxes(1, 2)
            shift = (back @ (inverse @ stats.first[:, :, None]))[:, :, 0]
            excess = inverse @ stats.second @ inverse.swapaxes(1, 2)
            diagonals(excess)[:] -= each(mass, diagonals(excess))
            change = back @ excess
            stretch = diagonals(change) / diagonals(back) / _ROOT_2
            shear = change[:, *self.lower]
        expected = mixture.level_shares * over_column(np.add, stats.level_mass, self.level_columns)
        level = (stats.level_mass - expected) / self.level_units
        return np.column_stack([weight, shift, stretch, shear, level])
