"""What a model keeps from its search, besides the members."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.engine.mixture import Mixture
from gmmclf.learning.claims import Claims
from gmmclf.learning.cross_validation import CrossValidator
from gmmclf.learning.learner import Trial
from gmmclf.model.density import Density
from gmmclf.model.member import Member
from gmmclf.model.profiles import Profiles
from gmmclf.model.typicality import Surprises, Typicality, fit_typicality, held_out_surprises
from gmmclf.scoring.encoders import Narrowed, Warp, bent_count
from gmmclf.scoring.rows import Rows, labelled

# Enough rows for a table of quantiles, or a share.
SUMMARY_ROWS = 4_000
# The settings in `search_results_`, as they stand for a learner that does not have them.
_NO_SETTINGS = {
    "covariance_type": "",
    "hides_cells": False,
    **dict.fromkeys(
        ["shrinkage", "decorrelation", "blur", "tail_df", "deviation_variance", "steps"], np.nan
    ),
}


def typicality(validator: CrossValidator, trial: Trial, density: Density) -> Typicality:
    """Gather the peers among which a new row's surprise is ranked, from the held-out rows."""
    columns = validator.data.level_columns

    def surprises(fold: int) -> tuple[Surprises, ...]:
        rows = summary_rows(validator, validator.held_out[fold])
        folds = fold, (fold + 1) % len(validator.held_out)  # the second has seen these rows
        own = [Density.of(validator.fold_member(trial, it)) for it in folds]
        return tuple(held_out_surprises(it, rows, columns, fold) for it in (*own, density))

    parts = validator.workers.map("Describing", surprises, range(len(validator.held_out)))
    if not parts:  # with one row a class nothing can be held out, and the rows are all there is
        return fit_typicality(
            held_out_surprises(density, labelled(validator.data.rows), columns, 0)
        )
    held, other, seen = map(Surprises.joined, zip(*parts, strict=True))
    # The final density may differ from the folds', as by a sharper peak on a common value. So a
    # row's peer is its surprise there, plus what it gained in the folds by being seen.
    gains = np.nan_to_num(held.values, posinf=0) - np.nan_to_num(other.values, posinf=0)
    return fit_typicality(replace(held, values=seen.values + gains))


def profiles(
    validator: CrossValidator, schema: Schema, members: Sequence[Member], plain: bool
) -> Profiles:
    """Describe the components. A `plain` fit has no prior, so its parameters do that exactly."""
    claims = Claims(
        schema, summary_rows(validator, np.flatnonzero(validator.data.rows.labels >= 0))
    )

    def profile(member: Member) -> Profiles:
        claimed, warp, mixture = claims.profiles(member), member.encoder, member.mixture
        if plain and isinstance(warp, Warp) and isinstance(mixture, Mixture):
            return Profiles.of_parameters(schema, warp, mixture, member.groups, claimed.purity)
        return claimed

    return Profiles.joined(validator.workers.map("Describing", profile, members))


def search_results(trials: Sequence[Trial], members: Sequence[Member]) -> dict[str, np.ndarray]:
    weights = {member.recipe.trial: member.weight for member in members}
    records = [
        {
            "kind": learner.recipe.kind,
            "n_components": max(learner.counts),
            "total_components": sum(learner.counts),
            **_NO_SETTINGS,
            **learner.settings,
            "warp": "asinh" if bent_count(encoder) else "none",
            "all_columns": not isinstance(encoder, Narrowed),
            "tuned": learner.name == "discriminative",
            "uses_unlabelled": learner.recipe.uses_unlabelled,
            "cautious": trial.is_cautious,
            "temperature": trial.final_temperature,
            "log_loss": trial.log_loss,
            "log_density": trial.log_density,
            "bic": trial.bic,
            "aic": trial.aic,
            "weight": weights.get(row, 0.0),
        }
        for row, trial in enumerate(trials)
        for encoder, learner in [(trial.candidate.encoder, trial.candidate.learner)]
    ]
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def summary_rows(validator: CrossValidator, index: np.ndarray, most: int = SUMMARY_ROWS) -> Rows:
    """Take some of these rows, evenly through each class, weighted to stand for all of them."""
    whole = validator.data.rows
    rows = whole[index[np.argsort(whole.labels[index], kind="stable")]]
    _, starts, sizes = np.unique(rows.labels, return_index=True, return_counts=True)
    stride = -(-len(whole) // most)
    strides = np.repeat(np.clip(sizes // min(20, max(most // len(sizes), 3)), 1, stride), sizes)
    kept = (np.arange(len(rows)) - np.repeat(starts, sizes)) % strides == 0
    return replace(rows, weights=rows.weights * strides / stride)[kept]
