"""The triangular network, a column at a time: its heads, its features, and its group of units."""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import decay, tanh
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
    total,
    where,
)
from spacefill.kernels.vector.tiles import copy_vectors, fill

from .layout import (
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
    WHITENING,
    WIDTH,
    Model,
    ints_of,
    term_of,
)

LEAST_SLOPE = 1e-36
MOST_LOG_SCALE = 4.0  # tanh holds an output's scale within this, so that far rows cannot overflow.
MOST_ROUNDS = 100
# A short Newton step from a small miss leaves an error below float32's own. So does any step of
# a bit or two, which is all that a very steep map allows.
SHORT_STEP, SMALL_MISS, LAST_BITS = 3e-5, 1e-4, 1.2e-7


@inline
def tanh_slope(value: Vec) -> Vec:
    return at_least(fma(value, 0.0 - value, 1.0), 0.0)


@inline
def slopes_in(model: Model, record: Ptr) -> Ptr:
    return record + model.ints[VALUES]


@inline
def scores_in(model: Model, record: Ptr) -> Ptr:
    return record + (model.ints[VALUES] + model.ints[UNITS])


@inline
def output_at(model: Model, j: int) -> int:
    return model.ints[UNITS] - model.ints[WIDTH] + j


@inline
def _start_sums(model: Model, term: Ptr, inputs: int, record: Ptr, out: Ptr) -> None:
    """A term's biases, plus its weights on its first `inputs` inputs."""
    weights, biases = model.weights + term[AT], model.weights + term[BIASES]
    multiply_onto(biases, weights, term[ROW], term[OUTS], inputs, record + term[IN], out)


@inline
def _add_term(model: Model, term: Ptr, record: Ptr, out: Ptr) -> None:
    if term[INS]:
        weights = model.weights + term[AT]
        multiply_add(weights, term[ROW], 1, term[OUTS], term[INS], record + term[IN], out)


@inline
def _add_own(model: Model, term: Ptr, trace: Ptr) -> None:
    """Add the term's weights on the column's own inputs, within one trace."""
    skipped = term[INS] - term[OWNS]
    weights, own = model.weights + (term[AT] + skipped), trace + (term[IN] + skipped)
    multiply_add(weights, term[ROW], 1, term[OUTS], term[OWNS], own, trace + term[OUT])


@worker
def run_heads(model: Model, j: int, record: Ptr) -> Vec:
    """Leave the probabilities of a column's levels in its heads. Returns its output's scale.

    The last head is left with the log of that scale.
    """
    own, term = ints_of(model, j), term_of(model, j, HEADS_ON_UNITS)
    heads, count = record + own[HEADS], own[LEVELS]
    _start_sums(model, term, term[INS], record, heads)
    _add_term(model, term_of(model, j, HEADS_ON_FEATURES), record, heads)
    if count:
        highest, summed = heads[0], splat(0.0, 1)
        for i in range(1, count):
            highest = at_least(highest, heads[i])
        for i in range(count):
            heads[i] = decay(heads[i] - highest)
            summed += heads[i]
        summed = 1.0 / summed
        for i in range(count):
            heads[i] = heads[i] * summed
    if not own[HAS_SCALE]:
        return splat(1.0, 1)
    log = heads[count] = tanh(heads[count] * (1 / MOST_LOG_SCALE)) * MOST_LOG_SCALE
    return where(log > 0.0, 1.0 / decay(log), decay(log))


@worker
def embed(model: Model, j: int, levels: Ptr, record: Ptr) -> None:
    """Set a column's features from each lane's level. A negative level has none."""
    own = ints_of(model, j)
    count, features = own[FEATURE_COUNT], record + own[FEATURES]
    fill(features, count, 0.0)
    for lane in range(LANES if count else 0):
        row, out = model.weights + (own[EMBEDDING] + levels[lane] * count), scalars(features) + lane
        for k in range(count if levels[lane] >= 0 else 0):
            out[k * LANES] = row[k]


