"""Level columns that are derived from the user's columns, for what those hide as they stand."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.columns import MISSING, UNSEEN

Period = Literal["hour", "weekday", "month"]
# Each cycle's count of levels, and its length in seconds.
PERIODS: dict[Period, tuple[int, float]] = {
    "hour": (24, 86_400),
    "weekday": (7, 7 * 86_400),
    "month": (12, 365.25 * 86_400),
}
_CALENDAR_DAYS = 146_097  # 400 years


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    column: int  # the position of its source among the user's columns

    @property
    def sources(self) -> tuple[int, ...]:
        """The user's columns whose cells `levels` takes."""
        return (self.column,)

    @property
    @abstractmethod
    def size(self) -> int:
        """The count of levels."""

    @abstractmethod
    def levels(self, values: Array, *others: Array) -> Array:
        """Return the levels of the source's numbers or level codes, or -1 where none is known."""


@dataclass(frozen=True, eq=False)
class Flag(Derived):
    """Whether a cell is ordinary, blank, or one of some special codes, such as -999."""

    codes: tuple[float, ...] = ()
    blanks: bool = True  # whether a blank is evidence
    unseen_is_blank: bool = False  # as models of format 1 have it
    codes_tell: bool = True  # whether a code is evidence, or only stands for an unknown value
    # The least and greatest number that stand for each code, if others do besides the code itself.
    ranges: tuple[tuple[float, float], ...] = ()

    @property
    def size(self) -> int:
        return 1 + self.blanks + len(self.codes) * self.codes_tell

    @cached_property
    def spans(self) -> list[tuple[float, float, int]]:
        """The ends of each run of numbers that stands for a code, and its place in `codes`.

        A code stands for itself in single precision too.
        """
        with np.errstate(over="ignore"):
            singles = list(enumerate(np.array(self.codes, np.float32)))
        forms = {float(single): at for at, single in singles if np.isfinite(single)}
        forms |= {float(str(it)): at for at, it in singles if float(it) == self.codes[at]}
        forms |= {code: at for at, code in enumerate(self.codes)}
        ranges = [(low, high, at) for at, (low, high) in enumerate(self.ranges)]
        return ranges + [
            (it, it, at)
            for it, at in forms.items()
            if not any(low < it < high for low, high, _ in ranges)
        ]

    def is_code(self, values: np.ndarray | float) -> np.ndarray:
        ends = np.reshape(self.spans, (-1, 3)).T
        values = np.expand_dims(values, -1)
        return ((ends[0] <= values) & (values <= ends[1])).any(axis=-1)

    def levels(self, values: Array, *others: Array) -> Array:
        xp = namespace(values)
        if values.dtype != xp.float64:
            unseen = 1 if self.unseen_is_blank else MISSING
            return xp.where(values == UNSEEN, unseen, xp.astype(values == MISSING, xp.int64))
        levels = xp.astype(xp.isnan(values), xp.int64) * (1 if self.blanks else MISSING)
        for low, high, at in self.spans if self.codes_tell else ():
            levels = xp.where((low <= values) & (values <= high), 1 + self.blanks + at, levels)
        return levels


@dataclass(frozen=True, eq=False)
class PastLimit(Derived):
    """Whether a cell is a measurement, or lies below or above a limit, as <0.5 and >20 do."""

    spans: tuple[tuple[float, float, int], ...]  # the least and greatest number with each level

    @property
    def size(self) -> int:
        return 1 + max(level for _, _, level in self.spans)

    def levels(self, values: Array, *others: Array) -> Array:
        xp = namespace(values)
        levels = xp.astype(xp.isnan(values), xp.int64) * MISSING
        for low, high, level in self.spans:
            levels = xp.where((low <= values) & (values <= high), level, levels)
        return levels


@dataclass(frozen=True, eq=False)
class Gap(Derived):
    """A date whose number becomes the time since another date. Its one level says nothing."""

    origin: int  # the other date's position among the user's columns

    @property
    def size(self) -> int:
        return 1

    def levels(self, values: Array, *others: Array) -> Array:
        xp = namespace(values)
        return xp.astype(xp.isnan(values), xp.int64) * MISSING


@dataclass(frozen=True, eq=False)
class Cycle(Derived):
    """A date's hour, weekday or month, on its column's clock."""

    period: Period
    changes: np.ndarray | None = None  # the last second before each change of the clock, ascending
    offsets: np.ndarray | None = None  # its seconds ahead of UTC before, between and after those

    @property
    def size(self) -> int:
        return PERIODS[self.period][0]

    def levels(self, values: Array, *others: Array) -> Array:
        xp = namespace(values)
        seconds = xp.clip(xp.where(xp.isnan(values), 0.0, values), -1e15, 1e15)
        seconds = xp.floor(seconds)
        if self.changes is not None:
            at = xp.searchsorted(xp.asarray(self.changes), seconds)
            seconds = seconds + xp.take(xp.asarray(self.offsets), at)
        seconds = xp.astype(seconds, xp.int64)
        if self.period == "month":
            steps = _month(seconds // 86_400)
        else:
            steps = seconds // int(PERIODS[self.period][1] / self.size)
        return xp.where(xp.isnan(values), MISSING, steps % self.size)


def _month(days: Array) -> Array:
    """Return the month of days since 1970, from 2 for March to 13 for February."""
    # Years are counted from 1 March of the year 0, so that a leap day comes last.
    in_century = (4 * (days + 719_468) + 3) % _CALENDAR_DAYS // 4
    since_march = (4 * in_century + 3) % 1461 // 4
    return (5 * since_march + 2) // 153 + 2


@dataclass(frozen=True, eq=False)
class WholeCodes(Derived):
    """Whole numbers that name things, such as branches, as a level each."""

    values: np.ndarray  # ascending

    @property
    def size(self) -> int:
        return len(self.values)

    def levels(self, values: Array, *others: Array) -> Array:
        xp = namespace(values)
        known = xp.asarray(self.values)
        at = xp.minimum(xp.searchsorted(known, values), self.size - 1)
        return xp.where(xp.take(known, at) == values, at, MISSING)


@dataclass(frozen=True, eq=False)
class Pair(Derived):
    """Every combination of two level columns, for an effect that neither has alone."""

    other: int  # the second column's position among the user's
    # Where each one's levels start in the numbering of all levels, and how many it has.
    starts: tuple[int, int]
    counts: tuple[int, int]

    @property
    def sources(self) -> tuple[int, ...]:
        return self.column, self.other

    @property
    def size(self) -> int:
        return self.counts[0] * self.counts[1]

    def levels(self, values: Array, *others: Array) -> Array:
        xp, [second] = namespace(values), others
        levels = (values - self.starts[0]) * self.counts[1] + (second - self.starts[1])
        return xp.where((values < 0) | (second < 0), MISSING, levels)
