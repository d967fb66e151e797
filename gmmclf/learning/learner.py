"""What every way of learning a mixture offers, and a candidate for the search."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gmmclf.encoding.all_rows import AllRows
from gmmclf.engine.kernels.tempering import SLIP
from gmmclf.engine.predictive import Predictive
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.model.member import Member, Recipe
from gmmclf.scoring.encoders import Encoder
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Fit:
    mixture: Predictive
    groups: Groups
    objectives: np.ndarray = field(default_factory=lambda: np.empty(0))  # by step
    converged: bool = True
    least_temperature: float = 0.0  # which suits even the rows that it has seen


class Cost(NamedTuple):
    components: int
    entries: float  # in the mixture's arrays
    work: float  # multiply-adds in one pass of training over the search's rows
    row_work: float  # multiply-adds to predict a complete row


@dataclass(frozen=True)
class Learner(ABC):
    """Settings that turn rows into a mixture. Equal learners give equal fits."""

    name: ClassVar[str]
    # How many of its fits are worth averaging, each as a member.
    most_members: ClassVar[int] = 1
    # Whether it spends its time in kernels even on a small table, so that threads always help.
    is_compiled: ClassVar[bool] = False
    # Whether a useless column costs it next to nothing.
    silences_columns: ClassVar[bool] = False
    # Whether its log-odds must stay a sum over the columns, whatever calibration would gain.
    must_add_up: ClassVar[bool] = False

    counts: tuple[int, ...]  # components for each class, or one number if they are shared

    @abstractmethod
    def fit(self, data: TrainingSet) -> Fit: ...

    def replicated(self, replica: int) -> "Learner":
        """Return the learner of one of its members.

        Members with the same `shared_work` get different replica numbers, and should then differ
        in their fits, so that the average depends less on the seed.
        """
        return self

    def fit_all_rows(self, data: TrainingSet, all_rows: AllRows) -> Fit:
        """Go on from the fit to a search's sample, with all the rows of its table."""
        return self.fit(data)

    @classmethod
    @abstractmethod
    def update(cls, member: Member, batch: Rows, seen: float, level_columns: np.ndarray) -> Fit:
        """Move a member toward an encoded batch, given the weight of the rows `seen` before it."""

    @abstractmethod
    def cost(self, data: SearchRows) -> Cost: ...

    @property
    @abstractmethod
    def recipe(self) -> Recipe: ...

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Its own columns of `search_results_`."""

    @property
    def is_sturdy(self) -> bool:
        """Whether its mixture gives a sound answer for a row that lacks any one cell."""
        return self.recipe.kind == "gaussian"

    @property
    def describes_rows(self) -> bool:
        """Whether its mixture could serve as the model's density."""
        return False

    @property
    def shared_work(self) -> Hashable:
        """Learners that agree on this share most of their work, and so run on one thread."""
        return self

    @classmethod
    def score(
        cls, learners: Sequence[Self], data: TrainingSet, rows: Rows
    ) -> list[tuple[Groups, np.ndarray]]:
        """Fit learners with the same `shared_work`, and give their (G, n) scores for the rows."""
        fits = (learner.fit(data) for learner in learners)
        return [(fit.groups, fit.mixture.log_densities(rows, fit.groups.starts)) for fit in fits]


@dataclass(frozen=True)
class Candidate:
    encoder: Encoder
    learner: Learner


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, and how it did."""

    candidate: Candidate
    temperature: float = 1.0
    # The true class's probability for each held-out row, fold by fold
    truths: np.ndarray = field(default_factory=lambda: np.empty(0))
    log_loss: float = np.nan
    log_density: float = np.nan  # of a row given its class, in the user's units
    bic: float = np.nan
    aic: float = np.nan
    replicas: int = 1  # how many fits like this one are averaged in the model
    is_cautious: bool = False  # whether whole neighbourhoods were held out

    def gains_over(self, other: "Trial") -> np.ndarray:
        """Return the log loss that it saves on each of its held-out rows, which `other` has too."""
        return np.log((self.truths + SLIP) / (other.truths[: len(self.truths)] + SLIP))

    @property
    def final_temperature(self) -> float:
        """A temperature above 1 makes up for one fit's noise, which averaging partly removes.

        Replicas share many of their rows, so it falls by the root of their number.
        """
        return min(self.temperature, self.temperature ** (self.replicas**-0.5))
