"""From a user's cells to the rows that a model scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from gmmclf.scoring.arrays import Array, namespace
from gmmclf.scoring.checks import require, require_numbers
from gmmclf.scoring.columns import MISSING, ColumnRule, Kind
from gmmclf.scoring.derived import Cycle, Derived, Flag, Gap, Pair
from gmmclf.scoring.rows import Rows


@dataclass(frozen=True, eq=False)
class Inputs:
    """The user's columns and the derived ones. `Rows.levels` holds the level columns first."""

    columns: tuple[ColumnRule, ...]
    derived: tuple[Derived, ...] = ()
    # Unless training had entirely empty rows, such a row's blanks are no evidence.
    empty_rows_seen: bool = True

    @cached_property
    def numeric(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind in ("number", "date")]

    @cached_property
    def categorical(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind == "level"]

    @cached_property
    def level_sources(self) -> list[int]:
        """The user's column behind each column of `Rows.levels`."""
        return self.categorical + [derived.column for derived in self.derived]

    @cached_property
    def flags(self) -> dict[int, Flag]:
        """By their column in `Rows.levels`."""
        columns = enumerate(self.derived, len(self.categorical))
        return {i: derived for i, derived in columns if isinstance(derived, Flag)}

    @cached_property
    def gaps(self) -> dict[int, int]:
        """The origin of each date that counts from another, both by their place among numbers."""
        place = self.numeric.index
        return {place(it.column): place(it.origin) for it in self.derived if isinstance(it, Gap)}

    def pair(self, column: int, other: int) -> Pair:
        """Return the pair of two of the user's level columns."""
        first, second = map(self.categorical.index, (column, other))
        starts = int(self.level_starts[first]), int(self.level_starts[second])
        counts = len(self.columns[column].levels), len(self.columns[other].levels)
        return Pair(column, other, starts, counts)

    def flag_position(self, j: int) -> int:
        """Find the column of `Rows.levels` that has the flag of the user's column j, or -1."""
        return next((i for i, flag in self.flags.items() if flag.column == j), -1)

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each column of `Rows.levels` starts in the numbering of levels, then the end."""
        sizes = [len(self.columns[j].levels) for j in self.categorical] + [
            derived.size for derived in self.derived
        ]
        return np.cumsum([0, *sizes])

    @cached_property
    def level_columns(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.level_starts) - 1), np.diff(self.level_starts))

    def read(self, cells: Sequence[Any], count: int) -> Rows:
        """Read `count` rows, from the cells of the number columns and then of the level columns."""
        used, d = zip(self.numeric + self.categorical, cells, strict=True), len(self.numeric)
        values = np.array([self.columns[j].read(own) for j, own in used], float)
        values = values.reshape(len(cells), count).T
        levels = values[:, d:].astype(np.intp)
        levels += (levels >= 0) * self.level_starts[: len(self.categorical)]
        return Rows.of(values[:, :d], levels)

    def source(self, rows: Rows, j: int) -> Array:
        """Return a used column's numbers, or its level codes."""
        if self.columns[j].kind == "level":
            return rows.levels[:, self.categorical.index(j)]
        return rows.numbers[:, self.numeric.index(j)]

    def is_empty(self, rows: Rows) -> Array:
        """Tell for each row whether every used cell is blank."""
        xp, levels = namespace(rows.numbers), rows.levels[:, : len(self.categorical)]
        return ~xp.any(xp.concat([~xp.isnan(rows.numbers), levels != MISSING], axis=1), axis=1)

    def with_derived(self, rows: Rows) -> Rows:
        """Add the derived columns to rows. A special code moves from the number to its flag."""
        if not self.derived:
            return rows
        xp, numbers = namespace(rows.numbers), rows.numbers
        derived = [
            it.levels(*(self.source(rows, j) for j in it.sources))[:, None] for it in self.derived
        ]
        levels = xp.concat(derived, axis=1)
        is_unknown = (
            levels < 0 if self.empty_rows_seen else (levels < 0) | self.is_empty(rows)[:, None]
        )
        starts = xp.asarray(self.level_starts[len(self.categorical) : -1])
        for low, high in self._code_spans:
            is_code = (xp.asarray(low) <= numbers) & (numbers <= xp.asarray(high))
            numbers = xp.where(is_code, xp.nan, numbers)
        levels = xp.concat([rows.levels, xp.where(is_unknown, -1, levels + starts)], axis=1)
        return rows.with_cells(self._with_gaps(numbers), levels)

    def _with_gaps(self, numbers: Array) -> Array:
        """Replace each date that counts from another by the time between the two."""
        if not self.gaps:
            return numbers
        xp, places = namespace(numbers), np.arange(len(self.numeric))
        origins = np.array([self.gaps.get(i, i) for i in places.tolist()])
        since = numbers - xp.take(numbers, xp.asarray(origins), axis=1)
        return xp.where(xp.asarray(origins != places), since, numbers)

    @cached_property
    def _code_spans(self) -> np.ndarray:
        """(most, 2, d) the ends of each number column's, padded with NaN."""
        coded = [flag for flag in self.flags.values() if flag.codes]
        most = max((len(flag.spans) for flag in coded), default=0)
        ends = np.full((most, 2, len(self.numeric)), np.nan)
        for flag in coded:
            own = [(low, high) for low, high, _ in flag.spans]
            ends[: len(own), :, self.numeric.index(flag.column)] = own
        return ends

    def without_columns(self, rows: Rows, hidden: np.ndarray) -> Rows:
        """Return the rows with nothing known of some cells, not even whether they are blank.

        `hidden` is a mask over all the schema's columns: (columns,), or (n, columns).
        """
        others = self.categorical + [derived.sources[-1] for derived in self.derived]
        return replace(
            rows,
            numbers=np.where(hidden[..., self.numeric], np.nan, rows.numbers),
            levels=np.where(hidden[..., self.level_sources] | hidden[..., others], -1, rows.levels),
        )

    def check(self) -> None:
        require(all(column.kind in get_args(Kind) for column in self.columns), "a column's kind")
        for derived in self.derived:
            if isinstance(derived, Pair):
                require(set(derived.sources) <= set(self.categorical), "a pair of columns")
                require(vars(derived) == vars(self.pair(*derived.sources)), "a pair of columns")
                continue
            # Only a flag of blanks can be derived from one column of levels.
            of_blanks = isinstance(derived, Flag) and derived.blanks is True and not derived.codes
            sources = self.numeric + self.categorical * of_blanks
            require(derived.column in sources and derived.size > 0, "a derived column")
            require(not isinstance(derived, Gap) or derived.origin in sources, "a date's origin")
            if isinstance(derived, Flag) and derived.ranges:
                require_numbers("a code's range", derived.ranges, (len(derived.codes), 2))
            if isinstance(derived, Cycle) and derived.changes is not None:
                require_numbers("a clock", derived.offsets, (len(derived.changes) + 1,))
