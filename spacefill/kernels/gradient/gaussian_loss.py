"""Losses that pull a batch of outputs toward N(0, I), with their slopes.

Each takes the outputs as consecutive tiles `z`, adds its slope to the tiles `feedback`, and
returns its value.
"""

import math
from typing import NamedTuple

from spacefill.kernels.mlp.backprop import backward_record, forward_record, record_size
from spacefill.kernels.mlp.topology import ends
from spacefill.kernels.runtime.jit import Floats, Ints, Rows, Topology
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.search.scan import scan
from spacefill.kernels.vector.elementary import log
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, scalars
from spacefill.kernels.vector.products import multiply
from spacefill.kernels.vector.rng import STATE, draw_normals, item_seed, seed_lanes, unit_interval
from spacefill.kernels.vector.simd import (
    LANES,
    as_bits,
    as_floats,
    at_least,
    at_most,
    fma,
    splat,
    sqrt,
    total,
)
from spacefill.kernels.vector.tiles import copy_vectors, fill, lane_of, poison

from .batches import gradient_of

# Added to squared distances, so that repeated rows do not pull infinitely hard.
SOFTENING = 1e-4


class GaussianBatch(NamedTuple):
    """Each part takes `tiles` tiles of rows. `moments` picks the KL + covariance loss.

    `quantiles` has the normal quantile for each rank, and `comparators` lists the pairs of
    places of a sorting network for that many.
    """

    parts: int
    scratch: int
    seed: int
    tiles: int
    moments: bool
    neighbour_weight: float
    noise: float
    rows: Rows
    quantiles: Floats
    comparators: Ints


def gaussian_scratch(tiles: int, outputs: int, units: int) -> int:
    for_losses = 2 * tiles * LANES + 3 * outputs + 2
    return STATE + record_size(units, tiles) + tiles * outputs + for_losses


@worker
def _sliced(
    batch: GaussianBatch, z: Ptr, width: int, feedback: Ptr, state: Ptr, spare: Ptr
) -> float:
    """Mean (sorted projection - quantile)^2, with a random direction in each lane."""
    count = batch.tiles * LANES
    keys, gaps, directions = spare, spare + count, spare + 2 * count
    zero, slopes = directions + width, directions + (width + 1)
    draw_normals(state, width, directions)
    zero[0], length = splat(0.0, 1), splat(0.0, 1)
    for k in range(width):
        length = fma(directions[k], directions[k], length)
    for k in range(width):
        directions[k] = directions[k] / sqrt(length)
    for t in range(batch.tiles):
        tile = scalars(z + t * width)
        multiply(tile, 1, LANES, LANES, width, scalars(zero), directions, keys + t * LANES)
    # A key's lowest bits name its row, so that sorting needs only minima and maxima.
    mask = 1
    while mask < count - 1:
        mask = 2 * mask + 1
    for i in range(count):
        keys[i] = as_floats(as_bits(keys[i]) & ~mask | i)
    pairs = scalars(batch.comparators)
    for c in range(0, len(batch.comparators), 2):
        low, high = keys + pairs[c], keys + pairs[c + 1]
        a, b = low[0], high[0]
        low[0], high[0] = at_most(a, b), at_least(b, a)
    loss = splat(0.0, 1)
    for place in range(count):
        gap = slopes[0] = keys[place] - batch.quantiles[place]
        loss = fma(gap, gap, loss)
        for lane in range(LANES):
            owner = min(scalars(bit_vectors(keys + place))[lane] & mask, count - 1)
            lane_of(gaps, LANES, owner)[lane * LANES] = scalars(slopes)[lane]
    for t in range(batch.tiles):
        multiply(
            scalars(directions), LANES, 1, width, LANES, scalars(zero), gaps + t * LANES, slopes
        )
        for k in range(width):
            feedback[t * width + k] += slopes[k] * (2 / (count * LANES))
    return total(loss) / (count * LANES)


