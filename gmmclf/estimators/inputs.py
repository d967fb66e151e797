"""Checking a user's X, y and weights."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import validate_data

from gmmclf.encoding.frames import collected
from gmmclf.encoding.limits import MOST_COLUMNS, MOST_SPARSE_CELLS, require_at_most
from gmmclf.encoding.sampling import Census
from gmmclf.encoding.schema import Cells
from gmmclf.encoding.tables import Block
from gmmclf.scoring.columns import ColumnRule

# Read once, as OpenMP does. Starting local Dask workers sets it to 1 in this process too.
_THREAD_LIMIT = os.environ.get("OMP_NUM_THREADS", "")


def as_cells(X: Any) -> Cells:
    """Return any table as a pandas frame or a dense array, in memory."""
    if isinstance(X := collected(X), pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"The table is empty: it has {len(X)} rows and {X.shape[1]} columns.")
        return X
    X = _from_sparse(X) if issparse(X) else _keeping_types(X)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def as_column(values: Any) -> pd.Series | np.ndarray:
    """Return labels, weights or groups, each value in its own type."""
    return values if isinstance(values, pd.Series) else np.asarray(_keeping_types(values))


def _keeping_types(values: Any) -> Any:
    """NumPy would turn the numbers and the NaN in a list with text into text too."""
    is_text = isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U"
    return np.array(values, dtype=object) if is_text else values


def _from_sparse(X: Any) -> np.ndarray:
    """Fill in the zeros, since a Gaussian has to see them too."""
    advice = "Leave out OneHotEncoder, since text columns need no encoding, or use TruncatedSVD."
    require_at_most(X.shape[-1], MOST_COLUMNS, "Too many columns", advice)
    require_at_most(
        math.prod(X.shape), MOST_SPARSE_CELLS, "Too many cells in a sparse table", advice
    )
    return X.toarray(order="C")


def learn_columns(estimator: Any, cells: Cells) -> Cells:
    """Record the cells' columns on the estimator, and give the cells back."""
    require_at_most(cells.shape[1], MOST_COLUMNS, "Too many columns", "Select some, or use PCA.")
    if isinstance(cells, pd.DataFrame) and not cells.columns.is_unique:
        repeated = [name for name, count in Counter(cells.columns).items() if count > 1]
        raise ValueError(f"Column names must be unique; these repeat: {repeated}.")
    validate_data(estimator, cells, skip_check_array=True)
    # scikit-learn keeps only names that are text, and would match columns such as years by place.
    estimator._column_labels = list(cells.columns) if isinstance(cells, pd.DataFrame) else None
    return cells


def column_names(estimator: Any) -> list[str]:
    numbered = [f"x{j}" for j in range(estimator.n_features_in_)]
    return list(getattr(estimator, "feature_names_in_", numbered))


def column_rules(estimator: Any) -> dict[str, ColumnRule]:
    """Return how a fitted estimator reads each column, by name."""
    return {column.name: column for column in estimator._fitted().schema.columns}


def keep_readings(estimator: Any, readings: Mapping[str, Mapping[str, Any]]) -> None:
    """Save in a fitted estimator how a file wrote the columns that reached it as values."""
    model = estimator._fitted()
    columns = tuple(replace(it, **readings.get(it.name, {})) for it in model.schema.columns)
    estimator._model = replace(model, schema=replace(model.schema, columns=columns))


def match_columns(estimator: Any, cells: Cells) -> Cells:
    """Put the cells' columns in the order that the estimator was fitted on."""
    fitted = estimator._column_labels
    if isinstance(cells, pd.DataFrame) and fitted is not None:
        if cells.columns.tolist() == fitted:
            return cells
        if Counter(cells.columns) == Counter(fitted):
            return cells[fitted]
        if not hasattr(estimator, "feature_names_in_"):
            raise ValueError(
                f"X has the columns {list(cells.columns)}, and the model has {fitted}."
            )
    validate_data(estimator, cells, skip_check_array=True, reset=False)
    return cells


def as_block(
    cells: Cells,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    unlabeled: Any = None,
    first_row: int = 0,
) -> Block:
    n = len(cells)
    labels = (
        pd.Categorical.from_codes(np.full(n, -1), [])
        if y is None
        else _labels(y, unlabeled, first_row)
    )
    weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, np.float64)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    groups = None if groups is None else np.asarray(groups).astype(str)
    for name, values in {"y": labels, "sample_weight": weights, "groups": groups}.items():
        if values is not None and values.shape != (n,):
            raise ValueError(f"X has {n} rows, but {name} has shape {values.shape}.")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(
            f"sample_weight must be finite and not negative; row {first_row + bad[0]} has "
            f"{weights[bad[0]]}."
        )
    return Block(cells, labels, weights, groups, first_row)


def _labels(y: Any, unlabeled: Any, first_row: int) -> pd.Categorical:
    y = as_column(y)
    if not isinstance(y, pd.Series):
        y = column_or_1d(y, warn=True)
    codes, distinct = pd.factorize(y)
    labels = pd.Categorical.from_codes(codes, pd.Index(list(distinct)))
    if (codes < 0).any() and (unlabeled is None or not pd.isna(unlabeled)):
        raise ValueError(
            f"y contains NaN or a missing label, first in row {first_row + np.argmax(codes < 0)}. "
            "To learn from rows without labels, pass unlabeled=float('nan')."
        )
    if unlabeled is not None and unlabeled in list(labels.categories):
        labels = labels.remove_categories([unlabeled])
    for label in labels.categories:
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: y looks continuous, with values such as {label}. "
                "A classifier needs class labels: cut the values into bands first."
            )
    return labels


def warn_if_renumbered(unlabeled: Any, census: Census) -> None:
    """Warn if the mark for no label seems to have become one of the classes 0, 1, 2 and so on."""
    is_numbered = census.classes.tolist() == list(range(max(len(census.classes), 3)))
    if unlabeled is not None and is_numbered and not census.rows[-1]:
        warnings.warn(
            f"No label equals unlabeled={unlabeled!r}. If the labels were renumbered, as "
            "cross_val_predict does for probabilities, unlabelled rows are now a class.",
            stacklevel=3,
        )


def thread_count(n_jobs: int | None) -> int:
    """Count the threads. None takes our cores: a joblib worker's share is in a variable."""
    if n_jobs is not None:
        return joblib.effective_n_jobs(n_jobs) if n_jobs < 0 else max(n_jobs, 1)
    return max(int(_THREAD_LIMIT), 1) if _THREAD_LIMIT.isdigit() else _cores()


@cache
def _cores() -> int:
    return joblib.cpu_count()


def seed_from(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
