"""One Gaussian mixture for all classes, fitted without the labels and then given a table."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.engine.starts import choose_seeds
from gmmclf.engine.statistics import Stats
from gmmclf.learning.learner import Cost
from gmmclf.learning.learners.generative import ROWS_A_COMPONENT, Generative
from gmmclf.learning.learners.level_smoothing import level_prior
from gmmclf.learning.training_set import SearchRows
from gmmclf.model.member import Recipe
from gmmclf.scoring.components import Components
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows

# Pseudo-observations, at the base rate, in each row of the class table.
_TABLE_ROWS = 0.02
# EM visits every component for every row here, and only one class's components otherwise.
_EXTRA_WORK = 4


@dataclass(frozen=True)
class Shared(Generative):
    name = "shared"
    blind = True

    hard: bool = False

    @classmethod
    def _counts(cls, data: SearchRows, room: np.ndarray, size: int) -> tuple[int, ...]:
        classes = np.count_nonzero(room)
        return (
            int(min(size * classes, max(data.rows.weights.sum() // ROWS_A_COMPONENT, classes))),
        )

    def cost(self, data: SearchRows) -> Cost:
        cost = super().cost(data)
        return cost._replace(work=_EXTRA_WORK * cost.work)

    @property
    def recipe(self) -> Recipe:
        return replace(super().recipe, hard=self.hard)

    @classmethod
    def grouped(cls, mixture: Components, recipe: Recipe) -> Groups:
        return Groups.by_component(mixture, recipe.hard)

    def _seeds(self, rows: Rows, draws: np.ndarray) -> Rows:
        return choose_seeds(rows, draws)

    @classmethod
    def _owners(cls, class_shares: np.ndarray) -> np.ndarray:
        return np.zeros(len(class_shares), int)

    def _weights_and_table(self, stats: Stats) -> tuple[np.ndarray, np.ndarray]:
        extra = 1e-6 if self.em.maximum_likelihood else _TABLE_ROWS
        class_mass = stats.class_mass[:, :-1]
        table = class_mass + extra * class_mass.sum(axis=0) / class_mass.sum()
        # With the same addition to the weights, a row with no evidence gets the base rate exactly.
        weights = stats.mass + extra
        return weights / weights.sum(), table / table.sum(axis=1, keepdims=True)

    def _level_prior(self, stats: Stats, data: SearchRows) -> np.ndarray:
        return level_prior(stats.level_mass, data.level_shares, data.level_columns)
