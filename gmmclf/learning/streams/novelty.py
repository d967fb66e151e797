"""Counting a stream's cells that are unlike those searched, to tell when to search again.

A search fixes the used columns, their levels, their bounds and their flags. A cell is *novel* if it
is a new level, a number outside the range searched, or a second value in a constant column. So is
a change in a column's share of blanks, as when an empty column comes into use.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block
from gmmclf.scoring.columns import MISSING, UNSEEN, level_text
from gmmclf.scoring.rows import Rows

# A column calls for a search once this share of all rows is novel in it. The share doubles with
# each such search, so a column that never stops changing, such as a time stamp, calls for few.
_FIRST_SHARE = 0.01
# It stops sooner for levels, since a new one gives no evidence until its search.
_MOST_LEVEL_SHARE, _MOST_SHARE = 0.08, 0.5


@dataclass(frozen=True, eq=False)
class Novelty:
    """Arrays have an entry for each of the user's columns, except `ranges`."""

    schema: Schema
    ranges: np.ndarray  # (2, d)
    constants: dict[int, set[str]]  # the value, or none, of each column left out for having no more
    blank_shares: np.ndarray
    patience: np.ndarray  # the share of novel rows that calls for a search
    counts: np.ndarray  # (2, columns) novel values, and blanks beyond their usual share
    refused: np.ndarray  # the novel rows that a search has already failed to gain from

    @staticmethod
    def of(
        schema: Schema, searched: Block, rows: Rows, patience: np.ndarray | None = None
    ) -> "Novelty":
        """Record what was searched. `rows` are that block under the schema."""
        frame, width = pd.DataFrame(searched.cells), len(schema.columns)
        unused = (j for j, column in enumerate(schema.columns) if column.kind == "unused")
        values = {j: frame.iloc[:, j].dropna().unique() for j in unused}
        constants = {j: set(map(level_text, own)) for j, own in values.items() if len(own) < 2}
        return Novelty(
            schema,
            np.array([np.fmin.reduce(rows.numbers), np.fmax.reduce(rows.numbers)]),
            constants,
            _blanks(schema, rows) / len(rows),
            np.full(width, _FIRST_SHARE) if patience is None else patience,
            np.zeros((2, width)),
            np.zeros(width),
        )

    def after(self, batch: Block, rows: Rows) -> "Novelty":
        """Count a batch's novel cells. `rows` are the batch under the schema, before any bounds."""
        schema, novel = self.schema, np.zeros(len(self.patience))
        outside = (rows.numbers < self.ranges[0]) | (rows.numbers > self.ranges[1])
        novel[schema.numeric] = outside.sum(axis=0)
        novel[schema.categorical] = (_levels(schema, rows) == UNSEEN).sum(axis=0)
        for j, known in self.constants.items():
            counts = pd.DataFrame(batch.cells).iloc[:, j].value_counts()
            novel[j] = sum(n for value, n in counts.items() if level_text(value) not in known)
        blanks = _blanks(schema, rows) - self.blank_shares * len(rows)
        return replace(self, counts=self.counts + np.array([novel, blanks]))

    def due(self, total: float) -> np.ndarray:
        """Tell which columns call for a search, in a stream of that many rows."""
        is_level = np.array([column.kind == "level" for column in self.schema.columns])
        shares = np.minimum(self.patience, np.where(is_level, _MOST_LEVEL_SHARE, _MOST_SHARE))
        least = shares * total + 2 * np.sqrt(total)
        return self._novel > np.maximum(least, 2 * self.refused)

    def after_refusal(self) -> "Novelty":
        return replace(self, refused=self._novel)

    @property
    def _novel(self) -> np.ndarray:
        return np.abs(self.counts).sum(axis=0)


def _levels(schema: Schema, rows: Rows) -> np.ndarray:
    return rows.levels[:, : len(schema.categorical)]


def _blanks(schema: Schema, rows: Rows) -> np.ndarray:
    """Count the blanks in each used column. A special code counts as one."""
    counts = np.zeros(len(schema.columns))
    counts[schema.numeric] = np.isnan(rows.numbers).sum(axis=0)
    counts[schema.categorical] = (_levels(schema, rows) == MISSING).sum(axis=0)
    return counts
