"""Fitting the chosen candidates for good: on all the search's rows, then on all the table's."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.encoding.warp import Warp
from gmmclf.engine.em import Run, run_em
from gmmclf.engine.maximize import Prior
from gmmclf.engine.mixture import Mixture, Stats
from gmmclf.engine.passes import summarize, total
from gmmclf.model.blocks import Block, Table
from gmmclf.model.member import Member
from gmmclf.model.plan import Family
from gmmclf.model.progress import announce
from gmmclf.model.smoothing import smooth
from gmmclf.model.trials import Bench, Trial
from gmmclf.model.tuning import tune


@dataclass(frozen=True, eq=False)
class AllRows:
    """All the rows of a table that is larger than its sample."""

    table: Table
    schema: Schema
    classes: np.ndarray
    weight_unit: float

    def summarize(
        self, warp: Warp, family: Family, mixture: Mixture, log_priors: np.ndarray
    ) -> Stats:
        # The work goes to other processes, so it must not hold on to the table.
        schema, classes = self.schema, self.classes

        def work(block: Block) -> Stats:
            rows = block.rows(schema, classes)
            return summarize(warp(family.rows_used(rows)), mixture, log_priors)

        return total(self.table.map(work)) * (1 / self.weight_unit)


def finish(
    bench: Bench, trials: list[Trial], all_rows: AllRows | None
) -> tuple[list[Member], list[Run]]:
    """A member for each trial, and the run of EM behind it. Tuned ones stay with the sample."""

    def fit(family: Family) -> tuple[Run, Prior]:
        view = bench.views[family.warped]
        return view.trainer.fit(family, view.rows, final=True)

    candidates = [trial.candidate for trial in trials]
    families = list(dict.fromkeys(candidate.family for candidate in candidates))
    fits = dict(zip(families, bench.map("Fitting", fit, families), strict=True))
    finished = {family: run for family, (run, _) in fits.items()}
    if all_rows:
        plain = list(dict.fromkeys(c.family for c in candidates if not c.tuned))
        announce(bench.bar, "Fitting all rows", len(plain))
        for family in plain:
            view, (run, prior) = bench.views[family.warped], fits[family]
            summarize_all = partial(all_rows.summarize, view.warp, family)
            tol = view.trainer.tol(family, final=True)
            finished[family] = run_em(summarize_all, run.mixture, prior, bench.plan.max_iter, tol)
            bench.bar.update()
    runs = [fits[c.family][0] if c.tuned else finished[c.family] for c in candidates]

    def build(i: int) -> Member:
        view = bench.views[candidates[i].family.warped]
        [mixture] = smooth(runs[i].stats, (candidates[i].shape,), view.trainer)
        if not candidates[i].tuned:
            return bench.member(trials[i], mixture)
        tuned = tune(mixture, view.rows[view.rows.labels >= 0], bench.level_columns)
        return bench.member(trials[i], mixture, tuned)

    return bench.map("Finishing", build, range(len(trials))), runs
