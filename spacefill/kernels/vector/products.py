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


def _in_blocks_of(size: int) -> Callable[..., int]:
    @inline
    def blocks(matrix: Affine, r: int, x: Ptr, out: Ptr) -> int:
        """Do whole blocks from row r on. Returns the first row that is left."""
        while r + size <= matrix.rows:
            block = stack(matrix.offsets + r * matrix.offset_step, matrix.offset_step, size)
            entries = matrix.entries + r * matrix.row_step
            for k in range(matrix.columns):
                block = fma(stack(entries + k * matrix.step, matrix.row_step, size), x[k], block)
            out[r] = block
            r += size
        return r

    return blocks


_EIGHTS, _FOURS, _PAIRS, _SINGLES = map(_in_blocks_of, (8, 4, 2, 1))
_MANY_REGISTERS = BLOCK == 4


@inline
def transform(matrix: Affine, x: Ptr, out: Ptr) -> None:
    r = 0
    if _MANY_REGISTERS:
        r = _FOURS(matrix, _EIGHTS(matrix, r, x, out), x, out)
    _SINGLES(matrix, _PAIRS(matrix, r, x, out), x, out)


@worker
def multiply(
    entries: Ptr, row_step: int, step: int, rows: int, columns: int, zero: Ptr, x: Ptr, out: Ptr
) -> None:
    """A product with no offsets. `zero` points at a scalar 0."""
    transform(Affine(entries, row_step, step, zero, 0, rows, columns), x, out)
