"""Averaging members, and calibrating the result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.model.member import Member
from gmmclf.scoring.head import Head
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Average(Head):
    """A head whose members the kernels score, and which can say what each component claims."""

    members: tuple[Member, ...]

    @cached_property
    def by_class(self) -> bool:
        """Whether each component has one class. Only then can calibration keep the class table."""
        return all(member.recipe.learner != "shared" for member in self.members)

    @property
    def class_shares(self) -> np.ndarray:
        """(C,) the answer for a row with no evidence, under the priors."""
        return self.base_rate * self.shift

    @cached_property
    def _unshifted_table(self) -> np.ndarray:
        return np.vstack([m.groups.table[m.groups.of_component] for m in self.members])

    @cached_property
    def class_table(self) -> np.ndarray:
        """(K, C) for the members' components, stacked."""
        table = self._unshifted_table * np.maximum(self.shift, 1e-100)
        return table / table.sum(axis=1, keepdims=True)

    def component_weights(self, shares: np.ndarray) -> np.ndarray:
        """Return the (K,) weights, from each component's share of its group."""
        priors = [
            m.weight * np.exp(m.groups.log_priors)[m.groups.of_component] for m in self.members
        ]
        return np.concatenate(priors) * shares * (self._unshifted_table @ self.shift)

    def encoded(self, rows: Rows) -> list[Rows]:
        """Return the rows as each member sees them."""
        encoded = {encoder: encoder(rows) for encoder in {m.encoder for m in self.members}}
        return [encoded[member.encoder] for member in self.members]

    def votes(self, rows: Rows) -> np.ndarray:
        """Return the members' (M, C, n) probabilities."""
        return np.array(list(self._votes(rows)))

    def _votes(self, rows: Rows) -> Iterator[np.ndarray]:
        return map(Member.probabilities, self.members, self.encoded(rows))

    def uncalibrated(self, rows: Rows) -> np.ndarray:
        return sum(map(np.multiply, self.shares(rows), self._votes(rows)), np.zeros(1))

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """Return (n, K) shares, scaled so that their product with the table is `probabilities`."""
        parts = map(Member.responsibilities, self.members, self.encoded(rows))
        stacked = np.vstack(list(map(np.multiply, self.shares(rows), parts)))
        average = self._unshifted_table.T @ stacked
        factors = self.calibrated(average, rows.unknown) / np.maximum(average, 1e-300)
        return (stacked * (self._unshifted_table @ factors)).T
