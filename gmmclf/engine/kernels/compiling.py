"""How kernels are compiled."""

from typing import Any

from numba import njit

# A kernel that Python calls.
compiled = njit(cache=True, nogil=True, error_model="numpy")
# These have no entry point from Python, which cannot pass `Lanes` and would slow the compiler.
_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True}
allocating = njit(**_INNER)
# A function that allocates nothing can do without Numba's atomic reference counts.
_UNCOUNTED: dict[str, Any] = {**_INNER, "_nrt": False}
helper = njit(**_UNCOUNTED)
inlined = njit(**_UNCOUNTED, forceinline=True)
