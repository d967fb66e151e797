"""The groups of components that a temperature acts on, and how they vote for classes.

A temperature divides the groups' log-likelihoods and leaves their priors alone. In a mixture for
each class, the groups are the classes. In a shared mixture, each component is a group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.engine.mixture import Mixture, normalised
from gmmclf.engine.predictive import Predictive


@dataclass(frozen=True, eq=False)
class Groups:
    bounds: np.ndarray  # (G + 1,) group g is components bounds[g] to bounds[g + 1]
    log_priors: np.ndarray  # (G,)
    table: np.ndarray  # (G, C) p(class | group)

    @staticmethod
    def by_class(mixture: Mixture | Predictive) -> "Groups":
        """For a one-hot table, with components in the order of their classes."""
        starts = np.flatnonzero(np.diff(mixture.table.argmax(axis=1), prepend=-1))
        bounds = np.append(starts, len(mixture.weights))
        table = mixture.table if len(starts) == bounds[-1] else mixture.table[starts]
        return Groups(bounds, np.log(np.add.reduceat(mixture.weights, starts)), table)

    @staticmethod
    def by_component(mixture: Mixture | Predictive, hard: bool = False) -> "Groups":
        """With `hard`, each component votes only for its majority class."""
        table = mixture.table
        table = np.eye(table.shape[1])[table.argmax(axis=1)] if hard else table
        return Groups(np.arange(len(table) + 1), np.log(mixture.weights), table)

    @cached_property
    def of_component(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.log_priors)), np.diff(self.bounds))

    @cached_property
    def base_rate(self) -> np.ndarray:
        """(C,) the answer for a row with no evidence."""
        return np.exp(self.log_priors) @ self.table

    @cached_property
    def classes(self) -> np.ndarray | None:
        """(G,) each group's class, if every group is a class of its own."""
        majority = self.table.argmax(axis=1)
        one_to_one = np.count_nonzero(self.table) == len(np.unique(majority)) == len(majority)
        return majority if one_to_one else None

    def posteriors(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        """(G, n) from (G, n) log-likelihoods."""
        return normalised((scores - scores.max(axis=0)) / temperature + self.log_priors[:, None])

    def votes(self, posteriors: np.ndarray) -> np.ndarray:
        """(C, n) class probabilities from the groups' (G, n)."""
        if self.classes is None:
            return np.einsum("gc,gn->cn", self.table, posteriors)
        return self._spread(posteriors, 0.0)

    def class_log_densities(self, scores: np.ndarray) -> np.ndarray:
        """(C, n) log p(row | class) from the groups'; -inf for a class with no component."""
        if self.classes is not None:
            return self._spread(scores, -np.inf)
        joint = np.exp(self.log_priors)[:, None] * self.table
        held = joint.any(axis=0)
        shares, top = joint[:, held] / joint[:, held].sum(axis=0), scores.max(axis=0)
        out = np.full((len(held), scores.shape[1]), -np.inf)
        out[held] = top + np.log(shares.T @ np.exp(np.maximum(scores - top, -300)))
        return out

    def _spread(self, values: np.ndarray, absent: float) -> np.ndarray:
        """This costs C a row, where a product with the one-hot table would cost C squared."""
        if np.array_equal(self.classes, np.arange(self.table.shape[1])):  # type: ignore[arg-type]
            return values
        out = np.full((self.table.shape[1], values.shape[1]), absent)
        out[self.classes] = values
        return out
