"""Explicit SIMD: a vector type with arithmetic operators.

A `Vector` holds one number for each of LANES samples. LLVM splits it over the registers that the
processor has, so AVX2, AVX-512 and NEON share one code path. A vector may stack several `rows`,
which stay in registers and on which every operation acts row by row. Scalars broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
HALF = LANES // 2

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = "" if config.CPU_NAME else binding.get_host_cpu_features().flatten()
REGISTER_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# Rows of a register block: eight accumulators hide the latency of two multiply-add units.
BLOCK = 4 if REGISTER_LANES == 16 else 2

Vec = Any  # A Vector, inside compiled code.

I32 = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.uint32: I32, types.boolean: ir.IntType(1)}


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES, rows: int = 1) -> None:
        self.dtype, self.lanes, self.rows = dtype, lanes, rows
        super().__init__(f"Vector({dtype}, {lanes}, {rows})")

    def like(self, dtype: Any) -> "Vector":
        return Vector(dtype, self.lanes, self.rows)


def row_type(vector: Vector) -> Any:
    return ir.VectorType(_ELEMENTS[vector.dtype], vector.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(row_type(vector), vector.rows))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _call_llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    declared = ir.FunctionType(kind, [kind] * len(args))
    full_name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, full_name), args)


# Lane-by-lane operations


def _common_type(operands: Any) -> Vector | None:
    vectors = [t for t in operands if isinstance(t, Vector) and t.dtype != types.boolean]
    return max(vectors, key=lambda vector: vector.rows, default=None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation that broadcasts the operands and calls `emit` on each row."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        common = _common_type(signature.args) or signature.return_type

        def row_of(value: Any, kind: Any, row: int) -> Any:
            if isinstance(kind, Vector):
                return builder.extract_value(value, row % kind.rows)
            scalar = context.cast(builder, value, kind, common.dtype)
            return broadcast(builder, scalar, common.lanes)

        operands = list(zip(args, signature.args, strict=True))
        rows = [emit(builder, *(row_of(*o, row) for o in operands)) for row in range(common.rows)]
        return cgutils.pack_array(builder, rows)

    return codegen


def _define_operator(function: Any, on_floats: str, on_bits: str) -> None:
    compares = on_floats in ("<", ">")

    def emit(builder: Any, a: Any, b: Any) -> Any:
        if compares:
            compare = builder.icmp_unsigned if a.type.element == I32 else builder.fcmp_ordered
            return compare(on_floats, a, b)
        return getattr(builder, on_bits if a.type.element == I32 else on_floats)(a, b)

    def result_type(a: Any, b: Any) -> Vector | None:
        common = _common_type((a, b))
        return common.like(types.boolean) if common and compares else common

    type_callable(function)(lambda context: result_type)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(_lanewise(emit))


for _functions, _on_floats, _on_bits in (
    ((operator.add, operator.iadd), "fadd", "add"),
    ((operator.sub, operator.isub), "fsub", "sub"),
    ((operator.mul,), "fmul", "mul"),
    ((operator.truediv,), "fdiv", ""),
    ((operator.and_,), "", "and_"),
    ((operator.or_,), "", "or_"),
    ((operator.xor,), "", "xor"),
    ((operator.lshift,), "", "shl"),
    ((operator.rshift,), "", "lshr"),
    ((operator.lt,), "<", ""),
    ((operator.gt,), ">", ""),
):
    for _function in _functions:
        _define_operator(_function, _on_floats, _on_bits)


def _unary(dtype: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(typing: Any, x: Any) -> Any:
        result = x.like(dtype)
        return result(x), _lanewise(lambda builder, v: emit(builder, v, row_type(result)))

    return intrinsic(typer)


sqrt = _unary(types.float32, lambda builder, x, _: _call_llvm(builder, "sqrt", x))
magnitude = _unary(types.float32, lambda builder, x, _: _call_llvm(builder, "fabs", x))
as_bits = _unary(types.uint32, lambda builder, x, kind: builder.bitcast(x, kind))
as_floats = _unary(types.float32, lambda builder, x, kind: builder.bitcast(x, kind))
signed_to_floats = _unary(types.float32, lambda builder, x, kind: builder.sitofp(x, kind))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""
    result: Any = _common_type((a, b, c))
    return result(a, b, c), _lanewise(lambda builder, *xs: _call_llvm(builder, "fmuladd", *xs))


@intrinsic
def scalar_fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`fma` on float32 scalars, which rounds as it does in each lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        declared = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 3)
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.fmuladd.f32")
        return builder.call(function, args)

    return types.float32(*[types.float32] * 3), codegen


@intrinsic
def add_pair_products(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """With each lane of a and b read as two int16, add their dot product to sums, read as int32."""
    whole, split = ir.VectorType(I32, LANES), ir.VectorType(ir.IntType(16), 2 * LANES)

    def emit(builder: Any, sums: Any, *factors: Any) -> Any:
        wide = [
            builder.sext(builder.bitcast(x, split), ir.VectorType(I32, 2 * LANES)) for x in factors
        ]
        products = builder.mul(*wide)
        halves = [_shuffle(builder, products, products, range(i, 2 * LANES, 2)) for i in (0, 1)]
        added = builder.add(builder.bitcast(sums, whole), builder.add(*halves))
        return builder.bitcast(added, sums.type)

    return sums(sums, a, b), _lanewise(emit)


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    result = _common_type((a, b)) or mask.like(types.float32)
    return result(mask, a, b), _lanewise(lambda builder, *xs: builder.select(*xs))


def _limit(comparison: str) -> Any:
    def emit(builder: Any, x: Any, limit: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, limit, x), limit, x)

    def typer(typing: Any, x: Any, limit: Any) -> Any:
        return x(x, limit), _lanewise(emit)

    return intrinsic(typer)


# Both keep a NaN in their first argument, and ignore one in the second.
at_most = _limit("<")
at_least = _limit(">")


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule over a tuple of coefficients, highest power first."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def emit(builder: Any, x: Any, total: Any, *lower: Any) -> Any:
            for coefficient in lower:
                total = _call_llvm(builder, "fmuladd", total, x, coefficient)
            return total

        operands = [args[0], *cgutils.unpack_tuple(builder, args[1])]
        return _lanewise(emit)(context, builder, x(x, *coefficients), operands)

    return x(x, coefficients), codegen


# Making vectors, and reducing them


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, rows: Any) -> Any:
    """`value` in every lane of `rows` rows."""
    result = Vector(types.float32, LANES, rows.literal_value)
    return result(value, rows), _lanewise(lambda builder, x, _: x)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0, 1, 2, ... as bits."""
    result = Vector(types.uint32)
    return result(), _lanewise(lambda builder: row_type(result)(list(range(LANES))))


