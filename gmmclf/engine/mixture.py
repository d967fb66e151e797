"""A mixture's parameters, and the additive statistics that they are estimated from.

Matrices come in one of two forms everywhere: (S, d, d), or (S, d) for diagonals alone.
S is the number of components, or 1 if they share the matrix.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.cholesky import inverse_factors
from gmmclf.engine.rows import KERNEL_LAYOUT


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """(S, d), a writable view."""
    return matrices if matrices.ndim == 2 else np.einsum("kii->ki", matrices)


def outer(left: np.ndarray, right: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each component's outer product, in the form of `like`."""
    return left * right if like.ndim == 2 else left[:, :, None] * right[:, None, :]


def each(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """One value a component, shaped to multiply `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray
    level_shares: np.ndarray  # (K, L); each column's levels sum to 1
    table: np.ndarray  # (K, C) p(class | component); C is 0 for clustering

    @property
    def diagonal(self) -> bool:
        return self.covariances.ndim == 2

    @cached_property
    def whiteners(self) -> np.ndarray:
        """Inverse Cholesky factors, in the form of the covariances."""
        if self.diagonal:
            return np.maximum(self.covariances, 1e-200) ** -0.5
        return inverse_factors(np.require(self.covariances, np.float64, KERNEL_LAYOUT))

    @cached_property
    def precisions(self) -> np.ndarray:
        whiteners = self.whiteners
        return whiteners**2 if self.diagonal else whiteners.swapaxes(1, 2) @ whiteners


@dataclass(frozen=True, eq=False)
class Stats:
    """Responsibility-weighted sums, taken about `centres` so that no digits cancel."""

    class_mass: np.ndarray  # (K, C + 1); the last column is for unlabelled rows
    centres: np.ndarray  # (K, d)
    first: np.ndarray  # (K, d)
    second: np.ndarray  # (K, d, d) or (K, d)
    level_mass: np.ndarray  # (K, L)
    log_likelihood: float

    @cached_property
    def mass(self) -> np.ndarray:
        return self.class_mass.sum(axis=1)

    @cached_property
    def means(self) -> np.ndarray:
        return self.centres + self.first / np.maximum(self.mass, 1e-300)[:, None]

    @cached_property
    def scatter(self) -> np.ndarray:
        """Second moments about the means."""
        shift = self.first / np.sqrt(np.maximum(self.mass, 1e-300))[:, None]
        return self.second - outer(shift, shift, self.second)

    def about(self, centres: np.ndarray) -> "Stats":
        if centres is self.centres:
            return self
        shift = self.centres - centres
        first = self.first + self.mass[:, None] * shift
        cross = outer(shift, self.first + first, self.second) / 2
        second = self.second + cross + (cross if cross.ndim == 2 else cross.swapaxes(1, 2))
        return replace(self, centres=centres, first=first, second=second)

    def __add__(self, other: "Stats") -> "Stats":
        other = other.about(self.centres)
        return Stats(
            self.class_mass + other.class_mass,
            self.centres,
            self.first + other.first,
            self.second + other.second,
            self.level_mass + other.level_mass,
            self.log_likelihood + other.log_likelihood,
        )

    def __mul__(self, factor: float | np.ndarray) -> "Stats":
        """Scale the rows' weight, by one factor or by one for each component."""
        column = np.reshape(factor, (-1, 1))
        return Stats(
            self.class_mass * column,
            self.centres,
            self.first * column,
            self.second * each(column, self.second),
            self.level_mass * column,
            self.log_likelihood * float(column.mean()),
        )

    def __getitem__(self, components: np.ndarray) -> "Stats":
        sums = (self.class_mass, self.centres, self.first, self.second, self.level_mass)
        class_mass, centres, first, second, level_mass = (part[components] for part in sums)
        return Stats(class_mass, centres, first, second, level_mass, self.log_likelihood)
