"""The steps between a table's rows and a mixture: bounding cells, and standardising columns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gmmclf.scoring.arrays import Array, may_have, namespace
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
from gmmclf.scoring.rows import Rows

_LARGEST = 1e300


class Encoder(Protocol):
    """Takes rows to rows. Members that share an encoder share its work."""

    def __call__(self, rows: Rows) -> Rows: ...

    def __hash__(self) -> int: ...

    def check(self, d: int) -> None: ...


@dataclass(frozen=True)
class Unchanged:
    """Leaves rows as they are."""

    def __call__(self, rows: Rows) -> Rows:
        return rows

    def check(self, d: int) -> None:
        """Accept any count of columns."""


unchanged = Unchanged()


@dataclass(frozen=True, eq=False)
class Bounds:
    """Sets a far cell aside, as if nothing were known of it, and holds any other within edges.

    A Gaussian's log-density is quadratic, so one far cell would outweigh every other column.
    """

    edges: np.ndarray  # (2, d) lower and upper
    limits: np.ndarray  # (2, d) a cell beyond these is far
    flags: np.ndarray  # (d,) the column of `Rows.levels` that says whether it is blank, or -1

    @staticmethod
    def none(d: int) -> "Bounds":
        endless = np.repeat([[-np.inf], [np.inf]], d, axis=1)
        return Bounds(endless, endless, np.full(d, -1))

    def far(self, rows: Rows) -> Array:
        """Return an (n, d) mask of the far cells."""
        limits = namespace(rows.numbers).asarray(self.limits)
        return (rows.numbers < limits[0, :]) | (rows.numbers > limits[1, :])

    def __call__(self, rows: Rows) -> Rows:
        xp, levels, far = namespace(rows.numbers), rows.levels, self.far(rows)
        numbers = xp.clip(rows.numbers, xp.asarray(self.edges[0]), xp.asarray(self.edges[1]))
        if may_have(far):
            owners = np.equal.outer(self.flags, np.arange(levels.shape[1])).astype(float)
            levels = xp.where(xp.astype(far, xp.float64) @ xp.asarray(owners) > 0, -1, levels)
            numbers = xp.where(far, xp.nan, numbers)
        return rows.with_cells(numbers, levels)

    def check(self, d: int, level_columns: int) -> None:
        for low, high in (self.edges, self.limits):
            require(low.shape == (d,) and (low <= high).all(), "the bounds")
        require_numbers("the bounds' flags", self.flags, (d,), -1, level_columns - 1)


@dataclass(frozen=True, eq=False)
class Warp:
    """Standardises columns, after an optional bend toward a normal shape.

    The bend is asinh((x - origin) / unit): a line near the origin and a logarithm beyond it. With
    the origin at one end of a column it removes skew, and in the middle it pulls in both tails. It
    is smooth, strictly increasing and has a closed inverse, so densities and samples carry through.
    """

    bent: np.ndarray  # (d,) bool
    origins: np.ndarray
    units: np.ndarray
    means: np.ndarray  # of the values after bending
    scales: np.ndarray

    @staticmethod
    def none(d: int) -> "Warp":
        return Warp(np.zeros(d, bool), np.zeros(d), np.ones(d), np.zeros(d), np.ones(d))

    def __call__(self, rows: Rows) -> Rows:
        xp = namespace(rows.numbers)
        with np.errstate(over="ignore"):
            values = self._reduced(rows.numbers)
            if may_have(self.bent):
                values = xp.where(xp.asarray(self.bent), xp.asinh(values), values)
            values -= xp.asarray(self.means)
            values /= xp.asarray(self.scales)
        return rows.with_cells(values, rows.levels)

    def _reduced(self, numbers: Array) -> Array:
        xp = namespace(numbers)
        values = numbers - xp.asarray(self.origins)
        values /= xp.asarray(self.units)
        return xp.clip(values, -_LARGEST, _LARGEST)

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray:
        """Return what to add to each warped row's log-density to get one in the user's units."""
        with np.errstate(over="ignore"):
            slopes = np.log(np.hypot(1, self._reduced(numbers))) * self.bent
        return -np.nansum(slopes + np.log(self.units) + np.log(self.scales), axis=1)

    def invert(self, values: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the mean, in the user's units, of a normal variable on the warped scale."""
        values = values * self.scales + self.means
        growth = np.exp(np.minimum(variances * self.scales**2 / 2, 100))
        unbent = np.sinh(np.clip(values, -100, 100)) * growth
        return np.where(self.bent, unbent, values) * self.units + self.origins

    def check(self, d: int) -> None:
        require(self.bent.shape == (d,) and self.bent.dtype == bool, "a warp")
        require_numbers("a warp", [self.origins, self.means], (2, d))
        require_numbers("a warp's scales", [self.units, self.scales], (2, d), low=POSITIVE)