@worker
def predicted(model: Model, j: int, record: Ptr) -> tuple[Vec, float]:
    """The normal score that earlier ones predict, and what multiplies the rest to whiten it."""
    row = model.numbers + (model.ints[WHITENING] + j * model.ints[WIDTH])
    scores, summed = scores_in(model, record), splat(0.0, 1)
    for k in range(j):
        summed = fma(scores[k], row[k], summed)
    return summed * (-1 / row[j]), row[j]


@inline
def _activate(model: Model, term: Ptr, is_last: bool, record: Ptr, with_slopes: bool) -> None:
    values, slopes = record + term[OUT], slopes_in(model, record) + term[OUT]
    for i in range(0 if is_last else term[OUTS]):
        values[i] = tanh(values[i])
    if with_slopes:
        fill(slopes, term[OUTS], 0.0)
        _add_own(model, term, slopes_in(model, record))
        for i in range(0 if is_last else term[OUTS]):
            slopes[i] = slopes[i] * tanh_slope(values[i])


@worker
def run_group(model: Model, j: int, record: Ptr, with_slopes: bool) -> None:
    """Work out a column's units from its whitened score, which is record[j]."""
    layers = model.ints[LAYERS]
    slopes_in(model, record)[j] = splat(1.0, 1)
    for layer in range(layers):
        term = term_of(model, j, FIRST_LAYER + layer)
        _start_sums(model, term, term[INS], record, record + term[OUT])
        if layer == 0:
            _add_term(model, term_of(model, j, FIRST_ON_FEATURES), record, record + term[OUT])
        _activate(model, term, layer == layers - 1, record, with_slopes)


@worker
def fix_others(model: Model, j: int, record: Ptr, others: Ptr) -> None:
    """Keep what earlier columns and the features add to each of a group's sums, in a trace."""
    for layer in range(model.ints[LAYERS]):
        term = term_of(model, j, FIRST_LAYER + layer)
        _start_sums(model, term, term[INS] - term[OWNS], record, others + term[OUT])
        if layer == 0:
            _add_term(model, term_of(model, j, FIRST_ON_FEATURES), record, others + term[OUT])


@worker
def rerun_group(model: Model, j: int, record: Ptr, others: Ptr, with_slopes: bool) -> None:
    """`run_group`, at a fraction of its cost, once `fix_others` has run."""
    layers = model.ints[LAYERS]
    slopes_in(model, record)[j] = splat(1.0, 1)
    for layer in range(layers):
        term = term_of(model, j, FIRST_LAYER + layer)
        copy_vectors(others + term[OUT], term[OUTS], record + term[OUT])
        _add_own(model, term, record)
        _activate(model, term, layer == layers - 1, record, with_slopes)


@worker
def solve(
    model: Model, j: int, record: Ptr, others: Ptr, target: Vec, moving: Vec, looseness: float
) -> None:
    """Move record[j] until the column's output is `target`, in the lanes that are `moving`.

    It is Newton's method, with bisection whenever that leaves the bracket or stalls. A lane stops
    once it has arrived, so that no row depends on its neighbours. `looseness` scales the tolerance.
    """
    slopes, result, x = slopes_in(model, record), output_at(model, j), record[j]
    low, high, last = splat(-math.inf, 1), splat(math.inf, 1), splat(math.inf, 1)
    for _ in range(MOST_ROUNDS):
        if total(moving) == 0:
            break
        rerun_group(model, j, record, others, True)
        miss, reach = target - record[result], magnitude(x) + 1.0
        low, high = where(miss > 0.0, x, low), where(miss < 0.0, x, high)
        step = at_least(at_most(miss / slopes[result], reach * 2.0), reach * -2.0)
        is_close = magnitude(miss) < SMALL_MISS * looseness
        short = reach * where(is_close, SHORT_STEP * looseness, LAST_BITS)
        longest = at_least(at_most(high - low, last) * 0.6, short)
        halved = where(high - low < math.inf, (low + high) * 0.5 - x, step)
        step = where(magnitude(step) > longest, halved, step)
        x, last = where(moving > 0.0, x + step, x), magnitude(step)
        record[j], moving = x, where(last > short, moving, 0.0)
