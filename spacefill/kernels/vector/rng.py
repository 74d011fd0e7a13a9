"""Random numbers that depend on (seed, stream, item) alone, never on the thread that draws them.

Each lane runs its own xoshiro128++ (Blackman and Vigna), seeded by SplitMix64. A generator's
state is STATE vectors of scratch memory.
"""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import OutFloats, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker

from .elementary import normal_from_bits
from .pointers import Ptr, bit_vectors, scalars, stack, vectors, words
from .simd import BLOCK, LANES, Vec, as_bits, signed_to_floats
from .tiles import floats_for, tile_to_rows, workspace

STATE = 5  # The last holds the latest draw.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FILL_BLOCK = 128 * LANES


@inline
def splitmix(seed: int, index: int) -> int:
    """Output number `index`, from 0, of SplitMix64. It also derives one seed from another."""
    z = np.uint64(seed) + np.uint64(index + 1) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inline
def item_seed(seed: int, stream: int, item: int) -> int:
    return splitmix(splitmix(splitmix(seed, 0), stream), item)


@inline
def unit_interval(seed: int, index: int) -> float:
    """One scalar draw from [0, 1)."""
    return (splitmix(seed, index) & (2**53 - 1)) * 2.0**-53


@worker
def seed_lanes(state: Ptr, seed: int) -> None:
    halves = words(state)
    for index in range((STATE - 1) * LANES // 2):
        halves[index] = splitmix(seed, index)


@inline
def draw_bit_vectors(state: Ptr, count: int, out: Ptr) -> None:
    s = bit_vectors(state)
    s0, s1, s2, s3 = s[0], s[1], s[2], s[3]
    for i in range(count):
        both = s0 + s3
        out[i] = ((both << 7) | (both >> 25)) + s0
        s2, s3 = s2 ^ s0, s3 ^ s1
        s0, s1, s2, s3 = s0 ^ s3, s1 ^ s2, s2 ^ (s1 << 9), (s3 << 11) | (s3 >> 21)
    s[0], s[1], s[2], s[3] = s0, s1, s2, s3


@inline
def next_bits(state: Ptr) -> Vec:
    draw_bit_vectors(state, 1, state + (STATE - 1))
    return bit_vectors(state)[STATE - 1]


@inline
def next_uniform(state: Ptr) -> Vec:
    return signed_to_floats(next_bits(state) >> 8) * 2.0**-24


@inline
def below(bits: int, count: int) -> int:
    """Map 32 random bits to 0 .. count - 1."""
    return (np.int64(bits) * count) >> 32  # type: ignore[return-value]


@worker
def to_normals(out: Ptr, count: int) -> None:
    """Turn vectors of random bits into normal draws, in place."""
    # The quantile is one long chain of operations, so several run side by side.
    blocked = count - count % BLOCK
    for i in range(0, blocked, BLOCK):
        out[i] = normal_from_bits(as_bits(stack(out + i, 1, BLOCK)))
    for i in range(blocked, count):
        out[i] = normal_from_bits(as_bits(out[i]))


@worker
def draw_normals(state: Ptr, count: int, out: Ptr) -> None:
    draw_bit_vectors(state, count, out)
    to_normals(out, count)


@worker
def _fill_block(
    out: OutFloats, block: int, normal: bool, seed: int, stream: int, scratch: np.ndarray
) -> None:
    state, start = workspace(scratch), scalars(out) + block * FILL_BLOCK
    whole, rest = divmod(min(FILL_BLOCK, len(out) - block * FILL_BLOCK), LANES)
    spare = state + STATE
    seed_lanes(state, item_seed(seed, stream, block))
    for target, count in ((vectors(start), whole), (spare, 1)):
        if normal:
            draw_normals(state, count, target)
        else:
            for i in range(count):
                target[i] = next_uniform(state)
    tile_to_rows(spare, rest, 1, start + whole * LANES)


@kernel
def fill_normal(seed: int, stream: int, out: OutFloats) -> None:
    """Fill `out` with standard normal draws. A longer `out` starts with the same ones."""
    room = floats_for(STATE + 1)
    for block in prange((len(out) + FILL_BLOCK - 1) // FILL_BLOCK):
        _fill_block(out, signed(block), True, seed, stream, np.empty(room, np.float32))


@kernel
def fill_uniform(seed: int, stream: int, out: OutFloats) -> None:
    """Fill `out` with uniform draws from [0, 1). A longer `out` starts with the same ones."""
    room = floats_for(STATE + 1)
    for block in prange((len(out) + FILL_BLOCK - 1) // FILL_BLOCK):
        _fill_block(out, signed(block), False, seed, stream, np.empty(room, np.float32))
