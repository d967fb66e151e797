"""Clustering a stream, whatever the order of its batches.

Stepwise EM alone cannot free a component for a cluster that arrives late, and it forgets one that
has stopped arriving. So a uniform sample of all rows so far is kept, and the mixture is fitted to
it afresh whenever the two disagree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from gmmclf.encoding.sampling import take_census
from gmmclf.encoding.schema import Cells, Schema
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.em import expect, run_em
from gmmclf.engine.maximize import Prior
from gmmclf.engine.passes import summarize
from gmmclf.engine.stepwise import step
from gmmclf.learning.clustering.sketch import Sketch
from gmmclf.learning.clustering.strays import listed_strays, sketch_of, without_strays
from gmmclf.learning.clustering.ties import rounded_like, without_floor
from gmmclf.learning.streams.made_up import rows_for_clustering, with_spellings
from gmmclf.learning.streams.reservoir import Reservoir
from gmmclf.model.clustering import NO_CLASSES, Clustering
from gmmclf.scoring.rows import Rows

_KEPT_ROWS = 5000
# Until there are this many rows for each component, every batch brings a fresh fit.
_WARM_UP_ROWS = 50
# The reservoir is fitted afresh in any case when the weight seen has grown by this factor.
_REFIT_GROWTH = 2.0


@dataclass(frozen=True, eq=False)
class ClusterStream:
    reservoir: Reservoir
    fitted_at: float = 0.0  # the weight seen at the last fresh fit

    @staticmethod
    def of(model: Clustering | None, row_weight: float, seed: int) -> "ClusterStream":
        """Start a stream, or go on from a model that `fit` or `load` gave."""
        if model is None:
            return ClusterStream(Reservoir.empty(seed))
        generator = np.random.default_rng(seed)
        exact = replace(model, mixture=without_floor(model.mixture, model.floor))
        block, census = rows_for_clustering(exact, row_weight, _KEPT_ROWS, generator)
        reservoir = Reservoir.made_up(seed, block, census, model.schema, generator)
        return ClusterStream(reservoir, model.seen)

    def update(
        self,
        model: Clustering | None,
        batch: Block,
        schema_of: Callable[[Cells], Schema],
        fit: Callable[[Block], Clustering],
        most_components: int,
        searches: bool,
        threads: int,
    ) -> tuple["ClusterStream", Clustering]:
        """Learn a batch, and return the stream and the model after it.

        A stream that `searches` sets stray cells aside, and the model lists those of this batch.
        """
        whole, batch = MemoryTable(batch, threads), batch[np.flatnonzero(batch.weights)]
        seen = batch.weights.sum() + (model.seen if model else 0)
        pool = self.reservoir.joined(batch, NO_CLASSES)
        reservoir = pool.thinned(take_census(MemoryTable(pool.block)), _KEPT_ROWS)
        kept, refitted = _like_real(reservoir, model), ClusterStream(reservoir, seen)

        @cache
        def sketch(schema: Schema) -> Sketch | None:
            seed = reservoir.seed
            return sketch_of(pool.block, schema, seed, most_components) if searches else None

        def trusted(block: Block, schema: Schema) -> Rows:
            return without_strays(sketch(schema), block.rows(schema, NO_CLASSES))

        def listed(model: Clustering) -> Clustering:
            own = sketch(model.schema)
            set_aside = listed_strays(own, model.schema, whole)
            return replace(model, set_aside=set_aside, bounds=own.bounds() if own else None)

        def objectives(model: Clustering) -> np.ndarray:
            return _objectives(model, trusted(kept, model.schema))

        def fitted_afresh() -> Clustering:
            fresh = fit(kept)
            schema = with_spellings(fresh.schema, reservoir.made_up_in)
            return replace(fresh, schema=schema, seen=seen)

        if model is None:
            return refitted, listed(fit(batch))
        warming_up = len(kept) - len(batch) < min(_WARM_UP_ROWS * most_components, _KEPT_ROWS // 2)
        if warming_up and len(kept) < _KEPT_ROWS and self.reservoir.batches:
            return refitted, listed(fitted_afresh())
        model = _stepped(model, trusted(batch, model.schema), threads)
        if _has_new_levels(schema_of(kept.cells), model.schema):
            return refitted, listed(fitted_afresh())
        before, after = objectives(model)
        margin = (model.parameter_count + 5) / len(kept)  # twice what chance gives
        if after - before < margin and seen < self.fitted_at * _REFIT_GROWTH:
            return ClusterStream(reservoir, self.fitted_at), listed(model)
        fresh = fitted_afresh()
        return refitted, listed(fresh if objectives(fresh)[0] - before > margin else model)


def _like_real(reservoir: Reservoir, model: Clustering | None) -> Block:
    """Return the reservoir's rows, with the made-up numbers rounded as the real ones are."""
    if not (model and reservoir.made_up_in):
        return reservoir.block
    cells, is_real = pd.DataFrame(reservoir.block.cells).copy(), reservoir.is_real
    for j, floor in zip(model.schema.numeric, model.floor, strict=True):
        if cells[j].dtype.kind == "f":
            values = cells[j].to_numpy()
            cells.loc[~is_real, j] = rounded_like(values[~is_real], values[is_real], floor)
    return replace(reservoir.block, cells=cells)


def _prior(model: Clustering) -> Prior:
    """Return the prior for a step. It leaves the level shares, which are smoothed already."""
    columns = model.schema.level_columns
    floor, common = CovariancePrior(model.floor), model.mixture.common_levels(columns)
    mass = np.full(len(columns), 1e-9)
    return Prior(model.covariance_model, floor, columns, mass, common_levels=common)


def _stepped(model: Clustering, rows: Rows, threads: int) -> Clustering:
    prior = _prior(model)
    stats, objective = expect(partial(summarize, rows, threads=threads), model.mixture, prior)
    one_group = np.zeros(len(model.mixture.weights), int)
    return replace(
        model,
        mixture=step(model.mixture, model.seen, stats, prior, one_group),
        seen=model.seen + rows.weights.sum(),
        history=np.array([objective]),
        converged=False,
    )


def _objectives(model: Clustering, kept: Rows) -> np.ndarray:
    """Return EM's objective on the kept rows, before and after one step."""
    return run_em(partial(summarize, kept), model.mixture, _prior(model), 2, 0).history


def _has_new_levels(schema: Schema, known: Schema) -> bool:
    """Tell whether a column has new levels, or is now of another kind."""
    return any(
        new.kind not in (old.kind, "unused") or set(new.levels) - set(old.levels)
        for new, old in zip(schema.columns, known.columns, strict=True)
    )
