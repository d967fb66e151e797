"""What a classifier's fit is asked to do: its parameters, checked. None stands for "auto"."""

from dataclasses import dataclass, field

import numpy as np

from gmmclf.engine.covariance import CovarianceModel

TAIL_DFS = (np.inf, 10.0)


@dataclass(frozen=True)
class EMSettings:
    n_init: int | None = None
    max_iter: int = 500
    tol: float | None = None
    shrinkage: float | None = None
    # Whether the likelihood itself is the aim, so that EM is restarted and run to the end.
    thorough: bool = False
    # Whether to add no prior of any kind.
    maximum_likelihood: bool = False
    # Whether the user chose the counts of components, so that even tiny components must stay.
    keep_small: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Configuration:
    # The names of the learners that take part, in the order in which they search.
    learners: tuple[str, ...] = ("generative", "discriminative")
    # Those whose mixtures may be members. The others can still provide the density.
    voters: tuple[str, ...] = ("generative", "discriminative")
    counts: tuple[tuple[int, ...], ...] | None = None
    covariance_model: CovarianceModel | None = None
    warps: tuple[bool, ...] = (False, True)
    tail_dfs: tuple[float, ...] = TAIL_DFS
    em: EMSettings = field(default_factory=EMSettings)
    hard: bool = False
    selection: str = "cv"
    max_members: int = 8
    calibrate: bool = True
    # Whether to bound cells, look for codes and cycles, and check the final fit.
    guarded: bool = True
    # 1 or -1, by the position of a column in which the second class's probability is monotone
    directions: dict[int, int] = field(default_factory=dict)
    class_weights: tuple[float, ...] | None = None
    priors: tuple[float, ...] | None = None
    column_names: tuple[str, ...] = ()
    categorical: frozenset[int] = frozenset()
    threads: int = 1
    seed: int = 0
    verbose: bool = False
