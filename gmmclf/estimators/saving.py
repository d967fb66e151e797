"""Between a fitted estimator and the tree of plain values and arrays that a model file holds."""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import Column
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.warp import Warp
from gmmclf.engine.covariance import STRUCTURES, Structure
from gmmclf.engine.mixture import Mixture
from gmmclf.estimators.base import MixtureEstimator
from gmmclf.estimators.classifier import GMMClassifier
from gmmclf.estimators.mixture import GaussianMixture
from gmmclf.files.model_file import read_model_file, write_model_file
from gmmclf.model.clustering import Clustering
from gmmclf.model.fitted import Model
from gmmclf.model.member import Member
from gmmclf.model.novelty import Novelty
from gmmclf.model.plan import Shape

# The only types that a file can name. Their names and fields are the file format: changing one
# needs a new format version and a migration in `load`.
_RECORDS = {
    kind.__name__: kind
    for kind in (Clustering, Column, Member, Mixture, Model, Novelty, Schema, Shape, Warp)
}
_ESTIMATORS = {"GMMClassifier": GMMClassifier, "GaussianMixture": GaussianMixture}


def save(estimator: MixtureEstimator, path: str | os.PathLike[str]) -> None:
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None
    contents = {
        "estimator": next(
            name for name, kind in _ESTIMATORS.items() if isinstance(estimator, kind)
        ),
        "parameters": parameters,
        "n_features_in": estimator.n_features_in_,
        "column_labels": estimator._column_labels,
        "model": estimator._model,
    }
    write_model_file(path, {name: _flatten(value) for name, value in contents.items()})


def load(path: str | os.PathLike[str]) -> Any:
    """The `GMMClassifier` or `GaussianMixture` that `save` wrote. Runs no code from the file."""
    tree = read_model_file(path)
    try:
        contents = {name: _restore(value) for name, value in tree.items()}
        estimator = _ESTIMATORS[contents["estimator"]](**contents["parameters"])
        estimator.n_features_in_ = contents["n_features_in"]
        labels = estimator._column_labels = contents["column_labels"]
        if labels and all(isinstance(label, str) for label in labels):
            estimator.feature_names_in_ = np.array(labels, dtype=object)
        estimator._model = contents["model"]
        _check_shapes(estimator)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is a damaged gmmclf model: {error!r}.") from error
    return estimator


def _flatten(value: Any) -> Any:
    if isinstance(value, Structure):
        return {"type": "Structure", "name": value.name}
    if is_dataclass(value):
        record = {field.name: _flatten(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__, **record}
    if isinstance(value, Mapping | pd.Series):
        return {"type": "dict", "items": [[_flatten(k), _flatten(v)] for k, v in value.items()]}
    if isinstance(value, np.ndarray | pd.Index):
        value = np.asarray(value)
        return (
            {"type": "objects", "items": _flatten(list(value))} if value.dtype == object else value
        )
    if isinstance(value, tuple | range):
        return {"type": "tuple", "items": _flatten(list(value))}
    if isinstance(value, list | set):
        return [_flatten(item) for item in value]
    value = np.nan if value is pd.NA else value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "value": str(value)}
    if not isinstance(value, str | int | float | None):
        raise TypeError(
            f"A model file cannot hold {value!r}: name classes and columns by text or numbers."
        )
    return value


def _restore(node: Any) -> Any:
    if isinstance(node, list):
        return [_restore(item) for item in node]
    if not isinstance(node, dict):
        return node
    parts = {name: _restore(value) for name, value in node.items() if name != "type"}
    match node["type"]:
        case "Structure":
            return STRUCTURES[parts["name"]]
        case "dict":
            return dict(parts["items"])
        case "objects":
            return np.array(parts["items"], dtype=object)
        case "tuple":
            return tuple(parts["items"])
        case "float":
            return float(parts["value"])
    return _RECORDS[node["type"]](**parts)


def _check_shapes(estimator: Any) -> None:
    """The kernels do not check bounds, so nothing may reach them that does not fit together."""
    model = estimator._model
    if isinstance(estimator, GaussianMixture):
        _check_mixture(model.mixture, len(model.mixture.weights), estimator.n_features_in_, 0, 0)
        return
    d, levels = len(model.schema.numeric), len(model.schema.level_columns)
    for member in (*model.members, model.density):
        if {array.shape for array in vars(member.warp).values()} != {(d,)}:
            raise ValueError("a warp does not fit the columns")
        for mixture in (member.mixture, member.tuned or member.mixture):
            _check_mixture(mixture, len(member.mixture.weights), d, levels, len(model.classes))


def _check_mixture(mixture: Mixture, count: int, d: int, levels: int, classes: int) -> None:
    arrays = (mixture.weights, mixture.means, mixture.level_shares, mixture.table)
    expected = [(count,), (count, d), (count, levels), (count, classes)]
    covariances = [(s, *[d] * rank) for s in (1, count) for rank in (1, 2)]
    if [a.shape for a in arrays] != expected or mixture.covariances.shape not in covariances:
        raise ValueError("a mixture's arrays do not fit together")
