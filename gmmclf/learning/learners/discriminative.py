"""A Gaussian mixture for each class that is then trained to predict the labels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.covariance import DIAG, FULL
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.rows import Rows, labelled
from gmmclf.learning.learner import Candidate, Fit
from gmmclf.learning.learners.discriminative_steps import train
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import TrainingSet
from gmmclf.model.member import Member

# Components a class, and the covariances that training starts from.
_STARTS = (
    (1, DIAG.regularised(1.0, ridge=0.1)),
    (16, DIAG.regularised(1.0, ridge=0.1)),
    (1, FULL.regularised(2.0, 0.2, 0.1)),
    (4, FULL.regularised(2.0, 0.2, 0.1)),
)
_MOST_COMPONENTS = 64
_MOST_DENSE_ENTRIES = 10_000
_ALLOWANCE = 0.05  # of the search's budget, since training makes some fifty passes
_FEWEST_ROWS = 60


@dataclass(frozen=True)
class Discriminative(Generative):
    name = "discriminative"

    @property
    def describes_rows(self) -> bool:
        return False

    def fit(self, data: TrainingSet) -> Fit:
        start = super().fit(data)
        assert isinstance(start.mixture, Mixture)
        trained = data.once(
            (self.shared_work, self.model),
            partial(train, start.mixture, labelled(data.rows()), data.whole.level_columns),
        )
        return replace(start, mixture=GaussianPredictive.of(trained, self.tail_df))

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        return self.fit(data)

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        """Only the classes' shares move."""
        mixture, groups = member.mixture, member.groups
        assert isinstance(mixture, GaussianPredictive)
        known = labelled(batch)
        mass = seen * groups.base_rate + np.bincount(
            known.labels, known.weights, len(groups.base_rate)
        )
        factors = (groups.table @ mass / mass.sum() / np.exp(groups.log_priors))[
            groups.of_component
        ]
        moved = replace(mixture, weights=mixture.weights * factors)
        return Fit(moved, cls.grouped(moved, member.recipe))


def search_discriminative(search: Search) -> None:
    configuration, data = search.configuration, search.validator.data
    if len(search.validator.all_held_out) < _FEWEST_ROWS:
        return
    d, learners = data.rows.numbers.shape[1], []
    for size, model in _STARTS:
        size = max(min(size, _MOST_COMPONENTS // data.class_count), 1)
        given = configuration.counts and search.best.candidate.learner.counts
        counts = given or Generative.sizes(data, [size])[0]
        learner = Discriminative(counts, model.regularised(), model, em=configuration.em)
        small = model.diagonal or sum(counts) * d * d <= _MOST_DENSE_ENTRIES
        allowed = configuration.covariance_model in (None, learner.em_model)
        if small and allowed and search.affordable(learner, _ALLOWANCE):
            learners.append(learner)
    candidates = [
        Candidate(search.warps[-1], replace(learner, tail_df=df))
        for learner in dict.fromkeys(learners)
        for df in configuration.tail_dfs
    ]
    hopeful = {candidate.learner.shared_work for candidate in search.hopeful(candidates)}
    search.judge([c for c in candidates if c.learner.shared_work in hopeful])
