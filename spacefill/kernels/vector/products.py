"""A matrix of scalars times a tile, in blocks of rows that stay in registers."""

from collections.abc import Callable
from typing import NamedTuple

from spacefill.kernels.runtime.workers import inline, worker

from .pointers import Ptr, stack
from .simd import BLOCK, fma


class Affine(NamedTuple):
    """Entry (r, k) is entries[r * row_step + k * step]. Row r adds offsets[r * offset_step]."""

    entries: Ptr
    row_step: int
    step: int
    offsets: Ptr
    offset_step: int
    rows: int
    columns: int


def _in_blocks_of(size: int, adding: bool) -> Callable[..., int]:
    @inline
    def blocks(matrix: Affine, r: int, x: Ptr, out: Ptr) -> int:
        """Do whole blocks from row r on. Returns the first row that is left."""
        while r + size <= matrix.rows:
            if adding:
                block = stack(out + r, 1, size)
            else:
                block = stack(matrix.offsets + r * matrix.offset_step, matrix.offset_step, size)
            entries = matrix.entries + r * matrix.row_step
            for k in range(matrix.columns):
                block = fma(stack(entries + k * matrix.step, matrix.row_step, size), x[k], block)
            out[r] = block
            r += size
        return r

    return blocks


_MANY_REGISTERS = BLOCK == 4


def _product(adding: bool) -> Callable[..., None]:
    eights, fours, pairs, singles = (_in_blocks_of(size, adding) for size in (8, 4, 2, 1))

    @inline
    def product(matrix: Affine, x: Ptr, out: Ptr) -> None:
        r = 0
        if _MANY_REGISTERS:
            r = fours(matrix, eights(matrix, r, x, out), x, out)
        singles(matrix, pairs(matrix, r, x, out), x, out)

    return product


# out = matrix x + offsets, and out += matrix x.
transform, _accumulate = _product(False), _product(True)


@worker
def multiply_onto(
    offsets: Ptr, entries: Ptr, row_step: int, rows: int, columns: int, x: Ptr, out: Ptr
) -> None:
    """A product of whole rows of entries, plus an offset for each."""
    transform(Affine(entries, row_step, 1, offsets, 1, rows, columns), x, out)


@worker
def multiply_add(
    entries: Ptr, row_step: int, step: int, rows: int, columns: int, x: Ptr, out: Ptr
) -> None:
    """Add a product to `out`."""
    _accumulate(Affine(entries, row_step, step, entries, 0, rows, columns), x, out)


@worker
def multiply(
    entries: Ptr, row_step: int, step: int, rows: int, columns: int, zero: Ptr, x: Ptr, out: Ptr
) -> None:
    """A product with no offsets. `zero` points at a scalar 0."""
    transform(Affine(entries, row_step, step, zero, 0, rows, columns), x, out)
