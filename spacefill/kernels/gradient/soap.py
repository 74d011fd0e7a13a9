"""SOAP (Vyas and others, 2024): Adam in the eigenbases of a layer's G G' and G' G.

G is a block of a layer's gradient, with the biases as one more column. Its moments and those two
factors are all held in the rotated basis, and every REFRESH steps one round of orthogonal iteration
turns that basis further. There is no LAPACK call, whose rounding would depend on its threads.
"""

import math

import numpy as np

from spacefill.kernels.runtime.jit import Topology
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, half_stack, halves, unstack
from spacefill.kernels.vector.simd import BLOCK, HALF, fma, sqrt, total

from .updates import Rule, flushed, preconditioner_of

# Columns of the table of blocks. BIASES is -1 in a block that has none, and SIDE is the padded
# size of each of its square matrices, which lie end to end in `factors` from FACTORS on.
WEIGHTS, FAN_IN, ROWS, COLUMNS, BIASES, SIDE, FACTORS = range(7)
# The matrices. LEFT and RIGHT each start a run of FACTOR, BASIS, its transpose, and a TURN of it.
FIRST, SECOND, GRADIENT, HALFWAY, SPARE, LEFT, RIGHT, MATRICES = 0, 1, 2, 3, 4, 5, 9, 13
FACTOR, BASIS, TRANSPOSE, TURN = range(4)
LARGEST_BLOCK = 128  # A step costs about four multiply-adds a weight for each row of a block.
REFRESH, FACTOR_INTERVAL, FACTOR_MEMORY = 12, 2, 0.95
_STACKED = 2 * BLOCK


class SoapRule(Rule):
    pass


