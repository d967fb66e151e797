"""Discriminative steps: moving a per-class mixture to predict the labels better.

EM spends its parameters on describing every column. These steps spend them on the borders between
classes. The gradient of log p(class | row) is the E step's statistics for rows under their true
class, less those under each class in proportion to its probability. So this is the engine's
ordinary pass, with signed weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.covariance import as_covariance
from gmmclf.engine.matrices import diagonals, each
from gmmclf.engine.maximize import over_column, shares_by_column
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import label_log_priors, log_densities, summarize
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.statistics import Stats
from gmmclf.learning.calibration import HeldOut, fit_temperature, losses_and_slopes
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

_STEPS = 25
_LEAST_GAIN = 3e-3  # of a step, as a share of the loss
# Pseudo-observations that hold each component to where EM left it.
_ANCHOR = 1.0
_SLIP = 1e-4
# Smaller errors are left out of the gradient, which skips most pairs of row and class.
_NEGLIGIBLE = 1e-3
_ROOT_2 = np.sqrt(2)

# With all the rows of a large table: the most passes, and the steps on its sample after each.
_PASSES = 3
_STEPS_A_PASS = 6
_DAMPING = 0.25  # as a share of a component's curvature, against what only the sample shows

# In a stream: pseudo-observations that steady a small batch's curvature, and the least curvature of
# a level's log-share, which is all that holds a rare one.
_STEADYING_ROWS = 10.0
_LEVEL_CURVATURE = 2.0
_MOST_HALVINGS = 4


def train(
    start: Mixture, rows: Rows, level_columns: np.ndarray, all_rows: AllRows | None = None
) -> Mixture:
    """Train a mixture of full or diagonal covariances to predict the labels of the rows.

    If they are a sample of `all_rows`, training ends on those.
    """
    objective = Objective(start, rows, level_columns)
    best = _minimum(objective, np.zeros(objective.size), _STEPS, _LEAST_GAIN)
    return objective.mixture(best if all_rows is None else _refined(objective, best, all_rows))


class Objective:
    """The labels' log loss plus a penalty on moving from the start, as a function of one vector."""

    def __init__(self, start: Mixture, rows: Rows, level_columns: np.ndarray) -> None:
        self.rows, self.groups = rows, Groups.by_class(start)
        scores = log_densities(start, rows, self.groups.starts)[0]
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

    def __call__(
        self, vector: np.ndarray, all_rows: AllRows | None = None
    ) -> tuple[float, np.ndarray]:
        """Return the value and gradient. Those of `all_rows` are scaled to the sample's size."""
        move, mixture = vector.reshape(len(self.scales), -1) / self.scales, self.mixture(vector)
        measure = partial(_Errors.of, mixture, self.groups, self.temperature)
        errors = measure(self.rows) if all_rows is None else all_rows.total(measure)
        ascent = self.moves.gradient(mixture, errors.stats) / self.temperature
        gradient = (_ANCHOR * move - ascent) / self.scales
        share = self.rows.weights.sum() / errors.weight
        return share * (errors.loss + _ANCHOR / 2 * np.sum(move**2)), share * gradient.ravel()


@dataclass(frozen=True, eq=False)
class _Errors:
    """Sums over some rows, which add up over a table's blocks."""

    weight: float
    loss: float
    stats: Stats  # of the rows under each class, weighted by truth less probability

    @staticmethod
    def of(mixture: Mixture, groups: Groups, temperature: float, rows: Rows) -> "_Errors":
        rows = labelled(rows)
        scores = log_densities(mixture, rows, groups.starts)[0]
        loss, errors = _errors(scores, rows, groups, temperature)
        return _Errors(rows.weights.sum(), loss, _statistics(mixture, errors))

    def __add__(self, other: "_Errors") -> "_Errors":
        return _Errors(self.weight + other.weight, self.loss + other.loss, self.stats + other.stats)


def _minimum(objective: Callable, start: np.ndarray, steps: int, least_gain: float) -> np.ndarray:
    options = {"maxiter": steps, "maxfun": 2 * steps, "maxcor": 6, "ftol": least_gain}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x


