"""The processor's float32 multiply-add rate, from a loop that touches no memory."""

import numba
import numpy as np
from timing import race

from spacefill.kernels.simd import BLOCK, LANES, fma, scalars, stack, vectors

SPARE = BLOCK // 2
TURNS = 200_000


@numba.njit(parallel=True)
def _spin(values, factor):
    for thread in numba.prange(len(values)):
        _chains(values[thread], factor)


@numba.njit
def _chains(values, factor):
    block, more = stack(scalars(values), 1, BLOCK), stack(scalars(values) + BLOCK, 1, SPARE)
    for _ in range(TURNS):
        block, more = fma(block, factor, factor), fma(more, factor, factor)
    vectors(values)[0] = block
    vectors(values)[BLOCK] = more


def flops():
    """Floating-point operations a second, on the current number of threads."""
    values = np.ones((numba.get_num_threads(), (BLOCK + SPARE) * LANES), np.float32)
    seconds = race({"peak": lambda: _spin(values, np.float32(0.5))}, 10)["peak"]
    return 2 * values.size * TURNS / seconds
