"""The start and the triangular network, a column at a time.

A column whose output has no weights is left at its start: its output is its whitened score.
"""

import math
from typing import NamedTuple

from spacefill.kernels.runtime.jit import Bytes, Floats
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import clamp, decay, log, tanh
from spacefill.kernels.vector.pointers import Ptr, scalars
from spacefill.kernels.vector.products import multiply_add, multiply_onto
from spacefill.kernels.vector.simd import (
    LANES,
    Vec,
    at_least,
    at_most,
    fma,
    magnitude,
    splat,
    sqrt,
    total,
    where,
)
from spacefill.kernels.vector.tiles import copy_vectors, fill

from . import layout
from .curves import LOG_ROOT_TAU
from .layout import FIRST_LAYER, NO_LEVEL, UNSEEN_GAP, Model, Record, column_of, term_of

LEAST_SLOPE = 1e-36
MOST_LOG_SCALE = 4.0  # tanh holds an output's scale within this, so that far rows cannot overflow.
# A level has next to no share of its curve, so one at an end would have a score far beyond this.
FARTHEST_LEVEL = 2.5
MOST_SURPRISE = 100.0
MOST_ROUNDS = 100
# A short Newton step from a small miss leaves an error below float32's own. So does any step of
# a bit or two, which is all that a very steep map allows.
SHORT_STEP, SMALL_MISS, LAST_BITS = 3e-5, 1e-4, 1.2e-7


class Forecast(NamedTuple):
    """What earlier columns say of a column. Its whitened score is (score - mean) * factor, and
    `scale` multiplies the network's output."""

    mean: Vec
    usual_variance: Vec
    factor: Vec
    scale: Vec


@inline
def tanh_slope(value: Vec) -> Vec:
    return at_least(fma(value, 0.0 - value, 1.0), 0.0)


@inline
def slopes_in(model: Model, trace: Ptr) -> Ptr:
    return trace + model.header.values


@inline
def scores_in(model: Model, trace: Ptr) -> Ptr:
    return trace + (model.header.values + model.header.units)


@inline
def output_at(model: Model, j: int) -> int:
    return model.header.units - model.header.width + j


@inline
def is_at_start(model: Model, j: int) -> bool:
    """A trained output has a positive weight on the first unit of its own group."""
    term = term_of(model, j, FIRST_LAYER + model.header.layers - 1)
    return model.weights[term.weights + term.inputs - term.diagonal] == 0


@worker
def active_columns(tables: Bytes, weights: Floats) -> int:
    """The number of columns up to the last that the network adds anything to."""
    model = Model(layout.headers(tables)[0], scalars(tables), scalars(weights), 0)
    for j in range(model.header.width - 1, -1, -1):
        is_trained = not is_at_start(model, j)
        for kind in (layout.HEADS_ON_UNITS, layout.HEADS_ON_FEATURES):
            term = term_of(model, j, kind)
            for i in range(0 if is_trained else term.outputs * term.inputs):
                is_trained |= model.weights[term.weights + i] != 0
        if is_trained:
            return j + 1
    return 0


@inline
def _begin_sums(weights: Ptr, term: Record, inputs: int, values: Ptr, out: Ptr) -> None:
    """A term's biases, plus its weights on its first `inputs` inputs."""
    biases, first = weights + term.biases, values + term.first_input
    multiply_onto(biases, weights + term.weights, term.row, term.outputs, inputs, first, out)


@inline
def _add_term(weights: Ptr, term: Record, values: Ptr, out: Ptr) -> None:
    if term.inputs:
        first = values + term.first_input
        multiply_add(weights + term.weights, term.row, 1, term.outputs, term.inputs, first, out)


@inline
def _add_diagonal(weights: Ptr, term: Record, values: Ptr) -> None:
    """Add the term's weights on its own column's inputs to its outputs, among the same values."""
    skipped = term.inputs - term.diagonal
    first, out = values + (term.first_input + skipped), values + term.first_output
    multiply_add(
        weights + (term.weights + skipped), term.row, 1, term.outputs, term.diagonal, first, out
    )


