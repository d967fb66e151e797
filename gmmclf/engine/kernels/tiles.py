"""The matrix products of a strip, blocked so that their running sums stay in registers.

A `Lanes` value alone fills all of AVX2's registers, and each multiply-add on it needs a load. A
tile works on `HEIGHT` rows of a matrix at once, a register's worth of lanes at a time, so each
value that it loads is used several times. All arrays are C-ordered float64.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from gmmclf.engine.kernels.arrays import cell, field, intrinsic
from gmmclf.engine.kernels.lanes import FUSE, WIDTH, pick, widen

HEIGHT = 4
_REGISTER = 8 if "+avx512f" in codegen.get_host_cpu_features() else 4
_VECTOR = ir.VectorType(ir.DoubleType(), _REGISTER)
_ZEROS = ir.Constant(_VECTOR, [0.0] * _REGISTER)
# With `HEIGHT` rows the sums fill half of the registers, and hide a multiply-add's latency.
_SIDE_BY_SIDE = _REGISTER // 2


class _Emitter:
    """Writes the instructions of one tile."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.types = dict(zip(arguments, signature.args, strict=True))

    def cell(self, array: Any, *index: Any) -> Any:
        """Address array[index]. A pair in the index stands for a value plus a constant."""
        kind, builder = self.types[array], self.builder
        values = [builder.add(i[0], i[0].type(i[1])) if isinstance(i, tuple) else i for i in index]
        return cell(self.context, builder, kind, array, values)

    def part(self, strip: Any, row: Any, part: Any, rows_on: int = 0, parts_on: int = 0) -> Any:
        """Address one register's worth of a strip's row."""
        kind, builder, per_row = self.types[strip], self.builder, WIDTH // _REGISTER
        data = field(self.context, builder, kind, strip, "data")
        start = builder.add(builder.mul(row, row.type(per_row)), part)
        offset = builder.add(start, row.type(rows_on * per_row + parts_on))
        return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [offset])

    def load(self, address: Any) -> Any:
        return self.builder.load(address, align=8)

    def spread(self, address: Any) -> Any:
        """Load one number into every lane of a register."""
        return widen(self.builder, self.load(address), _VECTOR)

    def new_sum(self) -> Any:
        address = cgutils.alloca_once(self.builder, _VECTOR)
        self.builder.store(_ZEROS, address)
        return address

    def add_product(self, address: Any, left: Any, right: Any) -> None:
        product = self.builder.fmul(left, right, flags=FUSE)
        self.builder.store(self.builder.fadd(self.load(address), product, flags=FUSE), address, 8)

    def add_lanes(self, address: Any, vector: Any) -> None:
        """Add the sum of a register's lanes to one number."""
        builder = self.builder
        while (half := vector.type.count // 2) > 0:
            low, high = (pick(builder, vector, list(range(i, i + half))) for i in (0, half))
            vector = builder.fadd(low, high)
        total = builder.extract_element(vector, ir.IntType(32)(0))
        builder.store(builder.fadd(self.load(address), total), address)

    def products(
        self, matrices: Any, s: Any, top: Any, strip: Any, stop: Any, diagonals: int = 0
    ) -> Iterator[tuple[Any, int, list[Any]]]:
        """Loop over the registers of `HEIGHT` rows, from `top`, of matrices[s, :, :stop] @ strip.

        A triangle's rows go on from `stop` for some `diagonals`. Yield each register's place, as
        `part` takes it, and the rows' values there.
        """
        builder, sides = self.builder, range(_SIDE_BY_SIDE)
        steps = (top.type(n) for n in (0, WIDTH // _REGISTER, _SIDE_BY_SIDE))
        with cgutils.for_range_slice(builder, *steps) as (part, _):
            sums = [[self.new_sum() for _ in sides] for _ in range(HEIGHT)]

            def add_column(j: Any, on: int) -> None:
                values = [self.load(self.part(strip, j, part, on, side)) for side in sides]
                for i in range(on, HEIGHT):
                    factor = self.spread(self.cell(matrices, s, (top, i), (j, on)))
                    for side in sides:
                        self.add_product(sums[i][side], factor, values[side])

            with cgutils.for_range(builder, stop) as loop:
                add_column(loop.index, 0)
            for on in range(diagonals):
                add_column(stop, on)
            for side in sides:
                yield part, side, [self.load(row[side]) for row in sums]


@intrinsic
def set_products(_: Any, result: Any, matrices: Any, s: Any, top: Any, strip: Any) -> Any:
    """Set `HEIGHT` rows of the result, from `top`, to those of matrices[s] @ strip."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result, matrices, s, top, strip = arguments
        out = _Emitter(context, builder, signature, arguments)
        stop = builder.extract_value(field(context, builder, out.types[strip], strip, "shape"), 0)
        for part, side, values in out.products(matrices, s, top, strip, stop):
            for i, value in enumerate(values):
                builder.store(value, out.part(result, top, part, i, side), 8)
        return context.get_dummy_value()

    return types.none(result, matrices, types.intp, types.intp, strip), emit


@intrinsic
def add_squares(_: Any, total: Any, triangles: Any, s: Any, top: Any, strip: Any) -> Any:
    """Replace `HEIGHT` rows of the strip, from `top`, by those of triangles[s] @ strip.

    Their squares are added to total[0]. The triangles are lower ones, so later rows must go first.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, triangles, s, top, strip = arguments
        out = _Emitter(context, builder, signature, arguments)
        for part, side, whites in out.products(triangles, s, top, strip, top, HEIGHT):
            for white in whites:
                out.add_product(out.part(total, top.type(0), part, 0, side), white, white)
            for i, white in enumerate(whites):
                builder.store(white, out.part(strip, top, part, i, side), 8)
        return context.get_dummy_value()

    return types.none(total, triangles, types.intp, types.intp, strip), emit


def _dot_products(pairs: list[tuple[int, int]]) -> Callable[..., Any]:
    """Make a tile that adds dot(left[a], right[j + b]) to sums[k, top + a, j + b] for each pair."""

    @intrinsic
    def add(_: Any, sums: Any, k: Any, top: Any, j: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sums, k, top, j, left, right = arguments
            out = _Emitter(context, builder, signature, arguments)
            running = {pair: out.new_sum() for pair in pairs}
            with cgutils.for_range(builder, top.type(WIDTH // _REGISTER)) as loop:
                for (a, b), address in running.items():
                    own = out.load(out.part(left, top.type(0), loop.index, a))
                    out.add_product(address, own, out.load(out.part(right, j, loop.index, b)))
            for (a, b), address in running.items():
                out.add_lanes(out.cell(sums, k, (top, a), (j, b)), out.load(address))
            return context.get_dummy_value()

        return types.none(sums, types.intp, types.intp, types.intp, left, right), emit

    return add


add_one_column = _dot_products([(a, 0) for a in range(HEIGHT)])
add_two_columns = _dot_products([(a, b) for a in range(HEIGHT) for b in range(2)])
add_triangle = _dot_products([(a, b) for a in range(HEIGHT) for b in range(a + 1)])
