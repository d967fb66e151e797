"""The one rule for when equal rows, and heavy rows, are separate cases.

Equal rows may be copies of one case, or different cases that a coarse table cannot tell apart.
Taking copies for cases lets a model score well by remembering them, so rows count as copies unless
there is evidence against it. Rows with equal features form a *cell*. The evidence is this:

- If rows are equal by chance, then rows that differ in just one column are common too.
- If equal rows are separate cases, their labels differ about as often as those of such neighbours.
- If cells fill the grid of the columns' values, their sizes limit how many rows can be copies.
  Labels that agree far more than those would explain show an effect of the cell's own.

Weights say how much a row matters, and not how many cases it is. The exception is a table of
counts, which has one row for each cell and class.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

# With so few cells none can be held out whole, and remembering them all gains little.
_FEW_CELLS = 32
_FEW_VALUES = 6
_NEAREST_CELLS = 8
# The excess agreement of equal rows' labels (an intraclass correlation) that real differences
# between neighbouring cells can explain; and more, if it inflates variances by little.
_SLIGHT_AGREEMENT = 0.1
_MODEST_AGREEMENT = 0.25
_MODEST_DESIGN_EFFECT = 1.5
# A grid is filled if its empty cells would get no more than this share of new rows.
_EMPTY_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Cases:
    """For each of n rows. Numbers follow the rows' content, so their order does not matter."""

    separate: bool  # whether equal rows are separate cases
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
    order = np.lexsort((weights, labels, *keys.T[::-1]))
    starts = np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    ranks = np.argsort(order)
    cells = (np.cumsum(starts) - 1)[ranks]

    known = labels >= 0
    pairs = cells[known] * (labels.max() + 1) + labels[known]
    aggregated = len(np.unique(pairs)) == len(pairs) and weights[known].mean() > 1
    counts = weights if aggregated else np.ones(len(labels))
    tallies = coo_array((counts[known], (cells[known], labels[known]))).tocsr()
    used = np.flatnonzero(np.diff(tallies.indptr))
    # Chance would not give so many counts a common factor, so the whole table has been repeated.
    is_telling = len(used) > _FEW_CELLS and not aggregated
    copies = np.gcd.reduce(tallies.data.astype(int)) if is_telling else 1
    counts, tallies.data = counts / copies, tallies.data / copies
    separate, cases = _judge(keys[order[starts]][used], tallies[used], aggregated)

    if separate:
        further = tallies.sum() / cases
        counts, copies = counts / further, round(copies * further)
    else:
        counts = weights / np.bincount(cells, weights)[cells] * (cases / len(used))
    units = _in_bundles(starts, labels[order], copies)[ranks] if separate else cells
    if groups is not None:
        subjects = pd.factorize(groups[order])[0][ranks]
        units = subjects if separate else _joined(cells, subjects)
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


def _judge(keys: np.ndarray, tallies: csr_array, aggregated: bool) -> tuple[bool, float]:
    """Tell whether rows are mostly separate cases, and how many cases they are worth together.

    `keys` has a row for each cell, and `tallies` its count of each class.
    """
    sizes, mixed = tallies.sum(axis=1), np.diff(tallies.indptr) > 1
    if sizes.max() < 2:
        return False, len(sizes)
    agreement = _excess_agreement(keys, tallies)
    if len(keys) <= _FEW_CELLS:
        choices = np.array([len(np.unique(key)) for key in keys.T], float)
        is_truth_table = choices.max() <= _FEW_VALUES and np.log(choices).sum() < np.log(
            len(keys) + 0.5
        )
        # Heavy rows whose cells show a single class may be single cases with survey weights.
        counted = mixed.mean() >= 0.5 or (is_truth_table and not mixed.any())
        if counted or (agreement is not None and not aggregated and mixed.any()):
            return True, sizes.sum()
    if agreement is None:
        return False, len(sizes)
    others = sizes @ sizes / sizes.sum() - 1  # in a row's cell
    if (
        agreement <= _SLIGHT_AGREEMENT
        or (agreement <= _MODEST_AGREEMENT and 1 + others * agreement <= _MODEST_DESIGN_EFFECT)
        or (aggregated and mixed.mean() >= 0.9)
    ):
        return True, sizes.sum()
    if places := _places_if_filled(keys, sizes):
        # Cases that fall on a grid by chance give sizes whose variance is their mean. Copies raise
        # it by their number. So do uneven columns, but a cell's rows of a class are a case or more.
        dispersion = others + 1 - sizes.sum() / places
        copies = max(min(dispersion, np.quantile(tallies.data, 0.25)), 1)
        # A grid that was filled on purpose, more evenly than by chance, may have one case a cell.
        is_planned = aggregated or dispersion < 1 - _SLIGHT_AGREEMENT * others
        if copies - 1 < others * agreement / 2 and (mixed.mean() >= 0.5 or not is_planned):
            return True, sizes.sum() / copies
    return False, np.sum(sizes / (1 + np.maximum(sizes - 1, 0) * agreement))


