"""A fitted classifier, as data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from gmmclf.encoding.schema import Schema
from gmmclf.model.average import Average
from gmmclf.model.density import Density
from gmmclf.model.population import Population
from gmmclf.model.profiles import Profiles
from gmmclf.model.resamples import Resamples
from gmmclf.model.set_aside import SetAside
from gmmclf.model.sets import Standings
from gmmclf.model.typicality import Typicality
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
from gmmclf.scoring.columns import UNSEEN
from gmmclf.scoring.encoders import Bounds
from gmmclf.scoring.head import Head
from gmmclf.scoring.rows import FEW_ROWS, Rows


@dataclass(frozen=True, eq=False)
class History:
    """What a fit tried, and where `partial_fit` resumes."""

    search_results: dict[str, np.ndarray]
    objectives: tuple[np.ndarray, ...]  # each member's, by step
    converged: bool
    seen: float  # the weight of the rows fitted
    weight_unit: float  # what a user's sample weight is divided by


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Everything that a classifier's fit learns. Its methods take rows from `schema.encode`."""

    schema: Schema
    classes: np.ndarray
    bounds: Bounds  # members see rows only through these
    average: Average
    density: Density
    typicality: Typicality
    profiles: Profiles
    history: History
    set_aside: SetAside
    population: Population | None = None  # format 1 has none
    standings: Standings | None = None  # for prediction sets
    resamples: Resamples | None = None  # for intervals

    def probabilities(self, rows: Rows) -> np.ndarray:
        """Return (n, C) probabilities."""
        average, rows = self.average, self.bounds(rows)
        # The formulas solve for blanks far more slowly than the kernels, unless a row is alone.
        if len(rows) > 1 and len(rows) * max(rows.most_missing, 1) > FEW_ROWS:
            return average.probabilities(rows)
        with np.errstate(over="ignore"):
            return average.calibrated(Head.uncalibrated(average, rows), rows.unknown).T

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """Return the components' (n, K) shares of the rows."""
        return self.average.responsibilities(self.bounds(rows))

    def familiarity(self, rows: Rows) -> np.ndarray:
        """Return each row's share of the sharp members' answer."""
        if self.average.familiarity:
            return expit(self.average.familiarity.log_odds(self.bounds(rows)))
        return np.full(len(rows), 0.0 if self.average.members[0].is_cautious else 1.0)

    @cached_property
    def density_under_priors(self) -> Density:
        return self.density.under(self.average.priors)

    @property
    def density_bounds(self) -> Bounds:
        """The bounds for imputing and sampling. A file before format 3 used none."""
        return Bounds.none(len(self.schema.numeric)) if self.bounds.usual is None else self.bounds

    def log_density(self, rows: Rows) -> np.ndarray:
        """Return the log-density of the cells that are present, however far out."""
        return self.density_under_priors.log_density(self.schema.without_repeats(rows))

    def p_values(self, rows: Rows, of_class: int | None = None) -> np.ndarray:
        """Return p-values for the hypothesis that a row is from that class, or from any."""
        p = self.typicality.p_values(self.density, rows, self.schema.level_columns, of_class)
        for i, chance in enumerate(self.schema.new_level_chances):
            p = np.where(rows.levels[:, i] == UNSEEN, np.minimum(p, chance), p)
        return p

    def oddities(self, rows: Rows, of_class: int | None = None, threads: int = 1) -> np.ndarray:
        """Return how much each of the (n, columns) cells adds to its row's deviance."""
        schema = self.schema
        shares = self.typicality.contributions(self.density, schema, rows, of_class, threads)
        for i, chance in enumerate(schema.new_level_chances):
            is_new = rows.levels[:, i] == UNSEEN
            shares[is_new, schema.categorical[i]] -= 2 * np.log(max(chance, 1e-300))
        return shares

    @property
    def search_results(self) -> dict[str, np.ndarray]:
        """A row for each trial, with the members' present weights and temperatures."""
        results = {name: values.copy() for name, values in self.history.search_results.items()}
        for member in self.average.members:
            for name in ("weight", "temperature"):
                results[name][member.recipe.trial] = getattr(member, name)
        return results

    def check(self) -> None:
        """Raise `ValueError` for a wrong shape or value in any part but the scorer."""
        schema, history, members = self.schema, self.history, self.average.members
        chances, classes = np.array(schema.new_level_chances, float), len(self.classes)
        require_numbers("the chances of new levels", chances, chances.shape, 0, 1)
        require(len(chances) in (0, len(schema.categorical)), "the chances of new levels")
        require_numbers("the weight seen", [history.seen, history.weight_unit], (2,), low=POSITIVE)
        trials, last = [m.recipe.trial for m in members], len(history.search_results["weight"]) - 1
        require_numbers("the members' trials", trials, (len(members),), 0, last)
        self.density.check(len(schema.numeric), schema.level_starts, classes)
        self.typicality.check(schema, classes)
        self.profiles.check(schema, sum(len(member.mixture.weights) for member in members))
        if self.population is not None:
            self.population.check(schema, classes)
        if self.standings is not None:
            self.standings.check(classes)
        if self.resamples is not None:
            self.resamples.check(self.average, schema, classes)
