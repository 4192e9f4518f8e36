"""The innermost loops of a convolution, in LLVM IR so that their values stay in registers.

They take the addresses of float32 values, and strides in bytes.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from harness.nn.cpu.toom_cook import GEOMETRIES, Matrix, transforms

LANES, BYTES = 8, 4
BLOCK_ROWS, BLOCK_VECTORS = 4, 3
"""These twelve sums, three factors and one more fill the sixteen registers of AVX2."""
MATRICES = [matrix for geometry in GEOMETRIES for matrix in transforms(*geometry)]

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)


def _load(builder: ir.IRBuilder, address: ir.Value, kind: ir.Type = _VECTOR) -> ir.Value:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=BYTES)


def _store(builder: ir.IRBuilder, value: ir.Value, address: ir.Value) -> None:
    builder.store(value, builder.inttoptr(address, _VECTOR.as_pointer()), align=BYTES)


def _moved(builder: ir.IRBuilder, address: ir.Value, stride: Any, steps: Any) -> ir.Value:
    stride, steps = (_I64(each) if isinstance(each, int) else each for each in (stride, steps))
    return builder.add(address, builder.mul(stride, steps))


def _plus_product(builder: ir.IRBuilder, total: ir.Value, *factors: ir.Value) -> ir.Value:
    return builder.fadd(total, builder.fmul(*factors, flags=_FUSED), flags=_FUSED)


def _switched(arguments: int, cases: Sequence[Any], write: Callable[..., None]) -> Any:
    """A function of integers, whose first chooses the case that `write` gave its own code."""

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, values: Any) -> Any:
        done = builder.append_basic_block("done")
        switch = builder.switch(values[0], done)
        for number, case in enumerate(cases):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(_I64(number), builder.block)
            write(builder, case, *values[1:])
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(*[types.int64] * arguments), generate


def _write_transform(builder: ir.IRBuilder, case: tuple[Matrix, bool], *values: ir.Value) -> None:
    (matrix, is_back), (window, stride, first, last, spare, products, spacing, count) = case, values
    points = [_moved(builder, products, spacing, row) for row in range(matrix.shape[0])]
    places = []
    for column in range(matrix.shape[1]):
        is_inside = builder.and_(
            builder.icmp_signed("<=", first, _I64(column)),
            builder.icmp_signed(">", last, _I64(column)),
        )
        places.append(builder.select(is_inside, _moved(builder, window, stride, column), spare))
    sources, targets = (points, places) if is_back else (places, points)
    ends = _I64(0), builder.mul(count, _I64(BYTES)), _I64(LANES * BYTES)
    with cgutils.for_range_slice(builder, *ends) as (at, _):
        read = [_load(builder, builder.add(source, at)) for source in sources]
        for row, target in zip(matrix.T if is_back else matrix, targets, strict=True):
            address = builder.add(target, at)
            total = _load(builder, address) if is_back else _VECTOR([-0.0] * LANES)
            for factor, value in zip(row.tolist(), read, strict=True):
                if factor:
                    total = _plus_product(builder, total, value, _VECTOR([factor] * LANES))
            _store(builder, total, address)


def _transform(
    _typing: Any,
    case: Any,
    window: Any,
    stride: Any,
    first: Any,
    last: Any,
    spare: Any,
    products: Any,
    spacing: Any,
    count: Any,
) -> Any:
    """Case `2 n` sets `products = MATRICES[n] @ window`, and the next adds its transpose back.

    Rows have `count` values. Those of the window outside `first:last` are padding, and lie in
    `spare` instead.
    """
    cases = [(matrix, is_back) for matrix in MATRICES for is_back in (False, True)]
    return _switched(9, cases, _write_transform)


def _write_block(builder: ir.IRBuilder, case: tuple[int, bool], *values: ir.Value) -> None:
    (vectors, adds), (out, out_stride, left, row_stride, step, right, stride, depth) = case, values
    places = {
        (row, n): _moved(builder, _moved(builder, out, out_stride, row), LANES * BYTES, n)
        for row in range(BLOCK_ROWS)
        for n in range(vectors)
    }
    held = {key: cgutils.alloca_once_value(builder, _VECTOR(None)) for key in places}
    with cgutils.for_range(builder, depth) as loop:
        line, column = (_moved(builder, *at, loop.index) for at in ((right, stride), (left, step)))
        factors = [_load(builder, _moved(builder, line, LANES * BYTES, n)) for n in range(vectors)]
        for row in range(BLOCK_ROWS):
            value = _load(builder, _moved(builder, column, row_stride, row), ir.FloatType())
            single = builder.insert_element(_VECTOR(ir.Undefined), value, _I32(0))
            repeated = builder.shuffle_vector(single, single, ir.VectorType(_I32, LANES)(None))
            for n, factor in enumerate(factors):
                total = _plus_product(builder, builder.load(held[row, n]), repeated, factor)
                builder.store(total, held[row, n])
    for key, place in places.items():
        total = builder.load(held[key])
        _store(builder, builder.fadd(total, _load(builder, place)) if adds else total, place)


def _multiply_block(
    _typing: Any,
    case: Any,
    out: Any,
    out_stride: Any,
    left: Any,
    left_row_stride: Any,
    left_column_stride: Any,
    right: Any,
    right_stride: Any,
    depth: Any,
) -> Any:
    """`BLOCK_ROWS` of `left @ right`. Case `2 n` sets `n + 1` vectors of each, the next adds."""
    cases = [(n + 1, adds) for n in range(BLOCK_VECTORS) for adds in (False, True)]
    return _switched(9, cases, _write_block)


transform: Any = intrinsic(_transform)
multiply_block: Any = intrinsic(_multiply_block)
