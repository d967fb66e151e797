"""The rows that a clustering is searched on, and whether a fit to them has collapsed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import flat_directions
from gmmclf.engine.matrices import diagonals
from gmmclf.engine.maximize import Prior, shares_by_column
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.stand_ins import Coverage
from gmmclf.engine.starts import filled, shared_stats
from gmmclf.engine.statistics import Stats
from gmmclf.scoring.rows import Rows, column_moments

# A component needs this many rows, and more than the columns if it has a shape of its own.
FEWEST_ROWS = 5
# About this many rows stand for a longer table where it is sketched and starts are raced.
WORKING_ROWS = 2000
# From this many multiply-adds in a step of EM, a search tries fewer starts, counts and models.
COSTLY_WORK = 5e7
# Costlier runs get fewer steps too, down to this many. With 20, some fits chose a wrong rank.
_FEWEST_STEPS = 60
# A column that is nearly always one value is narrow everywhere, so this share of its variance
# is never taken for a collapse.
_NARROW_SHARE = 0.1


def column_steps(rows: Rows) -> np.ndarray:
    """Return (d,) the least gap between a column's values, or infinity if it has only one."""
    gaps = np.diff(np.sort(np.ascontiguousarray(rows.numbers.T)))
    return gaps.min(axis=1, where=gaps > 0, initial=np.inf)


