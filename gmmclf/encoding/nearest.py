"""Finding the nearest rows, in bounded memory."""

import numpy as np

_BLOCK_DISTANCES = 250_000


def nearest(
    points: np.ndarray,
    others: np.ndarray,
    homes: tuple[np.ndarray, np.ndarray] | None = None,
    count: int = 1,
) -> np.ndarray:
    """Return the (n, count) indexes of the `others` that are nearest to each point.

    Given the `homes` of both, those that share a point's home are left out.
    """
    # One product then gives half of each squared distance, less a term that is the same in a row.
    right = np.vstack([-others.T, (others**2).sum(axis=1) / 2])
    left, found = np.column_stack([points, np.ones(len(points))]), []
    size = _BLOCK_DISTANCES // len(others) + 16
    for start in range(0, len(points), size):
        distances = left[start : start + size] @ right
        if homes:
            distances[homes[0][start : start + size, None] == homes[1]] = np.inf
        if count == 1:  # much the quicker way
            found.append(distances.argmin(axis=1, keepdims=True))
        else:
            found.append(np.argpartition(distances, count - 1)[:, :count].copy())
    return np.vstack(found)
