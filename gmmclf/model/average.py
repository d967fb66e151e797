"""Averaging members, and calibrating the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.engine.mixture import normalised
from gmmclf.engine.rows import Rows
from gmmclf.model.member import Member


@dataclass(frozen=True, eq=False)
class Average:
    """A calibrated average of members."""

    members: tuple[Member, ...]
    temperature: float | np.ndarray = 1.0  # one, or (C,) for each class's evidence
    priors: np.ndarray | None = None  # (C,) if they are not to be the base rate
    # (C,) added to the classes' log-odds, in proportion to the share of known cells in a row
    levels: np.ndarray | None = None

    @cached_property
    def base_rate(self) -> np.ndarray:
        """(C,) the members' answer for a row with no evidence."""
        return np.sum([m.weight * m.groups.base_rate for m in self.members], axis=0)

    @cached_property
    def shift(self) -> np.ndarray:
        """(C,) Bayes' rule moves probabilities to other priors by this factor."""
        rate = self.base_rate
        target = rate if self.priors is None else self.priors
        return np.divide(target, rate, out=np.zeros_like(rate), where=rate > 0)

    @cached_property
    def by_class(self) -> bool:
        """Whether each component has one class. Only then can calibration keep the class table."""
        return all(member.recipe.learner != "shared" for member in self.members)

    @cached_property
    def _unshifted_table(self) -> np.ndarray:
        return np.vstack([m.groups.table[m.groups.of_component] for m in self.members])

    @cached_property
    def class_table(self) -> np.ndarray:
        """(K, C) for the members' components, stacked."""
        table = self._unshifted_table * np.maximum(self.shift, 1e-100)
        return table / table.sum(axis=1, keepdims=True)

    def component_weights(self, shares: np.ndarray) -> np.ndarray:
        """(K,) from each component's share of its group."""
        priors = [
            m.weight * np.exp(m.groups.log_priors)[m.groups.of_component] for m in self.members
        ]
        return np.concatenate(priors) * shares * (self._unshifted_table @ self.shift)

    def probabilities(self, rows: Rows) -> np.ndarray:
        """(n, C)"""
        return self.calibrated(self.uncalibrated(rows), known_shares(rows)).T

    def uncalibrated(self, rows: Rows) -> np.ndarray:
        """(C, n) the members' weighted mean."""
        return sum(self._weighted(Member.probabilities, rows), np.zeros(1))

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """(n, K) rescaled so that their product with the class table is `probabilities`."""
        stacked = np.vstack(list(self._weighted(Member.responsibilities, rows)))
        average = self._unshifted_table.T @ stacked
        factors = self.calibrated(average, known_shares(rows)) / np.maximum(average, 1e-300)
        return (stacked * (self._unshifted_table @ factors)).T

    def _weighted(
        self, ask: Callable[[Member, Rows], np.ndarray], rows: Rows
    ) -> Iterator[np.ndarray]:
        encoded = {encoder: encoder(rows) for encoder in {m.encoder for m in self.members}}
        return (m.weight * ask(m, encoded[m.encoder]) for m in self.members)

    def calibrated(self, average: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Temper the evidence in a (C, n) average, and combine it with the priors."""
        seen = self.shift > 0
        rate = self.base_rate[seen, None]
        temperatures = np.broadcast_to(self.temperature, seen.shape)[seen, None]
        evidence = np.log(np.maximum(average[seen], 1e-300) / rate) / temperatures
        if self.levels is not None:
            evidence += self.levels[seen, None] * known
        adjusted = np.zeros_like(average)
        adjusted[seen] = normalised(evidence + np.log(rate * self.shift[seen, None]))
        return adjusted


def known_shares(rows: Rows) -> np.ndarray:
    """(n,) the share of each row's cells that are known."""
    known = (~np.isnan(rows.numbers)).sum(axis=1) + (rows.levels >= 0).sum(axis=1)
    return known / max(rows.numbers.shape[1] + rows.levels.shape[1], 1)
