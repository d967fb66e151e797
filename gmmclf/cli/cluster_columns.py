"""The columns that `cluster` writes, and that `predict` writes for its model."""

from typing import Any

import numpy as np

from gmmclf import GaussianMixture
from gmmclf.files.forecasts import PROBABILITY_PREFIX


def cluster_header(model: GaussianMixture) -> list[str]:
    return [
        "cluster",
        *(f"{PROBABILITY_PREFIX}{k}" for k in range(model.n_components_)),
        "typicality",
    ]


def cluster_columns(model: GaussianMixture, X: Any) -> dict[str, np.ndarray]:
    """Return each row's likeliest cluster, its probability of each, and its typicality."""
    proba = model.predict_proba(X)
    columns = [proba.argmax(axis=1), *proba.T, model.typicality(X)]
    return dict(zip(cluster_header(model), columns, strict=True))
