"""Arrays of other libraries, such as PyTorch and CuPy, which may be on a GPU."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.externals.array_api_compat import array_namespace

from gmmclf.scoring.arrays import Array, register


def is_foreign(values: Any) -> bool:
    """Tell whether this is an array of another library than NumPy."""
    is_array = hasattr(values, "__dlpack__") and hasattr(values, "device")
    return is_array and not isinstance(values, np.ndarray)


def adopted(array: Array) -> Array:
    """Let the scorer's formulas run on this kind of array, and return it without any gradient."""
    register(type(array), _namespace)
    return _detached(array)


def lacking(matrix: Array) -> str:
    """Name what the formulas need and this matrix's library or device lacks, if anything."""
    if not hasattr(matrix, "mT"):
        return "The transpose `mT`, which CuPy has from release 14,"
    dtypes = array_namespace(matrix).__array_namespace_info__().dtypes(device=matrix.device)
    return "" if "float64" in dtypes else "Double precision, which the model needs,"


def on_host(values: Any) -> Any:
    """Copy a foreign array to NumPy, and leave anything else as it is."""
    if not is_foreign(values):
        return values
    # Older releases of PyTorch and CuPy cannot export to another device, so use their own ways.
    for method in ("cpu", "get"):
        if hasattr(values, method):
            return np.asarray(getattr(_detached(values), method)())
    return np.from_dlpack(values, device="cpu")


def _detached(array: Array) -> Array:
    return array.detach() if hasattr(array, "detach") else array


def _namespace(array: Array) -> SimpleNamespace:
    xp = array_namespace(array)
    put = partial(xp.asarray, device=array.device)

    def of_arrays(extreme: Callable, left: Array, right: Array | float) -> Array:
        """PyTorch takes the maximum or minimum only of two arrays."""
        return extreme(left, right if is_foreign(right) else put(right, dtype=left.dtype))

    maximum, minimum = partial(of_arrays, xp.maximum), partial(of_arrays, xp.minimum)

    def vecdot(left: Array, right: Array) -> Array:
        """Avoid the library's own, a batch of tiny matrix products that would leave a GPU idle."""
        if left is right:  # a norm needs no array of the squares
            return xp.linalg.vector_norm(left, axis=-1) ** 2
        return xp.sum(left * right, axis=-1)

    own = {
        # PyTorch takes neither a view that runs backward nor one that is read-only.
        "asarray": lambda values: put(np.array(values, order="C")),
        "maximum": maximum,
        "minimum": minimum,
        # For CuPy, the compatibility layer clips through masks, each of which waits for the GPU.
        "clip": lambda values, low, high: minimum(maximum(values, low), high),
        # PyTorch warns unless the values are a copy, which is contiguous.
        "searchsorted": lambda known, values: xp.searchsorted(known, xp.astype(values, xp.float64)),
        "vecdot": vecdot,
        "may_have": lambda mask: bool(xp.any(mask)),
        "sized_for": lambda gaps, formula: formula(int(xp.max(xp.sum(gaps, axis=1)))),
    }
    return SimpleNamespace(**vars(xp) | own)
