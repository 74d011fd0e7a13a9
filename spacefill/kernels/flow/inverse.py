"""From outputs back to raw rows, a column at a time. Some cells may be known beforehand.

A known cell ignores its output, and adds its log-density given the earlier columns to the row's
weight. So normal draws as outputs give weighted draws from the rows' law given what is known.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from spacefill.kernels.runtime.jit import (
    DoubleRows,
    Doubles,
    Flags,
    Floats,
    Ints,
    OutDoubleRows,
    OutDoubles,
    Rows,
    Topology,
    kernel,
    signed,
)
from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr, integers, scalars
from spacefill.kernels.vector.simd import LANES, Vec, total, where
from spacefill.kernels.vector.tiles import fill

from .curves import cell_for, chance_below, explained, from_normal, residual_of, to_normal
from .layout import (
    ALL_LEVELS,
    ATOMS,
    CODED,
    CODES,
    COEFFICIENTS,
    FEATURE_COUNT,
    FEATURES,
    HAS_GAP,
    HEADS,
    IS_EXACT,
    IS_FIXED,
    IS_LATE,
    KEY,
    LEVELS,
    MARGINS,
    MASK_AT,
    MASK_SIZE,
    MIDDLE,
    NO_LEVEL,
    ORIGIN,
    PAIRS,
    PLACE,
    RANGES,
    RAW_LEAST,
    RAW_MOST,
    RAW_SCALE,
    RULES,
    SOURCES,
    SOURCES_FROM,
    SOURCES_TO,
    UNSEEN_GAP,
    VALUE,
    WIDTH,
    Model,
    atom_of,
    ints_of,
    model_of,
    numbers_of,
)
from .levels import UNSEEN_GAP_OUTPUT, add_up, log_chance, other_output, side_of
from .passes import (
    TASK_ROWS,
    Scratch,
    log_density,
    masses_step,
    place_cell,
    scratch_in,
    scratch_size,
    whiten,
)
from .units import fix_others, output_at, predicted, rerun_group, run_heads, scores_in, solve

# EXACT undoes the map. TYPICAL keeps to the table's levels, grids and range, as samples must.
# COMPLETE also rules out gaps.
EXACT, TYPICAL, COMPLETE = range(3)
# A cell's role. From 0 on, the cell is what the relation of that column leaves for it.
UNKNOWN, KNOWN = -1, -2
BROKEN = 1e6  # What a broken rule takes from the log of a weight.
LARGEST_OUTPUT = 1e7  # Beyond any float64 row's, and within the linear path's reach.
# A draw need not be the exact inverse of its noise. Its last Newton step still leaves under 1e-4.
LOOSENESS = 100.0


class Known(NamedTuple):
    """For each context: its cells in the table's order, their roles in the network's, and which
    levels its unknown cells may take. Row i has the context `contexts[i]`. All may be empty."""

    cells: Ptr
    roles: Ptr
    masks: Ptr
    contexts: Ptr
    has_contexts: bool
    has_masks: bool


@inline
def _role(model: Model, known: Known, row: int, j: int) -> int:
    """A column that its relation fixes is always worked out, and left to the caller to compare."""
    if not known.has_contexts or ints_of(model, j)[IS_FIXED]:
        return UNKNOWN
    return known.roles[known.contexts[row] * model.ints[WIDTH] + j]


@worker
def _set_by_relation(model: Model, j: int, relation: int, z: Ptr, cells: Ptr, levels: Ptr) -> float:
    """Give column j the value that makes a known, derived column what it is.

    That column's residual is drawn from its own curve. Returns the log of the draw's density.
    """
    ints, derived, coefficient = model.ints, ints_of(model, relation), 1.0
    for i in range(derived[SOURCES_FROM], derived[SOURCES_TO]):
        if ints[ints[SOURCES] + i] == j:
            coefficient = model.numbers[ints[COEFFICIENTS] + i]
    place, residual, log = ints_of(model, j)[PLACE], numbers_of(model, relation)[ORIGIN], 0.0
    if derived[IS_FIXED] or not derived[IS_EXACT]:
        residual = from_normal(model, relation, 0.0 if derived[IS_FIXED] else z[place], True)
        u, slope, log, _ = to_normal(model, relation, residual, 0.5, True)
        log += (math.log(slope) if slope > 0 else 0.0) - u * u / 2
    cells[place] = 0.0
    others = explained(model, relation, cells, levels) + residual
    cells[place] = _rounded(model, j, (cells[derived[PLACE]] - others) / coefficient)
    return log


@inline
def _rounded(model: Model, j: int, value: float) -> float:
    """Sums of decimals are a hair off them."""
    scale = numbers_of(model, j)[RAW_SCALE]
    if scale == 0:
        return value
    nearest = np.rint(value * scale)
    return nearest / scale + 0.0 if abs(value * scale - nearest) < 1e-3 else value


@worker
def _begin_search(
    model: Model, j: int, known: Known, mode: int, z: float, own: Scratch, lane: int
) -> None:
    """Set a lane's masses and the mass beyond z. Its level is a gap, or else smooth for now."""
    column, masses = ints_of(model, j), own.masses + lane * masses_step(model)
    atoms, chances = column[ATOMS], scalars(own.record + column[HEADS]) + lane
    if mode == COMPLETE and column[HAS_GAP]:
        chances[(atoms + 1) * LANES] = 0.0
    is_masked, before = known.has_masks and column[MASK_AT] >= 0, 0.0
    if is_masked:
        mask = known.masks + (
            known.contexts[own.rows[lane]] * model.ints[MASK_SIZE] + column[MASK_AT]
        )
        for i in range(column[LEVELS]):
            before += chances[i * LANES]
            chances[i * LANES] = (chances[i * LANES] + 1e-30) * mask[i]
    add_up(column, chances, mode == EXACT, masses)
    if mode != EXACT:  # A gap may have had all of the probability.
        masses[atoms + 1] = 0.0 if column[ALL_LEVELS] else masses[atoms + 1] + 1e-30
    without_gap = masses[atoms] + masses[atoms + 1]
    whole = 1.0 if mode == EXACT else without_gap + masses[atoms + 2]
    if is_masked:
        own.logs[lane] += math.log(whole / (before + 1e-30))
    own.tails[lane] = chance_below(-abs(z)) * whole
    is_gap = column[HAS_GAP] and mode != COMPLETE and own.tails[lane] >= without_gap / 2
    own.levels[j * LANES + lane] = atoms + is_gap


