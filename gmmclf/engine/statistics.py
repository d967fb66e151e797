"""The statistics that a mixture is estimated from. They add, over threads, batches or machines."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmmclf.engine.matrices import each, outer, transposed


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
        second = self.second + cross + transposed(cross)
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
