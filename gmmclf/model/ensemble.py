"""A fitted classifier, as data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.encoding.bounds import Bounds
from gmmclf.encoding.columns import UNSEEN
from gmmclf.encoding.schema import Schema
from gmmclf.engine.rows import Rows
from gmmclf.model.average import Average
from gmmclf.model.baseline import Baseline
from gmmclf.model.density import Density
from gmmclf.model.profiles import Profiles
from gmmclf.model.set_aside import SetAside
from gmmclf.model.typicality import Typicality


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
    baseline: Baseline | None = None  # format 1 has none

    def probabilities(self, rows: Rows) -> np.ndarray:
        """(n, C)"""
        return self.average.probabilities(self.bounds(rows))

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """(n, K)"""
        return self.average.responsibilities(self.bounds(rows))

    @cached_property
    def density_under_priors(self) -> Density:
        return self.density.under(self.average.priors)

    def log_density(self, rows: Rows) -> np.ndarray:
        """(n,) of the cells that are present, however far out, in the user's units."""
        return self.density_under_priors.log_density(self.schema.without_repeats(rows))

    def p_values(self, rows: Rows) -> np.ndarray:
        """(n,) for the hypothesis that a row is from a known class."""
        p = self.typicality.p_values(self.density, rows, self.schema.level_columns)
        for i, chance in enumerate(self.schema.new_level_chances):
            p = np.where(rows.levels[:, i] == UNSEEN, np.minimum(p, chance), p)
        return p
