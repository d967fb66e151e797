"""Moving a fitted model's mixtures toward a batch, by stepwise EM."""

from dataclasses import replace

import numpy as np

from gmmclf.engine.maximize import Prior
from gmmclf.engine.mixture import Mixture, diagonals
from gmmclf.engine.passes import label_log_priors, summarize
from gmmclf.engine.rows import Rows
from gmmclf.engine.stepwise import step
from gmmclf.model.fitted import Model
from gmmclf.model.member import Member
from gmmclf.model.smoothing import soften

_FLOOR_SHARE = 1e-3


def step_model(model: Model, rows: Rows, threads: int) -> Model:
    # Unlabelled rows move the members only if the search chose them all for using such rows.
    results = model.search_results
    if not results["uses_unlabelled"][results["weight"] > 0].all():
        rows = rows[rows.labels >= 0]

    def stepped(member: Member) -> Member:
        mixture = _step(member, member.warp(rows), model, threads)
        return replace(member, mixture=mixture)

    members, density = tuple(map(stepped, model.members)), stepped(model.density)
    return replace(model, members=members, density=density, seen=model.seen + rows.weights.sum())


def _step(member: Member, warped: Rows, model: Model, threads: int) -> Mixture:
    mixture, shape, columns = member.mixture, member.shape, model.schema.level_columns
    stats = summarize(warped, mixture, label_log_priors(mixture, member.shared), threads=threads)
    # Undo the blur that is already in the covariances, to find what the batch's should be.
    variances = (mixture.weights[:, None] * diagonals(mixture.covariances)).sum(axis=0)
    softened = soften(stats.scatter, stats.mass, variances / (1 + shape.blur), shape)
    stats = replace(stats, second=stats.second - stats.scatter + softened)
    is_plain = not (shape.shrinkage or shape.decorrelation)
    floor = (1e-9 if is_plain else _FLOOR_SHARE) * variances
    prior = Prior(shape.structure, floor, columns, np.full(len(columns), 1e-9))
    groups = np.zeros(len(mixture.weights), int) if member.shared else member.groups.of_component
    return step(mixture, model.seen, stats, prior, groups)
