"""What a classifier's fit is asked to do: its parameters, checked. None stands for "auto"."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gmmclf.encoding.sizes import Sizes
from gmmclf.engine.covariance import CovarianceModel

TAIL_DFS = (np.inf, 10.0)


@dataclass(frozen=True)
class EMSettings:
    n_init: int | None = None
    max_iter: int = 500
    tol: float | None = None
    shrinkage: float | None = None
    # What the fit is for: held-out probabilities, the best BIC or AIC, or the plain mathematics.
    aim: Literal["prediction", "criterion", "likelihood"] = "prediction"
    # Whether the user chose the counts of components, so that even tiny components must stay.
    keep_small: bool = False
    seed: int = 0

    @property
    def thorough(self) -> bool:
        """Whether the likelihood itself counts, so that EM is restarted and run to the end."""
        return self.aim != "prediction"

    @property
    def maximum_likelihood(self) -> bool:
        """Whether to add no prior of any kind."""
        return self.aim == "likelihood"


@dataclass(frozen=True)
class Configuration:
    # The names of the learners that take part, in the order in which they search.
    learners: tuple[str, ...] = ("generative", "discriminative")
    # Those whose mixtures may be members. The others can still provide the density.
    voters: tuple[str, ...] = ("generative", "discriminative")
    counts: tuple[tuple[int, ...], ...] | None = None
    covariance_model: CovarianceModel | None = None
    listed_models: tuple[CovarianceModel, ...] = ()  # for a criterion to choose among
    warps: tuple[bool, ...] = (False, True)
    tail_dfs: tuple[float, ...] = TAIL_DFS
    em: EMSettings = field(default_factory=EMSettings)
    hard: bool = False
    selection: str = "cv"
    max_members: int = 8
    calibrate: bool = True
    # 1 or -1, by the position of a column in which the second class's probability is monotone
    directions: dict[int, int] = field(default_factory=dict)
    # The values that the user says are no measurements, by the position of their column
    special_codes: dict[int, tuple[float, ...]] = field(default_factory=dict)
    class_weights: tuple[float, ...] | None = None
    priors: tuple[float, ...] | None = None
    column_names: tuple[str, ...] = ()
    categorical: frozenset[int] = frozenset()
    sizes: Sizes = field(default_factory=Sizes)
    threads: int = 1
    seed: int = 0
    verbose: bool = False

    def class_factors(self, count: int) -> np.ndarray:
        """Return the factors on the weights of so many classes, and then of unlabelled rows."""
        return np.append(self.class_weights or np.ones(count), 1)

    @property
    def scorecard(self) -> bool:
        """Whether the log-odds must be a sum over the user's columns, with nothing after it."""
        return self.voters == ("scorecard",)

    @property
    def guarded(self) -> bool:
        """Whether to bound cells, look for codes and cycles, and check the final fit."""
        return not self.em.maximum_likelihood
