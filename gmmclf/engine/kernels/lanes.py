"""Numba values that hold several float64: `WIDTH` of them for a strip's rows, or one `BLOCK`.

The kernels do arithmetic on `Lanes` as if on scalars, and LLVM maps it to the widest SIMD
registers that the processor has. Numba's own loop vectoriser cannot keep a running sum in
registers across an outer loop, and it calls `exp` and `log` one value at a time.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from gmmclf.engine.kernels.arrays import field, intrinsic

# Eight 512-bit registers: enough independent sums to hide the latency of a multiply-add.
WIDTH = 64
BLOCK = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
FUSE = ("contract",)
_MANTISSA_BITS = 52
# ln 2 in two parts, so that its product with an exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), count)
        super().__init__(f"Lanes({count})")


LANES, BLOCK_LANES = Lanes(WIDTH), Lanes(BLOCK)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _doubles(value: float) -> ir.Constant:
    return ir.Constant(_DOUBLES, [value] * WIDTH)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(_INTEGERS, [value] * WIDTH)


def pick(builder: Any, vector: Any, indexes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indexes)), indexes)
    return builder.shuffle_vector(vector, vector, mask)


def widen(builder: Any, value: Any, vector: Any = _DOUBLES) -> Any:
    """Put a scalar in every lane of that type of vector."""
    if value.type == vector:
        return value
    first = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
    return pick(builder, first, [0] * vector.count)


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = field(context, builder, array_type, array, "data")
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [row])


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _doubles(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        product = builder.fmul(value, x, flags=FUSE)
        value = builder.fadd(product, _doubles(coefficient), flags=FUSE)
    return value


@intrinsic
def fill(_: Any, value: Any) -> Any:
    """Put the same value in every lane."""
    return LANES(types.float64), lambda context, builder, signature, args: widen(builder, args[0])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Read a row of a C-ordered float64 array that is `WIDTH` wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Write a row, as `load` reads one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, LANES), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """Sum `left * right` over lanes, in an order that is the same on every processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = None
        for start in range(0, left.vector.count, 8):
            part = (pick(builder, side, list(range(start, start + 8))) for side in args)
            product = builder.fmul(*part, flags=FUSE)
            total = product if total is None else builder.fadd(total, product, flags=FUSE)
        for half in (4, 2, 1):
            low = pick(builder, total, list(range(half)))
            total = builder.fadd(low, pick(builder, total, list(range(half, 2 * half))))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(left, left), emit


def _chooser(comparison: str) -> Callable[..., Any]:
    @intrinsic
    def choose(typing: Any, left: Any, right: Any) -> Any:
        """Take `left` where it compares so with `right`, and `right` elsewhere or for a NaN."""
        kind = left if isinstance(left, Lanes) else typing.unify_types(left, right)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first, second = args
            second = widen(builder, second, kind.vector) if isinstance(kind, Lanes) else second
            compare = (
                builder.icmp_signed if isinstance(kind, types.Integer) else builder.fcmp_ordered
            )
            return builder.select(compare(comparison, first, second), first, second)

        return kind(kind, right if isinstance(kind, Lanes) else kind), emit

    return choose


# These take scalars too. Numba would compile a function for each use of `max` and `min`.
maximum, minimum = _chooser(">"), _chooser("<")


@intrinsic
def at_least(_: Any, values: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` in the lanes where values >= limit. Any of the four may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, *choices = (widen(builder, arg) for arg in args)
        return builder.select(builder.fcmp_ordered(">=", left, right), *choices)

    return LANES(values, limit, then, otherwise), emit


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(x.vector, [x.vector])
        name = f"llvm.sqrt.v{x.vector.count}f64"
        return builder.call(get_or_insert_function(builder.module, kind, name), args)

    return x(x), emit


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Return exp(x) for x <= 0, and at least exp(-300), because subnormal products are slow."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        least = _doubles(-300.0)
        value = builder.select(builder.fcmp_ordered(">", args[0], least), args[0], least)
        # Adding 1.5 * 2**52 rounds to an integer and leaves it in the low bits.
        rounder = _doubles(1.5 * 2.0**_MANTISSA_BITS)
        shifted = builder.fadd(builder.fmul(value, _doubles(1 / math.log(2))), rounder)
        power = builder.fsub(shifted, rounder)
        for part in (_LN2_HIGH, _LN2_LOW):
            product = builder.fmul(power, _doubles(part), flags=FUSE)
            value = builder.fsub(value, product, flags=FUSE)
        series = _polynomial(builder, value, [1 / math.factorial(i) for i in range(13)])
        exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _integers(_MANTISSA_BITS))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _DOUBLES)

    return LANES(LANES), emit


@intrinsic
def log(_: Any, x: Any) -> Any:
    """Return log(x) for a positive, normal x."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _INTEGERS)
        # x = 2**power * m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh((m-1) / (m+1)).
        root_half = builder.bitcast(_doubles(math.sqrt(0.5)), _INTEGERS)
        power = builder.ashr(builder.sub(bits, root_half), _integers(_MANTISSA_BITS))
        mantissa_bits = builder.sub(bits, builder.shl(power, _integers(_MANTISSA_BITS)))
        m = builder.bitcast(mantissa_bits, _DOUBLES)
        ratio = builder.fdiv(builder.fsub(m, _doubles(1.0)), builder.fadd(m, _doubles(1.0)))
        series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / i for i in range(1, 21, 2)])
        small_power = builder.trunc(power, ir.VectorType(ir.IntType(32), WIDTH))
        whole = builder.fmul(builder.sitofp(small_power, _DOUBLES), _doubles(math.log(2)))
        return builder.fadd(whole, builder.fmul(ratio, series))

    return LANES(LANES), emit


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    """Give `Lanes` an arithmetic operator; a scalar on either side applies to every lane."""

    def typer(left: Any, right: Any) -> Lanes | None:
        return next((side for side in (left, right) if isinstance(side, Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = (widen(builder, arg, signature.return_type.vector) for arg in args)
        return getattr(builder, instruction)(*sides, flags=FUSE)

    for symbol in operators:
        type_callable(symbol)(lambda context: typer)
        for sides in ((Lanes, Lanes), (Lanes, types.float64), (types.float64, Lanes)):
            lower_builtin(symbol, *sides)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
