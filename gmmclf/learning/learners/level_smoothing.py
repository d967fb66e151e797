"""Pseudo-observations of levels, as many for each column as its counts make likeliest."""

import numpy as np
from scipy.special import gammaln

from gmmclf.engine.maximize import shares_by_column
from gmmclf.engine.statistics import Stats

_STRENGTHS = 4.0 ** np.arange(7)
_NEGLIGIBLE = 1e-5


def level_prior(counts: np.ndarray, shares: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a Dirichlet prior about `shares` for (K, L) counts, as strong as is likeliest."""
    if not len(columns):
        return counts
    strengths = _STRENGTHS[:, None]
    # With many levels most counts are next to nothing, and add as little to the evidence.
    at = np.nonzero(counts > _NEGLIGIBLE * shares)
    priors = strengths * np.broadcast_to(shares, counts.shape)[at]
    cells = gammaln(counts[at] + priors) - gammaln(priors)
    firsts = np.searchsorted(columns, np.arange(columns[-1] + 1))
    totals = gammaln(np.add.reduceat(counts, firsts, axis=1) + strengths[:, None])
    evidence = np.array([np.bincount(columns[at[1]], it, len(firsts)) for it in cells], float)
    evidence -= (totals - gammaln(strengths[:, None])).sum(axis=1)
    # A posterior mean and not the mode, so that rounding cannot flip it.
    odds = np.exp(evidence - evidence.max(axis=0))
    return np.exp(np.log(_STRENGTHS) @ odds / odds.sum(axis=0))[columns] * shares


def class_level_prior(stats: Stats, shares: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Shrink the (K, L) level shares toward their class's, and those toward the whole table's.

    So a column that says nothing about the class ends up the same in every class.
    """
    if not len(columns):
        return stats.level_mass
    owner = stats.class_mass[:, :-1].argmax(axis=1)
    class_mass = np.zeros((stats.class_mass.shape[1] - 1, len(columns)))
    np.add.at(class_mass, owner, stats.level_mass)
    class_prior = level_prior(class_mass, shares, columns)
    class_shares = shares_by_column(class_mass + class_prior, columns)[owner]
    # A class's only component already holds the class's counts.
    alone = np.bincount(owner)[owner, None] == 1
    return np.where(alone, class_prior, level_prior(stats.level_mass, class_shares, columns))
