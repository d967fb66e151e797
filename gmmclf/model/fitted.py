"""A fitted classifier as data, exactly as it is saved, and the probabilities that it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from gmmclf.encoding.schema import Schema
from gmmclf.engine.rows import Rows
from gmmclf.model.member import Member, normalised
from gmmclf.model.novelty import Novelty, surprise


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    classes: np.ndarray
    members: tuple[Member, ...]
    # The candidate that best describes rows. The best at telling classes apart need not.
    density: Member
    temperature: float  # of the members' average
    priors: np.ndarray | None  # (C,) if they are not to be the base rate
    novelty: Novelty
    purity: np.ndarray  # (K,)
    seen: float  # the weight of the rows fitted, which `partial_fit` continues from
    weight_unit: float  # what a user's sample weight is divided by
    search_results: dict[str, np.ndarray]
    histories: tuple[np.ndarray, ...]
    converged: bool

    @cached_property
    def base_rate(self) -> np.ndarray:
        """(C,) the members' answer for a row with no evidence."""
        return np.sum(
            [m.weight * np.exp(m.groups.log_priors) @ m.groups.table for m in self.members], axis=0
        )

    @cached_property
    def shift(self) -> np.ndarray:
        """(C,) Bayes' rule moves probabilities to other priors by this factor."""
        rate = self.base_rate
        target = rate if self.priors is None else self.priors
        return np.divide(target, rate, out=np.zeros_like(rate), where=rate > 0)

    @cached_property
    def _unshifted_table(self) -> np.ndarray:
        return np.vstack([m.groups.table[m.groups.of_component] for m in self.members])

    @cached_property
    def class_table(self) -> np.ndarray:
        """(K, C) for the members' components, stacked."""
        table = self._unshifted_table * np.maximum(self.shift, 1e-100)
        return table / table.sum(axis=1, keepdims=True)

    @cached_property
    def component_weights(self) -> np.ndarray:
        weights = np.concatenate([m.weight * m.mixture.weights for m in self.members])
        return weights * (self._unshifted_table @ self.shift)

    def probabilities(self, rows: Rows) -> np.ndarray:
        """(n, C)"""
        average = np.sum(self._weighted(Member.probabilities, rows), axis=0)
        return self._adjusted(average).T

    def responsibilities(self, rows: Rows) -> np.ndarray:
        """(n, K) rescaled so that their product with the class table is `probabilities`."""
        stacked = np.vstack(self._weighted(Member.responsibilities, rows))
        average = self._unshifted_table.T @ stacked
        factors = self._adjusted(average) / np.maximum(average, 1e-300)
        return (stacked * (self._unshifted_table @ factors)).T

    def log_density(self, rows: Rows) -> np.ndarray:
        """(n,) of the cells that are present, in the user's units."""
        warp = self.density.warp
        return logsumexp(self.density_scores(warp(rows)), axis=0) + warp.log_jacobian(rows.numbers)

    @cached_property
    def density_joint(self) -> np.ndarray:
        """(K, C) p(component, class) for the density, under the priors."""
        mixture = self.density.mixture
        joint = mixture.weights[:, None] * mixture.table
        if self.priors is not None:
            joint = joint * self.priors / np.maximum(joint.sum(axis=0), 1e-300)
        return joint / joint.sum()

    def density_scores(self, warped: Rows) -> np.ndarray:
        """(K, n) log p(row, component) for the density, under the priors."""
        shift = np.maximum(self.density_joint.sum(axis=1) / self.density.mixture.weights, 1e-300)
        return self.density.component_scores(warped) + np.log(shift)[:, None]

    def typicality(self, rows: Rows) -> np.ndarray:
        return self.novelty.p_values(*surprise(self.density, rows, self.schema.level_columns))

    def _weighted(self, ask: Callable[[Member, Rows], np.ndarray], rows: Rows) -> list[np.ndarray]:
        # A model has at most two warps, one bent and one not, so each is applied once.
        warps = {member.warp.bent.any(): member.warp for member in self.members}
        warped = {key: warp(rows) for key, warp in warps.items()}
        return [m.weight * ask(m, warped[m.warp.bent.any()]) for m in self.members]

    def _adjusted(self, average: np.ndarray) -> np.ndarray:
        """Temper the evidence in a (C, n) average, and combine it with the priors."""
        seen = self.shift > 0
        rate = self.base_rate[seen, None]
        evidence = np.log(np.maximum(average[seen], 1e-300) / rate) / self.temperature
        adjusted = np.zeros_like(average)
        adjusted[seen] = normalised(evidence + np.log(rate * self.shift[seen, None]))
        return adjusted
