"""Sparse and dense mutation."""

from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.mlp.topology import FAN_IN, FAN_OUT, WEIGHTS, parameter_count
from spacefill.kernels.runtime.jit import Floats, OutRows, Topology, kernel, signed
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars, vectors
from spacefill.kernels.vector.rng import (
    STATE,
    below,
    draw_normals,
    item_seed,
    next_bits,
    next_uniform,
    seed_lanes,
)
from spacefill.kernels.vector.simd import LANES, fma, splat, total, where
from spacefill.kernels.vector.tiles import first_lanes, floats_for, workspace


class Mutation(NamedTuple):
    """An entry is multiplied by shrink + jitter * z, and gains noise * z'.

    Dense mutation does both to every entry. Sparse mutation draws k ~ Binomial(entries, rate) for
    each weight matrix and bias vector, then k times multiplies one entry and adds to another.
    """

    dense: bool
    rate: float
    shrink: float
    jitter: float
    noise: float


@inline
def _draw_changes(mutation: Mutation, size: float, state: Ptr, out: Ptr) -> None:
    """Draw a vector of factors and one of additions. `size` scales their distance from 1 and 0."""
    draw_normals(state, 2, out)
    out[0] = fma(out[0], mutation.jitter * size, 1 + (mutation.shrink - 1) * size)
    out[1] = out[1] * (mutation.noise * size)


@worker
def _mutate_dense(
    genes: Ptr, scales: Ptr, count: int, mutation: Mutation, size: float, state: Ptr
) -> None:
    changes = state + STATE
    for start in range(0, count, LANES):
        _draw_changes(mutation, size, state, changes)
        if count - start >= LANES:
            block = vectors(genes + start)
            block[0] = fma(block[0], changes[0], changes[1] * vectors(scales + start)[0])
        else:
            for lane in range(count - start):
                added = scalars(changes + 1)[lane] * scales[start + lane]
                genes[start + lane] = genes[start + lane] * scalars(changes)[lane] + added


@worker
def _mutate_sparse(
    genes: Ptr, scales: Ptr, count: int, mutation: Mutation, size: float, state: Ptr
) -> None:
    hits = splat(0.0, 1)
    for start in range(0, count, LANES):
        hits += first_lanes(where(next_uniform(state) < mutation.rate, 1.0, 0.0), count - start)
    changes, indices, k = state + STATE, bit_vectors(state + (STATE + 2)), int(total(hits))
    for start in range(0, k, LANES):
        _draw_changes(mutation, size, state, changes)
        for which in range(2):
            indices[which] = next_bits(state)
        for lane in range(min(k - start, LANES)):
            genes[below(scalars(indices)[lane], count)] *= scalars(changes)[lane]
            other = below(scalars(indices + 1)[lane], count)
            genes[other] += scalars(changes + 1)[lane] * scales[other]


@worker
def mutate_one(
    genes: Ptr, net: Topology, scales: Ptr, mutation: Mutation, size: float, seed: int,
    state: Ptr,
) -> None:  # fmt: skip
    seed_lanes(state, seed)
    if mutation.dense:
        _mutate_dense(genes, scales, parameter_count(net), mutation, size, state)
        return
    for layer in range(len(net)):
        start = net[layer, WEIGHTS]
        for count in (net[layer, FAN_IN] * net[layer, FAN_OUT], net[layer, FAN_OUT]):
            _mutate_sparse(genes + start, scales + start, count, mutation, size, state)
            start += count


@worker
def _mutate_row(
    genes: Ptr, net: Topology, scales: Floats, mutation: Mutation, size: float, seed: int,
    scratch: np.ndarray,
) -> None:  # fmt: skip
    mutate_one(genes, net, scalars(scales), mutation, size, seed, workspace(scratch))


@kernel
def mutate(
    population: OutRows, net: Topology, mutation: Mutation, size: float, scales: Floats,
    seed: int, stream: int,
) -> None:  # fmt: skip
    """Mutate in place. `size` scales every change, and scales[g] the noise added to gene g."""
    count = parameter_count(net)
    if population.shape[1] != count or len(scales) != count:
        raise ValueError("mutate: population and scales must match the topology")
    room = floats_for(STATE + 4)
    for s in prange(len(population)):
        scratch = np.empty(room, np.float32)
        genes, key = scalars(population) + signed(s) * count, item_seed(seed, stream, signed(s))
        _mutate_row(genes, net, scales, mutation, size, key, scratch)
