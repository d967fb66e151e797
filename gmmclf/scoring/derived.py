"""Level columns that are derived from a user's column, for what its value as a number hides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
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
_UNKNOWN = -1
_CALENDAR_DAYS = 146_097  # 400 years


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    column: int  # the position of its source among the user's columns

    @property
    @abstractmethod
    def size(self) -> int:
        """The count of levels."""

    @abstractmethod
    def levels(self, values: Array) -> Array:
        """Return the levels of the source's numbers or level codes, or -1 where none is known."""


@dataclass(frozen=True, eq=False)
class Flag(Derived):
    """Whether a cell is ordinary, blank, or one of some special codes, such as -999."""

    codes: tuple[float, ...] = ()
    blanks: bool = True  # whether a blank is evidence
    unseen_is_blank: bool = False  # as models of format 1 have it
    codes_tell: bool = True  # whether a code is evidence, or only stands for an unknown value

    @property
    def size(self) -> int:
        return 1 + self.blanks + len(self.codes) * self.codes_tell

    def levels(self, values: Array) -> Array:
        xp = namespace(values)
        if values.dtype != xp.float64:
            unseen = 1 if self.unseen_is_blank else _UNKNOWN
            return xp.where(values == UNSEEN, unseen, xp.astype(values == MISSING, xp.int64))
        levels = xp.astype(xp.isnan(values), xp.int64) * (1 if self.blanks else _UNKNOWN)
        for level, code in enumerate(self.codes * self.codes_tell, 1 + self.blanks):
            levels = xp.where(values == code, level, levels)
        return levels


@dataclass(frozen=True, eq=False)
class Cycle(Derived):
    """A date's hour, weekday or month, in UTC."""

    period: Period

    @property
    def size(self) -> int:
        return PERIODS[self.period][0]

    def levels(self, values: Array) -> Array:
        xp = namespace(values)
        seconds = xp.clip(xp.where(xp.isnan(values), 0.0, values), -1e15, 1e15)
        seconds = xp.astype(xp.floor(seconds), xp.int64)
        if self.period == "month":
            steps = xp.take(xp.asarray(_months()), seconds // 86_400 % _CALENDAR_DAYS)
        else:
            steps = seconds // int(PERIODS[self.period][1] / self.size)
        return xp.where(xp.isnan(values), _UNKNOWN, steps % self.size)


@cache
def _months() -> np.ndarray:
    """Return the month of each day from 1970 until the calendar repeats."""
    return np.arange(_CALENDAR_DAYS).astype("M8[D]").astype("M8[M]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class WholeCodes(Derived):
    """Whole numbers that name things, such as branches, as a level each."""

    values: np.ndarray  # ascending

    @property
    def size(self) -> int:
        return len(self.values)

    def levels(self, values: Array) -> Array:
        xp = namespace(values)
        known = xp.asarray(self.values)
        at = xp.minimum(xp.searchsorted(known, values), self.size - 1)
        return xp.where(xp.take(known, at) == values, at, _UNKNOWN)
