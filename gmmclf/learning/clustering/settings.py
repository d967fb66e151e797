"""What a user asked of a clustering."""

from dataclasses import dataclass
from typing import Any

from gmmclf.engine.covariance import CovarianceModel

START_METHODS = ("auto", "kmeans", "k-means++", "random", "random_from_data")
CRITERIA = ("bic", "aic", "icl")
# The counts under "auto". The search goes on from there with the models that could yet be best.
USUAL_COUNTS = tuple(range(1, 10))
MOST_COMPONENTS = 30
# A wider table is also searched with low-rank covariances, and started among its factors.
MOST_UNFACTORED_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Settings:
    counts: tuple[int, ...]  # ascending
    open_ended: bool  # whether larger counts may be tried
    models: tuple[CovarianceModel, ...]
    reg_covar: float
    method: str
    given: dict[str, Any]  # starting values, by the name of `Mixture`'s field
    criterion: str
    n_init: int
    max_iter: int
    tol: float
    seed: int

    @property
    def has_choice(self) -> bool:
        return len(self.counts) * len(self.models) > 1
