"""The array library that a formula runs on, and the few operations that the standard lacks."""

from functools import partial, singledispatch
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

# An array of any library that follows the array API.
Array: TypeAlias = Any


def hypotenuse(xp: Any, sizes: Array) -> Array:
    """Return hypot(1, size) for sizes that are not negative. NumPy's own is far slower."""
    return xp.maximum(sizes, xp.sqrt(xp.minimum(sizes, 1e150) ** 2 + 1))


def asinh_by_log(xp: Any, values: Array) -> Array:
    """Return asinh from a library's root and logarithm, with an absolute error near 1e-16."""
    sizes = xp.abs(values)
    sizes += hypotenuse(xp, sizes)
    return xp.sign(values) * xp.log(sizes)


# On one row, NumPy's wrappers around these take longer than the work that they do.
_NUMPY = SimpleNamespace(
    **vars(np)
    | {"max": np.maximum.reduce, "sum": np.add.reduce, "any": np.logical_or.reduce}
    | {name: getattr(np.ndarray, name) for name in ("astype", "clip", "reshape", "take")}
    | {"sized_for": lambda gaps, formula: formula(int(gaps.sum(axis=1).max()))}
    | {"asinh": partial(asinh_by_log, np)}  # without AVX-512, its own takes twice as long
)


@singledispatch
def _library(array: Array) -> Any:
    xp = array.__array_namespace__()
    # The array may be traced, so nothing here looks at its values.
    own = {"sized_for": lambda gaps, formula: formula(gaps.shape[1]), "may_have": lambda mask: True}
    return SimpleNamespace(**own | vars(xp) | {"asarray": partial(xp.asarray, device=array.device)})


# `register(kind, library)` gives the namespace for a kind of array whose values can be read.
register = _library.register


def namespace(array: Array) -> Any:
    """Return the array's library, whose `asarray` puts parameters on the array's device.

    Its `sized_for(gaps, formula)` returns `formula(most)`, where no row of the (n, d) zeros and
    ones has over `most` ones. A library that cannot look at them takes d, unless it has its own.
    """
    return _NUMPY if isinstance(array, np.ndarray) else _library(array)


def may_have(mask: Array) -> bool:
    """Tell whether a mask may have a true entry. One that is traced always may."""
    if isinstance(mask, np.ndarray):
        return bool(np.count_nonzero(mask))
    return _library(mask).may_have(mask)


def take_columns(matrix: Array, columns: np.ndarray) -> Array:
    """Return some of a matrix's columns, in the same layout."""
    if isinstance(matrix, np.ndarray) and not matrix.flags.c_contiguous:
        return matrix[:, columns]
    xp = namespace(matrix)
    return xp.take(matrix, xp.asarray(columns), axis=1)


def known_shares(unknown: Array) -> Array:
    """Return the share of each row's cells that are known."""
    xp = namespace(unknown)
    ones = xp.asarray(np.ones(unknown.shape[1]))  # a product is quicker than a sum of short rows
    return xp.astype(~unknown, xp.float64) @ ones / max(unknown.shape[1], 1)


def normalised(log_values: Array, axis: int = 0) -> Array:
    """Return a softmax that never gives an exact zero."""
    xp = namespace(log_values)
    values = xp.exp(xp.maximum(log_values - xp.max(log_values, axis=axis, keepdims=True), -300.0))
    values /= xp.sum(values, axis=axis, keepdims=True)
    return values


def solved(matrices: Array, vectors: Array) -> tuple[Array, Array]:
    """Solve (S, n, m, m) positive-definite systems for (K, n, m) vectors, where S is K or 1.

    Return the solutions and the log determinants. Columns are eliminated one at a time, so that a
    library without linear algebra can run it.
    """
    xp, size = namespace(matrices), matrices.shape[-1]
    log_determinants = 0.0
    for j, unit in enumerate(np.eye(size)):
        pivots = xp.maximum(matrices[..., j, j : j + 1], 1e-200)
        # Row j is cleared and then replaced. A difference would lose it under a large pivot.
        others = xp.asarray(1 - unit)
        factors = (matrices[..., j] * others - xp.asarray(unit)) / pivots
        vectors = vectors * others - factors * vectors[..., j : j + 1]
        matrices = matrices * others[:, None] - factors[..., None] * matrices[..., j : j + 1, :]
        log_determinants = log_determinants + xp.log(pivots[..., 0])
    return vectors, log_determinants
