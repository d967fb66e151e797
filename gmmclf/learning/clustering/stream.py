"""Clustering a stream, whatever the order of its batches.

Stepwise EM alone cannot free a component for a cluster that arrives late, and it forgets one that
has stopped arriving. So a uniform sample of all rows so far is kept, and the mixture is fitted to
it afresh whenever the two disagree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Cells, Schema
from gmmclf.encoding.tables import Block
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import expect, run_em
from gmmclf.engine.maximize import Prior
from gmmclf.engine.passes import summarize
from gmmclf.engine.stepwise import step
from gmmclf.model.clustering import Clustering

_NO_CLASSES = np.empty(0)
_KEPT_ROWS = 5000
# Until there are this many rows for each component, every batch brings a fresh fit.
_WARM_UP_ROWS = 50
# The sample is compared with the model when the weight seen has grown by the first factor, and is
# fitted afresh in any case when it has grown by the second.
_CHECK_GROWTH, _REFIT_GROWTH = 1.005, 2.0
# A gain of less than this, in nats a row, is not worth a fresh fit.
_WORTHWHILE = 0.005


@dataclass(frozen=True, eq=False)
class ClusterStream:
    """The sample is the rows with the lowest of some uniform keys."""

    seed: int
    kept: Block | None = None
    keys: np.ndarray | None = None
    batches: int = 0
    checked_at: float = 0.0
    fitted_at: float = 0.0

    @staticmethod
    def resumed(model: Clustering, row_weight: float, seed: int) -> "ClusterStream":
        """After `fit` or `load` the rows are gone, and rows drawn from the model stand for them."""
        generator, rows = np.random.default_rng(seed), model.seen / row_weight
        count = int(np.clip(rows, 1, _KEPT_ROWS))
        no_labels = pd.Categorical.from_codes(np.full(count, -1), [])
        kept = Block(model.sample(count, generator)[0], no_labels, np.full(count, row_weight))
        keys = generator.random(count) * min(count / rows, 1)
        return ClusterStream(seed, kept, keys, 0, model.seen, model.seen)

    def update(
        self,
        model: Clustering | None,
        batch: Block,
        schema_of: Callable[[Cells], Schema],
        fit: Callable[[Block], Clustering],
        most_components: int,
        threads: int,
    ) -> tuple["ClusterStream", Clustering]:
        batch = batch[np.flatnonzero(batch.weights)]
        seen = batch.weights.sum() + (model.seen if model else 0)
        stream = self._with(batch)
        kept = stream.kept
        assert kept
        refitted = replace(stream, checked_at=seen, fitted_at=seen)
        if model is None:
            return refitted, fit(batch)
        warming_up = len(kept) - len(batch) < min(_WARM_UP_ROWS * most_components, _KEPT_ROWS // 2)
        if warming_up and len(kept) < _KEPT_ROWS and self.batches:
            return refitted, fit(kept)
        model = _stepped(model, batch, threads)
        if seen < self.checked_at * _CHECK_GROWTH:
            return stream, model
        if _has_new_levels(schema_of(kept.cells), model.schema):
            return refitted, replace(fit(kept), seen=seen)
        before, after = _objectives(model, kept)
        margin = _WORTHWHILE + (model.parameter_count + 5) / len(kept)  # twice what chance gives
        if after - before < margin and seen < self.fitted_at * _REFIT_GROWTH:
            return replace(stream, checked_at=seen), model
        fresh = replace(fit(kept), seen=seen)
        return refitted, fresh if _objectives(fresh, kept)[0] - before > margin else model

    def _with(self, batch: Block) -> "ClusterStream":
        keys = np.random.default_rng([self.seed, self.batches, 1]).random(len(batch))
        blocks = [batch]
        if self.kept and self.keys is not None:
            entering = np.flatnonzero((keys < self.keys.max()) | (len(self.keys) < _KEPT_ROWS))
            blocks, keys = [self.kept, batch[entering]], np.append(self.keys, keys[entering])
        lowest = np.sort(np.argpartition(keys, min(len(keys), _KEPT_ROWS) - 1)[:_KEPT_ROWS])
        kept = Block.joined(blocks, _NO_CLASSES)[lowest]
        return replace(self, kept=kept, keys=keys[lowest], batches=self.batches + 1)


def _prior(model: Clustering) -> Prior:
    """The model's level shares are smoothed already."""
    columns = model.schema.level_columns
    floor = CovariancePrior(model.floor)
    return Prior(model.covariance_model, floor, columns, np.full(len(columns), 1e-9))


def _stepped(model: Clustering, batch: Block, threads: int) -> Clustering:
    rows, prior = batch.rows(model.schema, _NO_CLASSES), _prior(model)
    stats, objective = expect(partial(summarize, rows, threads=threads), model.mixture, prior)
    one_group = np.zeros(len(model.mixture.weights), int)
    return replace(
        model,
        mixture=step(model.mixture, model.seen, stats, prior, one_group),
        seen=model.seen + rows.weights.sum(),
        history=np.array([objective]),
        converged=False,
    )


def _objectives(model: Clustering, kept: Block) -> np.ndarray:
    """On the kept rows, before and after one step of EM."""
    rows = kept.rows(model.schema, _NO_CLASSES)
    return run_em(partial(summarize, rows), model.mixture, _prior(model), 2, 0).history


def _has_new_levels(schema: Schema, known: Schema) -> bool:
    """Whether a column has new levels, or is now of another kind."""
    return any(
        new.kind not in (old.kind, "unused") or set(new.levels) - set(old.levels)
        for new, old in zip(schema.columns, known.columns, strict=True)
    )
