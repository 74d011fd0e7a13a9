"""The phylogenetic tree, the search for mates in it, and crossover.

Children are born in the order of their primary parents, so the living descendants of any
ancestor are neighbours in the population. That makes the tree a table, the *lineage*:
lineage[s, d] is the range (first, stop) of specimens that share s's ancestor d generations back.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    Doubles,
    Ints,
    Lineage,
    OutInts,
    OutLineage,
    OutRows,
    Rows,
    kernel,
    serial_kernel,
    signed,
)
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars, vectors
from spacefill.kernels.vector.rng import (
    STATE,
    below,
    item_seed,
    next_bits,
    seed_lanes,
    splitmix,
    unit_interval,
)
from spacefill.kernels.vector.simd import LANES, fma
from spacefill.kernels.vector.tiles import floats_for, workspace


class Mating(NamedTuple):
    """Mates share an ancestor with the primary parent `nearest` or more generations back.

    Sparse crossover takes each gene from the primary or a fitter mate. Dense crossover weighs a
    mate by (1 + depth)^-depth_decay * (its fitness - the primary's), and scales the weights so
    that the larger of their positive and negative sums is `reach`.
    """

    nearest: int
    most_mates: int
    dense: bool
    depth_decay: float
    reach: float


def new_lineage(size: int, farthest: int) -> np.ndarray:
    """The lineage of unrelated specimens, kept for `farthest` generations."""
    own = np.arange(size, dtype=np.int64)[:, None, None] + np.arange(2)
    return np.repeat(own, farthest + 1, axis=1)


@worker
def _search(lineage: Lineage, primary: int, nearest: int, seed: int, mates: Ptr, most: int) -> int:
    """Write (specimen, depth) pairs, closest relatives first. Returns their number."""
    found = 0
    for depth in range(max(nearest, 1), lineage.shape[1]):
        first, stop = lineage[primary, depth, 0], lineage[primary, depth, 1]
        own_first, own_stop = lineage[primary, depth - 1, 0], lineage[primary, depth - 1, 1]
        wanted = min(most - found, (stop - first) - (own_stop - own_first))
        if wanted <= 0:
            continue
        # Start at one of the ancestor's other branches, each as likely, and go round from there.
        branches, head, mate = 0, first, first
        while head < stop:
            if head != own_first:
                branches += 1
                if unit_interval(seed, depth * len(lineage) + head) * branches < 1:
                    mate = head
            head = max(lineage[head, depth - 1, 1], head + 1)
        for _ in range(wanted):
            mates[2 * found], mates[2 * found + 1] = mate, depth
            found += 1
            mate += 1
            if mate == own_first:
                mate = own_stop
            if mate >= stop:
                mate = own_stop if first == own_first else first
    return found


@serial_kernel
def find_mates(lineage: Lineage, primary: int, nearest: int, seed: int, mates: OutInts) -> int:
    """Fill `mates` with relatives of `primary`, closest first, then -1. Returns their number."""
    if not 0 <= primary < len(lineage) or lineage.shape[2] != 2:
        raise ValueError("find_mates: primary must be a specimen of the lineage")
    pairs = np.empty(2 * len(mates), np.int64)
    found = _search(lineage, primary, nearest, seed, scalars(pairs), len(mates))
    for j in range(len(mates)):
        mates[j] = pairs[2 * j] if j < found else -1
    return found


@worker
def _cross_sparse(
    population: Rows, fitness: Doubles, primary: int, mates: Ptr, count: int, seed: int,
    child: Ptr, state: Ptr,
) -> None:  # fmt: skip
    genes, parents = population.shape[1], 0
    for j in range(count):
        if fitness[mates[2 * j]] > fitness[primary]:
            mates[parents] = mates[2 * j] * genes
            parents += 1
    if parents == 0:
        return
    mates[parents] = primary * genes
    seed_lanes(state, seed)
    bits, pool = bit_vectors(state + STATE), scalars(population)
    for start in range(0, genes, LANES):
        bits[0] = next_bits(state)
        for lane in range(min(genes - start, LANES)):
            gene = start + lane
            child[gene] = pool[mates[below(scalars(bits)[lane], parents + 1)] + gene]


@worker
def _cross_dense(
    population: Rows, fitness: Doubles, primary: int, mates: Ptr, count: int, mating: Mating,
    child: Ptr, weights: Ptr,
) -> None:  # fmt: skip
    gained, lost, depth, closeness = 0.0, 0.0, 0, 1.0
    for j in range(count):
        if mates[2 * j + 1] != depth:
            depth = mates[2 * j + 1]
            closeness = (1.0 + depth) ** -mating.depth_decay
        weights[j] = closeness * (fitness[mates[2 * j]] - fitness[primary])
        gained, lost = gained + max(weights[j], 0.0), lost - min(weights[j], 0.0)
    if gained + lost == 0:
        return
    genes, scale = population.shape[1], mating.reach / max(gained, lost)
    own, whole = scalars(population) + primary * genes, genes // LANES
    for j in range(count):
        mate, weight = scalars(population) + mates[2 * j] * genes, np.float32(weights[j] * scale)
        for i in range(whole):
            vectors(child)[i] = fma(vectors(mate)[i] - vectors(own)[i], weight, vectors(child)[i])
        for i in range(whole * LANES, genes):
            child[i] += (mate[i] - own[i]) * weight


@worker
def _make_child(
    population: Rows, fitness: Doubles, lineage: Lineage, primary: int, mating: Mating, seed: int,
    child: Ptr, mates: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    own = scalars(population) + primary * population.shape[1]
    pairs, spare = scalars(mates), workspace(scratch)
    for gene in range(population.shape[1]):
        child[gene] = own[gene]
    count = _search(lineage, primary, mating.nearest, splitmix(seed, 0), pairs, len(mates) // 2)
    if mating.dense:
        _cross_dense(population, fitness, primary, pairs, count, mating, child, scalars(spare))
    else:
        _cross_sparse(population, fitness, primary, pairs, count, splitmix(seed, 1), child, spare)


@worker
def _check_family(first_child: Ints, size: int) -> bool:
    rising = len(first_child) == size + 1 and first_child[0] == 0 and first_child[size] == size
    for s in range(size if rising else 0):
        rising &= first_child[s] <= first_child[s + 1]
    return rising


@kernel
def breed(
    population: Rows, fitness: Doubles, lineage: Lineage, first_child: Ints, mating: Mating,
    seed: int, stream: int, children: OutRows, child_lineage: OutLineage, primaries: OutInts,
) -> None:  # fmt: skip
    """Make the children that `select` allotted, with their lineage and primary parents.

    `lineage` must come from `new_lineage` or from this kernel: its entries are not checked.
    """
    size, depths = len(population), lineage.shape[1]
    if children.shape != population.shape or child_lineage.shape != lineage.shape:
        raise ValueError("breed: each output must be shaped like its input")
    if len(fitness) != size or len(lineage) != size or len(primaries) != size:
        raise ValueError("breed: fitness, lineage and primaries must have an entry per specimen")
    if lineage.shape[2] != 2 or not _check_family(first_child, size):
        raise ValueError("breed: lineage must come from new_lineage, and first_child from select")
    most = max(min(mating.most_mates, size), 0)
    for s in range(size):
        for c in range(first_child[s], first_child[s + 1]):
            primaries[c] = s
    pair_room = 2 * most + 1
    room = floats_for(STATE + 1) + most
    for child in prange(size):
        mates = np.empty(pair_room, np.int64)
        scratch = np.empty(room, np.float32)
        c, primary = signed(child), primaries[child]
        genes = scalars(children) + c * children.shape[1]
        key = item_seed(seed, stream, c)
        _make_child(population, fitness, lineage, primary, mating, key, genes, mates, scratch)
        child_lineage[c, 0, 0], child_lineage[c, 0, 1] = c, c + 1
        for depth in range(1, depths):
            child_lineage[c, depth, 0] = first_child[lineage[primary, depth - 1, 0]]
            child_lineage[c, depth, 1] = first_child[lineage[primary, depth - 1, 1]]
