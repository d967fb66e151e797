"""Reading format 1, which release 0.1 wrote, into today's types. Its models keep their answers."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from gmmclf.encoding.columns import Column
from gmmclf.encoding.schema import Schema
from gmmclf.engine.covariance import COVARIANCE_MODELS, as_covariance
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.model.average import Average
from gmmclf.model.clustering import Clustering
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble, History
from gmmclf.model.member import Member, Recipe
from gmmclf.model.profiles import Profiles
from gmmclf.model.set_aside import SetAside
from gmmclf.model.typicality import Typicality
from gmmclf.scoring.derived import Flag
from gmmclf.scoring.encoders import Bounds, Warp
from gmmclf.scoring.groups import Groups
from gmmclf.storage.saved import Saved
from gmmclf.storage.values import restore

# A record as the file has it, with the file's names.
Record = SimpleNamespace


def read(contents: dict[str, Any]) -> Saved:
    builders = {name: _from_record(build) for name, build in _RECORDS.items()}
    top = Record(**{name: restore(node, builders) for name, node in contents.items()})
    if isinstance(top.model, Clustering):  # its columns were all numbers, so it had no schema
        names = top.column_labels or [f"x{j}" for j in range(top.model.mixture.means.shape[1])]
        schema = Schema(tuple(Column(str(name), "number") for name in names))
        top.model = replace(top.model, schema=schema)
    return Saved(top.model, top.parameters, top.n_features_in, top.column_labels)


def _from_record(build: Callable[[Record], Any]) -> Callable[..., Any]:
    return lambda **fields: build(Record(**fields))


def _ensemble(old: Record) -> Ensemble:
    kinds = np.where(old.search_results["tuned"], "discriminative", "gaussian")
    results = {"kind": kinds, **old.search_results}
    uses_unlabelled = bool(results["uses_unlabelled"][results["weight"] > 0].all())
    # The file repeats a warp for each member that uses it, and has at most one that is bent.
    warps = {bool(member.warp.bent.any()): member.warp for member in old.members}
    members = [_member(m, warps[bool(m.warp.bent.any())], uses_unlabelled) for m in old.members]
    purities = np.split(old.purity, np.cumsum([len(m.mixture.weights) for m in old.members])[:-1])
    profiles = [
        Profiles.of_parameters(old.schema, member.warp, member.mixture, new.groups, purity)
        for member, new, purity in zip(old.members, members, purities, strict=True)
    ]
    return Ensemble(
        schema=old.schema,
        classes=old.classes,
        bounds=Bounds.none(len(old.schema.numeric)),
        set_aside=SetAside(),
        average=Average(tuple(members), old.temperature, old.priors),
        density=Density.of(_member(old.density, old.density.warp, uses_unlabelled)),
        typicality=old.novelty,
        profiles=Profiles.joined(profiles),
        history=History(results, old.histories, old.converged, old.seen, old.weight_unit),
    )


def _schema(old: Record) -> Schema:
    columns = (Column(it.name, it.kind, it.levels, constant=it.constant) for it in old.columns)
    flags = (Flag(j, unseen_is_blank=True) for j, it in enumerate(old.columns) if it.flagged)
    return Schema(tuple(columns), tuple(flags))


def _member(old: Record, warp: Warp, uses_unlabelled: bool) -> Member:
    mixture = old.mixture
    groups = Groups.by_component(mixture, old.hard) if old.shared else Groups.by_class(mixture)
    if old.tuned:
        # A second mixture scored in the first one's place, but with the first one's class shares.
        own = Groups.by_class(old.tuned)
        factors = np.exp(groups.log_priors - own.log_priors)[own.of_component]
        mixture = replace(old.tuned, weights=old.tuned.weights * factors)
    learner = "shared" if old.shared else "discriminative" if old.tuned else "generative"
    recipe = Recipe(learner, old.shape, uses_unlabelled, old.hard and old.shared)
    predictive = GaussianPredictive.of(mixture, old.tail_df)
    return Member(warp, predictive, groups, old.temperature, old.doubt, old.weight, recipe=recipe)


_RECORDS: dict[str, Callable[[Record], Any]] = {
    "Model": _ensemble,
    "Member": lambda old: old,
    "Schema": _schema,
    "Column": lambda old: old,
    "Mixture": lambda old: Mixture(
        old.weights, old.means, as_covariance(old.covariances), old.level_shares, old.table
    ),
    "Warp": lambda old: Warp(old.bent, old.origins, old.units, old.means, old.scales),
    "Structure": lambda old: COVARIANCE_MODELS[old.name],
    "Shape": lambda old: old.structure.regularised(old.shrinkage, old.decorrelation, old.blur),
    "Novelty": lambda old: Typicality(
        old.centres, old.scales, old.reference, old.observed, old.weights
    ),
    "Clustering": lambda old: Clustering(
        schema=Schema(()),
        mixture=old.mixture,
        covariance_model=old.structure,
        floor=old.floor,
        seen=old.seen,
        history=old.history,
        converged=old.converged,
        search_results=old.search_results,
    ),
}