def _places_if_filled(keys: np.ndarray, sizes: np.ndarray) -> float:
    """Count the combinations of the columns' values, or give 0 unless the cells fill that grid."""
    shares, places = np.ones(len(keys)), 1.0
    for column in keys.T:
        values, index = np.unique(column / 2, return_inverse=True)
        # A measurement that tells the cells apart by itself has room between its values.
        if 2 * len(values) > len(keys) and np.median(gaps := np.diff(values)) > 1.5 * gaps.min():
            return 0.0
        shares, places = (
            shares * np.bincount(index, sizes)[index] / sizes.sum(),
            places * len(values),
        )
    return places if shares.sum() >= 1 - _EMPTY_SHARE else 0.0


def _excess_agreement(keys: np.ndarray, tallies: csr_array) -> float | None:
    """Give 0 if equal rows' labels differ as often as their neighbours', and 1 if they never do.

    Neighbours differ in the one column that matters least. None if most repeated rows have none.
    """
    sizes, same = tallies.sum(axis=1), tallies.power(2).sum(axis=1)
    repeated = sizes >= 2
    # The expected count of a cell's rows that differ from another row drawn from it
    within = (sizes**2 - same) / np.maximum(sizes - 1, 1)
    # One very common cell, such as a code, must not decide for all the others.
    say = np.minimum(np.quantile(sizes[repeated], 0.9) / sizes, 1)
    multipliers = np.random.default_rng(0).integers(2**63, size=keys.shape[1], dtype=np.uint64)
    hashes = pd.util.hash_array(keys.ravel()).reshape(keys.shape) * (2 * multipliers + 1)
    whole, estimates = hashes.sum(axis=1), []
    for column, values in zip(hashes.T, keys.T, strict=True):
        family = pd.factorize(whole - column)[0]
        judged = repeated & (np.bincount(family)[family] > 1)
        if 2 * sizes[judged].sum() < sizes[repeated].sum():
            continue
        # Along a column that matters, only the nearest few values are like a cell's own.
        order = np.lexsort((values, family))
        ranks = np.argsort(order) - np.searchsorted(family[order], family)
        last = np.maximum(np.bincount(family) // _NEAREST_CELLS - 1, 0)[family]
        near = pd.factorize(family * len(family) + np.minimum(ranks // _NEAREST_CELLS, last))[0]
        members = coo_array((np.ones(len(near)), (near, np.arange(len(near))))).tocsr()
        matches = (tallies * (members @ tallies)[near]).sum(axis=1) - same
        others = np.bincount(near, sizes)[near] - sizes
        between = (sizes - matches / np.maximum(others, 1e-300))[judged] @ say[judged]
        # One standard error is added, so that scant evidence counts as evidence of copies.
        estimates.append(1 - within[judged] @ say[judged] / (between + 1) + (between + 1) ** -0.5)
    return float(np.clip(min(estimates), 0, 1)) if estimates else None


def _joined(cells: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Number the units, joining subjects that have a row in common."""
    nodes = cells.max() + subjects.max() + 2
    links = coo_array((np.ones(len(cells)), (cells, cells.max() + 1 + subjects)), (nodes, nodes))
    joined = connected_components(links.tocsr(), directed=False)[1][cells]
    # A row that is common among subjects would chain most of them into one fold.
    chained = np.bincount(joined).max() > max(len(cells) / 5, np.bincount(subjects).max())
    return subjects if chained else joined
