"""What a fit is asked to try, and the names of the things that it tries."""

from dataclasses import dataclass

import numpy as np

from gmmclf.engine.covariance import DIAG, FULL, SPHERICAL, TIED, Structure
from gmmclf.engine.rows import Rows


@dataclass(frozen=True)
class Shape:
    """How covariances are read off EM's statistics. Trying another costs no pass over rows."""

    structure: Structure
    shrinkage: float = 0.0  # imagined rows, for each column, with the pooled covariance
    decorrelation: float = 0.0  # the share by which correlations are reduced
    blur: float = 0.0  # added to every variance, as a share of the mean pooled variance


@dataclass(frozen=True)
class Family:
    """One run of EM, from which many candidates are read."""

    counts: tuple[int, ...]  # components for each class, or one number if they are shared
    structure: Structure
    warped: bool
    uses_unlabelled: bool

    def rows_used(self, rows: Rows) -> Rows:
        unlabelled = rows.labels < 0
        return rows if self.uses_unlabelled or not unlabelled.any() else rows[~unlabelled]


@dataclass(frozen=True)
class Candidate:
    family: Family
    shape: Shape
    tail_df: float
    tuned: bool = False


# The first is the most cautious, and is the one used when no row can be held out.
SHAPES = (
    Shape(TIED, decorrelation=0.01),
    Shape(FULL, 2.0, 0.01),
    Shape(FULL, 0.02, 0.05),
    Shape(FULL, 0.2, 0.01, 0.3),
    Shape(FULL, 2.0, 0.6),
    Shape(DIAG, 2.0),
)
SHAPES_BY_STRUCTURE = {
    FULL: SHAPES[1:-1],
    TIED: (SHAPES[0], Shape(TIED, decorrelation=0.3), Shape(TIED, 0.0, 0.01, 0.3)),
    DIAG: (Shape(DIAG, 2.0), Shape(DIAG, 0.1), Shape(DIAG, 0.5, blur=0.3)),
    SPHERICAL: (Shape(SPHERICAL, 2.0), Shape(SPHERICAL, 0.1)),
}
TAIL_DFS = (np.inf, 10.0)


@dataclass(frozen=True)
class Plan:
    """The estimator's parameters, checked. None stands for "auto"."""

    counts: tuple[tuple[int, ...], ...] | None = None
    structure: Structure | None = None
    shrinkage: float | None = None
    warps: tuple[bool, ...] = (False, True)
    tail_dfs: tuple[float, ...] = TAIL_DFS
    shared: bool = False
    hard: bool = False
    selection: str = "cv"
    max_members: int = 8
    calibrate: bool = True
    tune: bool = True
    n_init: int | None = None
    max_iter: int = 500
    tol: float | None = None
    threads: int = 1
    seed: int = 0

    @property
    def wants_likeliest(self) -> bool:
        """Whether the likelihood itself matters, so that EM is restarted and run to the end."""
        return self.selection != "cv" or self.shrinkage == 0
