"""One mixture of a fitted classifier, and how it scores rows."""

from dataclasses import dataclass

import numpy as np

from gmmclf.encoding.encoder import Encoder
from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.predictive import Predictive, log_joints
from gmmclf.engine.rows import Rows
from gmmclf.model.groups import Groups


@dataclass(frozen=True)
class Recipe:
    """How a mixture was learnt, which is what a stream needs to go on learning it."""

    learner: str
    covariance_model: CovarianceModel | None = None
    uses_unlabelled: bool = False
    hard: bool = False

    @property
    def kind(self) -> str:
        """As users see it. Mixtures that EM fitted, for each class or shared, are "gaussian"."""
        return "gaussian" if self.learner in ("generative", "shared") else self.learner


@dataclass(frozen=True, eq=False)
class Member:
    """Its methods take rows that its encoder has already encoded."""

    encoder: Encoder
    mixture: Predictive
    groups: Groups
    recipe: Recipe
    temperature: float = 1.0
    # The share of every group's posterior that is its prior: one number, or (G,).
    smoothing: float | np.ndarray = 0.0
    weight: float = 1.0

    def scores(self, encoded: Rows) -> np.ndarray:
        """(G, n) log p(row | group)."""
        return self.mixture.log_densities(encoded, self.groups.bounds)

    def posteriors(self, scores: np.ndarray) -> np.ndarray:
        """(G, n)"""
        posteriors = self.groups.posteriors(scores, self.temperature)
        posteriors *= np.reshape(1 - self.smoothing, (-1, 1))
        posteriors += (self.smoothing * np.exp(self.groups.log_priors))[:, None]
        posteriors /= posteriors.sum(axis=0)
        return posteriors

    def probabilities(self, encoded: Rows) -> np.ndarray:
        """(C, n)"""
        return self.groups.votes(self.posteriors(self.scores(encoded)))

    def responsibilities(self, encoded: Rows) -> np.ndarray:
        """(K, n) each group's tempered posterior, split among its components by their densities."""
        starts, group = self.groups.bounds[:-1], self.groups.of_component
        scores = log_joints(self.mixture, encoded)
        best = np.maximum.reduceat(scores, starts)
        shares = np.exp(np.maximum(scores - best[group], -300))
        totals = np.add.reduceat(shares, starts)
        # The second pass is the one that `probabilities` makes, so the two agree to the last bits.
        return shares * (self.posteriors(self.scores(encoded)) / totals)[group]


def with_counted_classes(member: Member, batch: Rows, seen: float) -> np.ndarray:
    """(K,) a member's weights, once its classes' shares have taken in a labelled batch."""
    groups = member.groups
    mass = seen * groups.base_rate + np.bincount(batch.labels, batch.weights, len(groups.base_rate))
    factors = groups.table @ mass / mass.sum() / np.exp(groups.log_priors)
    return member.mixture.weights * factors[groups.of_component]