@worker
def _search_atoms(
    model: Model, j: int, outputs: Ptr, moving: Ptr, scale: Vec, own: Scratch
) -> None:
    """Bisect among the atoms, in the lanes that are `moving`. One that finds its own stops.

    For the others, `belows` gets the number of atoms that lie below.
    """
    column, record = ints_of(model, j), own.record
    atoms, levels, lows = column[ATOMS], own.levels + j * LANES, own.belows + j * LANES
    t, highs = own.spare + 3, integers(own.spare + 4)
    guess, factor = predicted(model, j, record)
    for lane in range(LANES):
        lows[lane], highs[lane] = 0, atoms if moving[lane] > 0 else 0
    while True:
        searching = False
        for lane in range(LANES):
            searching |= lows[lane] < highs[lane]
            middle = min((lows[lane] + highs[lane]) >> 1, atoms - 1)
            scalars(t)[lane] = atom_of(model, j, middle)[MIDDLE]
        if not searching:
            return
        if not column[ALL_LEVELS]:
            record[j] = (t[0] - guess) * factor
            rerun_group(model, j, record, own.others, False)
            t[0] = record[output_at(model, j)] * scale
        for lane in range(LANES):
            if lows[lane] < highs[lane]:
                masses, middle = (
                    own.masses + lane * masses_step(model),
                    (lows[lane] + highs[lane]) >> 1,
                )
                side = side_of(
                    masses, atoms, middle, scalars(t)[lane], outputs[lane], own.tails[lane]
                )
                if side == 0:
                    levels[lane], moving[lane], highs[lane] = middle, 0.0, 0
                elif side < 0:
                    highs[lane] = middle
                else:
                    lows[lane] = middle + 1