def _fold_rows(builder: Any, rows: Any, least: Any, first: Any = None, place: Any = None) -> Any:
    least = builder.extract_value(least, 0)
    for number, candidate in enumerate(cgutils.unpack_tuple(builder, rows)):
        lower = builder.fcmp_ordered("<", candidate, least)
        least = builder.select(lower, candidate, least)
        if first is not None:
            own = broadcast(builder, builder.add(builder.trunc(first, I32), I32(number)), LANES)
            place = builder.select(lower, own, place)
    return cgutils.pack_array(builder, [least if first is None else place])


@intrinsic
def lowest(typing: Any, rows: Any, least: Any) -> Any:
    """Lane by lane, the least of `least` and all rows. NaN in the rows is ignored."""
    return least(rows, least), lambda context, builder, signature, args: _fold_rows(builder, *args)


@intrinsic
def lowest_at(typing: Any, rows: Any, least: Any, first: Any, place: Any) -> Any:
    """`first` plus the earliest row that holds `lowest`, or `place` if none is under `least`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold_rows(builder, args[0], args[1], args[2], builder.extract_value(args[3], 0))

    return place(rows, least, types.int64, place), codegen


def _across_lanes(name: str) -> Any:
    def typer(typing: Any, vector: Any) -> Any:
        bits = vector.dtype == types.uint32

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = builder.extract_value(args[0], 0)
            full_name = f"llvm.vector.reduce.{name}.v{LANES}{'i' if bits else 'f'}32"
            declared = ir.FunctionType(lanes.type.element, [lanes.type])
            function = cgutils.get_or_insert_function(builder.module, declared, full_name)
            result = builder.call(function, [lanes])
            return builder.zext(result, ir.IntType(64)) if bits else result

        return (types.int64 if bits else types.float32)(vector), codegen

    return intrinsic(typer)


# The first two ignore NaN.
least, greatest, least_bits = map(_across_lanes, ("fmin", "fmax", "umin"))


@intrinsic
def lanes_set(typing: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.extract_value(args[0], 0), I32), ir.IntType(64))

    return types.int64(mask), codegen


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The place of an integer's lowest set bit."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), codegen


@intrinsic(prefer_literal=True)
def each_row(typing: Any, vector: Any, times: Any) -> Any:
    """Rows a, b become a, a, ..., b, b, ..."""
    count = times.literal_value

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0], vector.rows)
        return cgutils.pack_array(builder, [value for value in rows for _ in range(count)])

    return Vector(vector.dtype, vector.lanes, vector.rows * count)(vector, times), codegen


def _row_sums(builder: Any, stacked: Any, vector: Vector) -> list[Any]:
    """LLVM vectors that hold, end to end, the sum of each row's lanes."""
    # Each round halves the lanes that a row's sum is spread over, and packs rows in pairs.
    parts, span = cgutils.unpack_tuple(builder, stacked, vector.rows), vector.lanes
    while span > 1:
        span //= 2
        size = parts[0].type.count * min(2, len(parts))
        low = [lane for lane in range(size) if lane // span % 2 == 0]
        high = [lane + span for lane in low]
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        parts = [
            builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high))
            for a, b in pairs
        ]
    return parts


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a row's lanes, in a fixed order."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_row_sums(builder, args[0], vector)[0], I32(0))

    return types.float32(vector), codegen


