"""Encoded rows, and the order in which a pass visits them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmmclf.scoring.arrays import Array, known_shares, may_have, namespace

UNLABELLED = -1
# Up to this many rows are quicker cell by cell and by the formulas, than by pandas and the kernels.
FEW_ROWS = 16
# Squares of larger values could overflow. A row out there is as far away as any other.
FARTHEST = 1e130
# What lies just beside zero. Its half and its square do not underflow, and SQL can hold it.
NEAREST = 1e-100
# It stands for infinity where a difference must not be NaN, and absorbs whatever is added to it.
ENDLESS = 1e300
# Rows are handled in blocks whose arrays have about this many entries.
BLOCK_CELLS = 262_144


def for_kernels(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return it as a plain, writable array in C order, since Numba compiles anew for each kind."""
    return np.require(array, dtype, ("C", "W", "E"))


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to fit lie row after row in memory. A frame's rows to score stay column after column."""

    numbers: np.ndarray  # (n, d) float64, NaN where missing
    levels: np.ndarray  # (n, q) intp, numbered across all columns, -1 where missing
    weights: np.ndarray  # (n,) float64
    labels: np.ndarray  # (n,) intp, a class index or UNLABELLED

    @staticmethod
    def of(
        numbers: np.ndarray,
        levels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> "Rows":
        n = len(numbers)
        return Rows(
            for_kernels(numbers),
            np.empty((n, 0), np.intp) if levels is None else for_kernels(levels, np.intp),
            np.ones(n) if weights is None else for_kernels(weights),
            np.full(n, UNLABELLED) if labels is None else for_kernels(labels, np.intp),
        )

    @staticmethod
    def joined(parts: Iterable["Rows"]) -> "Rows":
        arrays = ((part.numbers, part.levels, part.weights, part.labels) for part in parts)
        return Rows(*map(np.concatenate, zip(*arrays, strict=True)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: np.ndarray | slice) -> "Rows":
        others = self.weights, self.labels
        if isinstance(index, slice):
            return Rows(*(it[index] for it in (self.numbers, self.levels, *others)))
        # `take` copies short rows over twice as fast as indexing does.
        at = np.flatnonzero(index) if index.dtype == bool else index
        return Rows(*(it.take(at, axis=0) for it in (*self.row_major, *others)))

    @cached_property
    def row_major(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and the levels, laid out for a kernel that picks rows."""
        return for_kernels(self.numbers), for_kernels(self.levels, np.intp)

    def by_group(self, groups: np.ndarray) -> list["Rows"]:
        """Split the rows by their (n,) groups, leaving out any group that has none."""
        return [self[groups == group] for group in np.unique(groups)]

    def with_cells(self, numbers: Array, levels: Array) -> "Rows":
        return Rows(numbers, levels, self.weights, self.labels)

    @cached_property
    def known(self) -> Array | None:
        """(n, d) whether each number is known, or None if all are."""
        missing = namespace(self.numbers).isnan(self.numbers)
        return ~missing if may_have(missing) else None

    @cached_property
    def squarable(self) -> Array:
        """The numbers, held where their squares cannot overflow."""
        return namespace(self.numbers).clip(self.numbers, -FARTHEST, FARTHEST)

    @cached_property
    def unknown(self) -> Array:
        """(n, d + q) whether nothing is known of each number, and of each level."""
        xp = namespace(self.numbers)
        return xp.concat([xp.isnan(self.numbers), self.levels < 0], axis=1)

    @cached_property
    def has_unknown(self) -> bool:
        return self.known is not None or may_have(self.levels < 0)

    @cached_property
    def known_shares(self) -> Array:
        """(n,) the share of each row's cells that are known."""
        return known_shares(self.unknown)

    @cached_property
    def missing_counts(self) -> np.ndarray:
        """(n,) the count of missing numbers in each row."""
        missing = np.isnan(self.numbers)
        rows = np.flatnonzero(missing if missing.any() else []) // max(missing.shape[1], 1)
        return np.bincount(rows, minlength=len(self)).astype(np.int16)

    @cached_property
    def most_missing(self) -> int:
        return int(self.missing_counts.max(initial=0))

    @cached_property
    def monotone(self) -> tuple[np.ndarray, np.ndarray]:
        """The number columns, fullest first, and whether each row's blanks are then monotone.

        Such a row lacks its last cells and no others, as when a column is lost from all rows.
        """
        missing = np.isnan(self.numbers)
        columns = np.argsort(np.count_nonzero(missing, axis=0), kind="stable")
        is_monotone = missing[:, columns[-1]].copy()
        own = missing[is_monotone].take(columns, axis=1)
        is_monotone[np.flatnonzero(is_monotone)] = (own[:, :-1] <= own[:, 1:]).all(axis=1)
        return columns, is_monotone

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row with each pattern of unknown cells, and the (n,) number of each row's."""
        # One more bit gives a table without columns its one pattern.
        bits = np.packbits(np.pad(self.unknown, ((0, 0), (0, 1))), axis=1)
        keys = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}")[:, 0]
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    @cached_property
    def located(self) -> dict[bytes, tuple[np.ndarray, np.ndarray]]:
        """The cells' places among each set of knots, which mixtures with the same knots share."""
        return {}

    @cached_property
    def by_missing(self) -> np.ndarray:
        """A strip costs as much as its least complete row, so like rows go together."""
        return np.argsort(self.missing_counts, kind="stable")

    @cached_property
    def by_label(self) -> np.ndarray:
        """A strip has one label, so that it visits only that label's components."""
        return np.lexsort((self.missing_counts, self.labels.astype(np.int16)))


def labelled(rows: Rows) -> Rows:
    """Keep the rows that have a label."""
    has_label = rows.labels >= 0
    return rows if has_label.all() else rows[has_label]


def column_moments(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return weighted means and variances of the cells that are present."""
    missing = np.isnan(rows.numbers)
    mass, cells = np.maximum(rows.weights @ ~missing, 1e-300), np.where(missing, 0.0, rows.numbers)
    means = rows.weights @ cells / mass
    cells -= means
    cells[missing] = 0
    return means, rows.weights @ np.square(cells, out=cells) / mass
