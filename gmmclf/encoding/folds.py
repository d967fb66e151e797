"""Rows in an order given by their content, and the folds that judge candidates.

Whatever is random after this point sees the same rows in the same order, so the order of the
input, its units, the names of its classes, and weights in place of repeats change nothing.
"""

from dataclasses import replace

import numpy as np

from gmmclf.engine.rows import Rows

NEVER_HELD_OUT = -1
_FEW_VALUES = 20


def merge_copies(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Distinct rows, sorted, with summed weights; and the index of one original of each."""
    keys = np.column_stack([_features(rows), rows.labels])
    order = np.lexsort(keys.T[::-1])
    starts = np.flatnonzero(_differs(keys[order]))
    weights = np.add.reduceat(rows.weights[order], starts)
    return replace(rows[order[starts]], weights=weights), order[starts]


def repeats_by_nature(merged: Rows) -> bool:
    """Whether equal rows are separate cases of a coarse table, and not copies of one case."""
    features = _features(merged[merged.labels >= 0])
    distinct = _differs(features).sum()
    # Copying a row does not change its label.
    if len(features) >= 1.1 * distinct:
        return True
    counts = np.array([len(np.unique(column)) for column in features.T])
    fills_grid = np.log(counts).sum() <= np.log(4 * distinct)
    return bool(fills_grid and counts.max(initial=0) <= _FEW_VALUES)


def split_repeats(merged: Rows, fold_count: int) -> Rows:
    """Cut each heavy row into pieces, side by side, so that `deal_folds` can spread them."""
    pieces = np.clip(np.floor(merged.weights + 1e-9), 1, fold_count).astype(int)
    return replace(merged, weights=merged.weights / pieces)[np.repeat(range(len(merged)), pieces)]


def deal_folds(rows: Rows, fold_count: int, seed: int, groups: np.ndarray | None) -> np.ndarray:
    """(n,) stratified fold numbers. A class that one fold would hold whole is never held out."""
    folds = np.full(len(rows), NEVER_HELD_OUT)
    if groups is not None:
        _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
        shuffled = np.random.default_rng(seed).permutation(np.sort(first))
        dealt = inverse[shuffled[np.argsort(rows.labels[shuffled], kind="stable")]]
        group_folds = np.argsort(dealt) % fold_count
    for label in np.unique(rows.labels[rows.labels >= 0]):
        own = np.flatnonzero(rows.labels == label)
        if groups is None:
            case = np.cumsum(_differs(_features(rows[own]))) - 1
            turn = np.random.default_rng(seed).permutation(case[-1] + 1)[case]
            folds[own[np.argsort(turn, kind="stable")]] = np.arange(len(own)) % fold_count
        else:
            folds[own] = group_folds[inverse[own]]
        if np.ptp(folds[own]) == 0:
            folds[own] = NEVER_HELD_OUT
    return folds


def _features(rows: Rows) -> np.ndarray:
    return np.hstack([np.nan_to_num(rows.numbers, nan=np.inf), rows.levels])


def _differs(keys: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before it."""
    return np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)])
