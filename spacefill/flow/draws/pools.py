"""Calling the conditional sampler, with seeds that make each row's result its own."""

import numpy as np

from spacefill.flow.passes import Contexts, Passes
from spacefill.kernels.flow.conditional import flow_conditional
from spacefill.kernels.flow.particles import Sizes, ensemble_tiles
from spacefill.kernels.vector.simd import LANES

from .contexts import kinds_for

# A pool has room for so many ensembles, and for so many times the particles that are wanted.
MOST_ENSEMBLES, MOST_WASTE = 48, 8
DRAWS = np.empty(0)  # In place of statistics.


def mixed(seeds: np.ndarray, numbers: np.ndarray | int) -> np.ndarray:
    """New seeds from seeds and numbers, by SplitMix64's finaliser."""
    z = (seeds.view(np.uint64) ^ np.asarray(numbers, np.int64).view(np.uint64)) + np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
    return (z ^ z >> np.uint64(31)).view(np.int64)


def row_seeds(cells: np.ndarray, seed: int) -> np.ndarray:
    """A seed for each row, from its cells alone."""
    seeds = np.full(len(cells), seed)
    for column in cells.T:
        seeds = mixed(seeds, np.where(np.isnan(column), np.inf, column + 0.0).view(np.int64))
    return seeds


def told_apart(seeds: np.ndarray) -> np.ndarray:
    """Give equal seeds different ones, by the order in which they come."""
    order, repeats = np.argsort(seeds, kind="stable"), np.empty(len(seeds), np.int64)
    repeats[order] = np.arange(len(seeds)) - np.searchsorted(seeds[order], seeds[order])
    return mixed(seeds, repeats)


def pool_tiles(passes: Passes, wanted: float) -> int:
    """A pool's room. It depends on the map alone, or a row's result would depend on its batch."""
    ensembles = MOST_ENSEMBLES * ensemble_tiles(passes.maps.width)
    return int(ensembles + (passes.maps.curves.atoms.max() + MOST_WASTE * wanted) / LANES + 2)


def answers(
    passes: Passes,
    contexts: Contexts,
    owners: np.ndarray,
    seeds: np.ndarray,
    mode: int,
    wanted: float,
    statistics: np.ndarray = DRAWS,
    count: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """For each seed, fill a pool for its owner's context until `wanted` of its particles count.

    Returns up to `count` draws from each, or its row of statistics, and how many it supplied.
    """
    kinds, width = kinds_for(passes.maps, contexts), passes.maps.width
    sizes = Sizes(width, width, width, width, pool_tiles(passes, wanted))
    rows, supplied = np.empty((len(seeds), count, width)), np.empty(len(seeds), np.int64)
    size = max(passes.rows_per_call // int(4 * wanted), LANES)
    for start in range(0, len(seeds), size):
        part = slice(start, start + size)
        job = owners[part], seeds[part], mode, float(wanted), sizes, statistics
        (cells, roles, masks), out = contexts, (rows[part], supplied[part])
        flow_conditional(passes.tables, passes.weights, cells, roles, masks, kinds, *job, *out)
    return rows, supplied
