"""The evidence on whether equal rows are copies.

Equal rows may be copies of one case, or different cases that a coarse table cannot tell apart.
Taking copies for cases lets a model score well by remembering them, so rows count as copies unless
there is evidence against it. Rows with equal features form a *cell*. The evidence is this:

- If rows are equal by chance, then rows that differ in just one column are common too.
- If equal rows are separate cases, their labels differ about as often as those of such neighbours.
- If cells fill the grid of the columns' values, their sizes limit how many rows can be copies.
  Labels that agree far more than those would explain show an effect of the cell's own.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from gmmclf.encoding.nearest import nearest

# With so few cells none can be held out whole, and remembering them all gains little.
FEW_CELLS = 32
_FEW_VALUES = 6
_NEAREST_CELLS = 8
_MOST_COMPARED_CELLS = 2_000
# The excess agreement of equal rows' labels (an intraclass correlation) that real differences
# between neighbouring cells can explain; and more, if it inflates variances by little.
_SLIGHT_AGREEMENT = 0.1
_MODEST_AGREEMENT = 0.25
_MODEST_DESIGN_EFFECT = 1.5
# A grid is filled if its empty cells would get no more than this share of new rows.
_EMPTY_SHARE = 0.05
# A crowd is this many times as large as the table's other large cells.
_CROWDED = 8


def judge_cells(keys: np.ndarray, tallies: csr_array, aggregated: bool) -> tuple[bool, float]:
    """Tell whether rows are mostly separate cases, and how many cases they are worth together.

    `keys` has a row for each cell, and `tallies` its count of each class.
    """
    sizes, mixed = tallies.sum(axis=1), np.diff(tallies.indptr) > 1
    if sizes.max() < 2:
        return False, len(sizes)
    agreement, mixed_share = _excess_agreement(keys, tallies), sizes @ mixed / sizes.sum()
    if len(keys) <= FEW_CELLS:
        choices = np.array([len(np.unique(key)) for key in keys.T], float)
        is_truth_table = choices.max() <= _FEW_VALUES and np.log(choices).sum() < np.log(
            len(keys) + 0.5
        )
        # Heavy rows whose cells show a single class may be single cases with survey weights.
        counted = mixed_share >= 0.5 or (is_truth_table and not mixed.any())
        if counted or (agreement is not None and not aggregated and mixed.any()):
            return True, sizes.sum()
    if mixed_share >= 0.5 and not aggregated:
        # The nearest cell may be a fairer neighbour than one that differs in just one column. Its
        # figure is doubled, so that copies with a few slips in their labels still count once.
        doubled = 2 * _nearest_agreement(keys, tallies)
        agreement = min(doubled, 1 if agreement is None else agreement)
    if agreement is None:
        return False, len(sizes)
    others = sizes @ sizes / sizes.sum() - 1  # in a row's cell
    if (
        agreement <= _SLIGHT_AGREEMENT
        or (agreement <= _MODEST_AGREEMENT and 1 + others * agreement <= _MODEST_DESIGN_EFFECT)
        or (aggregated and mixed_share >= 0.9)
    ):
        return True, sizes.sum()
    # Where labels seldom differ, a town beside its region looks just like an identifier of copies.
    if places := _places_if_filled(keys, sizes, may_join=mixed_share >= 0.5):
        # Cases that fall on a grid by chance give sizes whose variance is their mean. Copies raise
        # it by their number. So do uneven columns, but a cell's rows of a class are a case or more.
        dispersion = others + 1 - sizes.sum() / places
        copies = max(min(dispersion, np.quantile(tallies.data, 0.25)), 1)
        # A grid that was filled on purpose, more evenly than by chance, may have one case a cell.
        is_planned = aggregated or dispersion < 1 - _SLIGHT_AGREEMENT * others
        if copies - 1 < others * agreement / 2 and (mixed_share >= 0.5 or not is_planned):
            return True, sizes.sum() / copies
    return False, np.sum(sizes / (1 + np.maximum(sizes - 1, 0) * agreement))


def _places_if_filled(keys: np.ndarray, sizes: np.ndarray, may_join: bool) -> float:
    """Count the places of the columns' grid, or give 0 unless the cells fill it.

    Columns that spell one variable, as dummies do or a town and its region, `may_join` into one
    axis. Each such column only splits or gathers the others' values, and crosses none of them.
    Coarse columns go first, or an identifier would seem to be the one variable behind them all.
    """
    columns = (np.unique(column / 2, return_inverse=True) for column in keys.T)
    axes: list[np.ndarray] = []
    for values, codes in sorted(columns, key=lambda it: len(it[0])):
        for i, axis in enumerate(axes if may_join else []):
            if (joint := _combined(axis, codes)).max() <= axis.max() + codes.max():
                axes[i] = joint
                break
        else:
            axes.append(joint := codes)
        # A measurement that tells the cells apart has room between its values.
        has_room = len(gaps := np.diff(values)) and np.median(gaps) > 1.5 * gaps.min()
        if has_room and 2 * (joint.max() + 1) > len(keys):
            return 0.0
        places = np.unique(reduce(_combined, axes), return_index=True)[1]
        if _chance_shares(axes, sizes)[places].sum() < 1 - _EMPTY_SHARE:
            return 0.0
    return math.prod(axis.max() + 1.0 for axis in axes)


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the pairs of values that occur."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def crowds(keys: np.ndarray, tallies: csr_array) -> np.ndarray:
    """Mark the cells that are too large to be copies, such as that of the rows with only zeros.

    Such a cell must also show several classes, or be about as large as chance would make it.
    """
    sizes, is_mixed = tallies.sum(axis=1), np.diff(tallies.indptr) > 1
    is_large = sizes >= _CROWDED * np.quantile(sizes, 0.9, method="lower")
    if not is_large.any():
        return is_large
    return is_large & (is_mixed | (2 * _chance_shares(keys.T, sizes) > sizes / sizes.sum()))


def _chance_shares(columns: Iterable[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """Return the share of the rows that each cell would get if the columns were independent."""
    values = (pd.factorize(column)[0] for column in columns)
    return reduce(np.multiply, (np.bincount(own, sizes)[own] / sizes.sum() for own in values))


def cell_hashes(cells: np.ndarray) -> np.ndarray:
    """Hash (n, columns) cells, so that the sum over any of a row's cells is a hash of those."""
    multipliers = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype=np.uint64)
    return pd.util.hash_array(cells.ravel()).reshape(cells.shape) * (2 * multipliers + 1)


