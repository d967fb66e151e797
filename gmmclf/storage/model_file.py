"""Writing a whole model in format 3, and reading one in any format."""

import os
from dataclasses import fields, replace
from typing import Any

import numpy as np

from gmmclf.model.clustering import Clustering
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.checks import require
from gmmclf.scoring.scorer import Scorer
from gmmclf.storage import estimator_records, format_1
from gmmclf.storage.archive import blaming, read_archive, write_archive
from gmmclf.storage.records import SCORER_FIELDS, read_scorer, scorer_of
from gmmclf.storage.saved import Saved

# Later sections may refer to the records of earlier ones.
_SECTIONS = {
    "scorer": SCORER_FIELDS,
    "description": (
        *("density", "typicality", "profiles", "set_aside", "population"),
        *("covariance_model", "criterion", "search_results", "standings", "resamples"),
    ),
    "training": ("parameters", "recipes", "history", "floor", "seen", "converged"),
}


def write_model(path: str | os.PathLike[str], saved: Saved) -> None:
    sections = estimator_records.written(list(_sections(saved).values()))
    write_archive(path, dict(zip(_SECTIONS, sections, strict=True)))


def plain_scorer(saved: Saved) -> Scorer:
    """Return what `load_scorer` would give for the model's file."""
    section = _sections(saved)["scorer"]
    # A file holds only text and numbers as names, but a scorer in memory can have any.
    nameless = section | {"column_labels": None, "classes": None}
    scorer = read_scorer(estimator_records.written(nameless))
    classes = section.get("classes", scorer.classes_)
    return replace(scorer, classes_=classes, column_labels=saved.column_labels)


def read_model(path: str | os.PathLike[str]) -> Saved:
    version, contents = read_archive(path)
    with blaming(path):
        if version < 3:
            saved = _with_trials(
                (format_1.read if version == 1 else estimator_records.read)(contents)
            )
        else:
            saved = _of_sections(estimator_records.read([contents[name] for name in _SECTIONS]))
        require(len(saved.model.schema.columns) == saved.column_count, "the count of columns")
        scorer_of(_fields(saved)).check()
        saved.model.check()
    return saved


def _fields(saved: Saved) -> dict[str, Any]:
    own = {field.name: getattr(saved.model, field.name) for field in fields(saved.model)}
    return own | {"column_labels": saved.column_labels, "parameters": saved.parameters}


def _sections(saved: Saved) -> dict[str, dict[str, Any]]:
    own = _fields(saved)
    if average := own.get("average"):
        own["recipes"] = [member.recipe for member in average.members]
        members = tuple(replace(member, recipe=None) for member in average.members)
        own["average"] = replace(average, members=members)
    return {name: {it: own[it] for it in held if it in own} for name, held in _SECTIONS.items()}


def _of_sections(sections: list[dict[str, Any]]) -> Saved:
    own = {name: value for section in sections for name, value in section.items()}
    labels, parameters = own.pop("column_labels"), own.pop("parameters")
    if average := own.get("average"):
        pairs = zip(average.members, own.pop("recipes"), strict=True)
        own["average"] = replace(average, members=tuple(replace(m, recipe=r) for m, r in pairs))
    model = Ensemble(**own) if average else Clustering(**own)
    return Saved(model, parameters, len(model.schema.columns), labels)


def _with_trials(saved: Saved) -> Saved:
    """Give each member of an older file its trial, which only the order of the weights shows."""
    if not isinstance(model := saved.model, Ensemble):
        return saved
    members = list(model.average.members)
    order = np.argsort([-member.weight for member in members], kind="stable")
    trials = np.argsort(-model.history.search_results["weight"], kind="stable")
    for i, trial in zip(order, trials, strict=False):
        members[i] = replace(members[i], recipe=replace(members[i].recipe, trial=int(trial)))
    return replace(saved, model=replace(model, average=replace(model.average, members=(*members,))))
