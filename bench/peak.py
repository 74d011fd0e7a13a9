"""How near the kernels come to the processor's limit, which loops over cached numbers measure."""

import numba
import numpy as np
from options import sized
from speed import MAIN, OTHERS, budget, descend_on_pairs, network, normal, pairs_for
from timing import duration, race, shape, table

import spacefill as sf
from spacefill import kernels
from spacefill.kernels.mlp.activations import activate
from spacefill.kernels.mlp.topology import ACTIVATION
from spacefill.kernels.vector.pointers import scalars, stack
from spacefill.kernels.vector.rng import STATE, draw_normals, seed_lanes
from spacefill.kernels.vector.simd import BLOCK, LANES, add_pair_products, fma
from spacefill.kernels.vector.tiles import floats_for, workspace

MORE = BLOCK // 2  # With BLOCK, twelve independent chains in registers.
VECTORS, TURNS = 96, 4000  # Twice this many vectors fit the first cache.
# Other operations are the activations' codes.
MULTIPLY_ADD, PAIR_PRODUCT, NORMAL_DRAW = -1, -2, -3


@numba.njit
def _repeat(operation, values):
    """Do an operation on VECTORS vectors, TURNS times."""
    data = workspace(values)
    out, factor = data + VECTORS, data[0]
    block, more = stack(scalars(data), 1, BLOCK), stack(scalars(data) + BLOCK, 1, MORE)
    if operation == MULTIPLY_ADD:
        for _ in range(TURNS * VECTORS // (BLOCK + MORE)):
            block, more = fma(block, factor, factor), fma(more, factor, factor)
    elif operation == PAIR_PRODUCT:
        for _ in range(TURNS * VECTORS // (BLOCK + MORE)):
            block = add_pair_products(block, block, factor)
            more = add_pair_products(more, more, factor)
    elif operation == NORMAL_DRAW:
        seed_lanes(out + VECTORS, 0)
        for _ in range(TURNS):
            draw_normals(out + VECTORS, VECTORS, out)
    else:
        for _ in range(TURNS):
            activate(operation, data, out, VECTORS)
    out[0] = block
    out[BLOCK] = more


@numba.njit(parallel=True)
def _repeat_on_threads(operation, values):
    for thread in numba.prange(len(values)):
        _repeat(operation, values[thread])


def _row(name, job, counts, run, setup=lambda: None):
    """`counts` says how many of each operation `run` does beyond `setup`, the products first."""
    values = np.full((sf.get_threads(), floats_for(2 * VECTORS + STATE)), 0.5, np.float32)
    loops = {str(op): lambda op=op: _repeat_on_threads(op, values) for op in counts}
    times = race({"run": run, "setup": setup, **loops}, rounds=3)
    taken, looped = times["run"] - times["setup"], len(values) * VECTORS * TURNS * LANES
    least = [count * times[str(op)] / looped for op, count in counts.items()]
    return [name, job, duration(taken), f"{least[0] / taken:.0%}", f"{sum(least) / taken:.0%}"]


def _network_rows(layers, activation):
    net, name = network(layers, activation), f"{shape(layers)} {activation}"
    weights, kind = sum(w.size for w in net.weights), int(net.topology[0, ACTIVATION])

    def passes(count, products=weights):
        return {MULTIPLY_ADD: count * products, kind: count * sum(layers[1:])}

    x = normal(budget(net, 1e9, 4096, 2**17), net.inputs)
    out = net(x)
    yield _row(
        name, f"forward, {len(x):,} rows", passes(len(x)),
        lambda: kernels.forward(net.params, net.topology, x, out),
    )  # fmt: skip

    targets = budget(net, 1e7, 64, 2**14)
    counts = passes(100 * targets) | {NORMAL_DRAW: targets * (100 * net.inputs + net.outputs)}
    yield _row(
        name, f"fresh SF, {targets:,} targets", counts,
        lambda: sf.estimate_sf(net, sf.Problem(100, 2), "fresh", targets, rng=0),
    )  # fmt: skip

    pairs, epochs = pairs_for(net), budget(net, 1e6, 4, 8192)
    # The gradient takes each weight twice more, but no slopes go back to the inputs.
    counts = passes(epochs * len(pairs[0]), 3 * weights - net.weights[0].size)
    yield _row(
        name, f"{epochs:,} epochs", counts,
        lambda: descend_on_pairs(net, pairs, epochs + 1), lambda: descend_on_pairs(net, pairs, 1),
    )  # fmt: skip


def _nearest_row(width, n=1000, count=4096):
    points, targets = normal(n, width), normal(count, width)
    squared, index = np.empty(count, np.float32), np.empty(count, np.int64)
    return _row(
        f"{width} dimensions", f"nearest of {n:,}, {count:,} targets",
        {PAIR_PRODUCT: n * count * ((width + 1) // 2)},
        lambda: kernels.nearest(points, targets, squared, index),
    )  # fmt: skip


def peak():
    """The share of each job's time that its arithmetic would take at the processor's best rate.

    The products are float32 multiply-adds, and 16-bit ones for the nearest output. Activations and
    normal draws count at the rate of our own code for them, alone in a loop.
    """

    def rows():
        cases = [*((layers, "tanh") for layers in [*MAIN, (9, 200, 200, 9)]), *OTHERS[-2:]]
        for case in sized(cases, cases[:1]):
            yield from _network_rows(*case)
        yield from map(_nearest_row, (25, 64))

    return table(["case", "job", "time", "products", "with activations and draws"], rows())


SECTIONS = [peak]
