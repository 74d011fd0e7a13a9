"""The exact likelihood of a one-to-one map, as something to descend on.

A smooth cell's loss is t^2 / 2 less the log of its slope, and a column with levels adds their
cross-entropy. The optimiser moves free parameters v. A weight is factor * v, or within a group
factor * positive(v), where positive(v) = exp(4 asinh(v / 4)) is like exp but cannot overflow.
"""

from typing import NamedTuple

import numpy as np

from spacefill.kernels.gradient.batches import gradient_of
from spacefill.kernels.mlp.outer_products import add_block_of_rows
from spacefill.kernels.runtime.jit import Bits, Bytes, Floats, Rows, Topology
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

from . import layout, network
from .forward import LEVEL_SHIFT
from .layout import FIRST_LAYER, Model, Record, column_of, term_of, trace_size
from .network import LEAST_SLOPE, MOST_LOG_SCALE, output_at, scores_in, slopes_in, tanh_slope

GROUP = 4  # Tiles whose products are summed across lanes together.


class LikelihoodBatch(NamedTuple):
    """Each part takes `tiles` tiles of rows, and draws a score in each cell's interval.

    `intervals` is from `flow_forward`. Its rows from `first_anchor` on are *anchors*: made-up rows
    with no missing cell, which say nothing of how likely one is. `emphasis` has a row of weights
    for the columns' losses in real rows, and one for anchors. The last three arrays are as long as
    the free parameters, padded to whole vectors. The loss also holds penalties * v^2 / 2.
    """

    parts: int
    scratch: int
    seed: int
    tiles: int
    first_anchor: int
    intervals: Bits
    tables: Bytes
    emphasis: Rows
    factors: Floats
    positive: Floats
    penalties: Floats


@inline
def _tile_size(header: Record) -> int:
    """A trace, and the loss's slopes in its values and its slopes. Odd, to spread in the cache."""
    return trace_size(header) + header.values + header.units | 1


