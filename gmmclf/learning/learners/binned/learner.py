"""The binned learner, and its part of the search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.binned import BinnedMixture
from gmmclf.engine.kernels.binned import Batchable
from gmmclf.learning.learner import Candidate, Cost, Fit, Learner
from gmmclf.learning.learners.binned import training
from gmmclf.learning.learners.binned.knots import fit_bins, with_gaps
from gmmclf.learning.learners.binned.prior import ColumnPrior
from gmmclf.learning.learners.binned.updating import step
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member, Recipe, with_counted_classes
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

# The variances of deviations that are tried, from nearly a scorecard to nearly a lookup table.
_VARIANCES = (0.35, 2.0, 12.0, 72.0)
_COMPONENTS_A_CLASS = 8
_MOST_COMPONENTS = 32
_SLOTS_A_NUMBER = 24
_MOST_ENTRIES = 400_000
_FEWEST_CASES = 100
_ROWS_FOR_ALL_STEPS = 4_000  # fewer rows need fewer steps, down to half
_REPLICAS = 3
# Below this share of the classes' entropy, errors come more from rows not seen than from noise. So
# the fold models then go on to all rows, where otherwise their variety is worth more.
_NEARLY_CERTAIN = 1 / 3
# A large table is trained on in parts of this many cells. From so many rows on, the
# model grows each time that they double.
_PART_CELLS = 4_000_000
_ROWS_TO_GROW = 100_000
_MOST_GROWTH = 3


@dataclass(frozen=True)
class BinnedLearner(Learner):
    name = "binned"
    most_members = _REPLICAS
    is_compiled = True

    variance: float = 0.0  # of the components' deviations from their class; 0 is a scorecard
    seed: int = 0
    # A final member is the model of this fold, and may go on to learn from the fold's rows too.
    replica: int = 0
    finishes: bool = True
    hides_cells: bool = False  # in training, which costs some sharpness

    @property
    def is_sturdy(self) -> bool:
        return self.hides_cells

    def finalists(self, replicas: range, share_of_entropy: float) -> list[Learner]:
        finishes = len(replicas) == 1 or share_of_entropy < _NEARLY_CERTAIN
        return [replace(self, replica=i, finishes=finishes) for i in replicas]

    def fit(self, data: TrainingSet) -> Fit:
        if not (data.final and data.folds):
            return _as_fit(self._state(data))
        state, rows = self._state(data.folds[self.replica % len(data.folds)]), labelled(data.rows())
        class_weights = np.bincount(rows.labels, rows.weights, data.whole.class_count)
        if self.finishes:
            feed = _feed(_batchable(state.prior, rows))
            state = training.train_further(state, class_weights, feed, self._generator(1))
        return _as_fit(replace(state, base_rate=class_weights / class_weights.sum()))

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        """Fit a new model, with more knots, components and steps the more rows there are."""
        whole, generator = data.whole, self._generator(2)
        all_rows = all_rows.through(labelled)
        *class_weights, n = all_rows.total(partial(_class_weights, whole.class_count))
        parts = int(-(-n * whole.rows.unknown.shape[1] // _PART_CELLS))
        growth = int(np.clip(1 + np.log2(2 * n / _ROWS_TO_GROW), 1, _MOST_GROWTH))
        first = all_rows.part(0, parts)
        prior = self._prior(first, whole, growth)
        feed = training.Feed(_in_turn(all_rows, parts, prior, first), parts, growth)
        state = training.train_scorecard(prior, np.array(class_weights), feed, generator)
        if self.variance:
            counts = np.array(self.counts) * (2 if growth > 1 else 1)
            state = training.train_mixture(
                state, counts, self.variance, sum(class_weights), feed, generator
            )
        return _as_fit(state)

    @classmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        mixture, batch = (
            member.mixture,
            batch[np.isin(batch.labels, np.flatnonzero(member.groups.base_rate))],
        )
        assert isinstance(mixture, BinnedMixture)
        mixture = replace(mixture, weights=with_counted_classes(member, batch, seen))
        moved = step(mixture, batch, seen) if len(batch) else mixture
        return Fit(moved, Groups.by_class(moved))

    def cost(self, data: SearchRows) -> Cost:
        components, (n, d) = sum(self.counts), data.rows.numbers.shape
        slots = _SLOTS_A_NUMBER * d + len(data.level_columns)
        return Cost(
            components, components * slots, components * n * (2 * d + data.rows.levels.shape[1])
        )

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.name)

    @property
    def settings(self) -> dict[str, Any]:
        return {"deviation_variance": self.variance, "hides_cells": self.hides_cells}

    def _state(self, data: TrainingSet) -> training.State:
        """Train on one fold's rows. Knots are chosen with the labels, so each chooses its own."""

        def scorecard() -> tuple[training.State, Batchable]:
            rows = labelled(data.rows())
            prior = self._prior(rows, data.whole)
            class_weights = np.bincount(rows.labels, rows.weights, data.whole.class_count)
            batchable, generator = _batchable(prior, rows), self._generator(0, data)
            return training.train_scorecard(
                prior, class_weights, _feed(batchable), generator
            ), batchable

        start, batchable = data.once((self.name, self.seed, self.hides_cells), scorecard)
        if not self.variance:
            return start
        return data.once(
            replace(self, replica=0, finishes=True),
            lambda: training.train_mixture(
                start,
                np.array(self.counts),
                self.variance,
                labelled(data.rows()).weights.sum(),
                _feed(batchable),
                self._generator(0, data),
            ),
        )

    def _prior(self, rows: Rows, whole: SearchRows, detail: int = 1) -> ColumnPrior:
        directions = np.pad(np.array(whole.directions, int), (0, rows.levels.shape[1]))
        bins, steps = fit_bins(rows, whole.class_count, whole.level_columns, directions, detail)
        if self.hides_cells:
            return ColumnPrior(with_gaps(bins), np.pad(steps, (0, len(bins.shares))), has_gaps=True)
        return ColumnPrior(bins, steps)

    def _generator(self, stage: int, data: TrainingSet | None = None) -> np.random.Generator:
        """Seed each fold differently, so that their models err differently."""
        which = self.replica if data is None or data.held_out is None else data.held_out[0]
        return np.random.default_rng([self.seed, stage, which])


