"""A classifier that learns batch by batch, in bounded memory.

The aim is the model that `fit` would give on all the rows so far, in whatever order they came. A
search on the reservoir chooses the model's form, and runs again when the stream outgrows that.
Between searches each batch is first scored and then learnt. Only drift makes a stream forget.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gmmclf.encoding.limits import MOST_CLASSES, require_at_most
from gmmclf.encoding.sampling import Census, take_census
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.population import followed
from gmmclf.learning.streams.losses import is_sound, weighted_rows, with_losses
from gmmclf.learning.streams.made_up import rows_for_classifier
from gmmclf.learning.streams.novelty import Novelty
from gmmclf.learning.streams.repeats import Repeats
from gmmclf.learning.streams.reservoir import Reservoir
from gmmclf.learning.streams.searches import Growth, Proposal, has_other_constraints, propose
from gmmclf.learning.streams.steps import stepped
from gmmclf.learning.streams.window import Calibration, Window
from gmmclf.learning.whole_table import class_weighted
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.set_aside import SetAside
from gmmclf.model.unusual import stray_cells
from gmmclf.scoring.rows import Rows, labelled

# Under drift each new row makes the stream forget this many old ones.
_FORGOTTEN_A_ROW = 4.0


class Stream:
    """Its attributes are replaced and never changed in place, so a shallow copy is a snapshot."""

    # These begin again with each model that is adopted.
    growth: Growth
    novelty: Novelty
    window: Window

    def __init__(self, seed: int, kept_rows: int, model: Ensemble | None) -> None:
        self.census = Census(np.empty(0), np.zeros(1), np.zeros(1))
        self.reservoir = Reservoir.empty(seed)
        self.repeats = Repeats()
        self.has_counts = False  # whether the last search took the weights for counts of cases
        if model:
            generator = np.random.default_rng(seed)
            block, self.census = rows_for_classifier(model, kept_rows, generator)
            reservoir = Reservoir.made_up(seed, block, self.census, model.schema, generator)
            self.reservoir = with_losses(reservoir, model)
            self._start_from(model, None)

    def count(self, batch: Block, classes: Iterable[Any]) -> Census:
        """Add a batch to the census, before `update`. `classes` may name some that have no rows."""
        counted = take_census(MemoryTable(batch), [*self.census.classes, *classes])
        self.census = counted.plus(self.census)
        if not self.census.rows[:-1].any():
            raise ValueError("The first batch needs at least one row with a label.")
        require_at_most(
            len(self.census.classes), MOST_CLASSES, "Too many classes", "Is y continuous?"
        )
        return self.census

    def update(
        self, model: Ensemble | None, batch: Block, configuration: Configuration
    ) -> Ensemble:
        """Return the model after a batch. An error may half change the stream, so use a copy."""
        used = batch[np.flatnonzero(batch.weights)]
        after = self._learn(model, used, configuration)
        # A new search counts the population for `drift` afresh, unless its rows were made up.
        if model and (self.reservoir.made_up_in or after.population is model.population):
            after = followed(model, after, used)
        strays = partial(stray_cells, after.schema, after.bounds)
        set_aside = SetAside.of(after.schema, strays, batch)
        # Held-out standings and resamples describe members that the next batch will move.
        return replace(after, set_aside=set_aside, standings=None, resamples=None)

    def _learn(
        self, model: Ensemble | None, batch: Block, configuration: Configuration
    ) -> Ensemble:
        """Keep some of a batch's rows. Then search, if the model needs that, or else step."""
        pool = self.reservoir.joined(batch, self.census.classes)
        self.reservoir = pool.thinned(self.census, configuration.sizes.search_rows)
        if model is None:
            return self._adopt(self._search(model, pool, configuration), None)
        rows = batch.rows(model.schema, self.census.classes)
        counts = self.reservoir.counts(self.census.classes)
        if self.growth.has_new_class(counts) or has_other_constraints(model, configuration):
            return self._adopt(self._search(model, pool, configuration), self.novelty.patience)
        self.reservoir = with_losses(self.reservoir, model)
        self.novelty = self.novelty.after(batch, rows)
        due = self.novelty.due(self.census.rows.sum())
        if due.any() or self.growth.is_outgrown(counts):
            proposal = self._search(model, pool, configuration)
            if proposal.replaces(model, self.reservoir, self._weighted_census(configuration)):
                return self._adopt(proposal, self.novelty.patience * (1 + due))
            self.growth, self.novelty = Growth(counts), self.novelty.after_refusal()
        return self._step(model, rows, configuration)

    def _search(
        self, model: Ensemble | None, pool: Reservoir, configuration: Configuration
    ) -> Proposal:
        proposal = propose(
            configuration, model, self.reservoir, pool.block, self.census, self.has_counts
        )
        self.has_counts = proposal.has_counts
        return proposal

    def _adopt(self, proposal: Proposal, patience: np.ndarray | None) -> Ensemble:
        is_labelled = self.reservoir.block.labels.codes >= 0
        losses = np.where(is_labelled, proposal.loss, np.nan)
        self.reservoir = replace(self.reservoir, losses=losses)
        self._start_from(proposal.model, patience)
        return proposal.model

    def _start_from(self, model: Ensemble, patience: np.ndarray | None) -> None:
        rows = self.reservoir.block.rows(model.schema, model.classes)
        self.growth = Growth(self.reservoir.counts(self.census.classes))
        self.novelty = Novelty.of(model.schema, self.reservoir.block, rows, patience)
        self.window = Window()
        self.repeats = self.repeats.restarted(rows)

    def _step(self, model: Ensemble, rows: Rows, configuration: Configuration) -> Ensemble:
        """Score the rows and then learn them, unless that would spoil the model."""
        self.repeats, fresh = self.repeats.after(rows, self.reservoir.block, model)
        factors = configuration.class_factors(len(self.census.classes)) / model.history.weight_unit
        rows = class_weighted(factors, model.bounds.for_training(rows))
        if len(unseen := labelled(rows[fresh])):
            self.window = self.window.slid(model, unseen, self.census)
        if self.window.is_full:
            model = self._judge_window(model, configuration)
        after, census = stepped(model, rows, fresh), self._weighted_census(configuration)
        if configuration.guarded and not is_sound(after, model, self.reservoir, census):
            return model
        return after

    def _weighted_census(self, configuration: Configuration) -> Census:
        """Return the census as the members and their losses weigh it."""
        weights = self.census.weights * configuration.class_factors(len(self.census.classes))
        return replace(self.census, weights=weights)

    def _judge_window(self, model: Ensemble, configuration: Configuration) -> Ensemble:
        """Renew the calibration and the typicality from a full window, and follow any drift."""
        share = self.window.weight / model.history.seen
        if not (usual := self.window.settled):
            usual = Calibration.of(model.average)
            # An uncalibrated model may always have been too sure, and that is no drift.
            if not configuration.calibrate:
                kept = weighted_rows(self.reservoir, self._weighted_census(configuration), model)
                usual = Calibration.suited_to(model, kept)
        self.window = self.window.judged(model, usual)
        model = self.window.with_typicality(model, self.census)
        model = self.window.calibrated(model) if configuration.calibrate else model
        return self._forget(model, share) if self.window.drifting else model

    def _forget(self, model: Ensemble, share: float) -> Ensemble:
        """Make the earlier rows count for less, after that share of their weight has drifted."""
        factor = max(1 - _FORGOTTEN_A_ROW * share, 0.5)
        self.census = replace(
            self.census, rows=self.census.rows * factor, weights=self.census.weights * factor
        )
        self.reservoir = self.reservoir.faded(factor)
        self.growth = replace(self.growth, remembered=self.growth.remembered * factor)
        return replace(model, history=replace(model.history, seen=model.history.seen * factor))
