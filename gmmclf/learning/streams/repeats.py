"""Recognising rows that a stream has already had, in fixed memory."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.copies import cell_hashes
from gmmclf.encoding.tables import Block
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.rows import Rows

_SLOTS = 2**18


@dataclass(frozen=True, eq=False)
class Repeats:
    """A hash table in which a new row takes the slot of an old one.

    So it misses some repeats among 100,000 distinct rows, by when they do little harm.
    """

    marks: np.ndarray = field(default_factory=lambda: np.zeros(_SLOTS, np.uint32))
    separate: bool = False  # whether equal rows are separate cases
    count: int = 0  # of repeated rows
    judged_at: int = 0  # the count when `separate` was last judged

    def restarted(self, rows: Rows) -> "Repeats":
        """Know only these rows, since a new schema encodes the earlier ones differently."""
        return replace(self, marks=_marked(np.zeros_like(self.marks), rows)[0])

    def after(self, rows: Rows, sample: Block, model: Ensemble) -> tuple["Repeats", np.ndarray]:
        """Add rows, and tell which are new cases, by the search's own rule on a `sample`."""
        marks, repeated = _marked(self.marks, rows)
        repeats = replace(self, marks=marks, count=self.count + int(repeated.sum()))
        if repeats.count > 2 * self.judged_at:
            kept = sample.rows(model.schema, model.classes)
            cases = find_cases(np.hstack([kept.numbers, kept.levels]), kept.labels, kept.weights)
            repeats = replace(repeats, separate=cases.separate, judged_at=repeats.count)
        return repeats, ~repeated | repeats.separate


def _marked(marks: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the marks with these rows' too, and for each row whether its features came before."""
    cells = np.hstack([np.nan_to_num(rows.numbers, nan=np.inf) + 0.0, rows.levels])
    hashes = cell_hashes(cells).sum(axis=1)
    slots, own = hashes % _SLOTS, (hashes >> 32).astype(np.uint32) | 1
    after = marks.copy()
    after[slots] = own
    return after, (marks[slots] == own) | pd.Index(hashes).duplicated()
