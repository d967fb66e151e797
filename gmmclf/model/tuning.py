"""Discriminative steps: moving a per-class mixture to predict the labels better.

EM spends its parameters on describing every column. These steps spend them on the borders between
classes. The gradient of log p(class | row) is the E step's statistics for rows under their true
class, less those under each class in proportion to its probability. So this is the engine's
ordinary pass, with signed weights.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from gmmclf.engine.maximize import over_column, shares_by_column
from gmmclf.engine.mixture import Mixture, Stats, diagonals, each
from gmmclf.engine.passes import label_log_priors, log_densities, summarize
from gmmclf.engine.rows import Rows
from gmmclf.model.member import Groups
from gmmclf.model.temperature import HeldOut, fit_temperature

_STEPS = 25
_LEAST_GAIN = 3e-3  # of a step, as a share of the loss
# Imagined rows that hold each component to where EM left it.
_ANCHOR = 1.0
_SLIP = 1e-4
# Smaller errors are left out of the gradient, which skips most pairs of row and class.
_NEGLIGIBLE = 1e-3
_ROOT_2 = np.sqrt(2)


def tune(start: Mixture, rows: Rows, level_columns: np.ndarray) -> Mixture:
    """`start` has a full or diagonal covariance for each component, and `rows` all have labels."""
    groups = Groups.of(start, shared=False)
    scores = log_densities(start, rows, groups.bounds)[0]
    temperature = max(fit_temperature([HeldOut(groups, scores, rows.labels, rows.weights)]), 1.0)
    moves = _Moves(start, groups, level_columns)

    # Scaling each component by the weight of the errors near it evens out the curvature.
    errors = _errors(scores, rows, groups, temperature)[1]
    nearby = _statistics(start, replace(errors, weights=np.abs(errors.weights))).mass
    scales = np.sqrt(nearby / temperature**2 + _ANCHOR)[:, None]

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        move = scaled.reshape(len(scales), -1) / scales
        mixture = moves.apply(move)
        scores = log_densities(mixture, rows, groups.bounds)[0]
        loss, errors = _errors(scores, rows, groups, temperature)
        ascent = moves.gradient(mixture, _statistics(mixture, errors)) / temperature
        return loss + _ANCHOR / 2 * np.sum(move**2), ((_ANCHOR * move - ascent) / scales).ravel()

    options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "maxcor": 6, "ftol": _LEAST_GAIN}
    best = minimize(objective, np.zeros(moves.size), jac=True, method="L-BFGS-B", options=options)
    return moves.apply(best.x.reshape(len(scales), -1) / scales)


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
        self.factors = 1 / start.whiteners if start.diagonal else np.linalg.inv(start.whiteners)
        self.lower = np.tril_indices(0 if start.diagonal else d, -1)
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
        if start.diagonal:
            means, covariances = self.factors * shift, (self.factors * change) ** 2
        else:
            change[:, *self.lower] = shear
            factors = self.factors @ change
            means = np.einsum("kij,kj->ki", self.factors, shift)
            covariances = factors @ factors.swapaxes(1, 2)
        odds = start.level_shares * np.exp(np.clip(level / self.level_units, -20, 20))
        level_shares = shares_by_column(odds, self.level_columns)
        return Mixture(weights, start.means + means, covariances, level_shares, start.table)

    def gradient(self, mixture: Mixture, stats: Stats) -> np.ndarray:
        """Of the weighted log p(row | class) that `stats` sums, at a moved `mixture`."""
        group, mass, whiteners = self.groups.of_component, stats.mass, mixture.whiteners
        class_share = np.bincount(group, mass) / np.exp(self.groups.log_priors)
        weight = mass - mixture.weights * class_share[group]
        if mixture.diagonal:
            shift = self.factors * whiteners**2 * stats.first
            stretch = (whiteners**2 * stats.second - mass[:, None]) / _ROOT_2
            shear = np.empty((len(mass), 0))
        else:
            back = (whiteners @ self.factors).swapaxes(1, 2)
            shift = (back @ (whiteners @ stats.first[:, :, None]))[:, :, 0]
            excess = whiteners @ stats.second @ whiteners.swapaxes(1, 2)
            diagonals(excess)[:] -= each(mass, diagonals(excess))
            change = back @ excess
            stretch = diagonals(change) / diagonals(back) / _ROOT_2
            shear = change[:, *self.lower]
        expected = mixture.level_shares * over_column(np.add, stats.level_mass, self.level_columns)
        level = (stats.level_mass - expected) / self.level_units
        return np.column_stack([weight, shift, stretch, shear, level])
