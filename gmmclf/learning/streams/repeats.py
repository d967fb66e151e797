"""Recognising rows that a stream has already had, in fixed memory."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gmmclf.scoring.rows import Rows

_SLOTS = 2**18


@dataclass(frozen=True, eq=False)
class Repeats:
    """A hash table in which a new row takes the slot of an old one.

    So it misses some repeats among 100,000 distinct rows, by when they do little harm.
    """

    marks: np.ndarray = field(default_factory=lambda: np.zeros(_SLOTS, np.uint32))

    def after(self, rows: Rows) -> tuple["Repeats", np.ndarray]:
        """The table with these rows too, and for each whether its features have come before."""
        cells = np.hstack([np.nan_to_num(rows.numbers, nan=np.inf) + 0.0, rows.levels])
        multipliers = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype=np.uint64)
        hashes = pd.util.hash_array(cells.ravel()).reshape(cells.shape) @ (2 * multipliers + 1)
        slots, own = hashes % _SLOTS, (hashes >> 32).astype(np.uint32) | 1
        marks = self.marks.copy()
        marks[slots] = own
        return Repeats(marks), (self.marks[slots] == own) | pd.Index(hashes).duplicated()
