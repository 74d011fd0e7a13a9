"""What a generation is scored on. Each kind of task is a named tuple with a worker for its loss.

A task has `draws` items of preparation in each generation, which fill `shared` vectors that every
thread then reads. A loss gets `private` vectors of scratch.
"""

from typing import Any, NamedTuple

from spacefill.kernels.mlp.topology import ends
from spacefill.kernels.runtime.jit import Bits, Doubles, Floats, Rows, Topology
from spacefill.kernels.runtime.workers import by_type
from spacefill.kernels.search.finder import Small
from spacefill.kernels.sf.fitness import pair_loss, sf_loss
from spacefill.kernels.sf.sampling import TargetLaw, draw_targets
from spacefill.kernels.vector.pointers import Ptr, scalars, vectors
from spacefill.kernels.vector.rng import STATE, draw_normals, item_seed, seed_lanes
from spacefill.kernels.vector.simd import LANES
from spacefill.kernels.vector.tiles import lane_of, tiles_for


class ToldTask(NamedTuple):
    """Losses that the caller has already worked out."""

    draws: int
    shared: int
    private: int
    losses: Doubles


class PairTask(NamedTuple):
    """Fixed pairs, as tiles of x and then of y."""

    draws: int
    shared: int
    private: int
    pairs: int
    power: int
    tiles: Floats


class SFTask(NamedTuple):
    """Each draw is the set that `draw_sets` makes for this seed, with the generation as stream."""

    draws: int
    shared: int
    private: int
    seed: int
    n: int
    targets: int
    power: int
    scale: float  # The rest is a TargetLaw, spread out because prange cannot take nested tuples.
    clip: float
    data: Rows
    sobol: Bits


class SmallSFTask(SFTask, Small):
    pass


def _no_draws(
    task: Any, net: Topology, generation: int, item: int, shared: Ptr, spare: Ptr
) -> None:
    pass


def _told(task: Any, params: Ptr, net: Topology, specimen: int, shared: Ptr, spare: Ptr) -> float:
    return task.losses[specimen]


draw_task, _draws_of = by_type(_no_draws)
task_loss, _loss_of = by_type(_told)


@_loss_of(PairTask)
def _on_pairs(
    task: PairTask, params: Ptr, net: Topology, specimen: int, shared: Ptr, spare: Ptr
) -> float:
    return pair_loss(params, net, vectors(task.tiles), task.pairs, task.power, spare)


@_draws_of(SFTask)
def _draw_set(
    task: SFTask, net: Topology, generation: int, item: int, shared: Ptr, spare: Ptr
) -> None:
    (inputs, outputs, _), n, tiles = ends(net), task.n, tiles_for(task.targets)
    y = shared + (tiles_for(task.draws * n) * inputs + item * tiles * outputs)
    seed_lanes(spare, item_seed(task.seed, generation, item))
    draw_targets(TargetLaw(task.scale, task.clip, task.data, task.sobol), spare, tiles, outputs, y)
    for i in range(n):
        if i % LANES == 0:
            draw_normals(spare, inputs, spare + STATE)
        source, out = scalars(spare + STATE) + i % LANES, lane_of(shared, inputs, item * n + i)
        for k in range(inputs):
            out[k * LANES] = source[k * LANES]


@_loss_of(SFTask)
def _on_sets(
    task: SFTask, params: Ptr, net: Topology, specimen: int, shared: Ptr, spare: Ptr
) -> float:
    return sf_loss(task, params, net, shared, task.draws, task.n, task.targets, task.power, spare)
