"""Dealing cases to folds, for the search inside a fit and for `evaluate` around it.

The search sees rows merged and sorted by their content before anything random happens. So the order
of the input, its units and the names of its classes change nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmmclf.encoding.cases import find_cases
from gmmclf.encoding.sorting import sorted_runs
from gmmclf.scoring.rows import Rows
from gmmclf.weights import effective_count, effective_counts

NEVER_HELD_OUT = -1
_FEWEST_ROWS_FOR_THREE_FOLDS = 1_500
# A table of larger counts is dealt in bundles of cases.
_MOST_DEALT_CASES = 200_000
_UNCAPPED_SHARE = 0.995


@dataclass(frozen=True, eq=False)
class Folded:
    """Distinct rows, with weights that sum to the number of equal cases that they are worth."""

    rows: Rows
    cases: np.ndarray  # (n,) how many independent cases each row is worth, whatever its weight
    folds: np.ndarray  # (n,)
    positions: np.ndarray  # (n,) in the table, of the row or of one of its copies
    is_coarse: bool = False  # whether equal rows are separate cases that met by chance


def deal_folds(units: np.ndarray, labels: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Give each row's fold, stratified by class, or `NEVER_HELD_OUT` if its unit has no label.

    Units are dealt in turn, class by class and largest first, each under its rarest class.
    scikit-learn's grouped splitter takes a Python step for each group, which is too slow here.
    """
    count, known = units.max() + 1, labels >= 0
    own, labels = units[known], labels[known]
    class_sizes = np.bincount(labels)
    # Classes of one size are told apart by their first unit, and not by their names.
    first_units = np.full(len(class_sizes), count)
    np.minimum.at(first_units, labels, own)
    rarity = np.argsort(np.lexsort((first_units, class_sizes)))
    strata, sizes = np.full(count, len(rarity)), np.bincount(own, minlength=count)
    np.minimum.at(strata, own, rarity[labels])
    order = np.lexsort((np.random.default_rng(seed).random(count), -sizes, strata))
    folds = np.where(sizes > 0, np.argsort(order) % fold_count, NEVER_HELD_OUT)
    return folds[units]


def merge_copies(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Return distinct rows, sorted, with summed weights; and the index of one original of each."""
    blanks_last = np.fmin(rows.numbers, np.inf)
    order, starts = _runs(blanks_last, rows.levels, rows.labels)
    weights = np.add.reduceat(rows.weights[order], starts)
    return replace(rows[order[starts]], weights=weights), order[starts]


def fold(rows: Rows, groups: np.ndarray | None, seed: int) -> Folded:
    """Merge equal rows, and deal their cases to the folds of a search."""
    cases = find_cases(np.hstack([rows.numbers, rows.levels]), rows.labels, rows.weights, groups)
    divisible = cases.separate and groups is None
    units = np.zeros_like(cases.units) if divisible else cases.units
    order, starts = _runs(cases.cells, rows.labels, units)
    weights = np.add.reduceat(rows.weights[order], starts)
    merged = replace(rows[order[starts]], weights=weights)
    counts = np.add.reduceat(cases.counts[order], starts)
    fold_count = 3 if len(merged) >= _FEWEST_ROWS_FOR_THREE_FOLDS else 5
    if divisible:
        runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
        counts = effective_counts(
            (rows.weights / cases.counts)[order], runs, len(starts), cases.counts[order]
        )
        folded = _divided(merged, counts, order[starts], fold_count, seed)
    else:
        dealt = deal_folds(units[order[starts]], merged.labels, fold_count, seed)
        folded = Folded(merged, counts, dealt, order[starts])
    weights = _effective(folded.rows.weights, folded.cases)
    folds = judged_folds(folded.folds, folded.rows.labels)
    rows = replace(folded.rows, weights=weights)
    return replace(folded, rows=rows, folds=folds, is_coarse=cases.separate)


def judged_folds(folds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Never hold out a class that lies in one fold, since the fold's models would not know it."""
    spread = np.bincount(np.unique([labels + 1, folds], axis=1)[0])[labels + 1]
    return np.where((labels < 0) | (spread < 2), NEVER_HELD_OUT, folds)


def _effective(weights: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Scale the weights to sum to Kish's count: unequal weights tell less than equal ones.

    The heaviest few are capped for the count, or one very common row would discount all others.
    """
    each = weights / weights.max() / cases
    each = np.minimum(each, np.quantile(each, _UNCAPPED_SHARE, method="lower"))
    return weights / weights.sum() * effective_count(each, cases)


def _divided(
    merged: Rows, counts: np.ndarray, positions: np.ndarray, fold_count: int, seed: int
) -> Folded:
    """Deal each row's cases at random. Even shares would give every fold the same noise."""
    whole = np.round(counts / max(counts.sum() / _MOST_DEALT_CASES, 1)).astype(int).clip(1)
    owners = np.repeat(np.arange(len(merged)), whole)
    dealt = deal_folds(np.arange(len(owners)), merged.labels[owners], fold_count, seed)
    pieces, sizes = np.unique(owners * (fold_count + 1) + dealt + 1, return_counts=True)
    owners, folds = np.divmod(pieces, fold_count + 1)
    shares = sizes / whole[owners]
    rows = replace(merged[owners], weights=merged.weights[owners] * shares)
    return Folded(rows, counts[owners] * shares, folds - 1, positions[owners])


def _runs(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts rows by these columns, and where each run of equals starts."""
    order, starts = sorted_runs(np.column_stack(columns))
    return order, np.flatnonzero(starts)
