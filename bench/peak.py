"""The share of the processor's float32 multiply-add rate that the kernels reach."""

import numba
import numpy as np
from speed import MAIN, OTHERS, budget, network, normal
from timing import race, shape, table

import spacefill as sf
from spacefill import kernels
from spacefill.kernels.vector.pointers import scalars, stack, vectors
from spacefill.kernels.vector.simd import BLOCK, LANES, fma

SPARE = BLOCK // 2
TURNS = 200_000


@numba.njit
def _chains(values, factor):
    """Twelve independent chains of multiply-adds that touch no memory."""
    block, more = stack(scalars(values), 1, BLOCK), stack(scalars(values) + BLOCK, 1, SPARE)
    for _ in range(TURNS):
        block, more = fma(block, factor, factor), fma(more, factor, factor)
    vectors(values)[0] = block
    vectors(values)[BLOCK] = more


@numba.njit(parallel=True)
def _spin(values, factor):
    for thread in numba.prange(len(values)):
        _chains(values[thread], factor)


def peak():
    """GFLOP/s in the weight products alone, on all threads, and the share of the measured peak."""
    values = np.ones((sf.get_threads(), (BLOCK + SPARE) * LANES), np.float32)

    def row(layers, activation="tanh"):
        net = network(layers, activation)
        x = normal(budget(net, 1e9, 4096, 2**17), net.inputs)
        y, losses, slopes = net(x), np.empty(len(x), np.float32), np.empty_like(net.params)
        out, sizes = np.empty_like(y), [weights.size for weights in net.weights]
        jobs = {
            "peak": lambda: _spin(values, np.float32(0.5)),
            "forward": lambda: kernels.forward(net.params, net.topology, x, out),
            "backward": lambda: kernels.backward(
                net.params, net.topology, x, y, 2, losses, slopes, x[:0]
            ),
        }
        products = values.size * TURNS, len(x) * sum(sizes), len(x) * (3 * sum(sizes) - sizes[0])
        top, *rates = (
            2e-9 * count / t for count, t in zip(products, race(jobs).values(), strict=True)
        )
        return [
            f"{shape(layers)} {activation}",
            *(f"{r:.0f} ({r / top:.0%})" for r in rates),
            f"{top:.0f}",
        ]

    cases = [*((layers,) for layers in MAIN), *OTHERS[-2:]]
    return table(["network", "forward", "forward and backward", "peak"], (row(*c) for c in cases))


SECTIONS = [peak]
