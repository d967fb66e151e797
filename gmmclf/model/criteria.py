"""Comparing candidates by BIC or AIC, on all the rows of the search."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import logsumexp

from gmmclf.engine.covariance import STRUCTURES
from gmmclf.engine.passes import log_densities
from gmmclf.model.member import Groups
from gmmclf.model.plan import Candidate, Family, Shape
from gmmclf.model.search import affordable, auto_counts
from gmmclf.model.smoothing import smooth
from gmmclf.model.trials import Bench, Trial

_SIZES = (1, 2, 3, 4, 6)
# A likelihood always prefers no shrinkage, so this one is not searched.
_SHRINKAGE = 0.1


def compare_by_criterion(bench: Bench) -> list[Trial]:
    """Trials with `bic` and `aic`. The winner is then judged on the folds, for its temperature."""
    plan = bench.plan
    rungs = list(plan.counts or auto_counts(bench, _SIZES))
    if plan.shared and not plan.counts:
        rungs = sorted({*rungs, *((size,) for size in range(1, min(10, rungs[-1][0]) + 1))})
    structures = [plan.structure] if plan.structure else list(STRUCTURES.values())
    families = [
        Family(counts, structure, warped, bool((bench.rows.labels < 0).any()))
        for counts, structure, warped in product(rungs, structures, bench.views)
        if plan.structure or counts == rungs[0] or affordable(bench, counts, structure)
    ]
    results = dict(
        zip(families, bench.map("Comparing", lambda f: _rate(bench, f), families), strict=True)
    )
    mixed = [family for family in _best_for_each_class(results) if family not in results]
    results.update(
        zip(mixed, bench.map("Comparing", lambda f: _rate(bench, f), mixed), strict=True)
    )

    trials = [trial for own, _ in results.values() for trial in own]
    best = min(trials, key=lambda trial: getattr(trial, plan.selection))
    family, shape, tail_df = best.candidate.family, best.candidate.shape, best.candidate.tail_df
    [judged] = bench.judge([(family, (shape,))], (tail_df,))
    return [replace(judged, bic=t.bic, aic=t.aic) if t is best else t for t in trials]


def _rate(bench: Bench, family: Family) -> tuple[list[Trial], np.ndarray]:
    """The family's trials, one a tail, and each class's part of the criterion."""
    plan, view = bench.plan, bench.views[family.warped]
    rows, columns = view.rows, view.trainer.level_columns
    shape = Shape(family.structure, _SHRINKAGE if plan.shrinkage is None else plan.shrinkage)
    [mixture] = smooth(view.trainer.fit(family, rows, final=True)[0].stats, (shape,), view.trainer)
    groups = Groups.of(mixture, plan.shared)
    (count, d), n = mixture.means.shape, rows.weights.sum()
    each = 1 + d + len(columns) - len(np.unique(columns))
    parameters = count * each + family.structure.parameter_count(count, d) - 1
    parameters += 2 * int(view.warp.bent.sum())
    told = (rows.labels >= 0) & (not plan.shared)
    visited = np.where(told, groups.table[:, rows.labels], 1.0)

    trials, deviances = [], []
    for df, scores in zip(
        plan.tail_dfs, log_densities(mixture, rows, groups.bounds, plan.tail_dfs), strict=True
    ):
        joint = np.where(visited > 0, scores + groups.log_priors[:, None], -np.inf)
        deviances.append(-2 * rows.weights * (logsumexp(joint, axis=0) + view.log_jacobian))
        deviance, free = deviances[-1].sum(), parameters + (df != np.inf)
        candidate = Candidate(family, shape, df)
        trials.append(Trial(candidate, bic=deviance + free * np.log(n), aic=deviance + 2 * free))
    cost = (np.log(n) if plan.selection == "bic" else 2) * parameters / count
    owned = np.bincount(mixture.table.argmax(axis=1), minlength=bench.class_count)
    return trials, np.bincount(rows.labels[told], deviances[0][told], len(owned)) + cost * owned


def _best_for_each_class(results: dict[Family, tuple[list[Trial], np.ndarray]]) -> list[Family]:
    """Unless components share a covariance, the criterion is a sum over classes."""
    alike: dict[Family, list[Family]] = {}
    for family in results:
        if len(family.counts) > 1 and not family.structure.shared:
            alike.setdefault(replace(family, counts=()), []).append(family)
    mixed = []
    for kind, families in alike.items():
        best = np.argmin([results[family][1] for family in families], axis=0)
        mixed.append(replace(kind, counts=tuple(families[i].counts[c] for c, i in enumerate(best))))
    return mixed
