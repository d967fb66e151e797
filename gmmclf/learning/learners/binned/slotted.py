"""What binned and projected learners share: both train a table of terms for knots and levels."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.engine.slotted import BinnedMixture, ProjectedMixture
from gmmclf.learning.learner import Cost, Fit, Learner
from gmmclf.learning.learners.binned.updating import step
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member, Recipe, with_counted_classes
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows

_SLOTS_A_NUMBER = 24
_FEWEST_CASES = 100
# In nats over all the rows. With less loss left, held-out rows could not show another model's gain.
_LEAST_LOSS = 12.0
_MOST_CLASSES = 32


@dataclass(frozen=True)
class SlottedLearner(Learner):
    most_members = 3
    is_compiled = True

    seed: int = 0
    # A final member is the model of this fold, which goes on to learn from the fold's rows too.
    replica: int = 0

    def replicated(self, replica: int) -> Learner:
        return replace(self, replica=replica)

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        batch = batch[np.isin(batch.labels, np.flatnonzero(member.groups.base_rate))]
        assert isinstance(member.mixture, BinnedMixture | ProjectedMixture)
        mixture = replace(member.mixture, weights=with_counted_classes(member, batch, seen))
        moved = step(mixture, batch, seen) if len(batch) else mixture
        return Fit(moved, Groups.by_class(moved))

    @staticmethod
    def slots(data: SearchRows) -> int:
        """Estimate their count."""
        return _SLOTS_A_NUMBER * data.rows.numbers.shape[1] + len(data.level_columns)

    def cost(self, data: SearchRows) -> Cost:
        components, (n, d) = sum(self.counts), data.rows.numbers.shape
        row_work = components * (2 * d + data.rows.levels.shape[1])
        return Cost(components, components * self.slots(data), n * row_work, row_work)

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.name)

    def generator(self, stage: int, data: TrainingSet | None = None) -> np.random.Generator:
        """Seed each fold differently, so that their models err differently."""
        which = self.replica if data is None or data.held_out is None else data.held_out[0]
        return np.random.default_rng([self.seed, stage, which])


def has_enough_for_slots(search: Search) -> bool:
    """Tell whether there are rows and errors enough to train on, and not too many columns."""
    data = search.data
    is_small = data.class_cases.sum() < _FEWEST_CASES or not search.validator.held_out
    is_solved = search.trials and search.best.log_loss * data.class_cases.sum() < _LEAST_LOSS
    return not (is_small or is_solved or search.is_wide or data.class_count > _MOST_CLASSES)