def _excess_agreement(keys: np.ndarray, tallies: csr_array) -> float | None:
    """Give 0 if equal rows' labels differ as often as their neighbours', and 1 if they never do.

    Neighbours differ in the one column that matters least. None if most repeated rows have none.
    """
    sizes, same = tallies.sum(axis=1), tallies.power(2).sum(axis=1)
    repeated = sizes >= 2
    hashes = cell_hashes(keys)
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
        estimates.append(_agreement(tallies, matches / np.maximum(others, 1e-300), judged))
    return min(estimates, default=None)


def _nearest_agreement(keys: np.ndarray, tallies: csr_array) -> float:
    """Find the excess agreement of equal rows' labels, over those of the nearest other cell."""
    some = np.argsort(-tallies.sum(axis=1), kind="stable")[:_MOST_COMPARED_CELLS]
    tallies, points = tallies[some], np.nan_to_num(keys[some] / 2, posinf=0, neginf=0)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    every = np.arange(len(points))
    beside = tallies[nearest(points, points, (every, every))[:, 0]]
    matches = (tallies * beside).sum(axis=1) / beside.sum(axis=1)
    return _agreement(tallies, matches, tallies.sum(axis=1) >= 2)


def _agreement(tallies: csr_array, matches: np.ndarray, judged: np.ndarray) -> float:
    """Compare the `judged` cells' labels with one another's, and with their neighbours'.

    `matches` is the expected count of a cell's rows that agree with a neighbouring row.
    """
    sizes = tallies.sum(axis=1)
    # The expected count of a cell's rows that differ from another row drawn from it
    within = (sizes**2 - tallies.power(2).sum(axis=1)) / np.maximum(sizes - 1, 1)
    # One very common cell, such as a code, must not decide for all the others.
    say = np.minimum(np.quantile(sizes[sizes >= 2], 0.9) / sizes, 1) * judged
    between = (sizes - matches) @ say + 1
    # One standard error is added, so that scant evidence counts as evidence of copies.
    return float(np.clip(1 - within @ say / between + between**-0.5, 0, 1))
