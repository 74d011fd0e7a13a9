"""The exact likelihood of a triangular network, as something to descend on.

The loss is the mean of |z|^2 / 2 - log det, which is the KL divergence from N(0, I) up to a
constant. The optimiser moves free parameters v. A weight is factor * v, or factor * positive(v)
within a group, where positive(v) = exp(4 asinh(v / 4)) is like exp but cannot overflow.
"""

from typing import NamedTuple

from spacefill.kernels.gradient.batches import gradient_of
from spacefill.kernels.mlp.outer_products import add_block_of_rows
from spacefill.kernels.runtime.jit import Bits, Floats, Rows, Topology
from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import (
    Ptr,
    bit_vectors,
    scalars,
    vectors,
)
from spacefill.kernels.vector.products import multiply
from spacefill.kernels.vector.rng import STATE, below, item_seed, next_bits, seed_lanes, to_normals
from spacefill.kernels.vector.simd import (
    BLOCK,
    LANES,
    at_least,
    fma,
    splat,
    sqrt,
    total,
    where,
)
from spacefill.kernels.vector.tiles import fill

from .blocks import (
    BIAS_AT,
    FIELDS,
    OUT,
    OUTS,
    OWN,
    OWN_AT,
    OWNS,
    READERS,
    ROW,
    SEEN,
    SEEN_AT,
    SEENS,
)
from .passes import LEAST_SLOPE, forward_record, tanh_slope

# Tiles whose products are summed across lanes together.
GROUP = 4


class LikelihoodBatch(NamedTuple):
    """Each part takes `tiles` tiles of rows, draws a place in each tie, and whitens them.

    `ties[row, column]` is the start and the length of an interval of probability, in units of
    2^-32. The last three arrays are as long as the parameters, padded to whole vectors. The loss
    also holds penalties * v^2 / 2.
    """

    parts: int
    scratch: int
    seed: int
    tiles: int
    units: int
    ties: Bits
    whitening: Rows
    blocks: Topology
    factors: Floats
    positive: Floats
    penalties: Floats


def likelihood_scratch(units: int, padded_parameters: int) -> int:
    return STATE + 1 + 2 * padded_parameters // LANES + 2 * (GROUP + 1) * units + 4


@worker
def _draw_tile(batch: LikelihoodBatch, place: int, state: Ptr, out: Ptr) -> None:
    """One row from each stretch of the shuffled table, so that few are drawn twice."""
    rows, width = batch.ties.shape[0], batch.ties.shape[1]
    drawn, bits = batch.parts * batch.tiles * LANES, scalars(bit_vectors(out))
    for k in range(width + 1):
        bit_vectors(out)[k] = next_bits(state)
    for lane in range(LANES):
        row = ((place * LANES + lane) * rows + below(bits[width * LANES + lane], rows)) // drawn
        tie = scalars(batch.ties) + 2 * row * width
        for k in range(width):
            at = k * LANES + lane
            bits[at] = tie[2 * k] + (below(bits[at] >> 1, tie[2 * k + 1]) << 1)
    to_normals(out, width)


@worker
def _backward_block(
    params: Ptr, block: Ptr, width: int, units: int, records: Ptr, tiles: int,
    gradient: Ptr, zero: Ptr, spare: Ptr,
) -> None:  # fmt: skip
    """Add a block's gradient, and replace its own inputs and their slopes by their deltas."""
    out, outs, own, owns, row = block[OUT], block[OUTS], block[OWN], block[OWNS], block[ROW]
    fill(spare + 1, 1, 0.0)
    for deltas, inputs, count, at in (
        (out, block[SEEN], block[SEENS], block[SEEN_AT]),
        (units + out, units + own, owns, block[OWN_AT]),
    ):
        for o in range(0, outs, BLOCK):
            add_block_of_rows(
                records + inputs, 2 * units, records + (deltas + o), 2 * units, tiles,
                outs - o, count, gradient + (at + o * row), row, spare,
            )  # fmt: skip
    for o in range(outs):
        summed = splat(0.0, 1)
        for t in range(tiles):
            summed += records[2 * t * units + out + o]
        gradient[block[BIAS_AT] + o] += total(summed)
    for t in range(tiles if own >= width else 0):
        values, of_slopes = records + 2 * t * units, spare + owns
        slopes, weights = values + units, params + block[OWN_AT]
        multiply(weights, 1, row, owns, block[READERS], zero, values + out, spare)
        multiply(weights, 1, row, owns, outs, zero, slopes + out, of_slopes)
        for i in range(owns):
            value = values[own + i]
            slope, bend = tanh_slope(value), value * slopes[own + i] * -2.0
            values[own + i] = fma(bend, of_slopes[i], slope * spare[i])
            slopes[own + i] = slope * of_slopes[i]


@gradient_of(LikelihoodBatch)
def _likelihood_gradient(
    batch: LikelihoodBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    width, units, size = len(batch.whitening), batch.units, len(batch.factors) // LANES
    free, factors, positive = vectors(params), vectors(batch.factors), vectors(batch.positive)
    zero, weights = scalars(scratch + STATE), scratch + (STATE + 1)
    of_weights, records = weights + size, weights + 2 * size
    spare, share = records + 2 * GROUP * units, 1 / (batch.parts * batch.tiles * LANES)
    for i in range(size):
        quarter = free[i] * 0.25
        root = quarter + sqrt(fma(quarter, quarter, 1.0))
        weights[i] = factors[i] * where(positive[i] > 0.0, (root * root) * (root * root), free[i])
    fill(of_weights, size, 0.0)
    fill(scratch + STATE, 1, 0.0)
    seed_lanes(scratch, item_seed(batch.seed, step, part))
    loss = splat(0.0, 1)
    for first in range(0, batch.tiles, GROUP):
        held = min(GROUP, batch.tiles - first)
        for t in range(held):
            record = records + 2 * t * units
            _draw_tile(batch, part * batch.tiles + first + t, scratch, spare)
            multiply(scalars(batch.whitening), width, 1, width, width, zero, spare, record)
            loss -= forward_record(scalars(weights), batch.blocks, width, units, record, zero)
            for i in range(units - width, units):
                loss = fma(record[i], record[i] * 0.5, loss)
                record[units + i] = -1.0 / at_least(record[units + i], LEAST_SLOPE)
        for b in range(len(batch.blocks) - 1, -1, -1):
            _backward_block(
                scalars(weights), scalars(batch.blocks) + b * FIELDS, width, units, records, held,
                scalars(of_weights), zero, spare,
            )  # fmt: skip
    loss = loss * share
    for i in range(size):
        pull = vectors(batch.penalties)[i] * free[i] * (1 / batch.parts)
        loss = fma(pull, free[i] * 0.5, loss)
        growth = weights[i] / sqrt(fma(free[i], free[i] * 0.0625, 1.0))
        chain = where(positive[i] > 0.0, growth, factors[i]) * share
        vectors(gradient)[i] = fma(fma(of_weights[i], chain, pull), weight, vectors(gradient)[i])
    return total(loss)
