"""What a model file holds."""

from dataclasses import dataclass
from typing import Any

from gmmclf.model.clustering import Clustering
from gmmclf.model.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class Saved:
    model: Ensemble | Clustering
    parameters: dict[str, Any]  # the arguments of the estimator's constructor
    column_count: int
    column_labels: list[Any] | None  # a DataFrame's names
