"""Mixtures in a small learned space, trained on the labels, and their part of the search.

This is flexible and mixture discriminant analysis (Hastie and Tibshirani, 1996), with the space and
the components trained together.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.bins import Bins
from gmmclf.engine.kernels import projected as kernels
from gmmclf.engine.kernels.arrays import aligned_zeros
from gmmclf.engine.kernels.descending import Batchable
from gmmclf.engine.kernels.lanes import WIDTH
from gmmclf.engine.kernels.projected import AXES
from gmmclf.engine.slotted import ProjectedMixture
from gmmclf.learning.learner import Candidate, Fit
from gmmclf.learning.learners.binned.feeding import TableParts, batchable, batches, class_weights
from gmmclf.learning.learners.binned.knots import fit_bins
from gmmclf.learning.learners.binned.slotted import SlottedLearner, has_enough_for_slots
from gmmclf.learning.search import Search
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows, labelled

# Held-out rows choose when training stops. Each length goes on from the one before.
_STEPS = (100, 300, 900, 2700)
_COMPONENTS_A_CLASS, _MOST_COMPONENTS = 12, 64
_MOST_SLOTS = 40_000  # each step visits them all
_BATCH_ROWS = WIDTH, 4 * WIDTH  # at least, and at most
_TAIL_DF = 10.0
_RATE, _DECAY, _SPARSITY, _JITTER = 0.035, 0.1, 1e-3, 0.7
# Each further length hides half as many cells. Noisy tables stop early and gain from being held
# back, while a table that repays long training has sharp boundaries, which hiding would blur.
_MOST_HIDDEN = 0.5
_FIRST_SPREAD = 0.5
_NOISE_DRAWS = 4_096
# A large table gets batches and steps that grow with the root of its rows, up to this factor.
_MOST_GROWTH = 4.0


@dataclass(frozen=True, eq=False)
class _State:
    bins: Bins
    plan: kernels.ProjectedPlan
    adam: np.ndarray  # as `kernels.descend` describes
    steps: int = 0

    def parts_of(self, values: np.ndarray) -> kernels.Parts:
        sizes = len(self.bins.mass), len(self.bins.shares), len(self.plan.classes)
        return kernels.Parts.of(values, *sizes)

    def trained(
        self, rows: Batchable, steps: int, generator: np.random.Generator, growth: float = 1.0
    ) -> "_State":
        n, adam = len(rows.labels), aligned_zeros(*self.adam.shape)
        adam[:] = self.adam
        size = int(np.clip(n // 4, *_BATCH_ROWS) * growth) // WIDTH * WIDTH
        order = batches(n, steps, size, generator)
        visits = np.stack([order, generator.integers(_NOISE_DRAWS, size=order.shape)], axis=2)
        noise = generator.random(_NOISE_DRAWS + AXES + rows.slots.shape[1])
        parts, out = self.parts_of(adam[0]), self.parts_of(adam[1])
        kernels.descend(self.plan, rows, visits, noise, adam, parts, out, self.steps)
        return replace(self, adam=adam, steps=self.steps + steps)

    def as_fit(self, class_weights: np.ndarray) -> Fit:
        parts, classes = self.parts_of(self.adam[-1]), self.plan.classes
        coordinates = np.zeros((len(parts.loadings) + 2, AXES))
        kernels.fill_coordinates(self.plan, parts, coordinates)
        weights = (class_weights / class_weights.sum())[classes] / np.bincount(classes)[classes]
        mixture = ProjectedMixture(
            weights,
            np.eye(len(class_weights))[classes],
            self.bins,
            coordinates[:-2],
            parts.means.copy(),
            np.exp(parts.log_precisions),
            parts.biases + parts.log_precisions.sum(axis=1) / 2 - np.log(weights),
            _TAIL_DF,
        )
        return Fit(mixture, Groups.by_class(mixture))


@dataclass(frozen=True)
class ProjectedLearner(SlottedLearner):
    name = "projected"

    steps: int = _STEPS[0]

    @property
    def is_sturdy(self) -> bool:
        return True

    @property
    def shared_work(self) -> Hashable:
        return self.name, self.replica

    @property
    def settings(self) -> dict[str, Any]:
        return {"tail_df": _TAIL_DF, "hides_cells": True, "steps": self.steps}

    @property
    def _most_hidden(self) -> float:
        return _MOST_HIDDEN / 2 ** sum(steps < self.steps for steps in _STEPS)

    def fit(self, data: TrainingSet) -> Fit:
        fold = data.folds[self.replica % len(data.folds)] if data.final and data.folds else data
        state, rows = self._state(fold)[0], labelled(data.rows())
        if fold is not data:
            state = state.trained(batchable(state.bins, rows), self.steps, self.generator(1))
        return state.as_fit(class_weights(data.whole.class_count, rows))

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        """Fit a new model, on each part of the table in turn."""
        parts, generator = TableParts.of(all_rows, data.whole), self.generator(2)
        growth = float(np.clip(np.sqrt(parts.rows / len(data.whole.rows)), 1, _MOST_GROWTH))
        state, rounds = self._start(parts.first, data.whole, generator), 2 * parts.count
        # More rows need less holding back.
        state = replace(state, plan=state.plan._replace(rate=_RATE / growth, decay=_DECAY / growth))
        feed: Iterator[Batchable] = parts.in_turn(lambda rows: batchable(state.bins, rows))
        for steps in repeat(-(-int(self.steps * growth) // rounds), rounds):
            state = state.trained(next(feed), steps, generator, growth)
        return state.as_fit(parts.class_weights)

    def _state(self, data: TrainingSet) -> tuple[_State, Batchable]:
        def train() -> tuple[_State, Batchable]:
            generator = self.generator(self.steps, data)
            if shorter := [steps for steps in _STEPS if steps < self.steps]:
                state, located = replace(self, steps=shorter[-1])._state(data)
                state = replace(state, plan=state.plan._replace(most_hidden=self._most_hidden))
            else:
                state = self._start(rows := labelled(data.rows()), data.whole, generator)
                located = batchable(state.bins, rows)
            return state.trained(located, self.steps - state.steps, generator), located

        return data.once(replace(self, replica=0), train)

    def _start(self, rows: Rows, whole: SearchRows, generator: np.random.Generator) -> _State:
        """Begin with a random projection that is nearly linear, and leans on telling columns."""
        count, columns = whole.class_count, rows.unknown.shape[1]
        bins = fit_bins(rows, count, whole.level_columns, np.zeros(columns, int))
        shares = class_weights(count, rows) / rows.weights.sum()
        classes = np.repeat(np.arange(count), np.array(self.counts) * (shares > 0))
        units = np.where(bins.is_rise, 2 / np.sqrt(np.diff(bins.starts))[bins.columns], 1.0)
        settings = _TAIL_DF, _RATE, _DECAY, _SPARSITY, _JITTER, self._most_hidden
        strips = (len(units) * AXES + columns + len(classes) * (2 * AXES + 1)) // WIDTH + 1
        plan = kernels.ProjectedPlan(
            bins.layout, units, classes, aligned_zeros(strips, WIDTH), *settings
        )
        state = _State(bins, plan, np.zeros((5, strips, WIDTH)))
        parts, decaying = state.parts_of(state.adam[0]), state.parts_of(plan.decaying)
        decaying.loadings[:], decaying.log_precisions[:] = 1, 1
        spreads = np.where(bins.is_rise, 0.3, bins.is_knot | (bins.mass > 0))
        parts.loadings[:] = generator.normal(0, spreads[:, None], parts.loadings.shape)
        parts.loadings[:] *= _FIRST_SPREAD / np.sqrt(columns)
        parts.scales[:] = np.sqrt(bins.shares * columns)
        # Classes draw in the order of their first rows, so that their names do not matter.
        for label in dict.fromkeys(rows.labels.tolist()):
            is_own = classes == label
            parts.means[is_own] = generator.normal(0, _FIRST_SPREAD, (is_own.sum(), AXES))
        parts.biases[:] = np.log(shares[classes] / np.bincount(classes)[classes])
        return state


def search_projected(search: Search) -> None:
    """Train for ever longer, until that stops paying."""
    configuration, data = search.configuration, search.data
    size = min(_MOST_COMPONENTS // data.class_count, _COMPONENTS_A_CLASS)
    counts = max(configuration.counts or [tuple((size * (data.class_cases > 0)).tolist())])
    first = ProjectedLearner(counts, configuration.seed)
    if has_enough_for_slots(search) and 0 < first.slots(data) <= _MOST_SLOTS:
        search.advance([Candidate(search.plain, replace(first, steps=it)) for it in _STEPS])
