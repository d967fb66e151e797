"""Reading and writing `BLOCK` numbers of a C-ordered float64 matrix as one value."""

from typing import Any

from llvmlite import ir
from numba import types

from gmmclf.engine.kernels.arrays import cell, intrinsic
from gmmclf.engine.kernels.lanes import BLOCK, BLOCK_LANES, WIDTH

_VECTOR = BLOCK_LANES.vector
_PLACE = types.intp, types.intp


def _cell(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return cell(context, builder, signature.args[0], args[0], args[1:3])


@intrinsic
def nothing(_: Any) -> Any:
    """Return a block of zeros."""
    return BLOCK_LANES(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def get(_: Any, array: Any, row: Any, at: Any) -> Any:
    """Load array[row, at : at + BLOCK]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _cell(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=8)

    return BLOCK_LANES(array, *_PLACE), emit


@intrinsic
def put(_: Any, array: Any, row: Any, at: Any, block: Any) -> Any:
    """Store array[row, at : at + BLOCK]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _cell(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, _VECTOR.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(array, *_PLACE, BLOCK_LANES), emit


@intrinsic
def get_down(_: Any, strip: Any, at: Any, lane: Any) -> Any:
    """Load strip[at : at + BLOCK, lane], from an array that is `WIDTH` wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top, block = _cell(context, builder, signature, args), ir.Constant(_VECTOR, None)
        for i in map(ir.IntType(32), range(BLOCK)):
            value = builder.load(builder.gep(top, [i.type(i.constant * WIDTH)]))
            block = builder.insert_element(block, value, i)
        return block

    return BLOCK_LANES(strip, *_PLACE), emit


@intrinsic
def put_down(_: Any, strip: Any, at: Any, lane: Any, block: Any) -> Any:
    """Store what `get_down` loads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top = _cell(context, builder, signature, args)
        for i in map(ir.IntType(32), range(BLOCK)):
            address = builder.gep(top, [i.type(i.constant * WIDTH)])
            builder.store(builder.extract_element(args[3], i), address)
        return context.get_dummy_value()

    return types.none(strip, *_PLACE, BLOCK_LANES), emit
