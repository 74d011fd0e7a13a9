"""The exact likelihood of a one-to-one map, as something to descend on.

A smooth cell's loss is t^2 / 2 less the log of its slope, and a column with levels adds their
cross-entropy. The optimiser moves free parameters v. A weight is factor * v, or within a group
factor * positive(v), where positive(v) = exp(4 asinh(v / 4)) is like exp but cannot overflow.
"""

from typing import NamedTuple

from spacefill.kernels.gradient.batches import gradient_of
from spacefill.kernels.mlp.outer_products import add_block_of_rows
from spacefill.kernels.runtime.jit import Bits, Doubles, Floats, Ints, Topology
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import log
from spacefill.kernels.vector.pointers import Ptr, bit_vectors, integers, scalars, vectors
from spacefill.kernels.vector.products import multiply_add
from spacefill.kernels.vector.rng import STATE, below, item_seed, next_bits, seed_lanes, to_normals
from spacefill.kernels.vector.simd import (
    BLOCK,
    LANES,
    Vec,
    at_least,
    fma,
    splat,
    sqrt,
    total,
    where,
)
from spacefill.kernels.vector.tiles import copy_vectors, fill

from .layout import (
    ALL_LEVELS,
    AT,
    BIASES,
    EMBEDDING,
    FEATURE_COUNT,
    FEATURES,
    FIRST_LAYER,
    FIRST_ON_FEATURES,
    HAS_SCALE,
    HEADS,
    HEADS_ON_FEATURES,
    HEADS_ON_UNITS,
    IN,
    INS,
    LAYERS,
    LEVELS,
    OUT,
    OUTS,
    OWNS,
    ROW,
    UNITS,
    VALUES,
    WIDTH,
    Model,
    ints_of,
    model_of,
    record_size,
    term_of,
)
from .passes import LIFT, whiten
from .units import (
    LEAST_SLOPE,
    MOST_LOG_SCALE,
    output_at,
    run_group,
    run_heads,
    scores_in,
    slopes_in,
    tanh_slope,
)

GROUP = 4  # Tiles whose products are summed across lanes together.


class LikelihoodBatch(NamedTuple):
    """Each part takes `tiles` tiles of rows, and draws a place in each cell's interval.

    `intervals` is from `flow_intervals`, and `emphasis` weighs each column's loss.
    The last three arrays are as long as the free parameters,
    padded to whole vectors. The loss also holds penalties * v^2 / 2.
    """

    parts: int
    scratch: int
    seed: int
    tiles: int
    intervals: Bits
    ints: Ints
    numbers: Doubles
    emphasis: Floats
    factors: Floats
    positive: Floats
    penalties: Floats


@inline
def _tile_size(ints: Ptr) -> int:
    """A record, and the loss's slopes in its values and its slopes. Odd, to spread in the cache."""
    return record_size(ints) + ints[VALUES] + ints[UNITS] | 1


