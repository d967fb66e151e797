"""Pseudo-observations that keep plain EM off singular covariances, where blanks leave too few rows.

In a stand-in, each column varies only as far as the others leave it unexplained. That weakens a
partial correlation which few rows support, yet does not blur a tight one.
"""

from dataclasses import dataclass

import numpy as np

from gmmclf.engine.covariance import CovarianceModel
from gmmclf.engine.covariance.eigenvalue import letters_of
from gmmclf.scoring.rows import Rows, column_moments

# For each complete row or cell that a component lacks, it gets this share of a stand-in.
_STAND_IN_SHARE = 1 / 3
# For a component's own mean and variance in a column
ENOUGH_CELLS = 10
# Groups may be pieces of a cluster, whose variance is then about this many times theirs.
_WIDER = 3


@dataclass(frozen=True, eq=False)
class Coverage:
    """How well each column is filled within groups of like rows, such as classes."""

    overall: np.ndarray  # (d,) the share of cells that are present
    least: np.ndarray  # (d,) that share in the group where it is lowest
    variances: np.ndarray  # (d,) a generous guess at those within a component

    @staticmethod
    def of(rows: Rows, groups: np.ndarray) -> "Coverage":
        members = rows.by_group(groups)
        cells = np.array([own.weights @ ~np.isnan(own.numbers) for own in members])
        shares = cells / np.array([[own.weights.sum()] for own in members])
        scatter = np.sum(cells * [column_moments(own)[1] for own in members], axis=0)
        # One more cell has the whole column's variance, as no group may have two.
        whole, freedom = column_moments(rows)[1], np.maximum(cells - 1, 0).sum(axis=0) + 1
        variances = np.minimum(_WIDER * (scatter + whole) / freedom, whole)
        return Coverage(cells.sum(axis=0) / rows.weights.sum(), shares.min(axis=0), variances)


def stand_ins(
    rows: Rows, model: CovarianceModel, shares: np.ndarray, coverage: Coverage
) -> tuple[float, np.ndarray]:
    """Return the stand-ins of components with these (K,) shares: a count, and (d,) least variances.

    A component with a cell or two in a column would shrink onto them, and be sure that no other
    value is its own. So in such a column a stand-in varies at least as much as two
    cells of one component differ, which is twice its variance.
    """
    present = coverage.least if len(shares) > 1 else coverage.overall
    cells = present * shares.min() * rows.weights.sum()
    scarcity = np.maximum(1 - cells / ENOUGH_CELLS, 0) * (1 - present) ** 4
    for_cells = _STAND_IN_SHARE * ENOUGH_CELLS * scarcity.max()
    count = max(_for_complete_rows(rows, model, shares), for_cells)
    # A variance from a handful of cells may itself be far too small.
    doubt = ENOUGH_CELLS / np.maximum(coverage.overall * rows.weights.sum(), 1)
    return count, scarcity * coverage.variances * (2 + doubt)


def _for_complete_rows(rows: Rows, model: CovarianceModel, shares: np.ndarray) -> float:
    """Count each component's stand-ins for the complete rows that it would lack.

    A plane passes through any d rows, and blanks let every other row lie on it too. So with few
    complete rows the likelihood has no maximum, and EM creeps to a singular covariance. With twice
    the d + 2 rows that prevent this, nothing is added.
    """
    letters = letters_of(model)
    if not letters or model.diagonal:
        return 0.0
    lightest, sharing = (1, len(shares)) if letters[2] == "E" else (shares.min(), 1)
    is_complete = rows.missing_counts == 0
    lacking = max(2 * (rows.numbers.shape[1] + 2) - lightest * is_complete.sum(), 0)
    # Complete rows may be too few for want of rows, and then the plain mathematics stands.
    return _STAND_IN_SHARE * lacking * np.mean(~is_complete) * rows.weights.mean() / sharing
