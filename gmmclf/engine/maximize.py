"""The M step: parameters from statistics, under a prior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance import Covariance, CovarianceModel, as_covariance
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.stand_ins import Coverage, stand_ins
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.rows import Rows

# A component with less than this share of its labels' weight has no rows to learn from.
_STARVED = 1e-9


@dataclass(frozen=True, eq=False)
class Prior:
    """What EM knows beforehand. Without decorrelation it is conjugate, so `objective` cannot fall.

    The floor on variances acts as a jitter of that variance on every row. It adds to the
    covariances' diagonals, and costs each component the log-density that the jitter would lose.
    """

    model: CovarianceModel
    covariance: CovariancePrior
    # (L,) the column of each level, and every component's pseudo-observations of it
    level_columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    level_mass: np.ndarray = field(default_factory=lambda: np.empty(0))
    blind: bool = False  # labels are counted, but do not steer the E step
    common_levels: np.ndarray | bool = False  # (L,) those that have one share in all components

    def for_blanks(self, rows: Rows, shares: np.ndarray, coverage: Coverage) -> "Prior":
        """Make up for the rows that blanks take from components with these (K,) shares."""
        count, least = stand_ins(rows, self.model, shares, coverage)
        covariance = replace(self.covariance, stand_ins=count, least_stand_in_variances=least)
        return replace(self, covariance=covariance)

    def level_shares(self, level_mass: np.ndarray) -> np.ndarray:
        """Return the (K, L) likeliest shares, from each component's mass of each level."""
        level_mass = level_mass + self.level_mass
        pooled = np.where(self.common_levels, level_mass.sum(axis=0), level_mass)
        return shares_by_column(pooled, self.level_columns)

    def jitter_cost(self, mixture: Mixture) -> np.ndarray:
        """Return the (S,) amounts to be taken from each component's log-density."""
        return diagonals(mixture.covariance.precisions) @ self.covariance.floor / 2

    def objective(self, mixture: Mixture, stats: Stats) -> float:
        """Return the log-likelihood less the divergences from the prior's targets, for each row."""
        targets = shares_by_column(self.level_mass, self.level_columns)
        penalty = np.sum(self.level_mass * np.log(targets / mixture.level_shares))
        if self.covariance.target is not None:
            misfits = self._misfits(mixture.covariance) - self._least_misfit
            penalty += self.covariance.pseudo_observations / 2 * misfits.sum()
        if self.covariance.stand_ins:
            misfit = self._stand_in_misfits(mixture.covariance).mean()
            penalty += self.covariance.stand_ins / 2 * misfit * len(mixture.weights)
        return float((stats.log_likelihood - penalty) / stats.mass.sum())

    def _misfits(self, covariance: Covariance) -> np.ndarray:
        """Return the (S,) deviance of one pseudo-observation under each covariance."""
        products = covariance.precisions * self.covariance.target
        log_determinants = -2 * np.log(diagonals(covariance.precision_cholesky)).sum(axis=1)
        return products.sum(axis=tuple(range(1, products.ndim))) + log_determinants

    def _stand_in_misfits(self, covariance: Covariance) -> np.ndarray:
        """Return (S,) penalties for columns that depend on the others, or are too narrow."""
        precisions = diagonals(covariance.precisions)
        dependence = np.log(precisions / diagonals(covariance.precision_cholesky) ** 2)
        narrowness = np.maximum(precisions * self.covariance.least_stand_in_variances, 1)
        return (dependence + narrowness - 1 - np.log(narrowness)).sum(axis=1)

    @cached_property
    def _least_misfit(self) -> np.ndarray:
        """Penalties are measured from here, so that dropping a component cannot add to them."""
        return self._misfits(as_covariance(np.asarray(self.covariance.target)))


def maximize(stats: Stats, prior: Prior, previous: Mixture | None = None) -> Mixture:
    """Take the M step. `previous` is the mixture that `stats` were taken under, if any."""
    covariance = prior.model.estimate(
        stats, prior.covariance, previous.covariance if previous else None
    )
    labelled = stats.class_mass[:, :-1]
    table = labelled / np.maximum(labelled.sum(axis=1, keepdims=True), 1e-300)
    level_shares = prior.level_shares(stats.level_mass)
    return Mixture(stats.mass / stats.mass.sum(), stats.means, covariance, level_shares, table)


def shares_by_column(level_mass: np.ndarray, level_columns: np.ndarray) -> np.ndarray:
    """Scale the last axis so that each column's levels sum to 1."""
    return level_mass / over_column(np.add, level_mass, level_columns)


def over_column(combine: np.ufunc, values: np.ndarray, level_columns: np.ndarray) -> np.ndarray:
    """Replace each level's value, on the last axis, by a reduction over its column's levels."""
    if not len(level_columns):
        return values
    starts = np.searchsorted(level_columns, np.arange(level_columns[-1] + 1))
    return combine.reduceat(values, starts, axis=-1)[..., level_columns]


def without_starved(stats: Stats) -> Stats:
    fed = (stats.class_mass > _STARVED * stats.class_mass.sum(axis=0)).any(axis=1)
    return stats if fed.all() else stats[fed]
