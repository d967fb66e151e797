"""A fitted mixture without labels, in the user's own units."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import gammaincc, logsumexp

from gmmclf.encoding.schema import Schema
from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.generating import draw_rows, imputed
from gmmclf.engine.maximize import over_column
from gmmclf.engine.mixture import Mixture, information_criteria, normalised
from gmmclf.engine.passes import log_densities
from gmmclf.engine.predictive import GaussianPredictive, log_joints
from gmmclf.engine.rows import Rows
from gmmclf.model.profiles import likeliest_levels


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

    @property
    def parameter_count(self) -> int:
        return self.mixture.parameter_count(self.covariance_model, self.schema.level_columns)

    def log_joint(self, rows: Rows) -> np.ndarray:
        """(K, n)"""
        return log_joints(GaussianPredictive.of(self.mixture), rows)

    def log_density(self, rows: Rows) -> np.ndarray:
        return logsumexp(self.log_joint(rows), axis=0)

    def responsibilities(self, rows: Rows) -> np.ndarray:
        return normalised(self.log_joint(rows)).T

    def p_values(self, rows: Rows) -> np.ndarray:
        """(n,) the chance of a row at least this far out, in the component where that is highest.

        A row's deviance is twice its log-density's shortfall from the peak. For numbers it is
        chi-squared. Levels add to its mean and variance, and a gamma law is matched to those.
        """
        mixture, columns = self.mixture, self.schema.level_columns
        shares, each = mixture.level_shares, np.arange(len(mixture.weights) + 1)
        commonest = over_column(np.maximum, shares, columns)
        peaks = log_densities(replace(mixture, level_shares=commonest), rows, each, at_peak=True)
        deviances = 2 * np.maximum(peaks - log_densities(mixture, rows, each), 0)[0]

        level_deviances = 2 * np.log(commonest / shares)
        level_means = over_column(np.add, shares * level_deviances, columns)
        level_variances = over_column(
            np.add, shares * (level_deviances - level_means) ** 2, columns
        )
        known, firsts = (rows.levels >= 0).T, self.schema.level_starts[:-1]
        numbers = rows.numbers.shape[1] - rows.missing_counts + 1e-9
        means = numbers + level_means[:, firsts] @ known
        scales = (2 * numbers + level_variances[:, firsts] @ known) / means
        return np.where(deviances > 1e-9, gammaincc(means / scales, deviances / scales), 1).max(0)

    def impute(self, rows: Rows) -> Rows:
        """The rows with conditional means, or likeliest levels, in their gaps."""
        starts = self.schema.level_starts
        filled = imputed(self.mixture, rows, lambda own: self.responsibilities(own).T, starts)
        return replace(
            filled, numbers=np.where(np.isnan(rows.numbers), filled.numbers, rows.numbers)
        )

    def sample(self, count: int, generator: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """New rows with numbered columns, in the order of their components; and those."""
        weights, schema = self.mixture.weights, self.schema
        components = np.repeat(range(len(weights)), generator.multinomial(count, weights))
        rows = draw_rows(self.mixture, components, schema.level_starts, generator)
        used = schema.decode(rows.numbers, rows.levels)
        columns = {j: used.get(j, column.constant) for j, column in enumerate(schema.columns)}
        return pd.DataFrame(columns, range(count)), components

    def profiles(self) -> pd.DataFrame:
        """A row for each component: its weight, and a centre and a spread for each column."""
        mixture, schema = self.mixture, self.schema
        levels, other_levels = likeliest_levels(schema, mixture.level_shares)
        deviations = np.broadcast_to(np.sqrt(mixture.covariance.variances), mixture.means.shape)
        spreads = np.hstack([deviations, other_levels]).T
        spread_of = dict(zip(schema.numeric + schema.categorical, spreads, strict=True))
        table = {"weight": mixture.weights}
        for j, centres in schema.decode(mixture.means, levels).items():
            name, is_date = schema.columns[j].name, schema.columns[j].kind == "date"
            table[f"centre_{name}"] = centres
            table[f"spread_{name}"] = spread_of[j].astype("m8[s]" if is_date else float)
        return pd.DataFrame(table)


def shares_and_scores(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """(K, n) responsibilities, and the two weighted sums of `row_scores`."""
    shares, scores = row_scores(mixture, rows)
    return shares, scores @ rows.weights


def row_scores(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """(K, n) responsibilities; and (2, n) log-densities, of the mixture and of its best part."""
    joints = log_joints(GaussianPredictive.of(mixture), rows)
    shares, best = normalised(joints), joints.max(axis=0)
    return shares, np.array([best - np.log(shares.max(axis=0)), best])


def criteria(scores: np.ndarray, parameters: int, n: float) -> dict[str, float]:
    """BIC, AIC and ICL of n rows, from the means of `row_scores`. Lower is better.

    ICL is the BIC of the rows together with their likeliest clusters (Biernacki, Celeux and
    Govaert, 2000), so it also charges for overlap.
    """
    mixed, assigned = (information_criteria(n * float(score), parameters, n) for score in scores)
    return {**mixed, "icl": assigned["bic"]}
