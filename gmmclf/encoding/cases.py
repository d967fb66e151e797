"""The one rule for when equal rows, and heavy rows, are separate cases.

Rows with equal features form a *cell*, and `copies` weighs the evidence on whether they are copies.

Weights say how much a row matters, and not how many cases it is. The exception is a table of
counts, which has one row for each cell and class.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmmclf.encoding.copies import FEW_CELLS, crowds, judge_cells
from gmmclf.encoding.sorting import sorted_runs


@dataclass(frozen=True, eq=False)
class Cases:
    """For each of n rows. Numbers follow the rows' content, so their order does not matter."""

    separate: bool  # whether equal rows are separate cases throughout; those of a crowd always are
    cells: np.ndarray  # rows with equal features have the same number
    units: np.ndarray  # rows with the same number must share a fold
    counts: np.ndarray  # how many independent cases the row is worth


def find_cases(
    features: np.ndarray | pd.DataFrame,
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Cases:
    """Find which rows are equal, which must share a fold, and how many cases each is worth.

    `labels` are class numbers, or -1 for none. `groups` marks each subject's rows.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    keys = _keys(features)
    order, starts = sorted_runs(keys, labels, weights)
    ranks = np.argsort(order)
    cells = (np.cumsum(starts) - 1)[ranks]

    known = labels >= 0
    pairs = cells[known] * (labels.max() + 1) + labels[known]
    aggregated = len(np.unique(pairs)) == len(pairs) and weights[known].mean() > 1
    counts = weights if aggregated else np.ones(len(labels))
    tallies = coo_array((counts[known], (cells[known], labels[known]))).tocsr()
    used = np.flatnonzero(np.diff(tallies.indptr))
    # Chance would not give so many counts a common factor, so the whole table has been repeated.
    is_telling = len(used) > FEW_CELLS and not aggregated
    copies = np.gcd.reduce(tallies.data.astype(int)) if is_telling else 1
    counts, tallies.data = counts / copies, tallies.data / copies
    evidence = keys[order[starts]][used], tallies[used]
    separate, cases = judge_cells(*evidence, aggregated)
    if separate:
        further = tallies.sum() / cases  # copies that the common factor did not show
        counts, copies = counts / further, round(copies * further)
        units = _in_bundles(starts, labels[order], copies)[ranks]
    elif not aggregated and (crowded := np.isin(cells, used[crowds(*evidence)])).any():
        # A crowd's rows are worth as much as the others, which are judged without it.
        rest = find_cases(keys[~crowded], labels[~crowded], weights[~crowded])
        counts = np.full(len(cells), rest.counts.mean())
        units = _in_bundles(starts, labels[order], max(round(1 / counts[0]), 1))[ranks]
        counts[~crowded], units[~crowded] = rest.counts, len(cells) + rest.units
        units = np.unique(units, return_inverse=True)[1]
    else:
        counts, units = weights / np.bincount(cells, weights)[cells] * (cases / len(used)), cells
    if groups is not None:
        subjects = pd.factorize(groups[order])[0][ranks]
        units = subjects if separate else _joined(units, subjects)
    return Cases(separate, cells, units, counts)


def _in_bundles(starts: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """Number sorted rows in bundles of that size, each within one cell and class."""
    runs = np.cumsum(starts | (np.diff(labels, prepend=labels[0]) != 0))
    places = np.arange(len(runs)) - np.searchsorted(runs, runs)
    return np.cumsum(places % size == 0) - 1


def _keys(features: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Return (n, columns) floats that are equal, and sort, as the cells do."""
    if isinstance(features, pd.DataFrame):
        codes = [
            it.to_numpy(float, na_value=-np.inf)
            if it.dtype.kind in "fiu"
            else pd.factorize(it, sort=True)[0]
            for _, it in features.items()
        ]
        features = np.array(codes, float).T
    # The sum turns -0.0 into 0.0, and the zeros give a table without columns its one cell.
    return np.column_stack([np.nan_to_num(features, nan=np.inf) + 0.0, np.zeros(len(features))])


def _joined(cells: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Number the units, joining subjects that have a row in common."""
    nodes = cells.max() + subjects.max() + 2
    links = coo_array((np.ones(len(cells)), (cells, cells.max() + 1 + subjects)), (nodes, nodes))
    joined = connected_components(links.tocsr(), directed=False)[1][cells]
    # A row that is common among subjects would chain most of them into one fold.
    chained = np.bincount(joined).max() > max(len(cells) / 5, np.bincount(subjects).max())
    return subjects if chained else joined