@worker
def forecast(model: Model, j: int, trace: Ptr, spare: Ptr) -> Forecast:
    """Also leave the probabilities of the column's levels in its heads.

    The head after them is left with the log of the output's scale.
    """
    column, start = column_of(model, j), layout.start_weights(model)
    regressors = scores_in(model, trace) + model.header.width
    term = layout.start_term_of(model, j, layout.MOMENTS)
    _begin_sums(start, term, term.inputs, regressors, spare)
    mean, usual = spare[0], spare[1]
    term = layout.start_term_of(model, j, layout.SPREAD)
    _begin_sums(start, term, term.inputs, regressors, spare)
    factor = 1.0 / sqrt(usual * spare[0])

    heads, count = trace + column.heads, column.levels
    term = term_of(model, j, layout.HEADS_ON_UNITS)
    _begin_sums(model.weights, term, term.inputs if j < model.active else 0, trace, heads)
    if j < model.active:
        _add_term(model.weights, term_of(model, j, layout.HEADS_ON_FEATURES), trace, heads)
    if count:
        term = layout.start_term_of(model, j, layout.LOGITS)
        _add_term(start, term, regressors, heads)
        highest, summed = splat(-math.inf, 1), splat(0.0, 1)
        for i in range(count):
            heads[i] += start[term.biases + i]
            highest = at_least(highest, heads[i])
        for i in range(count):
            heads[i] = decay(heads[i] - highest)
            summed += heads[i]
        summed = 1.0 / summed
        for i in range(count):
            heads[i] = heads[i] * summed
    if not column.has_scale:
        return Forecast(mean, usual, factor, splat(1.0, 1))
    log_scale = heads[count] = tanh(heads[count] * (1 / MOST_LOG_SCALE)) * MOST_LOG_SCALE
    return Forecast(
        mean, usual, factor, where(log_scale > 0.0, 1.0 / decay(log_scale), decay(log_scale))
    )


@worker
def enter_column(
    model: Model, j: int, levels: Ptr, expected: Forecast, trace: Ptr, spare: Ptr
) -> Vec:
    """Set a column's input, features and regressors from its score and each lane's level.

    A gap counts as the score that earlier columns predict. Returns 1 in the lanes whose cell is
    smooth, which is to say neither a gap nor an atom with a level, and 0 in the others.
    """
    column, score = column_of(model, j), scores_in(model, trace)[j]
    atoms, is_smooth, is_gap = column.atoms, scalars(spare), scalars(spare + 1)
    for lane in range(LANES):
        is_smooth[lane] = (levels[lane] == NO_LEVEL) | (levels[lane] == atoms)
        is_gap[lane] = (levels[lane] == UNSEEN_GAP) | (levels[lane] > atoms)
    score = where(spare[0] > 0.0, score, clamp(score, FARTHEST_LEVEL))
    score = scores_in(model, trace)[j] = where(spare[1] > 0.0, expected.mean, score)
    trace[j] = (score - expected.mean) * expected.factor

    regressors, miss = scores_in(model, trace) + model.header.width, score - expected.mean
    surprise = where(spare[0] > 0.0, miss * miss / expected.usual_variance, 1.0)
    regressors[model.header.regressors - model.header.width + j] = at_most(surprise, MOST_SURPRISE)
    regressors = regressors + column.first_regressor
    regressors[0] = score
    if column.has_bends:
        for i in range(len(layout.BENDS)):
            distance = score - layout.BENDS[i]
            regressors[1 + i] = sqrt(fma(distance, distance, layout.ROUNDNESS))
    if column.levels:
        indicators = regressors + (1 + column.has_bends * len(layout.BENDS))
        features, count = trace + column.features, column.feature_count
        fill(indicators, column.indicators, 0.0)
        fill(features, count, 0.0)
        for lane in range(LANES):
            if levels[lane] < 0:
                continue
            indicator = layout.levels_of(model, column)[levels[lane]].indicator
            if indicator >= 0:
                scalars(indicators + indicator)[lane] = 1.0
            embedding = model.weights + (column.embedding + levels[lane] * count)
            for k in range(count):
                scalars(features + k)[lane] = embedding[k]
    return spare[0]


@worker
def hold_to_range(model: Model, j: int, levels: Ptr, trace: Ptr, held_levels: Ptr) -> bool:
    """Give each cell beyond its column's range the score and level of the nearest value seen.

    The levels go to `held_levels`. Returns whether any cell was beyond.
    """
    column, knots = column_of(model, j), layout.knots_of(model)
    first, last, scores = column.first_knot, column.last_knot, scores_in(model, trace) + j
    for lane in range(LANES):
        held_levels[lane] = levels[lane]
    is_beyond = where(scores[0] < knots[first].u, 1.0, where(scores[0] > knots[last].u, 1.0, 0.0))
    if not column.is_ordered or total(is_beyond) == 0:
        return False
    for lane in range(LANES):
        score, level = scalars(scores)[lane], levels[lane]
        is_smooth = level == NO_LEVEL or level == column.atoms
        if is_smooth and not knots[first].u <= score <= knots[last].u:
            is_low = score < knots[first].u
            piece, edge = knots[first if is_low else last - 1], knots[first if is_low else last]
            scalars(scores)[lane] = edge.u if piece.kind == layout.SMOOTH else piece.middle
            if piece.kind == layout.LEVEL:
                held_levels[lane] = piece.levels_below
    return True


