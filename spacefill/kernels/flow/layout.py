"""How a one-to-one map is described to the kernels: tables of records, and its weights.

Columns are numbered in the network's order. Each layer has a *group* of units for each column. A
group sees earlier groups, and its own through positive weights, so each output rises with its
column. A column with *levels* also has *heads*, the logits of its levels given earlier columns, and
*features*, an embedding of its level for later columns to read. A *term* is one matrix of weights.
The *start* is a regression of each column on the *regressors* of the earlier ones.

The tables lie end to end in one array of bytes, after a header. A *trace* holds one tile: the value
of every unit, feature and head, then each unit's slope in its own column, then the columns' normal
scores, then the regressors, which end with each column's squared *surprise*: how far its score lay
from the start's mean, in usual deviations.
"""

from typing import Any, NamedTuple

import numpy as np

from spacefill.kernels.runtime.workers import inline
from spacefill.kernels.vector.pointers import Ptr, doubles, records, singles

Record = Any  # One of a table's records, inside compiled code.


def _fields(integers: str, numbers: str = "") -> np.dtype:
    kinds = (integers, np.int64), (numbers, np.float64)
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()])


# The header has the offset of each table in bytes, under its name.
TABLES = "columns terms start_terms knots levels sources orders ranges limits lookups ties start"
HEADER = _fields(
    "width layers units values regressors most_atoms takes_gaps mask_size order_count range_count "
    + TABLES
)
COLUMN = _fields(
    # Its index in the user's table, and its curve.
    "index first_knot last_knot is_discrete is_fixed is_ordered "
    # Its levels are its atoms in rising order, then one for all other values, then any gap. Their
    # flags start at `mask_at` in a mask, unless that is -1.
    "first_level levels atoms has_gap all_levels mask_at "
    # Offsets into a trace. The logits are followed by the log of the output's scale, if it has one.
    "heads has_scale features feature_count embedding "
    # Its regressors are its score, then any bends, then its indicators.
    "first_regressor has_bends indicators "
    # Its curve maps its value less a sum of sources, and less the lookup for its key's level. It is
    # late if a source comes after it, and exact if they leave just its origin when they are known.
    "first_source stop_source key lookup_at is_late is_exact",
    # Its grid's points are (offset + stride n) / scale, counted from the origin. Samples keep from
    # `least` to `most`. The raw numbers are for its values before anything is taken away. Unless
    # `total` is 0, the curve maps its share of what its sources leave of that.
    "origin scale stride offset least most log_units raw_least raw_most raw_scale total",
)
# The fields from `kind` on describe the piece that starts at the knot. Only an atom's has a value.
KNOT = _fields("kind levels_below", "x u slope probability_below value middle log_probability")
SMOOTH, ATOM, LEVEL = range(3)
# `indicator` counts from the column's first, or is -1. `share` is that of the table's rows.
LEVEL_RECORD = _fields("knot indicator", "share")
SOURCE = _fields("column index", "coefficient")
ORDER = _fields("larger smaller", "margin")
# The level of the column `code` picks the least and the most value of another, from `limits_at` on.
RANGE = _fields("code index limits_at")
# It maps `inputs` values from `first_input` on to `outputs` values from `first_output` on. The last
# `diagonal` inputs are its own column's. Each row of its weights starts `row` after the one before.
TERM = _fields("first_output outputs first_input inputs diagonal weights row biases")

# A column's terms. Its heads read the last hidden layer and the features, its first layer reads the
# features too, and then come its layers.
HEADS_ON_UNITS, HEADS_ON_FEATURES, FIRST_ON_FEATURES, FIRST_LAYER = range(4)
# The start's terms for a column: its score's mean and usual variance, what it adds to its logits,
# and what the earlier columns' surprises multiply that variance by.
MOMENTS, LOGITS, SPREAD = range(3)
# A score's bends are sqrt((score - knee)^2 + ROUNDNESS) for these knees. A network could not cancel
# the corners of a linear spline.
BENDS, ROUNDNESS = (-0.8, 0.0, 0.8), 0.5
# A cell's level, if its column has none for it.
NO_LEVEL, UNSEEN_GAP = -1, -2

headers, _columns, _terms, _knots = map(records, (HEADER, COLUMN, TERM, KNOT))
_levels, _sources, _orders, _ranges = map(records, (LEVEL_RECORD, SOURCE, ORDER, RANGE))


class Model(NamedTuple):
    """A map's tables and weights. Only the first `active` columns need their units worked out."""

    header: Record
    tables: Ptr
    weights: Ptr
    active: int


@inline
def column_of(model: Model, j: int) -> Record:
    return _columns(model.tables + model.header.columns)[j]


@inline
def term_of(model: Model, j: int, term: int) -> Record:
    return _terms(model.tables + model.header.terms)[j * (FIRST_LAYER + model.header.layers) + term]


@inline
def start_term_of(model: Model, j: int, term: int) -> Record:
    return _terms(model.tables + model.header.start_terms)[3 * j + term]


@inline
def start_weights(model: Model) -> Ptr:
    return singles(model.tables + model.header.start)


@inline
def knots_of(model: Model) -> Ptr:
    return _knots(model.tables + model.header.knots)


@inline
def levels_of(model: Model, column: Record) -> Ptr:
    return _levels(model.tables + model.header.levels) + column.first_level


@inline
def atom_of(model: Model, column: Record, level: int) -> Record:
    """The knot that starts a level's piece."""
    return knots_of(model)[levels_of(model, column)[level].knot]


@inline
def sources_of(model: Model) -> Ptr:
    return _sources(model.tables + model.header.sources)


@inline
def orders_of(model: Model) -> Ptr:
    return _orders(model.tables + model.header.orders)


@inline
def ranges_of(model: Model) -> Ptr:
    return _ranges(model.tables + model.header.ranges)


@inline
def numbers_at(model: Model, offset: int) -> Ptr:
    """A table of plain numbers: `limits`, `lookups` or `ties`."""
    return doubles(model.tables + offset)


@inline
def trace_size(header: Record) -> int:
    return header.values + header.units + header.width + header.regressors
