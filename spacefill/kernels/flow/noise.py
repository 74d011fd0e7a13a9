"""Normal draws for rows that each have a seed, so that no row's depend on its batch."""

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import Ints, OutFloats, kernel, signed
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import bit_vectors, scalars, vectors
from spacefill.kernels.vector.rng import item_seed, splitmix, to_normals
from spacefill.kernels.vector.simd import LANES


@worker
def _fill_tile(seeds: Ints, stream: int, width: int, first: int, out: OutFloats) -> None:
    bits = scalars(bit_vectors(out))
    for row in range(first, first + LANES):
        seed = item_seed(seeds[min(row, len(seeds) - 1)], stream, 0)
        for j in range(width):
            bits[row * width + j] = np.uint32(splitmix(seed, j) & 0xFFFFFFFF)
    to_normals(vectors(scalars(out) + first * width), width)


@kernel
def fill_seeded_rows(seeds: Ints, stream: int, width: int, out: OutFloats) -> None:
    """`out` has room for a row of `width` draws for each seed, rounded up to LANES rows."""
    for tile in prange((len(seeds) + LANES - 1) // LANES):
        _fill_tile(seeds, stream, width, signed(tile) * LANES, out)
