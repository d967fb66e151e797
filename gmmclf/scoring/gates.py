"""How a row changes the members' weights: by the cells that it lacks, and by how familiar it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.checks import require, require_numbers
from gmmclf.scoring.encoders import Warp
from gmmclf.scoring.rows import Rows

# Smaller distances are rounding noise.
CLOSEST = 1e-7


@dataclass(frozen=True, eq=False)
class Trust:
    """What each unknown cell does to the answer. Its arrays run over the numbers, then the levels.

    A Gaussian integrates a cell out exactly. A member that was trained on the labels may lean on
    that cell, and be badly wrong without it.
    """

    log_weights: np.ndarray  # (M, d + q) added to the members'
    log_sharpness: np.ndarray  # (d + q,) of the evidence in the members' mean

    def check(self, members: int, cells: int) -> None:
        require_numbers("the trust in members", self.log_weights, (members, cells))
        require_numbers("the trust in members", self.log_sharpness, (cells,), high=0)


@dataclass(frozen=True, eq=False)
class Space:
    """Places rows as points, among which distance measures likeness."""

    warp: Warp
    levels: np.ndarray  # (2, l) the common levels that get an axis: their columns, and themselves
    scales: np.ndarray  # (d + l,) of the axes

    def points(self, rows: Rows) -> Array:
        """Return (n, d + l) coordinates. A missing number lies at its column's mean."""
        xp = namespace(rows.numbers)
        numbers, (columns, levels) = self.warp(rows).numbers, map(xp.asarray, self.levels)
        has_level = xp.astype(xp.take(rows.levels, columns, axis=1) == levels, xp.float64)
        points = xp.concat([xp.where(xp.isnan(numbers), 0.0, numbers), has_level], axis=1)
        return points * xp.asarray(self.scales)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A row's share of the sharp answer, which falls with its distance from the training rows."""

    space: Space
    prototypes: np.ndarray  # (P, d + l) each the centre of three or more training rows
    intercept: float
    slope: float  # on the log of the distance

    @cached_property
    def _squares(self) -> np.ndarray:
        return (self.prototypes**2).sum(axis=1)

    def log_odds(self, rows: Rows) -> Array:
        """Return the log-odds of each row's share, from the distance to its nearest prototype."""
        xp, points = namespace(rows.numbers), self.space.points(rows)
        squares = xp.asarray(self._squares) - 2 * (points @ xp.asarray(self.prototypes.T))
        least = xp.maximum(xp.min(squares, axis=1) + xp.vecdot(points, points), CLOSEST**2)
        return self.intercept - self.slope / 2 * xp.log(least)

    def check(self, d: int, level_columns: int) -> None:
        what, space = "the prototypes", self.space
        width = space.warp.check(d) + space.levels.shape[1]
        require(space.levels.dtype == np.intp and len(self.prototypes), what)
        require_numbers(what, space.levels[0], (width - d,), 0, level_columns - 1)
        require_numbers(what, space.scales, (width,))
        require_numbers(what, self.prototypes, (len(self.prototypes), width))
        require_numbers(what, [self.intercept, self.slope], (2,))
