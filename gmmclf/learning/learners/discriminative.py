"""A Gaussian mixture for each class that is then trained to predict the labels."""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.covariance import DIAG, FULL
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.learning.learner import Candidate, Fit
from gmmclf.learning.learners.discriminative_steps import step, train
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import TrainingSet
from gmmclf.model.member import Member, with_counted_classes
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

# The covariances that training starts from, with one component a class. Where classes need more,
# or a dense covariance is too large, binned and projected mixtures do as well for less.
_DENSE_START, _DIAGONAL_START = FULL.regularised(2.0, 0.2, 0.1), DIAG.regularised(1.0, ridge=0.1)
_MOST_CLASSES = 64  # each step scores every row under every class
_MOST_DENSE_ENTRIES = 10_000
_ALLOWANCE = 0.05  # of the search's budget, since training makes some fifty passes


@dataclass(frozen=True)
class Discriminative(Generative):
    name = "discriminative"

    @property
    def describes_rows(self) -> bool:
        return False

    def fit(self, data: TrainingSet) -> Fit:
        return self._trained(super().fit(data), data, None)

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        # EM goes first, since counting is the quickest way to learn levels that the sample lacks.
        return self._trained(super().fit_all_rows(data, all_rows), data, all_rows)

    def _trained(self, start: Fit, data: TrainingSet, all_rows: AllRows | None) -> Fit:
        def run() -> Mixture:
            assert isinstance(start.mixture, Mixture)
            rows = labelled(data.rows())
            return train(start.mixture, rows, data.whole.level_columns, all_rows)

        trained = data.once((self.shared_work, self.model, all_rows is None), run)
        return replace(start, mixture=GaussianPredictive.of(trained, self.tail_df))

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        """Let the classes' shares follow their counts, and then move the components one step."""
        mixture = member.mixture
        assert isinstance(mixture, GaussianPredictive)
        batch = batch[np.isin(batch.labels, np.flatnonzero(member.groups.base_rate))]
        mixture = replace(mixture, weights=with_counted_classes(member, batch, seen))
        moved = step(mixture, member.temperature, batch, seen, level_columns)
        return Fit(GaussianPredictive.of(moved, mixture.tail_df), Groups.by_class(moved))


def search_discriminative(search: Search) -> None:
    """Try full covariances tuned to the labels, or diagonal ones if those are asked for."""
    configuration, data = search.configuration, search.data
    if search.is_wide or not search.validator.held_out or data.class_count > _MOST_CLASSES:
        return
    model = _DIAGONAL_START if configuration.covariance_model == DIAG else _DENSE_START
    given = configuration.counts and search.best.candidate.learner.counts
    counts = given or Generative.sizes(data, [1])[0]
    learner = Discriminative(counts, model.regularised(), model, em=configuration.em)
    entries = sum(counts) * data.rows.numbers.shape[1] ** 2
    if (
        configuration.covariance_model in (None, learner.em_model)
        and (model.diagonal or entries <= _MOST_DENSE_ENTRIES)
        and search.affordable(learner, _ALLOWANCE)
    ):
        tailed = (replace(learner, tail_df=df) for df in configuration.tail_dfs)
        if search.has_hope(candidates := [Candidate(search.warps[-1], it) for it in tailed]):
            search.judge(candidates)
