"""One mixture of a fitted classifier, and how it scores rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.predictive import Predictive, log_joints
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.head import Voter
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True)
class Recipe:
    """How a mixture was learnt, which is what a stream needs to go on learning it."""

    learner: str = "generative"
    covariance_model: CovarianceModel | None = None
    uses_unlabelled: bool = False
    hard: bool = False
    trial: int = 0  # the member's row of `search_results_`

    @property
    def kind(self) -> str:
        """As users see it. Mixtures that EM fitted, for each class or shared, are "gaussian"."""
        return "gaussian" if self.learner in ("generative", "shared") else self.learner


@dataclass(frozen=True, eq=False)
class Member(Voter):
    """A voter that the kernels score. Its methods take rows that its encoder has encoded."""

    mixture: Predictive
    recipe: Recipe = field(default_factory=Recipe)

    def refitted(self, mixture: Predictive, groups: Groups) -> "Member":
        """Put another fit under this weight and calibration. A shared one has other groups."""
        own = self.groups
        by_class = (self.smoothing * np.exp(own.log_priors)) @ own.table
        smoothing = groups.table @ (by_class / np.maximum(own.base_rate, 1e-300))
        return replace(self, mixture=mixture, groups=groups, smoothing=smoothing.clip(0, 1))

    def scores(self, encoded: Rows) -> np.ndarray:
        """Return (G, n) log p(row | group)."""
        return self.mixture.log_densities(encoded, self.groups.starts)

    def posteriors(self, scores: np.ndarray) -> np.ndarray:
        return self.groups.posteriors(scores, self.temperature, self.smoothing)

    def probabilities(self, encoded: Rows) -> np.ndarray:
        """Return the (C, n) probabilities of the classes."""
        return self.groups.votes(self.posteriors(self.scores(encoded)))

    def responsibilities(self, encoded: Rows) -> np.ndarray:
        """Split each group's tempered posterior among its components, giving (K, n) shares."""
        starts, group = self.groups.starts[:-1], self.groups.of_component
        scores = log_joints(self.mixture, encoded)
        best = np.maximum.reduceat(scores, starts)
        shares = np.exp(np.maximum(scores - best[group], -300))
        totals = np.add.reduceat(shares, starts)
        # The second pass is the one that `probabilities` makes, so the two agree to the last bits.
        return shares * (self.posteriors(self.scores(encoded)) / totals)[group]


def with_counted_classes(member: Member, batch: Rows, seen: float) -> np.ndarray:
    """Return a member's (K,) weights, once its classes' shares have taken in a labelled batch."""
    groups = member.groups
    mass = seen * groups.base_rate + np.bincount(batch.labels, batch.weights, len(groups.base_rate))
    factors = groups.table @ mass / mass.sum() / np.exp(groups.log_priors)
    return member.mixture.weights * factors[groups.of_component]
