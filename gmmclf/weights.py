"""How many cases some weighted rows are worth."""

import numpy as np


def effective_count(weights: np.ndarray, cases: np.ndarray | float = 1.0) -> float:
    """Count the equal weights that would be as precise as these (Kish, 1965).

    Each weight may be shared evenly by several `cases`.
    """
    return float(effective_counts(weights, np.zeros(len(weights), np.intp), 1, cases)[0])


def effective_counts(
    weights: np.ndarray, parts: np.ndarray, size: int, cases: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return `effective_count` for each of `size` numbered parts, or 0 for one with no weight."""
    totals = np.bincount(parts, weights, size)
    shares = weights / np.where(totals, totals, 1)[parts]
    squares = np.bincount(parts, shares**2 / cases, size)
    return np.divide(1, squares, out=np.zeros(size), where=squares > 0)
