"""A fitted mixture without labels, in the user's own units."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from gmmclf.encoding.schema import Schema
from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.generating import draw_rows
from gmmclf.engine.maximize import over_column
from gmmclf.engine.mixture import Mixture, information_criteria
from gmmclf.engine.passes import log_densities, peak_log_densities
from gmmclf.engine.predictive import GaussianPredictive, joint_scores, log_density, log_joints
from gmmclf.model.density import Density
from gmmclf.model.profiles import Profiles
from gmmclf.model.set_aside import SetAside
from gmmclf.scoring.arrays import normalised
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
from gmmclf.scoring.covariances import Diagonal
from gmmclf.scoring.encoders import Bounds, Warp
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows

NO_CLASSES = np.empty(0)


@dataclass(frozen=True, eq=False)
class Clustering:
    """Its methods take rows from `schema.encode`."""

    schema: Schema
    mixture: Mixture
    covariance_model: CovarianceModel
    floor: np.ndarray  # (d,)
    seen: float  # the weight of the rows fitted
    history: np.ndarray
    converged: bool
    search_results: dict[str, np.ndarray]
    set_aside: SetAside = field(default_factory=SetAside)
    criterion: str = ""  # that chose it; formats 1 and 2 leave that to the parameters
    bounds: Bounds | None = None  # past which a search takes a cell as unknown

    @property
    def parameter_count(self) -> int:
        return self.mixture.parameter_count(self.covariance_model, self.schema.level_columns)

    @cached_property
    def density(self) -> Density:
        mixture = GaussianPredictive.of(self.mixture)
        return Density(Warp.none(len(self.floor)), mixture, Groups.by_component(mixture))

    @property
    def density_bounds(self) -> Bounds:
        """The bounds for imputing. A single count and type has none."""
        return self.bounds or Bounds.none(len(self.floor))

    def log_density(self, rows: Rows) -> np.ndarray:
        return log_density(self.density.mixture, rows)

    def log_joints(self, rows: Rows) -> np.ndarray:
        """Return (K, n) log p(row, component), with any stray cell taken as unknown."""
        return log_joints(self.density.mixture, self.bounds(rows) if self.bounds else rows)

    def responsibilities(self, rows: Rows) -> np.ndarray:
        return normalised(self.log_joints(rows)).T

    def p_values(self, rows: Rows) -> np.ndarray:
        """Return the chance of a row at least this far out, in the component where it is highest.

        A row's deviance is twice its log-density's shortfall from the peak. For numbers it is
        chi-squared. Levels add to its mean and variance, and a gamma law is matched to those.
        """
        mixture, columns = self.mixture, self.schema.level_columns
        shares, each = mixture.level_shares, np.arange(len(mixture.weights) + 1)
        peaks = peak_log_densities(mixture, rows, each, columns)
        deviances = 2 * np.maximum(peaks - log_densities(mixture, rows, each), 0)[0]

        level_deviances = 2 * np.log(over_column(np.maximum, shares, columns) / shares)
        level_means = over_column(np.add, shares * level_deviances, columns)
        level_variances = over_column(
            np.add, shares * (level_deviances - level_means) ** 2, columns
        )
        known, firsts = (rows.levels >= 0).T, self.schema.level_starts[:-1]
        numbers = rows.numbers.shape[1] - rows.missing_counts + 1e-9
        means = numbers + level_means[:, firsts] @ known
        scales = (2 * numbers + level_variances[:, firsts] @ known) / means
        return np.where(deviances > 1e-9, gammaincc(means / scales, deviances / scales), 1).max(0)

    def sample(self, count: int, generator: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """Draw rows in the order of their components, and give those too."""
        weights = self.mixture.weights
        components = np.repeat(range(len(weights)), generator.multinomial(count, weights))
        return draw_rows(self.mixture, components, self.schema.level_starts, generator), components

    def profiles(self) -> pd.DataFrame:
        """Return `components_`: each one's weight, and its centre and spread in each column."""
        it, weights = self.density, self.mixture.weights
        profiles = Profiles.of_parameters(self.schema, it.encoder, it.mixture, it.groups, weights)
        return pd.DataFrame({"weight": weights, **profiles.centres_and_spreads(self.schema)})

    def check(self) -> None:
        """Raise `ValueError` for a wrong shape or value in any part but the scorer."""
        is_diagonal = isinstance(self.mixture.covariance, Diagonal)
        require(self.covariance_model.diagonal == is_diagonal, "the covariance type")
        require(not self.schema.derived and not self.mixture.table.size, "the clustering")
        require_numbers("the floor", self.floor, (len(self.schema.numeric),), low=0)
        require_numbers("the weight seen", self.seen, low=POSITIVE)
        cells, last = self.set_aside, len(self.schema.numeric) - 1
        require_numbers("the cells set aside", cells.columns, cells.rows.shape, 0, last)


def shares_and_scores(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return (K, n) responsibilities, and the two weighted sums of `row_scores`."""
    shares, scores = row_scores(mixture, rows)
    return shares, scores @ rows.weights


def row_scores(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' `joint_scores`, by the kernels."""
    return joint_scores(log_joints(GaussianPredictive.of(mixture, mixture.tail_df), rows))


def criteria(scores: np.ndarray, parameters: int, n: float) -> dict[str, float]:
    """Return BIC, AIC and ICL of n rows, from the means of `row_scores`. Lower is better.

    ICL is the BIC of the rows together with their likeliest clusters (Biernacki, Celeux and
    Govaert, 2000), so it also charges for overlap.
    """
    mixed, assigned = (information_criteria(n * float(score), parameters, n) for score in scores)
    return {**mixed, "icl": assigned["bic"]}
