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
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars, vectors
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
from spacefill.kernels.vector.tiles import floats_for, tiles_for, workspace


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


class Family(NamedTuple):
    """The parents' generation: pointers to its arrays, and their sizes."""

    population: Ptr
    size: int
    genes: int
    fitness: Ptr
    lineage: Ptr
    depths: int
    first_child: Ptr


def new_lineage(size: int, farthest: int) -> np.ndarray:
    """The lineage of unrelated specimens, kept for `farthest` generations."""
    alone = np.arange(size, dtype=np.int64)[:, None, None] + np.arange(2)  # The range (s, s + 1).
    return np.repeat(alone, farthest + 1, axis=1)


@worker
def _search(
    lineage: Ptr,
    size: int,
    depths: int,
    primary: int,
    nearest: int,
    seed: int,
    mates: Ptr,
    most: int,
) -> int:
    """Write (specimen, depth) pairs, closest relatives first. Returns their number."""
    found = 0
    for depth in range(max(nearest, 1), depths):
        # The primary's branch holds the closer relatives, and lies within this ancestor's range.
        ranges = lineage + (primary * depths + depth - 1) * 2
        branch_first, branch_stop, first, stop = ranges[0], ranges[1], ranges[2], ranges[3]
        wanted = min(most - found, (stop - first) - (branch_stop - branch_first))
        if wanted <= 0:
            continue
        # Pick one of the ancestor's other branches by reservoir sampling, and go round from there.
        branches, head, mate = 0, first, first
        while head < stop:
            if head != branch_first:
                branches += 1
                if unit_interval(seed, depth * size + head) * branches < 1:
                    mate = head
            head = max(lineage[(head * depths + depth) * 2 - 1], head + 1)
        for _ in range(wanted):
            mates[2 * found], mates[2 * found + 1] = mate, depth
            found += 1
            mate += 1
            if mate == branch_first:
                mate = branch_stop
            if mate >= stop:
                mate = branch_stop if first == branch_first else first
    return found


@serial_kernel
def find_mates(lineage: Lineage, primary: int, nearest: int, seed: int, mates: OutInts) -> int:
    """Fill `mates` with relatives of `primary`, closest first, then -1. Returns their number."""
    if not 0 <= primary < len(lineage) or lineage.shape[2] != 2:
        raise ValueError("find_mates: primary must be a specimen of the lineage")
    pairs = np.empty(2 * len(mates), np.int64)
    size, depths, _ = lineage.shape
    found = _search(
        scalars(lineage), size, depths, primary, nearest, seed, scalars(pairs), len(mates)
    )
    for j in range(len(mates)):
        mates[j] = pairs[2 * j] if j < found else -1
    return found


@worker
def _cross_sparse(
    family: Family, primary: int, mates: Ptr, count: int, seed: int, child: Ptr, state: Ptr
) -> None:
    genes, parents, to_beat = family.genes, 0, family.fitness[primary]
    for j in range(count):  # `mates` is overwritten with the offsets of the fitter mates' genes.
        mate = mates[2 * j]
        mates[parents] = mate * genes
        parents += family.fitness[mate] > to_beat
    if parents == 0:
        return
    mates[parents] = primary * genes
    seed_lanes(state, seed)
    bits = bit_vectors(state + STATE)
    for start in range(0, genes, LANES):
        bits[0], pool = next_bits(state), family.population + start
        for lane in range(min(genes - start, LANES)):
            child[start + lane] = pool[mates[below(scalars(bits)[lane], parents + 1)] + lane]


@worker
def _add_difference(family: Family, plus: int, minus: int, weight: float, child: Ptr) -> None:
    genes, whole = family.genes, family.genes // LANES
    a, b = family.population + plus * genes, family.population + minus * genes
    for i in range(whole):
        vectors(child)[i] = fma(vectors(a)[i] - vectors(b)[i], weight, vectors(child)[i])
    for i in range(whole * LANES, genes):
        child[i] += (a[i] - b[i]) * np.float32(weight)


@worker
def _cross_dense(
    family: Family, primary: int, mates: Ptr, count: int, mating: Mating, child: Ptr, weights: Ptr
) -> None:
    gained, lost, depth, closeness = 0.0, 0.0, 0, 1.0
    for j in range(count):
        if mates[2 * j + 1] != depth:
            depth = mates[2 * j + 1]
            closeness = (1.0 + depth) ** -mating.depth_decay
        weights[j] = closeness * (family.fitness[mates[2 * j]] - family.fitness[primary])
        gained, lost = gained + max(weights[j], 0.0), lost - min(weights[j], 0.0)
    if not gained + lost > 0:
        return
    for j in range(count):
        weight = weights[j] * (mating.reach / max(gained, lost))
        _add_difference(family, mates[2 * j], primary, weight, child)


@inline
def child_size(mating: Mating, size: int) -> int:
    """The vectors of scratch for making and mutating a child."""
    return STATE + 4 + 5 * tiles_for(max(min(mating.most_mates, size), 0) + 1)


@inline
def copy_genes(source: Ptr, genes: int, out: Ptr) -> None:
    for gene in range(genes):
        out[gene] = source[gene]


@worker
def make_child(
    family: Family, mating: Mating, most: int, index: int, primary: int, seed: int,
    child: Ptr, kin: Ptr, spare: Ptr,
) -> None:  # fmt: skip
    """Child number `index`, from `most` mates at most. Its row of the lineage goes to `kin`."""
    most = max(min(most, family.size), 0)
    mates = integers(spare + (STATE + 1 + tiles_for(most + 1)))
    copy_genes(family.population + primary * family.genes, family.genes, child)
    tree, size, depths = family.lineage, family.size, family.depths
    count = _search(tree, size, depths, primary, mating.nearest, splitmix(seed, 0), mates, most)
    if mating.dense:
        _cross_dense(family, primary, mates, count, mating, child, scalars(spare))
    else:
        _cross_sparse(family, primary, mates, count, splitmix(seed, 1), child, spare)
    kin[0], kin[1] = index, index + 1
    for i in range(2 * depths - 2):
        kin[i + 2] = family.first_child[tree[primary * depths * 2 + i]]


@worker
def list_primaries(first_child: Ptr, size: int, primaries: Ptr) -> None:
    for s in range(size):
        for child in range(first_child[s], first_child[s + 1]):
            primaries[child] = s


@worker
def _breed_one(
    population: Rows, fitness: Doubles, lineage: Lineage, first_child: Ints, mating: Mating,
    index: int, primary: int, seed: int, child: Ptr, kin: Ptr, scratch: np.ndarray,
) -> None:  # fmt: skip
    (size, genes), depths = population.shape, lineage.shape[1]
    family = Family(
        scalars(population), size, genes, scalars(fitness), scalars(lineage), depths,
        scalars(first_child),
    )  # fmt: skip
    spare = workspace(scratch)
    make_child(family, mating, mating.most_mates, index, primary, seed, child, kin, spare)


@worker
def _check_family(first_child: Ints, size: int) -> bool:
    if len(first_child) != size + 1:
        return False
    rising = first_child[0] == 0 and first_child[size] == size
    for s in range(size):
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
    list_primaries(scalars(first_child), size, scalars(primaries))
    room = floats_for(child_size(mating, size))
    for child in prange(size):
        scratch, c = np.empty(room, np.float32), signed(child)
        genes, kin = (
            scalars(children) + c * children.shape[1],
            scalars(child_lineage) + c * depths * 2,
        )
        _breed_one(
            population, fitness, lineage, first_child, mating,
            c, primaries[child], item_seed(seed, stream, c), genes, kin, scratch,
        )  # fmt: skip