def search_binned(search: Search) -> None:
    """Try the scorecard, and then mixtures with ever larger deviations until that stops paying.

    If one leads the search, it is also trained with cells hidden, to stand in when a cell is lost.
    """
    configuration, data = search.configuration, search.data
    d, q = data.rows.numbers.shape[1], data.rows.levels.shape[1]
    scorecard = BinnedLearner(
        tuple((data.class_cases > 0).astype(int).tolist()), 0, configuration.seed
    )
    size = int(np.clip(_MOST_COMPONENTS // data.class_count, 2, _COMPONENTS_A_CLASS))
    counts = max(configuration.counts or [tuple(size * own for own in scorecard.counts)])
    series = [replace(scorecard, counts=counts, variance=v) for v in _VARIANCES if max(counts) > 1]
    series = [learner for learner in series if learner.cost(data).entries <= _MOST_ENTRIES]
    if not configuration.counts or scorecard.counts in configuration.counts or not series:
        series.insert(0, scorecard)
    if not d + q:
        return
    if configuration.voters != (BinnedLearner.name,):
        is_small = data.class_cases.sum() < _FEWEST_CASES or not search.validator.held_out
        if is_small or search.is_wide or data.class_count > _MOST_COMPONENTS:
            return
    search.advance([Candidate(search.plain, learner) for learner in series])
    best = min(filter(search.votes, search.trials), key=lambda trial: trial.log_loss).candidate
    if isinstance(best.learner, BinnedLearner):
        search.judge([replace(best, learner=replace(best.learner, hides_cells=True))])


def _as_fit(state: training.State) -> Fit:
    mixture = state.mixture()
    return Fit(mixture, Groups.by_class(mixture))


def _batchable(prior: ColumnPrior, rows: Rows) -> Batchable:
    slots, fractions = prior.bins.locate(rows)
    if prior.has_gaps:
        slots = np.where(rows.unknown, np.arange(*prior.bins.starts[-2:], dtype=slots.dtype), slots)
    return Batchable(slots, fractions, rows.weights / rows.weights.mean(), rows.labels)


def _feed(batchable: Batchable) -> training.Feed:
    effort = np.clip(np.sqrt(len(batchable.labels) / _ROWS_FOR_ALL_STEPS), 0.5, 1)
    return training.Feed(repeat(batchable), effort=float(effort))


def _in_turn(all_rows: AllRows, parts: int, prior: ColumnPrior, first: Rows) -> Iterator[Batchable]:
    batchable = _batchable(prior, first)
    for turn in count(1):
        yield batchable
        if parts > 1:
            batchable = _batchable(prior, all_rows.part(turn % parts, parts))


def _class_weights(class_count: int, rows: Rows) -> np.ndarray:
    """Return each class's weight, followed by the count of rows."""
    return np.append(np.bincount(rows.labels, rows.weights, class_count), len(rows))
