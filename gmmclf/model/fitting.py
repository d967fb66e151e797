"""A classifier's fit from end to end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tqdm import tqdm

from gmmclf.engine.em import Run, run_em
from gmmclf.engine.maximize import Prior
from gmmclf.engine.mixture import Mixture, Stats
from gmmclf.engine.passes import summarize, total
from gmmclf.engine.rows import Rows
from gmmclf.model.averaging import choose_members, final_temperature
from gmmclf.model.blocks import Block, Census, Table
from gmmclf.model.criteria import compare_by_criterion
from gmmclf.model.fitted import Model
from gmmclf.model.folds import deal_folds, merge_copies, repeats_by_nature, split_repeats
from gmmclf.model.member import Member, normalised
from gmmclf.model.novelty import Novelty, Surprises, fit_novelty, held_out_surprises
from gmmclf.model.plan import Family, Plan
from gmmclf.model.progress import announce
from gmmclf.model.schema import Schema, infer_schema
from gmmclf.model.search import search
from gmmclf.model.smoothing import smooth
from gmmclf.model.trials import Bench, Trial
from gmmclf.model.tuning import tune
from gmmclf.model.warp import Warp

# Enough rows for one temperature, a table of quantiles, or a share.
_SUMMARY_ROWS = 4_000
_FEWEST_ROWS_FOR_THREE_FOLDS = 1_500


def fit_model(
    plan: Plan,
    sample: Block,
    census: Census,
    table: Table | None,
    names: Sequence[str],
    categorical: Collection[int],
    bar: tqdm,
) -> Model:
    """Search on the sample. If it is only part of a `table`, finish on all of that."""
    schema, bench = _set_up(plan, sample, census, names, categorical, bar)
    trials = search(bench) if plan.selection == "cv" else compare_by_criterion(bench)
    weights = _member_weights(bench, trials)
    chosen = [trials[i] for i in np.argsort(-weights.round(6), kind="stable") if weights[i]]
    shares = [weights[trials.index(trial)] for trial in chosen]
    described = [trial for trial in trials if not np.isnan(trial.log_density)] or chosen
    densest = max(described, key=lambda trial: round(trial.log_density, 6))

    is_part = len(sample) < census.rows.sum()
    seen = census.rows.sum() if is_part else bench.rows.weights.sum()
    weight_unit = census.weights.sum() / seen
    whole = _Whole(table, schema, census.classes, weight_unit) if is_part and table else None
    *members, density = _finish(bench, [*chosen, densest], whole)
    runs = [run for _, run in members]
    model = Model(
        schema=schema,
        classes=census.classes,
        members=tuple(replace(m, weight=w) for (m, _), w in zip(members, shares, strict=True)),
        density=density[0],
        temperature=1.0,
        priors=None,
        novelty=_novelty(bench, densest, density[0], schema),
        purity=np.concatenate(bench.map("Describing", lambda m: _purity(bench, m[0]), members)),
        seen=float(seen),
        weight_unit=float(weight_unit),
        search_results=_search_results(trials, weights),
        histories=tuple(run.history for run in runs),
        converged=all(run.converged for run in runs),
    )
    if not plan.calibrate or plan.shared or len(chosen) == 1 or not bench.held_out:
        return model
    return replace(model, temperature=_final_temperature(bench, chosen, model))


def _set_up(
    plan: Plan,
    sample: Block,
    census: Census,
    names: Sequence[str],
    categorical: Collection[int],
    bar: tqdm,
) -> tuple[Schema, Bench]:
    schema = infer_schema(sample.cells, names, categorical)
    rows, originals = merge_copies(sample.rows(schema, census.classes))
    fold_count = 3 if len(rows) >= _FEWEST_ROWS_FOR_THREE_FOLDS else 5
    natural = repeats_by_nature(rows)
    if len(sample) < census.rows.sum():
        rows = replace(rows, weights=rows.weights * len(sample) / rows.weights.sum())
    # Copies and large weights add no knowledge, and small weights take none away.
    if rows.weights.mean() < 1 or not (natural or plan.wants_likeliest):
        rows = replace(rows, weights=rows.weights / rows.weights.mean())
    if natural and sample.groups is None:
        rows = split_repeats(rows, fold_count)
    groups = None if sample.groups is None else sample.groups[originals]
    folds = deal_folds(rows, fold_count, plan.seed, groups)
    schema = schema.flagging(rows)
    rows = schema.with_flags(rows)
    return schema, Bench(plan, rows, folds, len(census.classes), schema.level_columns, bar)


def _member_weights(bench: Bench, trials: list[Trial]) -> np.ndarray:
    plan, held_out = bench.plan, bench.all_held_out
    weights = np.zeros(len(trials))
    if plan.selection != "cv":
        weights[np.argmin([getattr(trial, plan.selection) for trial in trials])] = 1
    elif len(held_out):
        truths = np.array([trial.truths for trial in trials])
        weights = choose_members(truths, bench.rows.weights[held_out], plan.max_members)
    else:
        # With one label a class, take the first, most cautious shape, with the heaviest tails.
        # Nothing can show whether unlabelled rows help, so a fit without them keeps a share.
        for uses_unlabelled, share in ((True, 3.0), (False, 1.0)):
            own = [t for t in trials if t.candidate.family.uses_unlabelled == uses_unlabelled]
            if own and np.count_nonzero(weights) < plan.max_members:
                weights[trials.index(min(own, key=lambda t: t.candidate.tail_df))] = share
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class _Whole:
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


def _finish(bench: Bench, trials: list[Trial], whole: _Whole | None) -> list[tuple[Member, Run]]:
    families = list(dict.fromkeys(trial.candidate.family for trial in trials))

    def fit(family: Family) -> tuple[Run, Prior]:
        view = bench.views[family.warped]
        return view.trainer.fit(family, view.rows, final=True)

    fits = dict(zip(families, bench.map("Fitting", fit, families), strict=True))
    on_sample = {family: run for family, (run, _) in fits.items()}
    on_all = dict(on_sample)
    if whole:
        plain = list(dict.fromkeys(t.candidate.family for t in trials if not t.candidate.tuned))
        announce(bench.bar, "Fitting all rows", len(plain))
        for family in plain:
            view, (run, prior) = bench.views[family.warped], fits[family]
            summarize_all = partial(whole.summarize, view.warp, family)
            tol = view.trainer.tol(family, final=True)
            on_all[family] = run_em(summarize_all, run.mixture, prior, bench.plan.max_iter, tol)
            bench.bar.update()

    def build(trial: Trial) -> tuple[Member, Run]:
        candidate = trial.candidate
        view = bench.views[candidate.family.warped]
        run = (on_sample if candidate.tuned else on_all)[candidate.family]
        [mixture] = smooth(run.stats, (candidate.shape,), view.trainer)
        labelled = view.rows[view.rows.labels >= 0] if candidate.tuned else None
        tuned = tune(mixture, labelled, view.trainer.level_columns) if labelled else None
        return bench.member(trial, mixture, tuned), run

    return bench.map("Finishing", build, trials)


def _summary_rows(bench: Bench, index: np.ndarray) -> Rows:
    """Some of these rows, evenly through each class, weighted to stand for all of them."""
    rows = bench.rows[index[np.argsort(bench.rows.labels[index], kind="stable")]]
    _, starts, sizes = np.unique(rows.labels, return_index=True, return_counts=True)
    stride = -(-len(bench.rows) // _SUMMARY_ROWS)
    strides = np.repeat(np.clip(sizes // 20, 1, stride), sizes)
    kept = (np.arange(len(rows)) - np.repeat(starts, sizes)) % strides == 0
    return replace(rows, weights=rows.weights * strides / stride)[kept]


def _final_temperature(bench: Bench, chosen: list[Trial], model: Model) -> float:
    def average(fold: int) -> tuple[np.ndarray, Rows]:
        rows = _summary_rows(bench, bench.held_out[fold])
        members = (
            replace(bench.fold_member(trial, fold), weight=member.weight)
            for trial, member in zip(chosen, model.members, strict=True)
        )
        return replace(model, members=tuple(members)).probabilities(rows), rows

    averages, parts = zip(
        *bench.map("Calibrating", average, range(len(bench.held_out))), strict=True
    )
    rows = Rows.joined(parts)
    return final_temperature(np.vstack(averages).T, model.base_rate, rows.labels, rows.weights)


def _novelty(bench: Bench, trial: Trial, density: Member, schema: Schema) -> Novelty:
    def surprises(fold: int) -> Surprises:
        rows = _summary_rows(bench, bench.held_out[fold])
        return held_out_surprises(bench.fold_member(trial, fold), rows, schema.level_columns, fold)

    parts = bench.map("Describing", surprises, range(len(bench.held_out)))
    labelled = bench.rows[bench.rows.labels >= 0]
    # With one row a class nothing can be held out, and the rows themselves are all there is.
    return fit_novelty(parts or [held_out_surprises(density, labelled, schema.level_columns, 0)])


def _purity(bench: Bench, member: Member) -> np.ndarray:
    """Each component's own class's share of the rows that it claims when labels are hidden."""
    table = member.mixture.table
    if member.shared:
        return table.max(axis=1)
    rows = _summary_rows(bench, np.flatnonzero(bench.rows.labels >= 0))
    claims = normalised(member.component_scores(member.warp(rows)))
    own = np.einsum(
        "kn,kn,n->k", claims, table.argmax(axis=1)[:, None] == rows.labels, rows.weights
    )
    return (own + 1e-9) / (claims @ rows.weights + 1e-9)


def _search_results(trials: list[Trial], weights: np.ndarray) -> dict[str, np.ndarray]:
    records = [
        {
            "n_components": max(candidate.family.counts),
            "total_components": sum(candidate.family.counts),
            "covariance_type": candidate.shape.structure.name,
            "shrinkage": candidate.shape.shrinkage,
            "decorrelation": candidate.shape.decorrelation,
            "blur": candidate.shape.blur,
            "warp": "asinh" if candidate.family.warped else "none",
            "tail_df": candidate.tail_df,
            "tuned": candidate.tuned,
            "uses_unlabelled": candidate.family.uses_unlabelled,
            "temperature": trial.temperature,
            "log_loss": trial.log_loss,
            "log_density": trial.log_density,
            "bic": trial.bic,
            "aic": trial.aic,
            "weight": weight,
        }
        for trial, weight in zip(trials, weights, strict=True)
        for candidate in [trial.candidate]
    ]
    return {name: np.array([record[name] for record in records]) for name in records[0]}