@worker
def _find_scores(
    model: Model, j: int, count: int, z: Ptr, x: Ptr, known: Known, mode: int, scale: Vec,
    own: Scratch,
) -> None:  # fmt: skip
    """Set each lane's level and normal score, from its cell if that is known, or else from z."""
    column, record, width = ints_of(model, j), own.record, model.ints[WIDTH]
    atoms, levels, scores = column[ATOMS], own.levels + j * LANES, scores_in(model, record) + j
    targets, moving = own.spare + 1, own.spare + 2
    fill(targets, 2, 0.0)
    fill(scores, 1, 0.0)
    for lane in range(LANES):
        levels[lane] = NO_LEVEL
    for lane in range(count):
        row = own.rows[lane]
        role, cells = _role(model, known, row, j), x + row * width
        if role >= 0:
            levels_of_row = own.levels + lane
            own.logs[lane] -= _set_by_relation(
                model, j, role, z + row * width, cells, levels_of_row
            )
        if role != UNKNOWN:
            residual, stretch = residual_of(model, j, cells, own.levels + lane)
            # A tied cell takes its place in its interval from z, which later columns depend on.
            share = chance_below(z[row * width + column[PLACE]])
            slope, log_size, _ = place_cell(model, j, residual, stretch, share, True, own, lane)
            own.logs[lane] += log_size + math.log(slope)
            if levels[lane] >= 0:
                chances = scalars(record + column[HEADS]) + lane
                own.logs[lane] += log_chance(column, chances, levels[lane], mode == COMPLETE)
            continue
        output = z[row * width + column[PLACE]]
        if output != output:
            output, own.logs[lane] = np.float32(0), math.nan
        output = scalars(targets)[lane] = min(max(output, -LARGEST_OUTPUT), LARGEST_OUTPUT)
        if mode == EXACT and np.float32(output) == np.float32(UNSEEN_GAP_OUTPUT):
            levels[lane] = UNSEEN_GAP
        elif column[LEVELS]:
            _begin_search(model, j, known, mode, output, own, lane)
        scalars(moving)[lane] = levels[lane] == NO_LEVEL or levels[lane] == atoms
    if not column[ALL_LEVELS]:
        fill(record + column[FEATURES], column[FEATURE_COUNT], 0.0)
        fix_others(model, j, record, own.others)
    if atoms:
        _search_atoms(model, j, scalars(targets), scalars(moving), scale, own)
    for lane in range(count if column[LEVELS] else 0):
        masses, below = (
            own.masses + lane * masses_step(model),
            own.belows[j * LANES + lane] * (atoms > 0),
        )
        if scalars(moving)[lane] > 0 and masses[atoms + 1] == 0:  # Rounding missed the last atom.
            levels[lane], scalars(moving)[lane] = min(below, atoms - 1), 0.0
        if scalars(moving)[lane] > 0:
            output = scalars(targets)[lane]
            scalars(targets)[lane] = other_output(masses, atoms, below, output, own.tails[lane])
        elif 0 <= levels[lane] < atoms:
            scalars(scores)[lane] = atom_of(model, j, levels[lane])[MIDDLE]
    if column[ALL_LEVELS]:
        scores[0] = where(moving[0] > 0.0, targets[0], scores[0])
    elif total(moving[0]) > 0:
        guess, factor = predicted(model, j, record)
        wanted = record[j] = targets[0] / scale
        solve(model, j, record, own.others, wanted, moving[0], 1.0 if mode == EXACT else LOOSENESS)
        scores[0] = where(moving[0] > 0.0, guess + record[j] * (1 / factor), scores[0])


@worker
def _breaks_relation(model: Model, j: int, residual: float, cells: Ptr, levels: Ptr) -> bool:
    """Whether a residual is not the usual one, although no source or key is missing."""
    ints, column = model.ints, ints_of(model, j)
    for i in range(column[SOURCES_FROM], column[SOURCES_TO]):
        residual += 0 * cells[ints_of(model, ints[ints[SOURCES] + i])[PLACE]]
    if column[KEY] >= 0 and levels[column[KEY] * LANES] >= ints_of(model, column[KEY])[ATOMS]:
        return False
    return abs(residual - numbers_of(model, j)[ORIGIN]) > 0


@worker
def _broken_rules(model: Model, row: Ptr, levels: Ptr, given: Ptr, has_given: bool) -> int:
    """How many bounds, orders and ranges a row breaks. Cells that were given may break any."""
    ints, count = model.ints, 0
    for j in range(ints[WIDTH]):
        place, numbers = ints_of(model, j)[PLACE], numbers_of(model, j)
        if row[place] < numbers[RAW_LEAST] or row[place] > numbers[RAW_MOST]:
            count += not (has_given and given[place] == given[place])
    for i in range(ints[RULES]):
        a, b = ints[ints[PAIRS] + 2 * i], ints[ints[PAIRS] + 2 * i + 1]
        if row[a] - row[b] < model.numbers[ints[MARGINS] + i]:
            count += not (has_given and given[a] == given[a] and given[b] == given[b])
    ranges = model.numbers + ints[RANGES]
    for i in range(ints[CODES]):
        code, place = (
            ints[ints[CODED] + 2 * i],
            ints_of(model, ints[ints[CODED] + 2 * i + 1])[PLACE],
        )
        level = levels[code * LANES]
        if level >= 0 and (row[place] < ranges[2 * level] or row[place] > ranges[2 * level + 1]):
            count += not (has_given and given[place] == given[place])
        ranges = ranges + 2 * ints_of(model, code)[LEVELS]
    return count


