"""The groups of components that a temperature acts on, and how they vote for classes.

A temperature divides the groups' log-likelihoods and leaves their priors alone. In a mixture for
each class, the groups are the classes. In a shared mixture, each component is a group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.scoring.arrays import Array, may_have, namespace, normalised
from gmmclf.scoring.checks import require, require_numbers, require_shares
from gmmclf.scoring.components import Components


@dataclass(frozen=True, eq=False)
class Groups:
    starts: np.ndarray  # (G + 1,) group g is components starts[g] to starts[g + 1]
    log_priors: np.ndarray  # (G,)
    table: np.ndarray  # (G, C) p(class | group)

    @staticmethod
    def by_class(mixture: Components) -> "Groups":
        """Make each class a group. The table is one-hot, and in the order of the classes."""
        firsts = np.flatnonzero(np.diff(mixture.table.argmax(axis=1), prepend=-1))
        starts = np.append(firsts, len(mixture.weights))
        table = mixture.table if len(firsts) == starts[-1] else mixture.table[firsts]
        return Groups(starts, np.log(np.add.reduceat(mixture.weights, firsts)), table)

    @staticmethod
    def by_component(mixture: Components, hard: bool = False) -> "Groups":
        """Make each component a group. With `hard`, it votes only for its majority class."""
        table = mixture.table
        table = np.eye(table.shape[1])[table.argmax(axis=1)] if hard else table
        return Groups(np.arange(len(table) + 1), np.log(mixture.weights), table)

    @cached_property
    def of_component(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.log_priors)), np.diff(self.starts))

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

    def shifted(self, shift: np.ndarray) -> "Groups":
        """Return the groups as they are where the classes' shares are these (C,) factors larger."""
        factors = self.table @ shift
        log_priors = self.log_priors + np.log(factors / (self.base_rate @ shift))
        return Groups(self.starts, log_priors, self.table * shift / factors[:, None])

    def posteriors(
        self, scores: np.ndarray, temperature: float, smoothing: float | np.ndarray = 0.0
    ) -> np.ndarray:
        """Return (G, n) posteriors from (G, n) log-likelihoods."""
        log_priors = self.log_priors[:, None]
        return tempered(scores, log_priors, temperature, np.reshape(smoothing, (-1, 1)))

    def votes(self, posteriors: np.ndarray) -> np.ndarray:
        """Return (C, n) class probabilities from the groups' (G, n)."""
        if self.classes is None:
            return np.einsum("gc,gn->cn", self.table, posteriors)
        return self._spread(posteriors, 0.0)

    def class_log_densities(self, scores: np.ndarray) -> np.ndarray:
        """Return (C, n) log p(row | class) from the groups'; -inf for a class with no group."""
        if self.classes is not None:
            return self._spread(scores, -np.inf)
        joint = np.exp(self.log_priors)[:, None] * self.table
        held = joint.any(axis=0)
        shares, top = joint[:, held] / joint[:, held].sum(axis=0), scores.max(axis=0)
        out = np.full((len(held), scores.shape[1]), -np.inf)
        out[held] = top + np.log(shares.T @ np.exp(np.maximum(scores - top, -300)))
        return out

    def check(self, components: int) -> None:
        what, count = "the groups of components", len(self.log_priors)
        require(self.starts.dtype == np.intp and [*self.starts[[0, -1]]] == [0, components], what)
        require_numbers(what, np.diff(self.starts), (count,), low=1)
        require_shares("the groups' priors", np.exp(np.minimum(self.log_priors, 1)), (count,))
        require_shares("a class table", self.table, (count, self.table.shape[1]))

    def _spread(self, values: np.ndarray, absent: float) -> np.ndarray:
        """Put each group's values in its class's row, for less than a product with the table."""
        if np.array_equal(self.classes, np.arange(self.table.shape[1])):  # type: ignore[arg-type]
            return values
        out = np.full((self.table.shape[1], values.shape[1]), absent)
        out[self.classes] = values
        return out


def tempered(scores: Array, log_priors: Array, temperature: Array, smoothing: Array) -> Array:
    """Return the posteriors of (..., G, n) log-likelihoods, with a share left at their priors."""
    xp = namespace(scores)
    evidence = (scores - xp.max(scores, axis=-2, keepdims=True)) / temperature
    posteriors = normalised(evidence + log_priors, axis=-2)
    if may_have(smoothing):
        posteriors *= 1 - smoothing
        posteriors += smoothing * xp.exp(log_priors)
        posteriors /= xp.sum(posteriors, axis=-2, keepdims=True)
    return posteriors