def block_table(net: np.ndarray) -> np.ndarray:
    """Each layer of a topology, cut evenly into blocks of at most LARGEST_BLOCK a side."""

    def spans(size: int) -> list[tuple[int, int]]:
        cuts = np.linspace(0, size, -(-size // LARGEST_BLOCK) + 1).astype(int).tolist()
        return list(zip(cuts, np.diff(cuts).tolist(), strict=False))

    table, used = [], 0
    for fan_in, fan_out, start in net[:, :3].tolist():
        for row, rows in spans(fan_out):
            for column, columns in spans(fan_in):
                biases = start + fan_in * fan_out + row if column + columns == fan_in else -1
                side = -(-max(rows, columns + (biases >= 0)) // HALF) * HALF
                weights = start + row * fan_in + column
                table.append((weights, fan_in, rows, columns, biases, side, used))
                used += MATRICES * side**2
    return np.array(table, np.int64)


def step_work(blocks: np.ndarray) -> float:
    """About the multiply-adds in a step."""
    return sum(
        4.0 * rows * (columns + HALF) * (rows + columns + HALF)
        for _, _, rows, columns, *_ in blocks.tolist()
    )


def fresh_factors(blocks: np.ndarray) -> np.ndarray:
    """No moments yet, and bases that turn nothing, so that the first steps are Adam's."""
    pieces = []
    for _, _, rows, columns, biases, side, _ in blocks.tolist():
        matrices = np.zeros((MATRICES, side, side), np.float32)
        for run, size in (LEFT, rows), (RIGHT, columns + (biases >= 0)):
            matrices[run + BASIS : run + TURN, :size, :size] = np.eye(size)
        pieces.append(matrices.ravel())
    return np.concatenate(pieces)


@worker
def _cross(x: Ptr, y: Ptr, inner: int, rows: int, columns: int, side: int, out: Ptr) -> None:
    """out (rows, columns) = x' y. Padding is zero in all three."""
    step = side // HALF
    for i in range(0, rows, _STACKED):
        for j in range(0, columns, HALF):
            left, right = x + i, halves(y + j)
            block = half_stack(left, 1, _STACKED) * right[0]
            for k in range(1, inner):
                block = fma(half_stack(left + k * side, 1, _STACKED), right[k * step], block)
            unstack(halves(out + (i * side + j)), step, block)


@worker
def _sandwich(x: Ptr, left: Ptr, right: Ptr, rows: int, columns: int, side: int, room: Ptr) -> None:
    """x = left' x right. `room` is left with x' left."""
    _cross(x, left, rows, columns, rows, side, room)
    _cross(room, right, columns, rows, columns, side, x)


@worker
def _remember(x: Ptr, inner: int, size: int, side: int, factor: Ptr, room: Ptr) -> None:
    _cross(x, x, inner, size, size, side, room)
    for i in range(size):
        old, new = halves(factor + i * side), halves(room + i * side)
        for j in range((size + HALF - 1) // HALF):
            old[j] = flushed(fma(old[j], FACTOR_MEMORY, new[j]))


@worker
def _orthonormal_row(found: Ptr, count: int, side: int, parts: int) -> None:
    """Gram and Schmidt on row `count`. Once would not do in float32, where sizes differ so much."""
    own = halves(found + count * side)
    for turn in range(2 * count + 1):
        other = halves(found + (turn if turn < count else turn - count) * side)
        products = own[0] * other[0]
        for j in range(1, parts):
            products = fma(own[j], other[j], products)
        overlap = total(products)
        for j in range(parts):
            last = turn == 2 * count
            own[j] = own[j] * (1 / math.sqrt(overlap)) if last else fma(other[j], -overlap, own[j])


@worker
def _turn(run: Ptr, size: int, side: int, found: Ptr) -> None:
    """Orthonormalise the factor's rows, largest first, and turn its basis to match."""
    area, parts = side * side, (size + HALF - 1) // HALF
    factor, basis, turn = run + FACTOR * area, run + BASIS * area, run + TURN * area
    trace = 1e-30
    for i in range(size):
        trace += factor[i * side + i]
    for i in range(size):
        place, own = 0, factor[i * side + i]
        for j in range(size):
            other = factor[j * side + j]
            place += (other > own) | ((other == own) & (j < i))
        for j in range(parts):
            halves(found + place * side)[j] = halves(factor + i * side)[j] * (1 / trace)
        found[place * side + i] += 1e-6  # Gives the directions with no gradient a row too.
    for i in range(size):
        _orthonormal_row(found, i, side, parts)
        for j in range(size):
            turn[j * side + i] = found[i * side + j]
    _cross(run + TRANSPOSE * area, turn, size, size, size, side, basis)
    for i in range(size):
        for j in range(size):
            run[TRANSPOSE * area + j * side + i] = basis[i * side + j]
    _sandwich(factor, turn, turn, size, size, side, found)


@worker
def _refresh(own: Ptr, rows: int, columns: int, side: int) -> None:
    area = side * side
    left, right, room = own + LEFT * area, own + RIGHT * area, own + HALFWAY * area
    _turn(left, rows, side, room)
    _turn(right, columns, side, room)
    left, right = left + TURN * area, right + TURN * area
    _sandwich(own + FIRST * area, left, right, rows, columns, side, room)
    # Variances mix as the squares of the turn.
    for i in range(area // HALF):
        halves(left)[i] = flushed(halves(left)[i] * halves(left)[i])
        halves(right)[i] = flushed(halves(right)[i] * halves(right)[i])
    _sandwich(own + SECOND * area, left, right, rows, columns, side, room)


@preconditioner_of(SoapRule)
def _soap_direction(
    rule: Rule, blocks: Topology, block: int, clock: int, shrink: float, gradient: Ptr, factors: Ptr
) -> None:
    rows, width, side = blocks[block, ROWS], blocks[block, COLUMNS], blocks[block, SIDE]
    weights, fan_in = gradient + blocks[block, WEIGHTS], blocks[block, FAN_IN]
    biases, own, area = blocks[block, BIASES], factors + blocks[block, FACTORS], side * side
    columns = width + (biases >= 0)
    g, halfway, spare = own + GRADIENT * area, own + HALFWAY * area, own + SPARE * area
    left, right = own + LEFT * area, own + RIGHT * area
    for i in range(rows):
        for j in range(width):
            g[i * side + j] = weights[i * fan_in + j] * np.float32(shrink)
        if biases >= 0:
            g[i * side + width] = gradient[biases + i] * shrink
    _sandwich(g, left + BASIS * area, right + BASIS * area, rows, columns, side, halfway)
    if clock % FACTOR_INTERVAL == 1:
        _remember(halfway, columns, rows, side, left + FACTOR * area, spare)
        _remember(g, rows, columns, side, right + FACTOR * area, spare)
    momentum, smoothing = rule.momentum, rule.smoothing
    correction = math.sqrt(1 - smoothing ** float(clock))
    size = correction / (1 - momentum ** float(clock))
    # Rounding spills a millionth of the largest direction into each, which must not count.
    epsilon = rule.epsilon * correction + 1e-6 * math.sqrt(own[SECOND * area])
    for i in range(rows):
        first, second = halves(own + (FIRST * area + i * side)), halves(own + (area + i * side))
        slopes = halves(g + i * side)
        for j in range((columns + HALF - 1) // HALF):
            slope = slopes[j]
            mean = first[j] = flushed(fma(first[j], momentum, slope * (1 - momentum)))
            square = second[j] = flushed(fma(second[j], smoothing, slope * slope * (1 - smoothing)))
            slopes[j] = mean * size / (sqrt(square) + epsilon)
    _sandwich(g, left + TRANSPOSE * area, right + TRANSPOSE * area, rows, columns, side, halfway)
    for i in range(rows):
        for j in range(width):
            weights[i * fan_in + j] = g[i * side + j]
        if biases >= 0:
            gradient[biases + i] = g[i * side + width]
    if clock % REFRESH == 0:
        _refresh(own, rows, columns, side)
