"""Level columns that are derived from a user's column, for what its value as a number hides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gmmclf.encoding.columns import MISSING, UNSEEN

Period = Literal["hour", "weekday", "month"]
# Each cycle's count of levels, and its length in seconds.
PERIODS: dict[Period, tuple[int, float]] = {
    "hour": (24, 86_400),
    "weekday": (7, 7 * 86_400),
    "month": (12, 365.25 * 86_400),
}
_UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Derived(ABC):
    column: int  # the position of its source among the user's columns

    @property
    @abstractmethod
    def size(self) -> int:
        """The count of levels."""

    @abstractmethod
    def levels(self, values: np.ndarray) -> np.ndarray:
        """From the source's numbers or level codes. -1 where nothing is known."""


@dataclass(frozen=True, eq=False)
class Flag(Derived):
    """Whether a cell is ordinary, blank, or one of some special codes, such as -999."""

    codes: tuple[float, ...] = ()
    blanks: bool = True  # whether training had any; if not, a blank is no evidence
    unseen_is_blank: bool = False  # as models of format 1 have it

    @property
    def size(self) -> int:
        return 1 + self.blanks + len(self.codes)

    def levels(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "i":
            unseen = 1 if self.unseen_is_blank else _UNKNOWN
            return np.where(values == UNSEEN, unseen, values == MISSING)
        levels = np.where(np.isnan(values), 1 if self.blanks else _UNKNOWN, 0)
        for level, code in enumerate(self.codes, 1 + self.blanks):
            levels[values == code] = level
        return levels


@dataclass(frozen=True, eq=False)
class Cycle(Derived):
    """A date's hour, weekday or month, in UTC."""

    period: Period

    @property
    def size(self) -> int:
        return PERIODS[self.period][0]

    def levels(self, values: np.ndarray) -> np.ndarray:
        seconds = np.floor(np.nan_to_num(values).clip(-1e15, 1e15)).astype(np.int64)
        if self.period == "month":
            steps = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
        else:
            steps = seconds // int(PERIODS[self.period][1] / self.size)
        return np.where(np.isnan(values), _UNKNOWN, steps % self.size)


@dataclass(frozen=True, eq=False)
class WholeCodes(Derived):
    """Whole numbers that name things, such as branches, as a level each."""

    values: np.ndarray  # ascending

    @property
    def size(self) -> int:
        return len(self.values)

    def levels(self, values: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.values, values).clip(max=self.size - 1)
        return np.where(self.values[at] == values, at, _UNKNOWN)
