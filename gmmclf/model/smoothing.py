"""Reading a candidate's mixture off EM's statistics."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from gmmclf.engine.maximize import over_column, shares_by_column
from gmmclf.engine.mixture import Mixture, Stats, diagonals, each
from gmmclf.model.plan import Shape
from gmmclf.model.training import Trainer

# Imagined rows, at the base rate, in each row of a shared mixture's class table.
_TABLE_ROWS = 0.02
_POOLED_RIDGE = 1e-3
_LEVEL_STRENGTHS = 4.0 ** np.arange(7)


def smooth(stats: Stats, shapes: tuple[Shape, ...], trainer: Trainer) -> list[Mixture]:
    """One mixture a shape. They differ only in their covariances."""
    plan = trainer.plan
    plain = plan.shrinkage == 0
    labelled = stats.class_mass[:, :-1]
    imagined = (1e-6 if plain else _TABLE_ROWS) if plan.shared else 0.0
    table = labelled + imagined * labelled.sum(axis=0) / labelled.sum()
    table /= table.sum(axis=1, keepdims=True)
    # With the imagined rows in the weights too, a row with no evidence gets the base rate exactly.
    weights = (stats.mass + imagined) / (stats.mass + imagined).sum()
    level_shares = shares_by_column(
        stats.level_mass + (1e-6 * trainer.level_shares if plain else _level_prior(stats, trainer)),
        trainer.level_columns,
    )
    return [
        Mixture(weights, stats.means, _covariances(stats, shape, trainer), level_shares, table)
        for shape in shapes
    ]


def soften(scatter: np.ndarray, mass: np.ndarray, pooled: np.ndarray, shape: Shape) -> np.ndarray:
    """Apply the shape's decorrelation and blur to a scatter, given (d,) pooled variances."""
    variances = np.maximum(diagonals(scatter), 0)
    scatter = scatter * (1 - shape.decorrelation)
    blur = shape.blur * pooled.sum() / max(len(pooled), 1)
    diagonals(scatter)[:] = variances + mass[:, None] * blur
    return scatter


def _covariances(stats: Stats, shape: Shape, trainer: Trainer) -> np.ndarray:
    structure = shape.structure
    scatter, mass = diagonals(stats.scatter) if structure.diagonal else stats.scatter, stats.mass
    pooled = scatter.sum(axis=0, keepdims=True) / mass.sum()
    imagined = shape.shrinkage * max(pooled.shape[1], 1)
    if structure.shared:
        scatter, mass = pooled, np.ones(1)
        if imagined:  # already pooled, so it can only move toward its own diagonal
            shape = replace(shape, decorrelation=imagined / (imagined + stats.mass.sum()))
    else:
        scatter, mass = scatter + imagined * pooled, mass + imagined
    variances = np.maximum(diagonals(pooled)[0], 0)
    scatter = soften(scatter, mass, variances, shape)
    ridge = 0 if trainer.plan.shrinkage == 0 else _POOLED_RIDGE * variances
    diagonals(scatter)[:] += each(mass, diagonals(scatter)) * (trainer.floor + ridge)
    return structure.estimate(scatter, mass)


def _level_prior(stats: Stats, trainer: Trainer) -> np.ndarray:
    """(K, L) imagined rows: components lean toward their class, and classes toward all rows.

    Each column leans as hard as its counts make likeliest, so one that says nothing about the
    class ends up the same in every class.
    """
    columns, shares = trainer.level_columns, trainer.level_shares
    if not len(columns):
        return stats.level_mass
    if trainer.plan.shared:
        return _likeliest_strength(stats.level_mass, shares, columns) * shares
    owner = stats.class_mass[:, :-1].argmax(axis=1)
    class_mass = np.zeros((trainer.class_count, len(columns)))
    np.add.at(class_mass, owner, stats.level_mass)
    strength = _likeliest_strength(class_mass, shares, columns)
    class_shares = shares_by_column(class_mass + strength * shares, columns)[owner]
    # A class's only component already holds the class's counts.
    alone = np.bincount(owner)[owner, None] == 1
    own = _likeliest_strength(stats.level_mass, class_shares, columns)
    return np.where(alone, strength * shares, own * class_shares)


def _likeliest_strength(counts: np.ndarray, shares: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(L,) each column's Dirichlet concentration about `shares`, by marginal likelihood."""
    strengths = _LEVEL_STRENGTHS[:, None, None]
    cells = gammaln(counts + strengths * shares) - gammaln(strengths * shares)
    totals = gammaln(over_column(np.add, counts, columns) + strengths) - gammaln(strengths)
    evidence = over_column(np.add, cells.sum(axis=1), columns) - totals.sum(axis=1)
    # A posterior mean and not the mode, so that rounding cannot flip it.
    odds = np.exp(evidence - evidence.max(axis=0))
    return np.exp(np.log(_LEVEL_STRENGTHS) @ odds / odds.sum(axis=0))
