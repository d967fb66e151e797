"""The M step: parameters from statistics, under a prior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance import Covariance, CovarianceModel, as_covariance
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.rows import Rows, column_moments

# A component with less than this share of its labels' weight has no rows to learn from.
_STARVED = 1e-9
# For each complete row that a covariance lacks, it gets this share of a pseudo-observation.
_STAND_IN_SHARE = 1 / 3
# For a component's own mean and variance in a column
_ENOUGH_CELLS = 10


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

    def for_blanks(self, rows: Rows, shares: np.ndarray) -> "Prior":
        """Make up for the rows that blanks take from components with these (K,) shares."""
        if not rows.most_missing:
            return self
        # In EM blank cells add the floor too, so it is scaled to those that are present.
        present = rows.weights @ ~np.isnan(rows.numbers) / rows.weights.sum()
        floor = self.covariance.floor + present * sparse_variances(rows, len(shares))
        stand_ins = _stand_ins(rows, self.model, shares)
        return replace(self, covariance=replace(self.covariance, floor=floor, stand_ins=stand_ins))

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
            dependence = _dependence(mixture.covariance).mean()
            penalty += self.covariance.stand_ins / 2 * dependence * len(mixture.weights)
        return float((stats.log_likelihood - penalty) / stats.mass.sum())

    def _misfits(self, covariance: Covariance) -> np.ndarray:
        """Return the (S,) deviance of one pseudo-observation under each covariance."""
        products = covariance.precisions * self.covariance.target
        log_determinants = -2 * np.log(diagonals(covariance.precision_cholesky)).sum(axis=1)
        return products.sum(axis=tuple(range(1, products.ndim))) + log_determinants

    @cached_property
    def _least_misfit(self) -> np.ndarray:
        """Penalties are measured from here, so that dropping a component cannot add to them."""
        return self._misfits(as_covariance(np.asarray(self.covariance.target)))


def sparse_variances(rows: Rows, count: int) -> np.ndarray:
    """Return the (d,) variances that nearly blank columns should add in each of so many components.

    A cell or two a component would otherwise seem to tell them apart for certain.
    """
    cells = np.maximum(rows.weights @ ~np.isnan(rows.numbers), 1)
    lacking = np.maximum(_ENOUGH_CELLS * count / cells - 1, 0)
    # Where no column is much fuller, there is nothing better for it to outweigh.
    return lacking * (1 - cells / cells.max(initial=1)) ** 4 * column_moments(rows)[1]


def _stand_ins(rows: Rows, model: CovarianceModel, shares: np.ndarray) -> float:
    """Count each component's stand-ins for the complete rows that it would lack.

    A plane passes through any d rows, and blanks let every other row lie on it too. So with few
    complete rows the likelihood has no maximum, and EM creeps to a singular covariance. With twice
    the d + 2 rows that prevent this, nothing is added.
    """
    letters = letters_of(model)
    if not letters or model.diagonal:
        return 0.0
    lightest, sharing = (1, len(shares)) if letters[2] == "E" else (shares.min(), 1)
    is_complete = rows.missing_counts == 0
    lacking = max(2 * (rows.numbers.shape[1] + 2) - lightest * is_complete.sum(), 0)
    # Complete rows may be too few for want of rows, and then the plain mathematics stands.
    return _STAND_IN_SHARE * lacking * np.mean(~is_complete) * rows.weights.mean() / sharing


def _dependence(covariance: Covariance) -> np.ndarray:
    """Return minus the (S,) log determinants of the precisions, scaled to a unit diagonal."""
    ratios = diagonals(covariance.precisions) / diagonals(covariance.precision_cholesky) ** 2
    return np.log(ratios).sum(axis=1)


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
