"""Where things are: a network's topology table, and tiles of samples.

A *tile* holds LANES samples as one vector for each coordinate. A *trace* is a tile with a vector
for every unit of a network, inputs first. Kernels work on these in scratch memory.
"""

from collections.abc import Sequence

import numpy as np

from .. import checks
from .activations import ACTIVATIONS, default_output
from .jit import Topology
from .pointers import Ptr, aligned, gather_quads, scalars, scatter_quads, stack, vectors
from .simd import LANES, Vec, lane_numbers, splat, transposed, where
from .workers import inline, worker

# Columns of a topology, which has a row for each layer. WEIGHTS is an offset into the parameters,
# and UNITS is the offset of the layer's outputs in a trace.
FAN_IN, FAN_OUT, WEIGHTS, UNITS, ACTIVATION = range(5)


def topology(
    layers: Sequence[int], activation: str = "tanh", output_activation: str | None = None
) -> np.ndarray:
    """The table that tells kernels a network's shape."""
    names = list(ACTIVATIONS)
    hidden = checks.choice("activation", activation, names)
    last = checks.choice("output_activation", output_activation or default_output(hidden), names)
    widths = np.array(checks.widths(layers), np.int64)
    fan_in, fan_out = widths[:-1], widths[1:]
    sizes = (fan_in + 1) * fan_out
    kinds = [names.index(hidden)] * (len(sizes) - 1) + [names.index(last)]
    return np.column_stack([fan_in, fan_out, sizes.cumsum() - sizes, fan_in.cumsum(), kinds])


@inline
def ends(net: Topology) -> tuple[int, int, int]:
    """The numbers of inputs, outputs, and vectors in a trace."""
    last = len(net) - 1
    return net[0, FAN_IN], net[last, FAN_OUT], net[last, UNITS] + net[last, FAN_OUT]


@inline
def parameter_count(net: Topology) -> int:
    last = len(net) - 1
    return net[last, WEIGHTS] + (net[last, FAN_IN] + 1) * net[last, FAN_OUT]


@inline
def tiles_for(samples: int) -> int:
    return (samples + LANES - 1) // LANES


@inline
def floats_for(vector_count: int) -> int:
    """The length of a scratch array for this many vectors, with room to align and to overhang."""
    return (vector_count + 4) * LANES


@inline
def workspace(scratch: np.ndarray) -> Ptr:
    return aligned(vectors(scratch))


@inline
def first_lanes(values: Vec, count: int) -> Vec:
    """`values` with zeros from lane `count` on."""
    return where(lane_numbers() < min(count, LANES), values, 0.0)


@worker
def rows_to_tiles(rows: Ptr, count: int, width: int, tiles: Ptr) -> None:
    """Transpose `count` rows into consecutive tiles. Spare lanes get zeros."""
    for start in range(0, count, LANES):
        filled = min(count - start, LANES)
        if filled == LANES and width == 1:
            tiles[0] = vectors(rows)[0]
        elif filled == LANES and width >= 4:
            for step in range(0, width, 4):
                column = min(step, width - 4)  # The last four may overlap those before.
                tiles[column] = transposed(gather_quads(rows + column, width, LANES))
        else:
            for column in range(width):
                tiles[column] = splat(0.0, 1)
                for lane in range(filled):
                    scalars(tiles + column)[lane] = rows[lane * width + column]
        rows, tiles = rows + LANES * width, tiles + width


@worker
def tile_to_rows(tile: Ptr, count: int, width: int, rows: Ptr) -> None:
    """Write a tile's first `count` lanes, or all if there are fewer, as rows."""
    if count >= LANES and width == 1:
        vectors(rows)[0] = tile[0]
    elif count >= LANES and width >= 4:
        for step in range(0, width, 4):
            column = min(step, width - 4)
            scatter_quads(rows + column, width, transposed(stack(tile + column, 1, 4)))
    else:
        for column in range(width):
            for lane in range(min(count, LANES)):
                rows[lane * width + column] = scalars(tile + column)[lane]


@inline
def copy_vectors(source: Ptr, count: int, out: Ptr) -> None:
    for i in range(count):
        out[i] = source[i]
