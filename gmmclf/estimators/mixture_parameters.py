"""Checking `GaussianMixture`'s parameters, and turning them into a schema and `Settings`."""

from collections.abc import Iterable
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gmmclf.encoding.columns import Column, infer_column
from gmmclf.encoding.schema import Cells, Schema
from gmmclf.engine.covariance import (
    COVARIANCE_MODELS,
    EIGENVALUE_MODELS,
    LOW_RANK,
    TIED_LOW_RANK,
    CovarianceModel,
    as_covariance,
)
from gmmclf.engine.devices import on_host
from gmmclf.estimators.inputs import column_names
from gmmclf.estimators.parameters import choice, is_auto, non_negative, sizes, whole_number
from gmmclf.learning.clustering.settings import (
    CRITERIA,
    MOST_UNFACTORED_COLUMNS,
    START_METHODS,
    USUAL_COUNTS,
    Settings,
)
from gmmclf.model.clustering import Clustering

# Beyond this many columns, an orientation for each component costs too many rows and too long.
_MOST_ORIENTED_COLUMNS = 80
# A flag is a column of two values, in enough rows for that to be no accident.
_FEWEST_FLAG_ROWS = 10


def searches(p: Any) -> bool:
    """Tell whether a `GaussianMixture` chooses its count or its covariance type."""
    choices = len(counts_of(p.n_components)) * len(_models(p.covariance_type, 0))
    return choices > 1 or is_auto(p.covariance_type)


def cluster_schema(p: Any, cells: Cells) -> Schema:
    """Decide how to read the columns. A single given model reads them as scikit-learn's does.

    A search reads flags as levels. As numbers they would make any cluster that has only one of the
    two values look collapsed, and so hide it. With an "auto" it also leaves out constant columns.
    Any fit leaves out those that have blanks, unless starting values cover them. EM would give each
    component another tiny variance there, and the widest would win every row with a new value.
    """
    is_open = is_auto(p.n_components) or is_auto(p.covariance_type)
    is_started = p.means_init is not None or p.precisions_init is not None
    columns = []
    for name, (_, values) in zip(column_names(p), pd.DataFrame(cells).items(), strict=True):
        is_number = (
            values.dtype.kind in "fiub" and not is_open and (is_started or not values.hasnans)
        )
        column = Column(name, "number") if is_number else infer_column(name, values, False)
        if searches(p) and column.kind == "number" and _is_flag(column.as_numbers(values)):
            column = infer_column(name, values, True)
        columns.append(column)
    if all(column.kind == "unused" for column in columns):
        # As in a stream's first row, where the constants are all that there is.
        columns = [
            Column(column.name, "number") if _is_amount(column.constant) else column
            for column in columns
        ]
    schema = Schema(tuple(columns))
    if not schema.numeric and not schema.categorical:
        raise ValueError("There is nothing to cluster: each column is constant or names the rows.")
    return schema


def _is_flag(values: np.ndarray) -> bool:
    present = values[np.isfinite(values)]
    return len(pd.unique(present)) == 2 and len(present) >= _FEWEST_FLAG_ROWS


def _is_amount(constant: float | str) -> bool:
    return not isinstance(constant, str) and not np.isnan(constant)


def cluster_settings(p: Any, schema: Schema, previous: Clustering | None, seed: int) -> Settings:
    """Check a `GaussianMixture`'s parameters. `previous` is what a warm start continues."""
    d = len(schema.numeric)
    counts, models = counts_of(p.n_components), _models(p.covariance_type, d)
    if previous:
        if previous.covariance_model not in models or len(schema.columns) != p.n_features_in_:
            raise ValueError("warm_start needs the same columns and covariance_type as before.")
        given = {it.name: getattr(previous.mixture, it.name) for it in fields(previous.mixture)}
        counts, models = (len(previous.mixture.weights),), (previous.covariance_model,)
    else:
        given = _starting_values(p, counts, models, d)
    no_steps = isinstance(p.max_iter, Integral) and p.max_iter == 0
    return Settings(
        counts=counts,
        open_ended=is_auto(p.n_components),
        models=models,
        reg_covar=non_negative("reg_covar", p.reg_covar),
        method=choice("init_params", p.init_params, START_METHODS),
        given=given,
        criterion=choice("selection", p.selection, CRITERIA),
        n_init=whole_number("n_init", p.n_init),
        max_iter=0 if no_steps else whole_number("max_iter", p.max_iter),
        tol=non_negative("tol", p.tol),
        seed=seed,
    )


def counts_of(n_components: Any) -> tuple[int, ...]:
    return USUAL_COUNTS if is_auto(n_components) else sizes(n_components)


def _models(covariance_type: Any, d: int) -> tuple[CovarianceModel, ...]:
    if is_auto(covariance_type):
        if d < 2:  # a single column has no shape or orientation, and none has no volume either
            return EIGENVALUE_MODELS[: d + 1]
        plain = tuple(m for m in EIGENVALUE_MODELS if m.diagonal or m.name == "EEE")
        dense = plain if d > _MOST_ORIENTED_COLUMNS else EIGENVALUE_MODELS
        return dense + (TIED_LOW_RANK, LOW_RANK) * (d > MOST_UNFACTORED_COLUMNS)
    many = isinstance(covariance_type, Iterable) and not isinstance(covariance_type, str)
    names = (many and list(covariance_type)) or [covariance_type]
    options = COVARIANCE_MODELS if many else ["auto", *COVARIANCE_MODELS]
    checked = dict.fromkeys(choice("covariance_type", name, options) for name in names)
    return tuple(COVARIANCE_MODELS[name] for name in checked)


def _starting_values(
    p: Any, counts: tuple[int, ...], models: tuple[CovarianceModel, ...], d: int
) -> dict[str, Any]:
    count, model = counts[0], models[0]
    shapes = {"weights": (count,), "means": (count, d), "precisions": model.shape(count, d)}
    given: dict[str, Any] = {}
    for name, shape in shapes.items():
        if (values := getattr(p, f"{name}_init")) is not None:
            given[name] = values = np.array(on_host(values), np.float64)
            alone = len(counts) == len(models) == 1
            if not alone or values.shape != shape or not np.isfinite(values).all():
                raise ValueError(
                    f"{name}_init must be finite, with shape {shape} for a single "
                    f"n_components and covariance_type; got shape {values.shape}."
                )
    weights = given.get("weights", np.ones(1))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise ValueError("weights_init must be shares that sum to 1.")
    if "precisions" in given:
        precisions = model.expand(given.pop("precisions"), d)
        diagonal = model.diagonal
        symmetric = diagonal or np.allclose(precisions, precisions.swapaxes(1, 2))
        if not symmetric or (precisions if diagonal else np.linalg.eigvalsh(precisions)).min() <= 0:
            raise ValueError("precisions_init must be symmetric and positive-definite.")
        matrices = 1 / precisions if diagonal else np.linalg.inv(precisions)
        # From outside its constraint, EM's first step would fall and be taken for convergence.
        inside = model.constrain(matrices, np.ones(len(matrices))) if model.keeps_units else None
        given["covariance"] = inside or as_covariance(matrices)
    return given
