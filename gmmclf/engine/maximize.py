"""The M step: parameters from statistics, under a prior."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gmmclf.engine.covariance import Structure
from gmmclf.engine.mixture import Mixture, Stats, diagonals

# A component with less than this share of its labels' weight has no rows to learn from.
_STARVED = 1e-9


@dataclass(frozen=True, eq=False)
class Prior:
    """What EM knows beforehand. Every term is conjugate, so `objective` cannot fall.

    The floor is the variance of a jitter imagined on every row. It adds to the covariances'
    diagonals, and costs each component the log-density that the jitter would lose.
    """

    structure: Structure
    floor: np.ndarray  # (d,)
    # (L,) the column of each level, and the imagined rows that every component has of it
    level_columns: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    level_mass: np.ndarray = field(default_factory=lambda: np.empty(0))
    # (1, d, d) or (1, d): the covariance of some more imagined rows, and their number
    spread: np.ndarray | None = None
    spread_rows: float = 0.0
    blind: bool = False  # labels are counted, but do not steer the E step

    def jitter_cost(self, mixture: Mixture) -> np.ndarray:
        """(S,) to be taken from each component's log-density."""
        squares = mixture.whiteners**2
        return (squares if mixture.diagonal else squares.sum(axis=1)) @ self.floor / 2

    def objective(self, mixture: Mixture, stats: Stats) -> float:
        """The log-likelihood less the divergences from the prior's targets, for each row."""
        targets = shares_by_column(self.level_mass, self.level_columns)
        penalty = np.sum(self.level_mass * np.log(targets / mixture.level_shares))
        if self.spread is not None and self.spread_rows:
            traces = (mixture.precisions * self.spread).sum()
            log_determinants = -2 * np.log(diagonals(mixture.whiteners)).sum()
            least = len(mixture.covariances) * self._least_penalty
            penalty += self.spread_rows / 2 * (traces + log_determinants - least)
        return float((stats.log_likelihood - penalty) / stats.mass.sum())

    @cached_property
    def _least_penalty(self) -> float:
        """Penalties are measured from here, so that dropping a component cannot add to them."""
        spread = np.asarray(self.spread)[0]
        log_determinant = np.log(spread).sum() if spread.ndim == 1 else np.linalg.slogdet(spread)[1]
        return log_determinant + len(spread)


def maximize(stats: Stats, prior: Prior) -> Mixture:
    mass = stats.mass
    scatter = (diagonals(stats.scatter) if prior.structure.diagonal else stats.scatter).copy()
    diagonals(scatter)[:] = np.maximum(diagonals(scatter), 0) + mass[:, None] * prior.floor
    imagined = prior.spread_rows / (len(mass) if prior.structure.shared else 1)
    if prior.spread is not None:
        scatter += imagined * prior.spread
    covariances = prior.structure.estimate(scatter, mass + imagined)

    labelled = stats.class_mass[:, :-1]
    table = labelled / np.maximum(labelled.sum(axis=1, keepdims=True), 1e-300)
    level_shares = shares_by_column(stats.level_mass + prior.level_mass, prior.level_columns)
    return Mixture(mass / mass.sum(), stats.means, covariances, level_shares, table)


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


def pooled_covariance(stats: Stats) -> np.ndarray:
    """(1, d, d) or (1, d): the covariance within components."""
    return stats.scatter.sum(axis=0, keepdims=True) / stats.mass.sum()