@worker
def _neighbours(tiles: int, z: Ptr, width: int, weight: float, feedback: Ptr, spare: Ptr) -> float:
    """KL from N(0, I) per coordinate, up to a constant, with entropy from nearest neighbours.

    A row's neighbours are sought in the other tiles, which spares a test for the row itself.
    """
    best, winners, share = spare, bit_vectors(spare + 1), weight / (tiles * LANES)
    loss = splat(0.0, 1)
    for t in range(tiles):
        own, slopes = z + t * width, feedback + t * width
        best[0], best[1] = splat(math.inf, 1), splat(0.0, 1)
        for u in range(tiles):
            if u != t:
                scan(scalars(z + u * width), 1, LANES, LANES, own, width, best, winners, u * LANES)
        loss -= log(best[0] + SOFTENING)
        best[0] = share / (best[0] + SOFTENING)
        for k in range(width):
            loss = fma(own[k], own[k] * (1 / width), loss)
            slopes[k] = fma(own[k], share / width, slopes[k])
        for lane in range(LANES):
            other = scalars(winners)[lane]
            there, pushed = lane_of(z, width, other), lane_of(feedback, width, other)
            for k in range(0, width * LANES, LANES):
                push = scalars(best)[lane] * (scalars(own)[k + lane] - there[k])
                scalars(slopes)[k + lane] -= push
                pushed[k] += push
    return total(loss) * share / 2


@worker
def _moments(tiles: int, z: Ptr, width: int, feedback: Ptr, spare: Ptr) -> float:
    """The KL of each coordinate's fitted normal, plus the squared off-diagonal covariances."""
    means, count, loss = scalars(spare), tiles * LANES, 0.0
    for k in range(width):
        summed = splat(0.0, 1)
        for t in range(tiles):
            summed += z[t * width + k]
        means[k] = total(summed) / count
        for t in range(tiles):
            z[t * width + k] -= means[k]
            feedback[t * width + k] += means[k] / count
        loss += means[k] ** 2 / 2
    for j in range(width):
        for k in range(width):
            summed = splat(0.0, 1)
            for t in range(tiles):
                summed = fma(z[t * width + j], z[t * width + k], summed)
            entry = total(summed) / count + (SOFTENING if j == k else 0.0)
            loss += (entry - 1 - math.log(entry)) / 2 if j == k else entry**2
            slope = (1 - 1 / entry if j == k else 4 * entry) / count
            for t in range(tiles):
                feedback[t * width + j] = fma(z[t * width + k], slope, feedback[t * width + j])
    return loss


@gradient_of(GaussianBatch)
def _gaussian_gradient(
    batch: GaussianBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    inputs, outputs, units = ends(net)
    tiles, count, seed = batch.tiles, batch.tiles * LANES, item_seed(batch.seed, step, part)
    record = scratch + STATE
    spare = record + record_size(units, tiles)
    seed_lanes(scratch, seed)
    stretch = len(batch.rows) / count
    draw_normals(scratch, tiles * inputs, record)
    for t in range(tiles):
        for lane in range(LANES):
            # One row from each stretch of the shuffled data, so that few are drawn twice.
            i, x = t * LANES + lane, scalars(record + t * inputs) + lane
            chosen = min(int((i + unit_interval(~seed, i)) * stretch), len(batch.rows) - 1)
            row = scalars(batch.rows) + chosen * inputs
            for k in range(inputs):
                x[k * LANES] = x[k * LANES] * batch.noise + row[k]
    values, feedback = forward_record(params, net, record, tiles, record)
    z, spare = spare, spare + tiles * outputs
    copy_vectors(values, tiles * outputs, z)
    faults = poison(z, tiles * outputs)
    fill(feedback, tiles * outputs, 0.0)
    if batch.moments:
        loss = _moments(tiles, z, outputs, feedback, spare)
    else:
        loss = _sliced(batch, z, outputs, feedback, scratch, spare)
        loss += _neighbours(tiles, z, outputs, batch.neighbour_weight, feedback, spare)
    for i in range(tiles * outputs):
        feedback[i] = feedback[i] * (weight / batch.parts)
    backward_record(params, net, record, tiles, record, gradient, True, False)
    return (loss + total(faults)) / batch.parts