def resolutions(rows: Rows) -> np.ndarray:
    """Return (d,) the variances at which a normal curve gives one value all the probability."""
    return np.nan_to_num(column_steps(rows), posinf=1e-6) ** 2 / (2 * np.pi)


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows  # distinct, and weighted by the count of rows that each stands for
    cases: np.ndarray  # (n,) those weights before any thinning
    level_columns: np.ndarray
    scales: np.ndarray  # (d,) standard deviations, and 1 for a constant column
    # Gives (d,) variances below which a component sits on tied values. That sorts each column,
    # which a fit from a given start never needs.
    least_variances: Callable[[], np.ndarray]
    floor: np.ndarray  # (d,) added to every variance
    level_mass: np.ndarray  # (L,) among all the rows
    tie_floor: np.ndarray | float = 0.0  # the part of `floor` that stands for a real spread
    coverage: Coverage | None = None  # of rows with blanks

    @staticmethod
    def of(rows: Rows, level_columns: np.ndarray, reg_covar: float) -> "Sample":
        variances = column_moments(rows)[1]
        # A constant column has no scale of its own, and its variance is only rounding.
        varies = (np.fmin.reduce(rows.numbers) < np.fmax.reduce(rows.numbers)) & (variances > 0)
        variances = np.where(varies, variances, 1.0)
        known = rows.levels >= 0
        level_mass = np.bincount(
            rows.levels[known], (rows.weights[:, None] * known)[known], len(level_columns)
        )
        return Sample(
            rows,
            rows.weights,
            level_columns,
            np.sqrt(variances),
            cache(lambda: np.minimum(resolutions(rows), _NARROW_SHARE * variances) * varies),
            reg_covar * variances,
            level_mass,
        )

    def with_floors(self, floor: np.ndarray, tie_floor: np.ndarray) -> "Sample":
        """Let a component have one value in the columns that have a `tie_floor`."""
        varies = self.least_variances() > 0
        floor, tie_floor = np.where(varies, floor, self.floor), tie_floor * varies
        return replace(self, floor=floor + tie_floor, tie_floor=tie_floor)

    @property
    def d(self) -> int:
        return len(self.scales)

    @cached_property
    def weight(self) -> float:
        return float(self.rows.weights.sum())

    @cached_property
    def level_shares(self) -> np.ndarray:
        return shares_by_column(self.level_mass + 1e-9, self.level_columns)

    def prior(self, model: CovarianceModel, count: int = 1) -> Prior:
        """Give each of so many components one case, spread as the levels are overall.

        Rare levels get more, as their few rows cannot show that a cluster lacks them.
        """
        levels = self.level_shares + (1 - 1 / count) / np.maximum(self.level_mass, 1)
        prior = Prior(model, CovariancePrior(self.floor), self.level_columns, levels)
        if not self.coverage:
            return prior
        return prior.for_blanks(self.rows, np.full(count, 1 / count), self.coverage)

    def prior_from(self, model: CovarianceModel, start: Mixture) -> Prior:
        """Return the prior for running on from a fit, whose common level columns stay common."""
        common = start.common_levels(self.level_columns)
        return replace(self.prior(model, len(start.weights)), common_levels=common)

    def stats(self, shares: np.ndarray, diagonal: bool) -> Stats:
        return shared_stats(self.rows, shares, len(self.level_columns), diagonal)

    def step_work(self, count: int, diagonal: bool) -> float:
        """Estimate the multiply-adds in one step of EM."""
        d, n = self.d, len(self.rows)
        row = 50 + 8 * self.rows.levels.shape[1] + (3 * d if diagonal else d * d)
        solving = (
            0 if diagonal else 10 * d**3 + 3 * (self.rows.missing_counts.astype(float) ** 3).sum()
        )
        return count * (n * row + solving)

    def affordable_steps(self, model: CovarianceModel, count: int, most: int) -> int:
        """Limit a run that is only to be compared, since on a wide table EM may creep for ever."""
        steps = most * COSTLY_WORK / self.step_work(count, model.diagonal)
        return int(min(max(steps, _FEWEST_STEPS), most))

    def thinned(self, seed: int) -> "Sample":
        """Keep the working rows, reweighted. Outlying ones are favoured, for small far groups.

        This is the lightweight coreset of Bachem, Lucic and Krause (2018).
        """
        rows = self.rows
        if len(rows) <= WORKING_ROWS:
            return self
        standard = (filled(rows).numbers - column_moments(rows)[0]) / self.scales
        odds = rows.weights * (1 + (standard**2).sum(axis=1) / max(self.d, 1))
        rates = np.minimum(WORKING_ROWS * odds / odds.sum(), 1)
        kept = np.random.default_rng(seed).random(len(rows)) < rates
        weights = rows.weights[kept] / rates[kept]
        return replace(self, rows=replace(rows[kept], weights=weights), cases=self.cases[kept])

    def fewest_rows(self, model: CovarianceModel) -> int:
        own_shape = not model.diagonal and letters_of(model)[1:2] == "V"
        return max(FEWEST_ROWS, self.d + 2 if own_shape else 0)

    def looks_collapsed(
        self, model: CovarianceModel, weights: np.ndarray, variances: np.ndarray
    ) -> bool:
        """Check the part of `has_collapsed` that needs no pass over the rows."""
        lightest = weights.min() * self.weight
        too_light = lightest < self.fewest_rows(model) - 0.5
        return bool(too_light or (variances < self.least_variances()).any())

    def has_collapsed(self, model: CovarianceModel, mixture: Mixture, shares: np.ndarray) -> bool:
        """Tell whether a component rests on a handful of rows, on tied values, or in a plane.

        Its likelihood then says more about the floor or the rounding than about clusters.
        """
        if len(shares) == 1:
            return False
        return bool(
            (shares @ self.cases).min() < self.fewest_rows(model) - 0.5
            or self.looks_collapsed(model, mixture.weights, mixture.covariance.variances)
            or self._is_flat(model, shares)
        )

    def _is_flat(self, model: CovarianceModel, shares: np.ndarray) -> bool:
        """Tell whether a component lacks spread in more directions than the whole table does."""
        flat = self.flat_directions(model, shares) if self.d else 0
        return flat > 0 and flat > self.flat_directions(model, np.ones((1, len(self.rows))))

    def flat_directions(self, model: CovarianceModel, shares: np.ndarray) -> int:
        """Return the most directions in which a component with these shares has no spread."""
        stats = self.stats(shares, model.diagonal)
        diagonals(stats.second)[:] += stats.mass[:, None] * self.tie_floor
        return flat_directions(stats, self.prior(model))
