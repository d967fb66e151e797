"""How many cases some weighted rows are worth."""

from collections.abc import Callable
from typing import Any

import numpy as np


def effective_count(
    weights: np.ndarray, cases: np.ndarray | None = None, add: Callable[..., Any] = np.dot
) -> Any:
    """Count the equal weights that would be as precise as these (Kish, 1965).

    A row may stand for several `cases`, each with its weight. `add` sums values times cases.
    """
    # A power of two keeps the squares finite, and changes no digit.
    weights = np.ldexp(weights, -np.frexp(weights.max(initial=0))[1])
    cases = np.ones(len(weights)) if cases is None else cases
    return add(weights, cases) ** 2 / np.maximum(add(weights**2, cases), 1e-300)


def effective_counts(
    weights: np.ndarray, parts: np.ndarray, size: int, cases: np.ndarray | None = None
) -> np.ndarray:
    """Return `effective_count` for each of `size` numbered parts, or 0 for one with no weight."""
    return effective_count(weights, cases, lambda values, n: np.bincount(parts, values * n, size))
