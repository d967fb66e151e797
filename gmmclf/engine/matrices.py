"""Stacks of symmetric matrices, held whole as (S, d, d) or by their diagonals as (S, d)."""

import numpy as np
from scipy.linalg import eigh


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """Return a writable (S, d) view of the diagonals."""
    return matrices if matrices.ndim == 2 else np.einsum("kii->ki", matrices)


def outer(left: np.ndarray, right: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Return each component's outer product, in the form of `like`."""
    return left * right if like.ndim == 2 else left[:, :, None] * right[:, None, :]


def transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices if matrices.ndim == 2 else matrices.swapaxes(1, 2)


def each(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Shape one value a component to multiply `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    return np.einsum("...r,...r->...", vectors, vectors)


def leading_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a symmetric matrix's largest eigenvalues, descending, and their (d, count) vectors."""
    size = len(matrix)
    # Finding them all is quicker than finding more than a few.
    if count < size / 8:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
        if len(values) == count:  # LAPACK may miss some where they are equal
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix)
    return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]
