"""A family's operators as kernels of their own, for losses that the caller works out."""

import math

import numpy as np
from numba import prange

from spacefill.kernels.mlp.topology import FAN_IN, WEIGHTS, layer_size, parameter_count
from spacefill.kernels.runtime.jit import (
    Doubles,
    Floats,
    OutFloats,
    OutRows,
    Rows,
    Topology,
    kernel,
    serial_kernel,
    signed,
)
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.rng import item_seed, seed_lanes
from spacefill.kernels.vector.tiles import floats_for, workspace

from .shaping import add_scaled, fit_shape, fitting_size, padded, shape_at, shaped, shaping_size


def new_shapes(net: np.ndarray) -> np.ndarray:
    """An array of the length that `measure_shapes` fills for the topology `net`."""
    return np.zeros(np.sum((net[:, FAN_IN] + 1) ** 2), np.float32)


@worker
def _measure(
    params: Floats, net: Topology, layer: int, bias: bool, ridge: float, seed: int,
    shapes: OutFloats, scratch: np.ndarray,
) -> None:  # fmt: skip
    fit_shape(scalars(params), net, layer, bias, ridge, seed, scalars(shapes), workspace(scratch))


@kernel
def measure_shapes(
    params: Floats, net: Topology, bias: bool, ridge: float, seed: int, shapes: OutFloats
) -> None:
    """Measure each layer's inputs, so that mutations can move its sums equally in every direction.

    Parameters
    ----------
    params, net
        The network. It is run on normal draws from `seed`.
    bias
        Whether mutations may change the biases.
    ridge
        Added to the second moments of each layer's inputs, as a share of their mean. The larger it
        is, the nearer mutations come to plain noise.
    shapes
        From `new_shapes`. It gets the inverse of Cholesky's factor of each layer's moments.
    """
    if len(params) != parameter_count(net) or len(shapes) != shape_at(net, len(net)):
        raise ValueError("measure_shapes: params and shapes must match the topology")
    room = floats_for(fitting_size(net))
    for layer in prange(len(net)):
        scratch = np.empty(room, np.float32)
        _measure(params, net, signed(layer), bias, ridge, seed, shapes, scratch)


@worker
def _mutate_pair(
    parent: Floats, net: Topology, shapes: Floats, sizes: Doubles, seed: int, pair: Ptr,
    scratch: np.ndarray,
) -> None:  # fmt: skip
    state = workspace(scratch)
    change = scalars(state + shaping_size(net))
    seed_lanes(state, seed)
    for layer in range(len(net)):
        start, count = net[layer, WEIGHTS], layer_size(net, layer)
        size, weights = sizes[layer] / math.sqrt(net[layer, FAN_IN] + 1), scalars(parent) + start
        shaped(net, layer, scalars(shapes), None, change, state)
        add_scaled(weights, change, size, count, pair + start)
        add_scaled(weights, change, -size, count, pair + (len(parent) + start))


@kernel
def mutate_pairs(
    parent: Floats, net: Topology, shapes: Floats, sizes: Doubles, seed: int, stream: int,
    family: OutRows,
) -> None:  # fmt: skip
    """Fill a family with mutants. Each mutation is added in one row, and subtracted in the next.

    Parameters
    ----------
    parent, net
        The network.
    shapes
        From `measure_shapes`.
    sizes
        For each layer, about how far a mutation moves what enters its activations.
    family
        An even number of rows like `parent`.
    """
    genes = parameter_count(net)
    if len(parent) != genes or len(shapes) != shape_at(net, len(net)) or len(sizes) != len(net):
        raise ValueError("mutate_pairs: parent, shapes and sizes must match the topology")
    if family.shape[1] != genes or len(family) % 2:
        raise ValueError("mutate_pairs: family must have an even number of rows like parent")
    room = floats_for(shaping_size(net) + padded(net))
    for pair in prange(len(family) // 2):
        scratch, key = np.empty(room, np.float32), item_seed(seed, stream, signed(pair))
        rows = scalars(family) + 2 * signed(pair) * genes
        _mutate_pair(parent, net, shapes, sizes, key, rows, scratch)


@serial_kernel
def blend_pairs(family: Rows, fitness: Doubles, parent: OutFloats) -> None:
    """Replace a parent by the mean of each pair's fitter sibling, weighted by its lead.

    Parameters
    ----------
    family
        Pairs of rows, as from `mutate_pairs`. They may have been changed since.
    fitness
        For each row, the higher the better, as from `rank`.
    parent
        It stays as it is if no sibling leads.
    """
    if len(family) % 2 or len(fitness) != len(family) or family.shape[1] != len(parent):
        raise ValueError("blend_pairs: needs pairs of rows like parent, and a fitness for each")
    blend, leads = np.zeros(len(parent)), 0.0
    for first in range(0, len(family), 2):
        lead = abs(fitness[first] - fitness[first + 1])
        if lead > 0:
            winner, leads = first + (fitness[first + 1] > fitness[first]), leads + lead
            for gene in range(len(parent)):
                blend[gene] += lead * family[winner, gene]
    if leads > 0:
        for gene in range(len(parent)):
            parent[gene] = blend[gene] / leads
