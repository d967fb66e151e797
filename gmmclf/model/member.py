"""One mixture of a fitted classifier, and how it scores rows.

Temperature acts on *groups* of components: the classes in per-class mode, and single components
in shared mode. It divides their log-likelihoods and leaves their priors alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.encoding.warp import Warp
from gmmclf.engine.mixture import Mixture
from gmmclf.engine.passes import log_densities, log_joints
from gmmclf.engine.rows import Rows
from gmmclf.model.plan import Shape


@dataclass(frozen=True, eq=False)
class Groups:
    bounds: np.ndarray  # (G + 1,) group g is components bounds[g] to bounds[g + 1]
    log_priors: np.ndarray  # (G,)
    table: np.ndarray  # (G, C)

    @staticmethod
    def of(mixture: Mixture, shared: bool, hard: bool = False) -> "Groups":
        majority = mixture.table.argmax(axis=1)
        changes = np.flatnonzero(np.diff(majority, prepend=-1))
        starts = np.arange(len(majority)) if shared else changes
        table = np.eye(mixture.table.shape[1])[majority[starts]] if hard else mixture.table[starts]
        log_priors = np.log(np.add.reduceat(mixture.weights, starts))
        return Groups(np.append(starts, len(majority)), log_priors, table)

    @cached_property
    def of_component(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.log_priors)), np.diff(self.bounds))

    def posteriors(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        """(G, n) from (G, n) log-likelihoods."""
        return normalised((scores - scores.max(axis=0)) / temperature + self.log_priors[:, None])

    def class_log_densities(self, scores: np.ndarray) -> np.ndarray:
        """(C, n) log p(row | class) from the groups'; -inf for a class with no component."""
        joint = np.exp(self.log_priors)[:, None] * self.table
        out = np.full((joint.shape[1], scores.shape[1]), -np.inf)
        held = joint.any(axis=0)
        if np.count_nonzero(joint) == held.sum():  # one group a class
            out[held] = scores[joint.argmax(axis=0)[held]]
        else:
            shares, top = joint[:, held] / joint[:, held].sum(axis=0), scores.max(axis=0)
            out[held] = top + np.log(shares.T @ np.exp(np.maximum(scores - top, -300)))
        return out


@dataclass(frozen=True, eq=False)
class Member:
    mixture: Mixture  # as EM and the shape left it, on the warped scale
    tuned: Mixture | None  # the same components after discriminative steps; scores in its place
    warp: Warp
    shape: Shape
    tail_df: float
    shared: bool
    hard: bool
    temperature: float = 1.0
    doubt: float = 0.0  # the share of every answer that is the base rate
    weight: float = 1.0

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.mixture, self.shared, self.hard)

    def scores(self, warped: Rows) -> np.ndarray:
        """(G, n) log p(row | group)."""
        scorer = self.tuned or self.mixture
        return log_densities(scorer, warped, self.groups.bounds, (self.tail_df,))[0]

    def posteriors(self, scores: np.ndarray) -> np.ndarray:
        """(G, n)"""
        tempered = self.groups.posteriors(scores, self.temperature)
        return (1 - self.doubt) * tempered + self.doubt * np.exp(self.groups.log_priors)[:, None]

    def probabilities(self, warped: Rows) -> np.ndarray:
        """(C, n)"""
        posteriors = self.posteriors(self.scores(warped))
        return np.einsum("gc,gn->cn", self.groups.table, posteriors)

    def component_scores(self, warped: Rows) -> np.ndarray:
        """(K, n) log p(row, component), before tempering."""
        return log_joints(self.tuned or self.mixture, warped, self.tail_df)

    def responsibilities(self, warped: Rows) -> np.ndarray:
        """(K, n) each group's tempered posterior, split among its components as they earn it."""
        starts, group = self.groups.bounds[:-1], self.groups.of_component
        scores = self.component_scores(warped)
        best = np.maximum.reduceat(scores, starts)
        shares = np.exp(np.maximum(scores - best[group], -300))
        totals = np.add.reduceat(shares, starts)
        # The second pass is the one that `probabilities` makes, so the two agree to the last bits.
        return shares * (self.posteriors(self.scores(warped)) / totals)[group]


def normalised(log_values: np.ndarray) -> np.ndarray:
    """A softmax down the first axis that never gives an exact zero."""
    values = np.exp(np.maximum(log_values - log_values.max(axis=0), -300))
    values /= values.sum(axis=0)
    return values
