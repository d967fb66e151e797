"""Arrays in a kernel. Numba would compile NumPy's allocating functions anew for each type."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

# An intrinsic is defined with a typing context that its callers do not pass.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> np.ndarray:
    """Allocate in Python as `zeros` does in a kernel."""
    raw = np.zeros(math.prod(shape) + _CACHE_LINE // 8)
    start = -raw.ctypes.data % _CACHE_LINE // 8
    return raw[start : start + math.prod(shape)].reshape(shape)


def field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Read an array's `data` or `shape`, in far fewer instructions than `make_array` writes."""
    return context.data_model_manager[kind].get(builder, array, name)


def cell(context: Any, builder: Any, kind: Any, array: Any, index: Sequence[Any]) -> Any:
    """Address array[index] in a C-ordered array."""
    shape, offset = field(context, builder, kind, array, "shape"), index[0]
    for axis in range(1, len(index)):
        offset = builder.add(builder.mul(offset, builder.extract_value(shape, axis)), index[axis])
    return builder.gep(field(context, builder, kind, array, "data"), [offset])


def _allocator(dtype: Any) -> Callable[..., Any]:
    @intrinsic
    def allocate(_: Any, shape: Any) -> Any:
        """Return zeros that start on a cache line, so that no vector load spans two."""
        kind = types.Array(dtype, len(shape), "C")

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sizes = cgutils.unpack_tuple(builder, args[0])
            strides = [cgutils.intp_t(dtype.bitwidth // 8)]
            for size in reversed(sizes):
                strides.insert(0, builder.mul(strides[0], size))
            memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], _CACHE_LINE)
            data = context.nrt.meminfo_data(builder, memory)
            cgutils.memset(builder, data, strides[0], 0)
            array = context.make_array(kind)(context, builder)
            data = builder.bitcast(data, array.data.type)
            return populate_array(array, data, sizes, strides[1:], strides[-1], memory)._getvalue()

        return kind(types.UniTuple(types.intp, len(shape))), emit

    return allocate


zeros, integers = _allocator(types.float64), _allocator(types.intp)
# Indexing by unsigned numbers needs no test for a negative one.
positions = _allocator(types.uint32)
