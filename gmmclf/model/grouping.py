"""How alike the rows of a group are, and so how many independent rows a table is worth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gmmclf.encoding.tables import Block, Table
from gmmclf.model.stability import pools

# Groups beyond this many are counted together in batches, which are as independent as they are.
_MOST_BATCHES = 256
_LEAST_BIN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Grouping:
    """A table's groups. Without any, all its rows are counted as one batch."""

    names: pd.Index | None
    rows: float  # the number of equal weights that the table is worth
    size: float  # the rows in the group of an average row

    @staticmethod
    def of(table: Table) -> "Grouping":
        weights, squares = table.total(_weights, _added)
        if not squares:
            raise ValueError("There is no row with a weight above zero, so nothing to compare.")
        rows = weights.sum() ** 2 / squares
        if weights.index[0] == 0:  # the names of real groups are text
            return Grouping(None, rows, 1.0)
        return Grouping(weights.index, rows, max(weights @ weights / squares, 1.0))

    @property
    def batch_count(self) -> int:
        return 1 if self.names is None else min(len(self.names), _MOST_BATCHES)

    def batches(self, block: Block) -> np.ndarray:
        """Return each row's batch."""
        if self.names is None:
            return np.zeros(len(block), np.intp)
        return self.names.get_indexer(pd.Index(block.groups)) % _MOST_BATCHES

    def likeness(self, masses: np.ndarray) -> float:
        """Return the correlation within groups that (batches, bins) masses show, or else NaN.

        Groups mostly differ in one or two ways, such as their level, and a mean over the bins
        would hide that. So the design effect is Rao and Scott's of the second order.
        """
        masses = masses[masses.any(axis=1)] / masses.sum()
        masses = np.add.reduceat(masses, pools(masses.sum(axis=0), _LEAST_BIN_SHARE), axis=1)
        masses = masses[:, masses.any(axis=0)]
        if min(masses.shape) < 2 or self.size < 1 + 1e-9:
            return np.nan
        batches, bins = masses.sum(axis=1), masses.sum(axis=0)
        residuals = (masses - np.outer(batches, bins)) / np.sqrt(bins)
        effects = residuals.T @ residuals * self.rows / (1 - batches @ batches)
        effect = np.sum(effects**2) / max(np.trace(effects), 1e-300)
        return float(np.clip((effect - 1) / (self.size - 1), 0, 1))


def with_unmeasured(likeness: np.ndarray) -> np.ndarray:
    """Take a likeness that could not be measured as the others' mean, or else as complete."""
    known = likeness[~np.isnan(likeness)]
    return np.nan_to_num(likeness, nan=known.mean() if len(known) else 1.0)


def _weights(block: Block) -> tuple[pd.Series, float]:
    """Return each group's weight, and the sum of the rows' squared weights."""
    groups = np.zeros(len(block), int) if block.groups is None else block.groups
    return pd.Series(block.weights).groupby(groups).sum(), block.weights @ block.weights


def _added(
    first: tuple[pd.Series, float], second: tuple[pd.Series, float]
) -> tuple[pd.Series, float]:
    return first[0].add(second[0], fill_value=0), first[1] + second[1]
