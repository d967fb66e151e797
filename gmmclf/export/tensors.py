"""ndonnx's arrays, with the few operations replaced that it cannot trace exactly or cheaply."""

import operator
from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import ndonnx as ndx
import numpy as np
from spox.opset.ai.onnx import v21 as op

from gmmclf.scoring.arrays import asinh_by_log

# A graph's sizes are fixed, so it has a branch for batches whose rows have at most so many gaps.
_BRANCHES = (0, 2, 8)


class Tensor:
    """An ndonnx array whose operators and namespace are the ones below."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left leaves the work to this class

    def __init__(self, array: ndx.Array) -> None:
        self.array = array

    def __getattr__(self, name: str) -> Any:
        return _wrapped(getattr(self.array, name))

    def __getitem__(self, key: Any) -> "Tensor":
        return Tensor(_indexed(self.array, key))

    def __array_namespace__(self) -> SimpleNamespace:
        return _NAMESPACE


def _wrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_wrapped, value))
    return Tensor(value) if isinstance(value, ndx.Array) else value


def _bare(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_bare, value))
    return value.array if isinstance(value, Tensor) else value


def _on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*given: Any, **named: Any) -> Any:
        return _wrapped(function(*_bare(given), **{key: _bare(it) for key, it in named.items()}))

    return call


# ndonnx puts each product and reduction in a branch for empty arrays, which is slow and hides the
# result's shape. Only the count of rows is unknown here, so they can do without.
def _matmul(left: ndx.Array, right: ndx.Array) -> ndx.Array:
    if 0 not in left.shape + right.shape:
        return ndx.asarray(op.matmul(left.unwrap_spox(), right.unwrap_spox()))
    if right.ndim == 1:
        return _reduced(op.reduce_sum, left * right, axis=-1)
    return _reduced(op.reduce_sum, left[..., None] * right[..., None, :, :], axis=-2)


def _reduced(
    reduce: Callable[..., Any], values: ndx.Array, axis: Any = None, keepdims: bool = False
) -> ndx.Array:
    axes = np.arange(values.ndim) if axis is None else np.atleast_1d(axis) % values.ndim
    values = ndx.astype(values, ndx.int64) if values.dtype == ndx.bool else values
    return ndx.asarray(reduce(values.unwrap_spox(), _whole(tuple(axes)), keepdims=+keepdims))


def _indexed(values: ndx.Array, key: Any) -> ndx.Array:
    """Index an array. ndonnx's way makes a dozen constants, and takes most of an export's time."""
    key = key if isinstance(key, tuple) else (key,)
    skipped, axis = values.ndim - sum(it not in (None, ...) for it in key), 0
    result: Any = values.unwrap_spox()
    for it in key:
        if it is None:
            result = op.unsqueeze(result, _whole((axis,)))
        elif isinstance(it, Integral):
            result = op.gather(result, _whole(int(it)), axis=axis)
        elif it not in (..., slice(None)):
            kept = range(result.unwrap_tensor().shape[axis])[it]
            result = op.gather(result, _whole(tuple(kept)), axis=axis)
        axis += skipped if it is ... else not isinstance(it, Integral)
    return ndx.asarray(result)


@lru_cache(maxsize=1024)
def _whole(numbers: int | tuple[int, ...]) -> Any:
    return op.const(numbers, np.int64)


def _sized_for(gaps: ndx.Array, formula: Callable[[int], Any]) -> list[ndx.Array]:
    most = _reduced(op.reduce_max, _reduced(op.reduce_sum, gaps, axis=1))

    def branches(size: int, *larger: int) -> Any:
        own = [array.unwrap_spox() for array in _bare(formula(size))]
        if not larger:
            return own
        fits, others = (most <= size).unwrap_spox(), branches(*larger)
        return op.if_(fits, then_branch=lambda: own, else_branch=lambda: others)

    d: Any = gaps.shape[1]
    return [ndx.asarray(it) for it in branches(*(it for it in _BRANCHES if 1.5 * it < d), d)]


_REPLACED: dict[str, Any] = {
    "any": lambda values, **named: _reduced(op.reduce_sum, values, **named) > 0,
    "asinh": partial(asinh_by_log, ndx),  # ONNX Runtime's own has only single precision
    "log1p": lambda values: ndx.log(1 + values),
    "matmul": _matmul,
    "max": partial(_reduced, op.reduce_max),
    "min": partial(_reduced, op.reduce_min),
    "sized_for": _sized_for,
    "sum": partial(_reduced, op.reduce_sum),
    "vecdot": lambda left, right, axis=-1: _reduced(op.reduce_sum, left * right, axis),
}
_NAMESPACE = SimpleNamespace(
    **{
        name: _on_tensors(it) if callable(it) else it
        for name, it in ({name: getattr(ndx, name) for name in ndx.__all__} | _REPLACED).items()
    }
)

for _name in "add sub mul truediv floordiv mod pow and or xor matmul".split():  # noqa: SIM905
    _apply = _on_tensors(_REPLACED.get(_name) or getattr(operator, f"__{_name}__"))
    setattr(Tensor, f"__{_name}__", _apply)
    setattr(Tensor, f"__r{_name}__", lambda right, left, apply=_apply: apply(left, right))
for _name in "lt le eq ne ge gt neg invert abs".split():  # noqa: SIM905
    setattr(Tensor, f"__{_name}__", _on_tensors(getattr(operator, _name)))