@worker
def fix_context(model: Model, j: int, trace: Ptr, context: Ptr) -> None:
    """Keep what earlier columns and the features add to each of a group's sums, in `context`."""
    for layer in range(model.header.layers if j < model.active else 0):
        term = term_of(model, j, FIRST_LAYER + layer)
        sums = context + term.first_output
        _begin_sums(model.weights, term, term.inputs - term.diagonal, trace, sums)
        if layer == 0:
            _add_term(model.weights, term_of(model, j, layout.FIRST_ON_FEATURES), trace, sums)


@worker
def run_group(model: Model, j: int, trace: Ptr, context: Ptr, with_slopes: bool) -> None:
    """Work out a column's units from its whitened score, trace[j], after `fix_context`.

    The context may be the trace itself, if it is needed only once.
    """
    layers, slopes = model.header.layers, slopes_in(model, trace)
    slopes[j] = splat(1.0, 1)
    for layer in range(layers if j < model.active else 0):
        term = term_of(model, j, FIRST_LAYER + layer)
        first, stop = term.first_output, term.first_output + term.outputs
        copy_vectors(context + first, term.outputs, trace + first)
        _add_diagonal(model.weights, term, trace)
        if with_slopes:
            fill(slopes + first, term.outputs, 0.0)
            _add_diagonal(model.weights, term, slopes)
        if layer < layers - 1:
            for i in range(first, stop):
                trace[i] = tanh(trace[i])
            for i in range(first, stop if with_slopes else first):
                slopes[i] = slopes[i] * tanh_slope(trace[i])
    if is_at_start(model, j):
        trace[output_at(model, j)], slopes[output_at(model, j)] = trace[j], slopes[j]


@worker
def log_density(model: Model, j: int, expected: Forecast, trace: Ptr) -> Vec:
    """Of a smooth cell's normal score, given the earlier columns and that it is smooth."""
    column, at = column_of(model, j), output_at(model, j)
    if column.all_levels:
        score = scores_in(model, trace)[j]
        return fma(score, score * -0.5, -LOG_ROOT_TAU)
    t = trace[at] * expected.scale
    slope = at_least(slopes_in(model, trace)[at] * expected.factor, LEAST_SLOPE)
    result = fma(t, t * -0.5, log(slope) - LOG_ROOT_TAU)
    return result + trace[column.heads + column.levels] if column.has_scale else result


@worker
def solve(
    model: Model, j: int, trace: Ptr, context: Ptr, target: Vec, moving: Vec, looseness: float
) -> None:
    """Set trace[j] so that the column's output is `target`, in the lanes that are `moving`.

    It is Newton's method, with bisection whenever that leaves the bracket or stalls. A lane stops
    once it has arrived, so that no row depends on its neighbours. `looseness` scales the tolerance.
    """
    slopes, result = slopes_in(model, trace), output_at(model, j)
    x = trace[j] = target
    low, high, last = splat(-math.inf, 1), splat(math.inf, 1), splat(math.inf, 1)
    for _ in range(MOST_ROUNDS):
        if is_at_start(model, j) or total(moving) == 0:
            break
        run_group(model, j, trace, context, True)
        miss, reach = target - trace[result], magnitude(x) + 1.0
        low, high = where(miss > 0.0, x, low), where(miss < 0.0, x, high)
        step = at_least(at_most(miss / slopes[result], reach * 2.0), reach * -2.0)
        is_close = magnitude(miss) < SMALL_MISS * looseness
        short = reach * where(is_close, SHORT_STEP * looseness, LAST_BITS)
        longest = at_least(at_most(high - low, last) * 0.6, short)
        halved = where(high - low < math.inf, (low + high) * 0.5 - x, step)
        step = where(magnitude(step) > longest, halved, step)
        x, last = where(moving > 0.0, x + step, x), magnitude(step)
        trace[j], moving = x, where(last > short, moving, 0.0)
