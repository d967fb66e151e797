"""The rows that a learner is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from gmmclf.engine.maximize import shares_by_column
from gmmclf.learning.widening import added_variances
from gmmclf.scoring.rows import Rows, column_moments

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class SearchRows:
    """All the rows of a search under one encoder."""

    rows: Rows
    cases: np.ndarray  # (n,) how many independent cases each row is worth, whatever its weight
    class_count: int
    level_columns: np.ndarray  # (L,) the column of each level
    directions: tuple[int, ...]  # for each number column: 1 or -1 if answers must be monotone in it
    dates: tuple[int, ...] = ()  # their positions among all the number columns

    @cached_property
    def class_cases(self) -> np.ndarray:
        """(C,)"""
        return np.bincount(self.rows.labels + 1, self.cases, self.class_count + 1)[1:]

    @cached_property
    def level_shares(self) -> np.ndarray:
        """(L,)"""
        rows = self.rows
        present = rows.levels >= 0
        weights = np.broadcast_to(rows.weights[:, None], rows.levels.shape)[present]
        mass = np.bincount(rows.levels[present], weights, len(self.level_columns))
        # A level that only the rest of the table has is about as common as half a row here.
        return shares_by_column(np.where(mass > 0, mass, 0.5), self.level_columns)

    @cached_property
    def widening(self) -> np.ndarray:
        """(d,) what a nearly blank or nearly constant column adds to every component's variance."""
        return added_variances(self.rows, self.class_count)

    @cached_property
    def within_class_variances(self) -> np.ndarray:
        """(d,)"""
        rows = self.rows[self.rows.by_label]
        parts = np.flatnonzero(np.diff(rows.labels, prepend=-2, append=-2))
        classes = (rows[start:stop] for start, stop in pairwise(parts))
        variances = (own.weights.sum() * column_moments(own)[1] for own in classes)
        return sum(variances, np.zeros(1)) / rows.weights.sum()


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The search's rows without one fold, or all of them, and the work already done on them."""

    whole: SearchRows
    held_out: np.ndarray | None = None
    folds: tuple["TrainingSet", ...] = ()  # of all the rows: the same without each fold
    _done: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def final(self) -> bool:
        """A fit that is not final is one of many in a search, and may be cut short."""
        return self.held_out is None

    def rows(self) -> Rows:
        """Return the rows. A fold's are copied each time, so memory does not grow with folds."""
        if self.held_out is None:
            return self.whole.rows
        return self.whole.rows[np.delete(np.arange(len(self.whole.rows)), self.held_out)]

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Share work among candidates. The key must hold all that the result depends on."""
        if key not in self._done:
            self._done[key] = compute()
        return self._done[key]
