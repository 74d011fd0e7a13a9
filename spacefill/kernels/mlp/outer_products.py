"""Outer products summed over the lanes of a group of tiles, as in a layer's gradient.

Sums across lanes are slow, so they wait until the whole group is in the registers' sums. A block
that overhangs a layer reads on into whatever follows, seven vectors at most, and drops what it
made of that.
"""

from collections.abc import Callable

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, quads, registers, scalars, stack
from spacefill.kernels.vector.simd import BLOCK, LANES, REGISTER_LANES, each_row, fma, totals

_SPLIT = LANES // REGISTER_LANES


@inline
def _add_up_to_four(sums: Ptr, count: int, out: Ptr) -> None:
    if count >= 4:
        quads(out)[0] += quads(sums)[0]
    elif count > 0:
        out[0] += sums[0]
        if count > 1:
            out[1] += sums[1]
        if count > 2:
            out[2] += sums[2]


def _in_blocks_of(outputs: int, inputs: int) -> Callable[..., None]:
    size, fours = outputs * inputs, inputs // 4

    @inline
    def rows(
        x: Ptr, x_step: int, deltas: Ptr, delta_step: int, tiles: int, left: int, columns: int,
        weights: Ptr, fan_in: int, spare: Ptr,
    ) -> None:  # fmt: skip
        """The first `columns` of the next rows, of which `left` remain.

        Tiles lie a step apart. `spare` is a vector, then zeros.
        """
        for i in range(0, columns, inputs):
            a, d, block = registers(x + i), registers(deltas), stack(registers(spare + 1), 0, size)
            for _ in range(tiles):
                for part in range(_SPLIT):
                    outer = each_row(stack(d + part, _SPLIT, outputs), inputs)
                    block = fma(outer, stack(a + part, _SPLIT, inputs), block)
                a, d = a + x_step * _SPLIT, d + delta_step * _SPLIT
            quads(spare)[0] = totals(block)
            for q in range(min(outputs, left) * fours):
                column = i + q % fours * 4
                out = weights + (q // fours * fan_in + column)
                _add_up_to_four(scalars(spare) + 4 * q, columns - column, out)

    return rows


add_block_of_rows, _add_two_rows = _in_blocks_of(BLOCK, 4), _in_blocks_of(2, 8)
_MANY_REGISTERS = BLOCK == 4


@worker
def add_outer_products(
    x: Ptr, deltas: Ptr, fan_in: int, fan_out: int, tiles: int, weights: Ptr, spare: Ptr
) -> None:
    """Add to a layer's `weights` and the biases after them. `spare` is a vector, then zeros."""
    # A lone last column rides along with the biases.
    columns = fan_in - (fan_in & 3 == 1)
    for o in range(0, fan_out if columns else 0, BLOCK):
        left, out = fan_out - o, weights + o * fan_in
        if _MANY_REGISTERS and left <= 2:
            _add_two_rows(x, fan_in, deltas + o, fan_out, tiles, left, columns, out, fan_in, spare)
        else:
            add_block_of_rows(
                x, fan_in, deltas + o, fan_out, tiles, left, columns, out, fan_in, spare
            )
    for o in range(0, fan_out, 4):
        summed = products = stack(spare + 1, 0, 4)
        for t in range(tiles):
            block = stack(deltas + (t * fan_out + o), 1, 4)
            summed, products = summed + block, fma(block, x[(t + 1) * fan_in - 1], products)
        quads(spare)[0] = totals(summed)
        _add_up_to_four(scalars(spare), fan_out - o, weights + (fan_in * fan_out + o))
        if columns < fan_in:
            quads(spare)[0] = totals(products)
            for r in range(min(4, fan_out - o)):
                weights[(o + r) * fan_in + columns] += scalars(spare)[r]
