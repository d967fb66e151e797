"""The steps between a table's rows and a mixture: bounding cells, and standardising columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from gmmclf.scoring.arrays import Array, hypotenuse, may_have, namespace, take_columns
from gmmclf.scoring.checks import POSITIVE, require, require_numbers
from gmmclf.scoring.rows import ENDLESS, Rows


class Encoder(Protocol):
    """Takes rows to rows. Members that share an encoder share its work."""

    def __call__(self, rows: Rows) -> Rows: ...

    def __hash__(self) -> int: ...

    def check(self, d: int) -> int:
        """Check it against rows of d numbers, and return how many numbers it gives."""


@dataclass(frozen=True)
class Unchanged:
    """Leaves rows as they are."""

    def __call__(self, rows: Rows) -> Rows:
        return rows

    def check(self, d: int) -> int:
        return d


unchanged = Unchanged()


@dataclass(frozen=True, eq=False)
class Narrowed:
    """Leaves out all but some of another encoder's number columns."""

    columns: np.ndarray  # positions among the numbers
    inner: Encoder

    def __call__(self, rows: Rows) -> Rows:
        return self.own(rows.with_cells(take_columns(rows.numbers, self.columns), rows.levels))

    @cached_property
    def own(self) -> Encoder:
        """The inner encoder for these columns alone."""
        return self.inner.of_columns(self.columns) if isinstance(self.inner, Warp) else self.inner

    def check(self, d: int) -> int:
        what, count = "a member's columns", len(self.columns)
        require(self.columns.dtype == np.intp, what)
        require_numbers(what, self.columns, (count,), 0, self.inner.check(d) - 1)
        return count


@dataclass(frozen=True, eq=False)
class Bounds:
    """Holds each number within its column's edges, so a value past one gets that edge's answer.

    A Gaussian's log-density is quadratic, so one far cell would outweigh every other column.
    """

    edges: np.ndarray  # (2, d) lower and upper
    limits: np.ndarray  # (2, d) a cell beyond these is a stray
    flags: np.ndarray  # (d,) the column of `Rows.levels` that says whether it is blank, or -1
    # A stray with one of these values is taken as unknown. With None every stray is, as in a fit.
    codes: np.ndarray | None = None
    usual: np.ndarray | None = None  # (2, d) users are warned beyond these, or else the limits

    @staticmethod
    def none(d: int) -> "Bounds":
        endless = np.repeat([[-np.inf], [np.inf]], d, axis=1)
        return Bounds(endless, endless, np.full(d, -1))

    @property
    def for_training(self) -> "Bounds":
        """Bounds that set every stray aside, since even at the edge it would bend a fit."""
        return replace(self, codes=None)

    def strays(self, rows: Rows) -> Array:
        """Return an (n, d) mask of the cells beyond the limits."""
        limits = namespace(rows.numbers).asarray(self.limits)
        return (rows.numbers < limits[0, :]) | (rows.numbers > limits[1, :])

    def __call__(self, rows: Rows) -> Rows:
        xp, levels = namespace(rows.numbers), rows.levels
        numbers = xp.clip(rows.numbers, xp.asarray(self.edges[0]), xp.asarray(self.edges[1]))
        if self.codes is not None and not len(self.codes):
            return rows.with_cells(numbers, levels)
        unknown = self.strays(rows)
        if self.codes is not None and may_have(unknown):
            unknown &= xp.any(rows.numbers == xp.asarray(self.codes[:, None, None]), axis=0)
        if may_have(unknown):
            owners = np.equal.outer(self.flags, np.arange(levels.shape[1])).astype(float)
            levels = xp.where(xp.astype(unknown, xp.float64) @ xp.asarray(owners) > 0, -1, levels)
            numbers = xp.where(unknown, xp.nan, numbers)
        return rows.with_cells(numbers, levels)

    def check(self, d: int, level_columns: int) -> None:
        usual = self.limits if self.usual is None else self.usual
        for low, high in (self.edges, self.limits, usual):
            require(low.shape == (d,) and (low <= high).all(), "the bounds")
        require_numbers("the bounds' flags", self.flags, (d,), -1, level_columns - 1)
        if self.codes is not None:
            require_numbers("the special codes", self.codes, (len(self.codes),))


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

    def of_columns(self, columns: np.ndarray) -> "Warp":
        return Warp(*(part[columns] for part in vars(self).values()))

    def _reduced(self, numbers: Array) -> Array:
        xp = namespace(numbers)
        values = numbers - xp.asarray(self.origins)
        values /= xp.asarray(self.units)
        return xp.clip(values, -ENDLESS, ENDLESS)

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray:
        """Return what to add to each warped row's log-density to get one in the user's units."""
        with np.errstate(over="ignore"):
            reduced = self.of_columns(self.bent)._reduced(numbers[:, self.bent])
        bends = np.log(hypotenuse(np, np.abs(reduced)))
        stretches = ~np.isnan(numbers) @ (np.log(self.units) + np.log(self.scales))
        return -(np.nansum(bends, axis=1) + stretches)

    def invert(self, values: np.ndarray, variances: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the mean, in the user's units, of a normal variable on the warped scale."""
        values = values * self.scales + self.means
        growth = np.exp(np.minimum(variances * self.scales**2 / 2, 100))[..., self.bent]
        values[..., self.bent] = np.sinh(np.clip(values[..., self.bent], -100, 100)) * growth
        values *= self.units
        values += self.origins
        return values

    def check(self, d: int) -> int:
        require(self.bent.shape == (d,) and self.bent.dtype == bool, "a warp")
        require_numbers("a warp", [self.origins, self.means], (2, d))
        require_numbers("a warp's scales", [self.units, self.scales], (2, d), low=POSITIVE)
        return d


def bent_count(encoder: Encoder) -> int:
    """Count the columns that an encoder bends."""
    encoder = encoder.own if isinstance(encoder, Narrowed) else encoder
    return int(encoder.bent.sum()) if isinstance(encoder, Warp) else 0
