"""A classifier's fit from end to end."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from gmmclf.encoding.folds import deal_folds, merge_copies, repeats_by_nature, split_repeats
from gmmclf.encoding.schema import Schema, infer_schema
from gmmclf.model import summaries
from gmmclf.model.averaging import choose_members
from gmmclf.model.blocks import Block, Census, Table
from gmmclf.model.criteria import compare_by_criterion
from gmmclf.model.finishing import AllRows, finish
from gmmclf.model.fitted import Model
from gmmclf.model.plan import Plan
from gmmclf.model.search import search
from gmmclf.model.trials import Bench, Trial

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
    is_part = len(sample) < census.rows.sum()
    schema = infer_schema(sample.cells, names, categorical)
    schema, bench = _set_up(plan, schema, sample, census.classes, is_part, bar)
    trials = search(bench) if plan.selection == "cv" else compare_by_criterion(bench)

    weights = _member_weights(bench, trials)
    kept = [i for i in np.argsort(-weights.round(6), kind="stable") if weights[i]]
    chosen = [trials[i] for i in kept]
    described = [trial for trial in trials if not np.isnan(trial.log_density)] or chosen
    densest = max(described, key=lambda trial: round(trial.log_density, 6))

    seen = census.rows.sum() if is_part else bench.rows.weights.sum()
    weight_unit = census.weights.sum() / seen
    all_rows = AllRows(table, schema, census.classes, weight_unit) if is_part and table else None
    (*members, density), (*runs, _) = finish(bench, [*chosen, densest], all_rows)
    model = Model(
        schema=schema,
        classes=census.classes,
        members=tuple(replace(m, weight=weights[i]) for m, i in zip(members, kept, strict=True)),
        density=density,
        temperature=1.0,
        priors=None,
        novelty=summaries.novelty(bench, densest, density),
        purity=summaries.purity(bench, members),
        seen=float(seen),
        weight_unit=float(weight_unit),
        search_results=summaries.search_results(trials, weights),
        histories=tuple(run.history for run in runs),
        converged=all(run.converged for run in runs),
    )
    if plan.calibrate and not plan.shared and len(chosen) > 1 and bench.held_out:
        return replace(model, temperature=summaries.temperature(bench, chosen, model))
    return model


def _set_up(
    plan: Plan, schema: Schema, sample: Block, classes: np.ndarray, is_part: bool, bar: tqdm
) -> tuple[Schema, Bench]:
    rows, originals = merge_copies(sample.rows(schema, classes))
    fold_count = 3 if len(rows) >= _FEWEST_ROWS_FOR_THREE_FOLDS else 5
    natural = repeats_by_nature(rows)
    if is_part:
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
    return schema, Bench(plan, rows, folds, len(classes), schema.level_columns, bar)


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