@worker
def _invert_column(
    model: Model, j: int, count: int, z: Ptr, x: Ptr, known: Known, mode: int, own: Scratch
) -> None:
    column, record, levels = ints_of(model, j), own.record, own.levels + j * LANES
    scale, atoms, any_known = run_heads(model, j, record), column[ATOMS], False
    _find_scores(model, j, count, z, x, known, mode, scale, own)
    for lane in range(count):
        cells, level = x + own.rows[lane] * model.ints[WIDTH], levels[lane]
        if _role(model, known, own.rows[lane], j) != UNKNOWN:
            any_known = True
            continue
        if level == UNSEEN_GAP or level > atoms:
            value = math.nan
        elif 0 <= level < atoms:
            value = atom_of(model, j, level)[VALUE] + numbers_of(model, j)[ORIGIN]
        else:
            score = scalars(scores_in(model, record) + j)[lane]
            value = from_normal(
                model, j, 0.0 if mode != EXACT and column[IS_FIXED] else score, mode != EXACT
            )
        if mode != EXACT and column[IS_EXACT] and not column[IS_FIXED]:
            own.logs[lane] -= BROKEN * _breaks_relation(model, j, value, cells, own.levels + lane)
        if not column[IS_LATE] and (column[SOURCES_FROM] < column[SOURCES_TO] or column[KEY] >= 0):
            value = _rounded(model, j, cell_for(model, j, value, cells, own.levels + lane))
        cells[column[PLACE]] = value
    smooth = whiten(model, j, levels, record, own.spare)
    if column[LEVELS]:  # Its features have changed.
        fix_others(model, j, record, own.others)
    rerun_group(model, j, record, own.others, any_known and not column[ALL_LEVELS])
    if any_known:
        own.spare[0] = where(smooth > 0.0, log_density(model, j, record, scale), 0.0)
        for lane in range(count):
            if _role(model, known, own.rows[lane], j) != UNKNOWN:
                own.logs[lane] += scalars(own.spare)[lane]


@worker
def _invert_rows(
    ints: Ints, numbers: Doubles, weights: Floats, z: Rows, cells: DoubleRows, roles: Topology,
    masks: Flags, contexts: Ints, mode: int, first: int, x: OutDoubleRows, logs: OutDoubles,
    room: np.ndarray,
) -> None:  # fmt: skip
    model, width = model_of(ints, numbers, scalars(weights)), ints[WIDTH]
    known = Known(
        scalars(cells), scalars(roles), scalars(masks), scalars(contexts), len(cells) > 0,
        len(masks) > 0,
    )  # fmt: skip
    own, stop = scratch_in(model, room), min(first + TASK_ROWS, len(z))
    for start in range(first, stop, LANES):
        count = min(stop - start, LANES)
        for lane in range(count):
            own.rows[lane], own.logs[lane] = start + lane, 0.0
            for k in range(width if known.has_contexts else 0):
                x[start + lane, k] = cells[contexts[start + lane], k]
        for j in range(width):
            _invert_column(model, j, count, scalars(z), scalars(x), known, mode, own)
        for lane in range(count):
            row = scalars(x) + (start + lane) * width
            for j in range(width):
                if ints_of(model, j)[IS_LATE]:
                    place = ints_of(model, j)[PLACE]
                    whole = row[place] + explained(model, j, row, own.levels + lane)
                    row[place] = _rounded(model, j, whole)
            if mode != EXACT:
                given = known.cells + (contexts[start + lane] * width if known.has_contexts else 0)
                broken = _broken_rules(model, row, own.levels + lane, given, known.has_contexts)
                own.logs[lane] -= BROKEN * broken
            logs[start + lane] = own.logs[lane]
            for k in range(width if own.logs[lane] != own.logs[lane] else 0):
                row[k] = math.nan


@kernel
def flow_inverse(
    ints: Ints, numbers: Doubles, weights: Floats, z: Rows, cells: DoubleRows, roles: Topology,
    masks: Flags, contexts: Ints, mode: int, x: OutDoubleRows, logs: OutDoubles,
) -> None:  # fmt: skip
    """The rows x for the outputs z, and the logs of their weights. Shapes are trusted.

    `cells`, `roles`, `masks` and `contexts` are as in `Known`.
    """
    size = scratch_size(ints)
    for task in prange((len(z) + TASK_ROWS - 1) // TASK_ROWS):
        room = np.empty(size, np.float32)
        _invert_rows(
            ints, numbers, weights, z, cells, roles, masks, contexts, mode,
            signed(task) * TASK_ROWS, x, logs, room,
        )  # fmt: skip