def likelihood_scratch(ints: Ints, padded_parameters: int) -> int:
    tile = 2 * (ints[VALUES] + ints[UNITS]) + ints[WIDTH] + 1
    return int(STATE + padded_parameters // LANES + GROUP * tile + 3 * ints[WIDTH] + 16)


@worker
def _draw_tile(batch: LikelihoodBatch, place: int, state: Ptr, out: Ptr, levels: Ptr) -> None:
    """One row from each stretch of the shuffled table, so that few are drawn twice."""
    rows, width = batch.intervals.shape[0], batch.intervals.shape[1]
    drawn, bits = batch.parts * batch.tiles * LANES, scalars(bit_vectors(out))
    for k in range(width + 1):
        bit_vectors(out)[k] = next_bits(state)
    for lane in range(LANES):
        row = ((place * LANES + lane) * rows + below(bits[width * LANES + lane], rows)) // drawn
        cell = scalars(batch.intervals) + 3 * row * width
        for k in range(width):
            at = k * LANES + lane
            bits[at] = cell[3 * k] + (below(bits[at] >> 1, cell[3 * k + 1]) << 1)
            levels[at] = cell[3 * k + 2] - LIFT
    to_normals(out, width)


@worker
def _column_loss(
    model: Model, j: int, levels: Ptr, weight: float, record: Ptr, deltas: Ptr, spare: Ptr
) -> Vec:
    """Run a column. Returns its loss, and puts its slopes in the output's and heads' deltas."""
    column, at = ints_of(model, j), output_at(model, j)
    heads, count, loss = column[HEADS], column[LEVELS], splat(0.0, 1)
    scale, smooth = run_heads(model, j, record), whiten(model, j, levels, record, spare)
    run_group(model, j, record, not column[ALL_LEVELS])
    if count:
        for i in range(heads, heads + count):
            deltas[i] = record[i] * weight
        for lane in range(LANES):
            level = max(levels[lane], 0)
            scalars(spare)[lane] = scalars(record + (heads + level))[lane]
            scalars(deltas + (heads + level))[lane] -= weight
        loss -= log(at_least(spare[0], LEAST_SLOPE))
    if column[ALL_LEVELS]:
        return loss * weight
    t, slope = record[at] * scale * smooth, at_least(slopes_in(model, record)[at], LEAST_SLOPE)
    deltas[at], slopes_in(model, deltas)[at] = t * scale * weight, smooth * -weight / slope
    loss += fma(t, t * 0.5, 0.0 - smooth * log(slope))
    if column[HAS_SCALE]:
        log_scale = record[heads + count]
        deltas[heads + count] = (
            (t * t - smooth) * weight * tanh_slope(log_scale * (1 / MOST_LOG_SCALE))
        )
        loss -= smooth * log_scale
    return loss * weight


@inline
def _feed_back(model: Model, term: Ptr, skipped: int, deltas: Ptr) -> None:
    """Add a term's deltas to those of its inputs, but for the first `skipped`."""
    weights, inputs = model.weights + (term[AT] + skipped), deltas + (term[IN] + skipped)
    if term[OUTS] and term[IN] >= model.ints[WIDTH]:  # The network's own inputs need none.
        multiply_add(
            weights, 1, term[ROW], term[INS] - skipped, term[OUTS], deltas + term[OUT], inputs
        )


@worker
def _backward_column(
    model: Model, j: int, levels: Ptr, record: Ptr, deltas: Ptr, gradient: Ptr
) -> None:
    """Finish a column's deltas, once all later columns have fed theirs back."""
    column, last = ints_of(model, j), model.ints[LAYERS] - 1
    slopes, of_slopes = slopes_in(model, record), slopes_in(model, deltas)
    for layer in range(last, -1, -1):
        term = term_of(model, j, FIRST_LAYER + layer)
        for i in range(term[OUT], term[OUT] + term[OUTS] * (layer < last)):
            slope = tanh_slope(record[i])
            deltas[i] = deltas[i] * slope
            if not column[ALL_LEVELS]:
                deltas[i] = fma(record[i] * slopes[i] * -2.0, of_slopes[i], deltas[i])
                of_slopes[i] = of_slopes[i] * slope
        _feed_back(model, term, 0, deltas)
        if not column[ALL_LEVELS]:
            _feed_back(model, term, term[INS] - term[OWNS], of_slopes)
    for index in (FIRST_ON_FEATURES, HEADS_ON_UNITS, HEADS_ON_FEATURES):
        _feed_back(model, term_of(model, j, index), 0, deltas)
    count = column[FEATURE_COUNT]
    for lane in range(LANES if count else 0):
        out = gradient + (column[EMBEDDING] + max(levels[lane], 0) * count)
        for k in range(count):
            out[k] += scalars(deltas + (column[FEATURES] + k))[lane]


@worker
def _add_products(
    term: Ptr, skipped: int, inputs: Ptr, deltas: Ptr, step: int, tiles: int, gradient: Ptr,
    spare: Ptr,
) -> None:  # fmt: skip
    """Add the gradient of a term's weights, but for those on its first `skipped` inputs."""
    for o in range(0, term[OUTS], BLOCK):
        add_block_of_rows(
            inputs + (term[IN] + skipped), step, deltas + (term[OUT] + o), step, tiles,
            term[OUTS] - o, term[INS] - skipped, gradient + (term[AT] + o * term[ROW] + skipped),
            term[ROW], spare,
        )  # fmt: skip


@worker
def _add_gradient(
    model: Model, j: int, records: Ptr, tiles: int, gradient: Ptr, spare: Ptr
) -> None:
    step, deltas = _tile_size(model.ints), records + record_size(model.ints)
    slopes, of_slopes = slopes_in(model, records), slopes_in(model, deltas)
    fill(spare + 1, 1, 0.0)
    for index in range(FIRST_LAYER + model.ints[LAYERS]):
        term = term_of(model, j, index)
        _add_products(term, 0, records, deltas, step, tiles, gradient, spare)
        if index >= FIRST_LAYER and not ints_of(model, j)[ALL_LEVELS]:
            skipped = term[INS] - term[OWNS]
            _add_products(term, skipped, slopes, of_slopes, step, tiles, gradient, spare)
        for o in range(term[OUTS] if index >= FIRST_LAYER or index == HEADS_ON_UNITS else 0):
            summed = splat(0.0, 1)
            for t in range(tiles):
                summed += deltas[t * step + term[OUT] + o]
            gradient[term[BIASES] + o] += total(summed)


@gradient_of(LikelihoodBatch)
def _likelihood_gradient(
    batch: LikelihoodBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    free, factors, positive = vectors(params), vectors(batch.factors), vectors(batch.positive)
    size, weights = len(batch.factors) // LANES, scratch + STATE
    model, of_weights = model_of(batch.ints, batch.numbers, scalars(weights)), vectors(gradient)
    ints, records, share = model.ints, weights + size, 1 / (batch.parts * batch.tiles * LANES)
    width, tile_size = ints[WIDTH], _tile_size(ints)
    spare = records + (GROUP * tile_size + 8)
    levels = integers(spare + (width + 2))
    for i in range(size):
        quarter = free[i] * 0.25
        weights[i] = factors[i] * free[i]
        if total(positive[i]) > 0:
            root = quarter + sqrt(fma(quarter, quarter, 1.0))
            weights[i] = where(
                positive[i] > 0.0, factors[i] * (root * root) * (root * root), weights[i]
            )
    seed_lanes(scratch, item_seed(batch.seed, step, part))
    loss = splat(0.0, 1)
    for first in range(0, batch.tiles, GROUP):
        held = min(GROUP, batch.tiles - first)
        for t in range(held):
            record = records + t * tile_size
            deltas = record + record_size(ints)
            _draw_tile(batch, part * batch.tiles + first + t, scratch, spare, levels)
            copy_vectors(spare, width, scores_in(model, record))
            fill(deltas, ints[VALUES] + ints[UNITS], 0.0)
            for j in range(width):
                loss += _column_loss(
                    model, j, levels + j * LANES, batch.emphasis[j], record, deltas, spare
                )
            for j in range(width - 1, -1, -1):
                _backward_column(model, j, levels + j * LANES, record, deltas, gradient)
        for j in range(width):
            _add_gradient(model, j, records, held, gradient, spare)
    loss = loss * share
    for i in range(size):
        pull = vectors(batch.penalties)[i] * free[i] * (1 / batch.parts)
        loss, chain = fma(pull, free[i] * 0.5, loss), factors[i]
        if total(positive[i]) > 0:
            growth = weights[i] / sqrt(fma(free[i], free[i] * 0.0625, 1.0))
            chain = where(positive[i] > 0.0, growth, chain)
        of_weights[i] = fma(of_weights[i], chain * share, pull) * weight
    return total(loss)