@intrinsic
def totals(typing: Any, vector: Any) -> Any:
    """The sums of 4, 8 or 16 rows, four to a row."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fours = [
            _shuffle(builder, part, part, range(start, start + 4))
            for part in _row_sums(builder, args[0], vector)
            for start in range(0, part.type.count, 4)
        ]
        return cgutils.pack_array(builder, fours)

    return Vector(types.float32, 4, vector.rows // 4)(vector), codegen


@intrinsic
def transposed(typing: Any, vector: Any) -> Any:
    """Four rows of many lanes as many rows of four lanes, or the reverse."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0], vector.rows)
        while len(rows) > 1:
            lanes = range(2 * rows[0].type.count)
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [_shuffle(builder, a, b, lanes) for a, b in pairs]
        size = vector.rows * vector.lanes
        order = [i for lane in range(vector.lanes) for i in range(lane, size, vector.lanes)]
        turned = _shuffle(builder, rows[0], rows[0], order)
        pieces = [range(start, start + vector.rows) for start in range(0, size, vector.rows)]
        return cgutils.pack_array(builder, [_shuffle(builder, turned, turned, p) for p in pieces])

    return Vector(vector.dtype, vector.rows, vector.lanes)(vector), codegen


def _permutation(order: list[int]) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0], 2)
        halves = order[:LANES], order[LANES:]
        return cgutils.pack_array(builder, [_shuffle(builder, rows[0], rows[1], h) for h in halves])

    return intrinsic(lambda typing, vector: (vector(vector), codegen))


# Two rows, from one for each coordinate to pairs of coordinates end to end, and back.
zipped = _permutation([i // 2 + i % 2 * LANES for i in range(2 * LANES)])
unzipped = _permutation([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])
