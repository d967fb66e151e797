"""What a model keeps from its search, besides the members."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.rows import Rows
from gmmclf.model.averaging import final_temperature
from gmmclf.model.fitted import Model
from gmmclf.model.member import Member, normalised
from gmmclf.model.novelty import Novelty, Surprises, fit_novelty, held_out_surprises
from gmmclf.model.trials import Bench, Trial

# Enough rows for one temperature, a table of quantiles, or a share.
_SUMMARY_ROWS = 4_000


def temperature(bench: Bench, chosen: list[Trial], model: Model) -> float:
    """Of the members' average, from their twins that were fitted without each fold."""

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


def novelty(bench: Bench, trial: Trial, density: Member) -> Novelty:
    def surprises(fold: int) -> Surprises:
        rows = _summary_rows(bench, bench.held_out[fold])
        return held_out_surprises(bench.fold_member(trial, fold), rows, bench.level_columns, fold)

    parts = bench.map("Describing", surprises, range(len(bench.held_out)))
    labelled = bench.rows[bench.rows.labels >= 0]
    # With one row a class nothing can be held out, and the rows themselves are all there is.
    return fit_novelty(parts or [held_out_surprises(density, labelled, bench.level_columns, 0)])


def purity(bench: Bench, members: list[Member]) -> np.ndarray:
    return np.concatenate(bench.map("Describing", lambda member: _purity(bench, member), members))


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


def search_results(trials: list[Trial], weights: np.ndarray) -> dict[str, np.ndarray]:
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


def _summary_rows(bench: Bench, index: np.ndarray) -> Rows:
    """Some of these rows, evenly through each class, weighted to stand for all of them."""
    rows = bench.rows[index[np.argsort(bench.rows.labels[index], kind="stable")]]
    _, starts, sizes = np.unique(rows.labels, return_index=True, return_counts=True)
    stride = -(-len(bench.rows) // _SUMMARY_ROWS)
    strides = np.repeat(np.clip(sizes // 20, 1, stride), sizes)
    kept = (np.arange(len(rows)) - np.repeat(starts, sizes)) % strides == 0
    return replace(rows, weights=rows.weights * strides / stride)[kept]
