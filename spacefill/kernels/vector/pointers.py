"""Unchecked pointers, which load and store scalars and vectors."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .simd import HALF, I32, LANES, REGISTER_LANES, Vector, broadcast, row_type

Ptr = Any  # A Pointer, inside compiled code.
_BYTES = ir.IntType(8).as_pointer()


class Pointer(types.Type):
    """An unchecked address. `p[i]` and `p + i` count in items, which are scalars or vectors."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Pointer({item})")


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(manager, pointer, _BYTES)


def _view(item: Callable[[Any], Any]) -> Any:
    """An intrinsic that points at an array's data, or retypes a pointer."""

    def typer(typing: Any, source: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(source, Pointer):
                return args[0]
            data = context.make_array(source)(context, builder, args[0]).data
            return builder.bitcast(data, _BYTES)

        held = source.item if isinstance(source, Pointer) else source
        return Pointer(item(getattr(held, "dtype", held)))(source), codegen

    return intrinsic(typer)


# A pointer does not keep its array alive: take one only of an array that the caller holds.
scalars = _view(lambda dtype: dtype)
vectors = _view(lambda dtype: Vector(types.float32))
bit_vectors = _view(lambda dtype: Vector(types.uint32))
registers = _view(lambda dtype: Vector(types.float32, REGISTER_LANES))
halves = _view(lambda dtype: Vector(types.float32, HALF))
quads = _view(lambda dtype: Vector(types.float32, 4))
words = _view(lambda dtype: types.uint64)
integers = _view(lambda dtype: types.int64)
doubles = _view(lambda dtype: types.float64)
singles = _view(lambda dtype: types.float32)


def records(dtype: Any) -> Any:
    """Make a view like those above, whose items are records of a structured NumPy dtype."""
    return _view(lambda _: from_dtype(dtype))


@intrinsic
def aligned(typing: Any, pointer: Any) -> Any:
    """The next address on a 64-byte boundary, where no load straddles two cache lines."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.ptrtoint(args[0], cgutils.intp_t)
        return builder.gep(args[0], [builder.and_(builder.neg(address), cgutils.intp_t(63))])

    return pointer(pointer), codegen


@intrinsic
def borrowed(typing: Any, array: Any) -> Any:
    """A view that counts no references, of an array that the caller holds.

    Each count is an atomic operation, and those of four arguments take longer than a small network.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        return view._getvalue()

    return array(array), codegen


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, count: Any) -> Any:
    """Room for a constant number of vectors, which lasts until the calling function returns."""
    item = Vector(types.float32)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, row_type(item), size=count.literal_value)
        return builder.bitcast(room, _BYTES)

    return Pointer(item)(count), codegen


def _address(context: Any, builder: Any, pointer: Pointer, base: Any, index: Any) -> Any:
    item = pointer.item
    stored = row_type(item) if isinstance(item, Vector) else context.get_data_type(item)
    return builder.gep(builder.bitcast(base, stored.as_pointer()), [index])


def _indexed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return _address(context, builder, signature.args[0], args[0], index)


@type_callable(operator.add)
def _type_offset(typing: Any) -> Any:
    return lambda pointer, index: pointer if isinstance(pointer, Pointer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(_indexed(context, builder, signature, args), _BYTES)


@type_callable(operator.getitem)
def _type_load(typing: Any) -> Any:
    return lambda pointer, index: pointer.item if isinstance(pointer, Pointer) else None


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _indexed(context, builder, signature, args)
    if isinstance(signature.return_type, types.Record):  # numba holds a record by its address.
        return address
    value = builder.load(address, align=4)
    is_vector = isinstance(signature.return_type, Vector)
    return cgutils.pack_array(builder, [value]) if is_vector else value


@type_callable(operator.setitem)
def _type_store(typing: Any) -> Any:
    return lambda pointer, index, value: types.none if isinstance(pointer, Pointer) else None


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Store a scalar, or a vector's rows one after another."""
    pointer, _, kind = signature.args
    address = _indexed(context, builder, signature, args)
    if isinstance(kind, Vector):
        for index, value in enumerate(cgutils.unpack_tuple(builder, args[2], kind.rows)):
            value = builder.bitcast(value, row_type(pointer.item))
            builder.store(value, builder.gep(address, [I32(index)]), align=4)
    else:
        builder.store(context.cast(builder, args[2], kind, pointer.item), address, align=4)
    return context.get_dummy_value()


def _stacker(lanes: int) -> Any:
    def typer(typing: Any, pointer: Any, step: Any, rows: Any) -> Any:
        item, count = pointer.item, rows.literal_value
        result = Vector(types.float32, getattr(item, "lanes", lanes), count)

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            addresses = _strided(context, builder, pointer, args, count)
            loaded = [builder.load(address, align=4) for address in addresses]
            if not isinstance(item, Vector):
                loaded = [broadcast(builder, value, lanes) for value in loaded]
            return cgutils.pack_array(builder, loaded)

        return result(pointer, types.intp, rows), codegen

    return intrinsic(prefer_literal=True)(typer)


# pointer[0], pointer[step], ... as the rows of one vector. Scalars fill their row.
stack, half_stack = _stacker(LANES), _stacker(HALF)


@intrinsic(prefer_literal=True)
def gather_quads(typing: Any, pointer: Any, step: Any, rows: Any) -> Any:
    """Rows of four consecutive scalars, which start `step` scalars apart."""
    result = Vector(types.float32, 4, rows.literal_value)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _strided(context, builder, pointer, args, result.rows, result)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in addresses])

    return result(pointer, types.intp, rows), codegen


@intrinsic
def unstack(typing: Any, pointer: Any, step: Any, vector: Any) -> Any:
    """Undo `stack` or `gather_quads`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for index, at in enumerate(_strided(context, builder, pointer, args, vector.rows, vector)):
            builder.store(builder.extract_value(args[2], index), at, align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), codegen


def _strided(
    context: Any, builder: Any, pointer: Pointer, args: Any, rows: int, held: Vector | None = None
) -> Any:
    """The addresses of `rows` items a step apart, retyped to hold rows of `held` if it is given."""
    offsets = [builder.mul(args[1], args[1].type(index)) for index in range(rows)]
    addresses = [_address(context, builder, pointer, args[0], offset) for offset in offsets]
    return [builder.bitcast(at, row_type(held).as_pointer()) if held else at for at in addresses]


@intrinsic
def take_number(typing: Any, counter: Any) -> Any:
    """Add one to counter[0] atomically, and return what it was."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, counter, args[0], I32(0))
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), codegen