def likelihood_scratch(tables: Bytes, padded_parameters: int) -> int:
    header = tables[: layout.HEADER.itemsize].view(layout.HEADER, np.recarray)[0]
    tiles = GROUP * _tile_size(header)
    return int(STATE + padded_parameters // LANES + tiles + 3 * header.width + 16)


@worker
def _draw_tile(batch: LikelihoodBatch, number: int, state: Ptr, out: Ptr, levels: Ptr) -> Vec:
    """One row from each stretch of the shuffled table, so that few are drawn twice.

    Returns 1 in the lanes that hold anchors, and 0 in the others.
    """
    rows, width = batch.intervals.shape[0], batch.intervals.shape[1]
    drawn, bits = batch.parts * batch.tiles * LANES, scalars(bit_vectors(out))
    for k in range(width + 1):
        bit_vectors(out)[k] = next_bits(state)
    for lane in range(LANES):
        row = ((number * LANES + lane) * rows + below(bits[width * LANES + lane], rows)) // drawn
        scalars(out + width)[lane] = row >= batch.first_anchor
        cell = scalars(batch.intervals) + 3 * row * width
        for k in range(width):
            at = k * LANES + lane
            bits[at] = cell[3 * k] + (below(bits[at] >> 1, cell[3 * k + 1]) << 1)
            levels[at] = cell[3 * k + 2] - LEVEL_SHIFT
    to_normals(out, width)
    return out[width]


@worker
def _column_loss(
    model: Model,
    j: int,
    levels: Ptr,
    weight: Vec,
    is_anchor: Vec,
    trace: Ptr,
    deltas: Ptr,
    spare: Ptr,
) -> Vec:
    """Run a column. Returns its loss, and puts its slopes in the output's and heads' deltas."""
    column, at = column_of(model, j), output_at(model, j)
    heads, count, loss = column.heads, column.levels, splat(0.0, 1)
    expected = network.forecast(model, j, trace, spare)
    smooth, scale = network.enter_column(model, j, levels, expected, trace, spare), expected.scale
    network.fix_context(model, j, trace, trace)
    network.run_group(model, j, trace, trace, not column.all_levels)
    if count:
        gap, allowed = heads + column.atoms + 1, splat(LEAST_SLOPE, 1)
        for i in range(heads, gap):  # 1 less the gap's would lose a small sum to rounding.
            allowed += trace[i]
        allowed = where(is_anchor > 0.0, allowed, 1.0)
        for i in range(heads, heads + count):
            deltas[i] = trace[i] * (weight / allowed)
        if column.has_gap:
            deltas[gap] = deltas[gap] * (1.0 - is_anchor)
        spare[1] = weight
        for lane in range(LANES):
            level = max(levels[lane], 0)
            scalars(spare)[lane] = scalars(trace + (heads + level))[lane]
            scalars(deltas + (heads + level))[lane] -= scalars(spare + 1)[lane]
        loss -= log(at_least(spare[0] / allowed, LEAST_SLOPE))
    if column.all_levels:
        return loss * weight
    t, slope = trace[at] * scale * smooth, at_least(slopes_in(model, trace)[at], LEAST_SLOPE)
    deltas[at], slopes_in(model, deltas)[at] = t * scale * weight, 0.0 - smooth * weight / slope
    loss += fma(t, t * 0.5, 0.0 - smooth * log(slope))
    if column.has_scale:
        log_scale = trace[heads + count]
        deltas[heads + count] = (
            (t * t - smooth) * weight * tanh_slope(log_scale * (1 / MOST_LOG_SCALE))
        )
        loss -= smooth * log_scale
    return loss * weight


@inline
def _feed_back(model: Model, term: Record, skipped: int, deltas: Ptr) -> None:
    """Add a term's deltas to those of its inputs, but for the first `skipped`."""
    weights, inputs = (
        model.weights + (term.weights + skipped),
        deltas + (term.first_input + skipped),
    )
    if (
        term.outputs and term.first_input >= model.header.width
    ):  # The network's own inputs need none.
        multiply_add(
            weights,
            1,
            term.row,
            term.inputs - skipped,
            term.outputs,
            deltas + term.first_output,
            inputs,
        )


@worker
def _backward_column(
    model: Model, j: int, levels: Ptr, trace: Ptr, deltas: Ptr, gradient: Ptr
) -> None:
    """Finish a column's deltas, once all later columns have fed theirs back."""
    column, last = column_of(model, j), model.header.layers - 1
    slopes, of_slopes = slopes_in(model, trace), slopes_in(model, deltas)
    for layer in range(last, -1, -1):
        term = term_of(model, j, FIRST_LAYER + layer)
        hidden_units = term.outputs if layer < last else 0
        for i in range(term.first_output, term.first_output + hidden_units):
            slope = tanh_slope(trace[i])
            deltas[i] = deltas[i] * slope
            if not column.all_levels:
                deltas[i] = fma(trace[i] * slopes[i] * -2.0, of_slopes[i], deltas[i])
                of_slopes[i] = of_slopes[i] * slope
        _feed_back(model, term, 0, deltas)
        if not column.all_levels:
            _feed_back(model, term, term.inputs - term.diagonal, of_slopes)
    for index in range(FIRST_LAYER):
        _feed_back(model, term_of(model, j, index), 0, deltas)
    count = column.feature_count
    for lane in range(LANES if count else 0):
        out = gradient + (column.embedding + max(levels[lane], 0) * count)
        for k in range(count):
            out[k] += scalars(deltas + (column.features + k))[lane]


@worker
def _add_products(
    term: Record, skipped: int, values: Ptr, deltas: Ptr, step: int, tiles: int, gradient: Ptr,
    spare: Ptr,
) -> None:  # fmt: skip
    """Add the gradient of a term's weights, but for those on its first `skipped` inputs."""
    inputs, count = values + (term.first_input + skipped), term.inputs - skipped
    for o in range(0, term.outputs, BLOCK):
        block, left = deltas + (term.first_output + o), term.outputs - o
        out = gradient + (term.weights + o * term.row + skipped)
        add_block_of_rows(inputs, step, block, step, tiles, left, count, out, term.row, spare)


@worker
def _add_gradient(model: Model, j: int, traces: Ptr, tiles: int, gradient: Ptr, spare: Ptr) -> None:
    step, deltas = _tile_size(model.header), traces + trace_size(model.header)
    slopes, of_slopes = slopes_in(model, traces), slopes_in(model, deltas)
    fill(spare + 1, 1, 0.0)
    for index in range(FIRST_LAYER + model.header.layers):
        term = term_of(model, j, index)
        _add_products(term, 0, traces, deltas, step, tiles, gradient, spare)
        if index >= FIRST_LAYER and not column_of(model, j).all_levels:
            skipped = term.inputs - term.diagonal
            _add_products(term, skipped, slopes, of_slopes, step, tiles, gradient, spare)
        for o in range(
            term.outputs if index >= FIRST_LAYER or index == layout.HEADS_ON_UNITS else 0
        ):
            summed = splat(0.0, 1)
            for t in range(tiles):
                summed += deltas[t * step + term.first_output + o]
            gradient[term.biases + o] += total(summed)


@gradient_of(LikelihoodBatch)
def _likelihood_gradient(
    batch: LikelihoodBatch, params: Ptr, net: Topology, step: int, part: int,
    power: int, weight: float, gradient: Ptr, scratch: Ptr,
) -> float:  # fmt: skip
    free, factors, positive = vectors(params), vectors(batch.factors), vectors(batch.positive)
    size, weights = len(batch.factors) // LANES, scratch + STATE
    header, of_weights = layout.headers(batch.tables)[0], vectors(gradient)
    model = Model(header, scalars(batch.tables), scalars(weights), header.width)
    traces, share = weights + size, 1 / (batch.parts * batch.tiles * LANES)
    width, tile_size = header.width, _tile_size(header)
    spare = traces + (GROUP * tile_size + 8)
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
            trace = traces + t * tile_size
            deltas = trace + trace_size(header)
            is_anchor = _draw_tile(batch, part * batch.tiles + first + t, scratch, spare, levels)
            copy_vectors(spare, width, scores_in(model, trace))
            fill(deltas, header.values + header.units, 0.0)
            for j in range(width):
                emphasis = where(is_anchor > 0.0, batch.emphasis[1, j], batch.emphasis[0, j])
                at = levels + j * LANES
                loss += _column_loss(model, j, at, emphasis, is_anchor, trace, deltas, spare)
            for j in range(width - 1, -1, -1):
                _backward_column(model, j, levels + j * LANES, trace, deltas, gradient)
        for j in range(width):
            _add_gradient(model, j, traces, held, gradient, spare)
    loss = loss * share
    for i in range(size):
        pull = vectors(batch.penalties)[i] * free[i] * (1 / batch.parts)
        loss, chain = fma(pull, free[i] * 0.5, loss), factors[i]
        if total(positive[i]) > 0:
            growth = weights[i] / sqrt(fma(free[i], free[i] * 0.0625, 1.0))
            chain = where(positive[i] > 0.0, growth, chain)
        of_weights[i] = fma(of_weights[i], chain * share, pull) * weight
    return total(loss)
