"""The binned learner, and its part of the search."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.kernels.descending import Batchable
from gmmclf.learning.learner import Candidate, Fit
from gmmclf.learning.learners.binned import training
from gmmclf.learning.learners.binned.feeding import TableParts, batchable, class_weights
from gmmclf.learning.learners.binned.knots import fit_bins, with_blank_slots
from gmmclf.learning.learners.binned.prior import ColumnPrior
from gmmclf.learning.learners.binned.slotted import SlottedLearner, has_enough_for_slots
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

# The variances of deviations that are tried, from nearly a scorecard to nearly a lookup table.
_VARIANCES = (0.8, 5.0, 30.0)
_COMPONENTS_A_CLASS = 8
_MOST_COMPONENTS = 32
_MOST_ENTRIES = 400_000


@dataclass(frozen=True)
class BinnedLearner(SlottedLearner):
    name = "binned"
    silences_columns = True

    variance: float = 0.0  # of the components' deviations from their class; 0 is a scorecard
    hides_cells: bool = False  # in training, which costs some sharpness

    @property
    def is_sturdy(self) -> bool:
        return self.hides_cells

    def fit(self, data: TrainingSet) -> Fit:
        if not (data.final and data.folds):
            return as_fit(self._state(data))
        state, rows = self._state(data.folds[self.replica % len(data.folds)]), labelled(data.rows())
        weights = class_weights(data.whole.class_count, rows)
        feed = training.Feed(repeat(_located(state.prior, rows)))
        return as_fit(training.train_further(state, weights, feed, self.generator(1)))

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        """Fit a new model, on each part of the table in turn."""
        whole, generator = data.whole, self.generator(2)
        parts = TableParts.of(all_rows, whole)
        prior = self._prior(parts.first, whole)
        feed = training.Feed(parts.in_turn(partial(_located, prior)), parts.count)
        state = training.train_scorecard(prior, parts.class_weights, feed, generator)
        if self.variance:
            counts, cases = np.array(self.counts), parts.class_weights.sum()
            state = training.train_mixture(state, counts, self.variance, cases, feed, generator)
        return as_fit(state)

    @property
    def settings(self) -> dict[str, Any]:
        return {"deviation_variance": self.variance, "hides_cells": self.hides_cells}

    def _state(self, data: TrainingSet) -> training.State:
        """Train on one fold's rows. Knots are chosen with the labels, so each chooses its own."""
        start, located = data.once(
            (self.name, self.seed, self.hides_cells),
            lambda: self._one_a_class(labelled(data.rows()), data),
        )
        if not self.variance:
            return start
        return data.once(
            replace(self, replica=0),
            lambda: training.train_mixture(
                start,
                np.array(self.counts),
                self.variance,
                labelled(data.rows()).weights.sum(),
                training.Feed(repeat(located)),
                self.generator(0, data),
            ),
        )

    def _one_a_class(self, rows: Rows, data: TrainingSet) -> tuple[training.State, Batchable]:
        """Train one component a class, and return it with the rows as it has located them."""
        prior = self._prior(rows, data.whole)
        weights = class_weights(data.whole.class_count, rows)
        located, generator = _located(prior, rows), self.generator(0, data)
        feed = training.Feed(repeat(located))
        return training.train_scorecard(prior, weights, feed, generator), located

    def _prior(self, rows: Rows, whole: SearchRows) -> ColumnPrior:
        directions = np.pad(np.array(whole.directions, int), (0, rows.levels.shape[1]))
        bins = fit_bins(rows, whole.class_count, whole.level_columns, directions)
        return ColumnPrior(with_blank_slots(bins) if self.hides_cells else bins, self.hides_cells)


def search_binned(search: Search) -> None:
    """Try the scorecard, and then mixtures with ever larger deviations until that stops paying."""
    configuration, data = search.configuration, search.data
    d, q = data.rows.numbers.shape[1], data.rows.levels.shape[1]
    scorecard = BinnedLearner(
        tuple((data.class_cases > 0).astype(int).tolist()), configuration.seed
    )
    size = int(np.clip(_MOST_COMPONENTS // data.class_count, 2, _COMPONENTS_A_CLASS))
    counts = max(configuration.counts or [tuple(size * own for own in scorecard.counts)])
    series = [replace(scorecard, counts=counts, variance=v) for v in _VARIANCES if max(counts) > 1]
    series = [learner for learner in series if learner.cost(data).entries <= _MOST_ENTRIES]
    if not configuration.counts or scorecard.counts in configuration.counts or not series:
        series.insert(0, scorecard)
    if not d + q:
        return
    if configuration.voters != (BinnedLearner.name,) and not has_enough_for_slots(search):
        return
    search.advance([Candidate(search.plain, learner) for learner in series])
    if configuration.voters == (BinnedLearner.name,):  # no other kind can stand in for a lost cell
        best = min(filter(search.votes, search.trials), key=lambda trial: trial.log_loss).candidate
        assert isinstance(best.learner, BinnedLearner)
        search.judge([replace(best, learner=replace(best.learner, hides_cells=True))])


def as_fit(state: training.State) -> Fit:
    mixture = state.mixture()
    return Fit(mixture, Groups.by_class(mixture))


def _located(prior: ColumnPrior, rows: Rows) -> Batchable:
    located = batchable(prior.bins, rows)
    if not prior.hides_cells:
        return located
    blanks = np.arange(*prior.bins.starts[-2:], dtype=located.slots.dtype)
    return located._replace(slots=np.where(rows.unknown, blanks, located.slots))
