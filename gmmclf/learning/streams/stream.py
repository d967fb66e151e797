"""A classifier that learns batch by batch, in bounded memory.

The aim is the model that `fit` would give on all the rows so far, in whatever order they came. A
search on the reservoir chooses the model's form, and runs again when the stream outgrows that.
Between searches each batch is first scored and then learnt. Only drift makes a stream forget.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.limits import MOST_CLASSES, require_at_most
from gmmclf.encoding.sampling import Census, take_census
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.rows import Rows, labelled
from gmmclf.learning.baseline import followed
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.restacking import restacked_on
from gmmclf.learning.streams.made_up import rows_for_classifier, with_spellings
from gmmclf.learning.streams.novelty import Novelty
from gmmclf.learning.streams.repeats import Repeats
from gmmclf.learning.streams.reservoir import Reservoir
from gmmclf.learning.streams.steps import is_sound, log_losses, stepped
from gmmclf.learning.streams.window import Calibration, Window
from gmmclf.learning.whole_table import class_weighted
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.set_aside import SetAside

_CHECKED_ROWS = 1_000
# Two estimates of a log loss from the same n rows differ by chance by this over the root of n.
_LOSS_NOISE = 0.35
# A loss of this many nats a row, over the whole stream, is worth an early search.
_COSTLY_REGRET = 0.002
# Under drift each new row makes the stream forget this many old ones, down to this many in all.
_FORGOTTEN_A_ROW = 4.0
_FEWEST_REMEMBERED = 2_000
# Drift calls for a search once half is forgotten, but no sooner than this many rows after the last.
_FEWEST_ROWS_BETWEEN = 4_000


@dataclass(frozen=True)
class _LastSearch:
    counts: dict[object, int]  # the reservoir's rows of each class
    mean_weight: float
    later_rows: int = 0
    remembered: float = 1.0  # the share of its rows that drift has left


class Stream:
    """Its attributes are replaced and never changed in place, so a shallow copy is a snapshot."""

    last: _LastSearch
    novelty: Novelty
    window: Window
    repeats: Repeats

    def __init__(self, seed: int, model: Ensemble | None = None) -> None:
        self.reservoir = Reservoir.empty(seed)
        self.census = Census(np.empty(0), np.zeros(1), np.zeros(1))
        self.separate = False  # whether equal rows are separate cases
        self.repeated = self.judged_at = 0  # repeated rows: so far, and when that was last judged
        self.has_counts = False  # whether the last search took the weights for counts of cases
        if model:
            generator = np.random.default_rng(seed)
            block, self.census = rows_for_classifier(model, generator)
            self.reservoir = Reservoir.made_up(seed, block, self.census, model.schema, generator)
            self._score_new_rows(model)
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
        """On an error the stream may be half changed, so callers update a copy."""
        used = batch[np.flatnonzero(batch.weights)]
        after = self._learn(model, used, configuration)
        # A new search counts the population for `drift` afresh, unless its rows were made up.
        if model and (self.reservoir.made_up_in or after.baseline is model.baseline):
            after = followed(model, after, used)
        return replace(after, set_aside=SetAside.of(after.schema, after.bounds, batch))

    def _learn(
        self, model: Ensemble | None, batch: Block, configuration: Configuration
    ) -> Ensemble:
        pool = self._keep(batch)
        if model is None:
            return self._adopted(*self._search(pool, configuration), None)
        rows = batch.rows(model.schema, self.census.classes)
        self.novelty = self.novelty.after(batch, rows)
        self.last = replace(self.last, later_rows=self.last.later_rows + len(batch))
        if self._has_new_class(model):
            return self._adopted(*self._search(pool, configuration), self.novelty.patience)
        self._score_new_rows(model)
        is_costly = self.window.regret > _COSTLY_REGRET * model.history.seen
        due = self.novelty.due(self.census.rows.sum(), is_costly)
        if due.any() or self._is_outgrown():
            # The present model has learnt from more rows than the reservoir has, so it may win.
            found, loss = self._search(pool, configuration)
            # Its record on rows not yet learnt would not show harm that later steps have done.
            census = self._class_weighted(configuration)
            present = max(self.reservoir.mean_loss(census), self._loss_of(model, census))
            is_worse = loss > present + _LOSS_NOISE / np.sqrt(len(self.reservoir.keys))
            if self._is_whole(pool) or not is_worse:
                return self._adopted(found, loss, self.novelty.patience * (1 + due))
            self.last, self.novelty = self._search_record(), self.novelty.after_refusal()
        return self._step(model, rows, configuration)

    def _keep(self, batch: Block) -> Block:
        pool = self.reservoir.joined(batch, self.census.classes)
        self.reservoir = pool.thinned(self.census)
        return pool.block

    def _score_new_rows(self, model: Ensemble) -> None:
        block, losses = self.reservoir.block, self.reservoir.losses.copy()
        new = np.flatnonzero(np.isnan(losses) & (block.labels.codes >= 0))
        if len(new):
            losses[new] = log_losses(model, block[new].rows(model.schema, model.classes))
        self.reservoir = replace(self.reservoir, losses=losses)

    def _has_new_class(self, model: Ensemble) -> bool:
        counts = self.reservoir.counts(self.census.classes)
        arrived = any(counts[label] and not self.last.counts.get(label) for label in model.classes)
        return arrived or len(model.classes) < len(self.census.classes)

    def _is_outgrown(self) -> bool:
        last, now = self.last, self._search_record()
        return (
            any(n and n >= 2 * last.counts[label] for label, n in now.counts.items())
            or now.mean_weight >= 2 * last.mean_weight
            or (last.remembered < 0.5 and last.later_rows >= _FEWEST_ROWS_BETWEEN)
        )

    def _is_whole(self, pool: Block) -> bool:
        """Whether these are all the stream's rows, so that a search can finish on them."""
        return len(pool) == self.census.rows.sum() and not self.reservoir.made_up_in

    def _search(self, pool: Block, configuration: Configuration) -> tuple[Ensemble, float]:
        table = MemoryTable(pool, configuration.threads) if self._is_whole(pool) else None
        sample, census = self.census.reweighted(self.reservoir.block), self.census
        if self.has_counts:  # tables of counts add up to one, and only then are taken for one
            sample, table = sample.merged(), None
            census = take_census(MemoryTable(sample), census.classes)
        model, loss = fit_classifier(configuration, sample, census, table)
        if table and len(sample) < len(pool):
            # Finished on more rows, it does nearly as well on new ones as on those it has seen.
            seen_loss = self._loss_of(model, self._class_weighted(configuration))
            loss = seen_loss + (loss - seen_loss) * len(sample) / len(pool)
        self.has_counts = model.history.seen > 2 * census.rows.sum()
        return replace(model, schema=with_spellings(model.schema, self.reservoir.made_up_in)), loss

    def _loss_of(self, model: Ensemble, census: Census) -> float:
        rows = _weighted_rows(self.reservoir.block, census, model)
        return float(np.average(log_losses(model, rows), weights=rows.weights))

    def _adopted(self, model: Ensemble, loss: float, patience: np.ndarray | None) -> Ensemble:
        is_labelled = self.reservoir.block.labels.codes >= 0
        self.reservoir = replace(self.reservoir, losses=np.where(is_labelled, loss, np.nan))
        self._start_from(model, patience)
        return model

    def _start_from(self, model: Ensemble, patience: np.ndarray | None) -> None:
        rows = self.reservoir.block.rows(model.schema, model.classes)
        self.last = self._search_record()
        self.novelty = Novelty.of(model.schema, self.reservoir.block, rows, patience)
        self.window = Window(Calibration.of(model.average))
        self.repeats = Repeats().after(rows)[0]

    def _search_record(self) -> _LastSearch:
        mean_weight = self.census.weights.sum() / self.census.rows.sum()
        return _LastSearch(self.reservoir.counts(self.census.classes), mean_weight)

    def _step(self, model: Ensemble, rows: Rows, configuration: Configuration) -> Ensemble:
        fresh = self._fresh(model, rows)
        factors = self._class_factors(configuration) / model.history.weight_unit
        rows = class_weighted(factors, model.bounds(rows))
        if len(unseen := labelled(rows[fresh])):
            self.window = self.window.slid(model, unseen, self.census)
        if self.window.is_full:
            model = self._judge_window(model, configuration)
        after = stepped(model, rows, fresh)
        if not configuration.guarded:
            return after
        census = self._class_weighted(configuration)
        checked = _weighted_rows(self.reservoir.thinned(census, _CHECKED_ROWS).block, census, model)
        return after if is_sound(after, model, checked, self.reservoir.mean_loss(census)) else model

    def _class_factors(self, configuration: Configuration) -> np.ndarray:
        return np.append(configuration.class_weights or np.ones(len(self.census.classes)), 1)

    def _class_weighted(self, configuration: Configuration) -> Census:
        """The census as the members and their losses weigh it."""
        weights = self.census.weights * self._class_factors(configuration)
        return replace(self.census, weights=weights)

    def _fresh(self, model: Ensemble, rows: Rows) -> np.ndarray:
        """Which rows are new cases, by the search's own rule, and not copies of earlier ones."""
        self.repeats, repeated = self.repeats.after(rows)
        self.repeated += int(repeated.sum())
        if self.repeated > 2 * self.judged_at:
            kept = self.reservoir.block.rows(model.schema, model.classes)
            features = np.hstack([kept.numbers, kept.levels])
            self.separate = find_cases(features, kept.labels, kept.weights).separate
            self.judged_at = self.repeated
        return ~repeated | self.separate

    def _judge_window(self, model: Ensemble, configuration: Configuration) -> Ensemble:
        if not configuration.calibrate and self.window.recent is None:
            # The search fitted no temperatures, and without some every window would surprise.
            rows = _weighted_rows(self.reservoir.block, self._class_weighted(configuration), model)
            rows = replace(model.bounds(rows), weights=rows.weights / rows.weights.mean())
            self.window = replace(
                self.window, settled=Calibration.of(restacked_on(model.average, rows))
            )
        share = self.window.weight / model.history.seen
        self.window = self.window.judged(model)
        model = self.window.with_typicality(model, self.census)
        model = self.window.calibrated(model) if configuration.calibrate else model
        if not self.window.drifting:
            return model
        least = max(0.5, _FEWEST_REMEMBERED / self.census.rows.sum())
        factor = min(max(1 - _FORGOTTEN_A_ROW * share, least), 1)
        self.census = replace(
            self.census, rows=self.census.rows * factor, weights=self.census.weights * factor
        )
        self.reservoir = self.reservoir.faded(factor)
        self.last = replace(self.last, remembered=self.last.remembered * factor)
        return replace(model, history=replace(model.history, seen=model.history.seen * factor))


def _weighted_rows(sample: Block, census: Census, model: Ensemble) -> Rows:
    """The labelled rows of a sample, with weights that stand for the whole stream."""
    return labelled(census.reweighted(sample).rows(model.schema, model.classes))