def _refined(objective: Objective, vector: np.ndarray, all_rows: AllRows) -> np.ndarray:
    """Train on all rows: a pass gives the slope, and cheap steps on the sample the curvature.

    This is the approximate Newton method of Shamir, Srebro and Zhang (2014).
    """
    best, lowest, damping = vector, np.inf, _DAMPING
    for _ in range(_PASSES):
        value, gradient = objective(vector, all_rows)
        if value < lowest:
            best, lowest, tilt = vector, value, gradient - objective(vector)[1]
        else:
            damping *= 4
        surrogate = partial(_tilted, objective, best, tilt, damping)
        vector = _minimum(surrogate, best, _STEPS_A_PASS, 0.0)
        if surrogate(best)[0] - surrogate(vector)[0] < _LEAST_GAIN * lowest:
            break
    # No pass has checked the last steps, so they are kept only if all before them helped.
    return vector if damping == _DAMPING else best


def _tilted(
    objective: Objective, centre: np.ndarray, tilt: np.ndarray, damping: float, vector: np.ndarray
) -> tuple[float, np.ndarray]:
    (value, gradient), away = objective(vector), vector - centre
    return value + away @ (tilt + damping / 2 * away), gradient + tilt + damping * away


def step(
    start: GaussianPredictive, temperature: float, batch: Rows, seen: float, columns: np.ndarray
) -> Mixture:
    """Take a Newton step on a batch's loss, held back by the curvature of the rows `seen`.

    `columns` gives each level's column. The curvature is taken to be diagonal.
    """
    if not len(batch):
        return start
    groups = Groups.by_class(start)
    scores = start.log_densities(batch, groups.starts)
    posteriors = groups.posteriors(scores, temperature)
    moves, weight = _Moves(start, groups, columns), batch.weights.sum()
    loss, errors = _errors(scores, batch, groups, temperature)
    ascent = moves.gradient(start, _statistics(start, errors)) / temperature

    priors = np.exp(groups.log_priors)
    information = posteriors * (1 - posteriors) @ batch.weights + _STEADYING_ROWS * priors * (
        1 - priors
    )
    information /= (weight + _STEADYING_ROWS) * priors * temperature**2
    a_row = start.weights * information[groups.of_component]
    past = moves.curvature(seen * a_row + _ANCHOR)
    move = ascent / moves.curvature((seen + weight) * a_row + _ANCHOR)
    # Columns that are correlated make the diagonal too small, and the step too long.
    for _ in range(_MOST_HALVINGS):
        moved = GaussianPredictive.of(moves.apply(move), start.tail_df)
        after = _errors(moved.log_densities(batch, groups.starts), batch, groups, temperature)[0]
        if after + np.sum(past * move**2) / 2 < loss:
            return moved
        move /= 2
    return start


def _errors(
    scores: np.ndarray, rows: Rows, groups: Groups, temperature: float
) -> tuple[float, Rows]:
    """Return the log loss, and each row for each class, weighted by truth less probability."""
    classes = groups.table.argmax(axis=1)
    labels = np.searchsorted(classes, rows.labels)
    losses, errors = losses_and_slopes(groups.posteriors(scores, temperature), labels, _SLIP)
    group, row = np.nonzero(np.abs(errors) > _NEGLIGIBLE)
    errors = -errors[group, row]
    # Faded out and not cut off, so that the gradient is continuous.
    errors *= np.minimum(np.abs(errors) / _NEGLIGIBLE - 1, 1)
    copies = Rows(rows.numbers[row], rows.levels[row], errors * rows.weights[row], classes[group])
    return float(rows.weights @ losses), copies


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

    def curvature(self, mass: np.ndarray) -> np.ndarray:
        """Return the Fisher information's diagonal, for that mass of rows in each component."""
        shares = np.maximum(self.start.level_shares, self.start.weights @ self.start.level_shares)
        levels = (mass[:, None] * shares + _LEVEL_CURVATURE) / self.level_units**2
        return np.hstack([np.repeat(mass[:, None], self.splits[-1], axis=1), levels])

    def gradient(self, mixture: Mixture, stats: Stats) -> np.ndarray:
        """Return the gradient of the log p(row | class) that `stats` sums, at a moved `mixture`."""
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
