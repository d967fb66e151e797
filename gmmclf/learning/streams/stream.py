"""A classifier that learns batch by batch, in bounded memory.

The *reservoir* is a stratified sample of the rows so far. The search runs on it again whenever a
class is new or its rows there have doubled, so the model's form grows with the stream. Between
searches, each batch first renews the calibration and then moves the members.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.limits import MOST_CLASSES, require_at_most
from gmmclf.encoding.sampling import SEARCH_ROWS, Census, lowest_in_class, take_census
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.rows import Rows
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.learners import LEARNERS
from gmmclf.learning.streams.window import Window
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member


class Stream:
    def __init__(self, seed: int, model: Ensemble | None = None) -> None:
        """A `model` that came from `fit` or a file has no rows, so it makes up its reservoir."""
        self.generator = np.random.default_rng(seed)
        self.census = Census(np.empty(0), np.zeros(1), np.zeros(1))
        self.reservoir: Block | None = None
        self.keys = np.empty(0)
        self.searched: dict[Any, float] = {}
        self.window = Window()
        if model:
            self._stand_in_for(model)

    def count(self, batch: Block, classes: Iterable[Any]) -> Census:
        """Add a batch to the census, before `update`. `classes` may name some that have no rows."""
        self._count(take_census(MemoryTable(batch), [*self.census.classes, *classes]))
        if not self.census.rows[:-1].any():
            raise ValueError("The first batch needs at least one row with a label.")
        require_at_most(
            len(self.census.classes), MOST_CLASSES, "Too many classes", "Is y continuous?"
        )
        return self.census

    def update(
        self, model: Ensemble | None, batch: Block, configuration: Configuration
    ) -> Ensemble:
        """On an error the stream may be half changed, so callers update a copy."""
        batch = batch[np.flatnonzero(batch.weights)]
        reservoir, kept = self._keep(batch)
        doubled = any(n and n >= 2 * self.searched.get(label, 0) for label, n in kept.items())
        if model is None or doubled or len(model.classes) < len(self.census.classes):
            self.searched, self.window = kept, Window()
            return fit_classifier(configuration, self.census.reweighted(reservoir), self.census)
        rows = model.bounds(batch.rows(model.schema, model.classes))
        rows = replace(rows, weights=rows.weights / model.history.weight_unit)
        if (rows.labels >= 0).any():
            self.window = self.window.slid(model, rows[rows.labels >= 0], self.census)
            model = self.window.applied_to(model, self.census, configuration.calibrate)
        return _updated(model, rows)

    def _count(self, batch: Census) -> None:
        at = np.append(pd.Index(batch.classes, dtype=object).get_indexer(self.census.classes), -1)
        rows, weights = batch.rows.copy(), batch.weights.copy()
        rows[at] += self.census.rows
        weights[at] += self.census.weights
        self.census = Census(batch.classes, rows, weights)

    def _keep(self, batch: Block) -> tuple[Block, dict[Any, float]]:
        """Every row draws a key, and each class keeps its lowest: a uniform sample at any time."""
        classes = self.census.classes
        pool = Block.joined([self.reservoir, batch] if self.reservoir else [batch], classes)
        keys = np.append(self.keys, self.generator.random(len(batch)))
        kept = lowest_in_class(keys, pool.codes(classes), self.census.quotas(SEARCH_ROWS))
        self.reservoir, self.keys = pool[kept], keys[kept]
        counts = np.bincount(self.reservoir.codes(classes) + 1, minlength=len(classes) + 1)
        return self.reservoir, dict(zip([None, *classes], counts, strict=True))

    def _stand_in_for(self, model: Ensemble) -> None:
        rate = model.density.mixture.weights @ model.density.mixture.table
        rows = np.append(np.ceil(model.history.seen * rate), 0)
        self.census = Census(
            model.classes, rows, np.append(model.history.seen * model.history.weight_unit * rate, 0)
        )
        quotas = self.census.quotas(SEARCH_ROWS)[:-1]
        parts = []
        for label in np.flatnonzero(quotas):
            only = model.density.under((np.arange(len(rate)) == label).astype(float))
            cells, labels = only.sample(model.schema, int(np.ceil(quotas[label])), self.generator)
            cells = cells.astype(dict.fromkeys(model.schema.categorical, "category"))
            weights = np.full(len(labels), model.history.weight_unit)
            parts.append(Block(cells, pd.Categorical(model.classes[labels]), weights))
        reservoir, self.searched = self._keep(Block.joined(parts, model.classes))
        # Had all the rows drawn keys, these would be the lowest of them.
        self.keys *= (quotas / np.maximum(rows[:-1], 1))[reservoir.codes(model.classes)]


def _updated(model: Ensemble, rows: Rows) -> Ensemble:
    seen = model.history.seen

    def updated(member: Member) -> Member:
        learner = LEARNERS[member.recipe.learner].learner
        fit = learner.update(member, member.encoder(rows), seen, model.schema.level_columns)
        return replace(member, mixture=fit.mixture, groups=fit.groups)

    return replace(
        model,
        average=replace(model.average, members=tuple(map(updated, model.average.members))),
        density=Density.of(updated(model.density)),
        history=replace(model.history, seen=seen + rows.weights.sum()),
    )
