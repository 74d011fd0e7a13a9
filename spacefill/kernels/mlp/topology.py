"""The table that describes a network's shape to the kernels.

A *trace* holds a group of tiles as they pass through a network: layer after layer, and within a
layer tile after tile. It leaves room for the inputs first.
"""

from collections.abc import Sequence

import numpy as np

from spacefill.base import checks
from spacefill.kernels.runtime.jit import Topology
from spacefill.kernels.runtime.workers import inline
from spacefill.spec.activations import ACTIVATIONS, Names, layer_activations, parse

# Columns of a topology, which has a row for each layer. WEIGHTS is an offset into the parameters,
# and UNITS is the offset of the layer's outputs in a trace.
FAN_IN, FAN_OUT, WEIGHTS, UNITS, ACTIVATION = range(5)
KIND_BITS = 8


def topology(
    layers: Sequence[int], activation: Names = "tanh", output_activation: str | None = None
) -> np.ndarray:
    """The table that tells kernels a network's shape."""
    widths = np.array(checks.widths(layers), np.int64)
    fan_in, fan_out = widths[:-1], widths[1:]
    sizes = (fan_in + 1) * fan_out
    kinds = [_code(name) for name in layer_activations(len(sizes), activation, output_activation)]
    return np.column_stack([fan_in, fan_out, sizes.cumsum() - sizes, fan_in.cumsum(), kinds])


def _code(name: str) -> int:
    """The activation's row in its table, with the bits of its slope above the low KIND_BITS."""
    key, slope = parse(name)
    return list(ACTIVATIONS).index(key) | int(np.float32(slope or 0).view(np.uint32)) << KIND_BITS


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
def layer_size(net: Topology, layer: int) -> int:
    """The number of a layer's weights and biases."""
    return (net[layer, FAN_IN] + 1) * net[layer, FAN_OUT]


@inline
def inputs_at(net: Topology, layer: int, tiles: int) -> int:
    """Where a layer's inputs start in a trace of `tiles` tiles."""
    return (net[layer, UNITS] - net[layer, FAN_IN]) * tiles
