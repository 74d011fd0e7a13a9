"""How a one-to-one map is described to the kernels: two flat tables, and its weights.

Columns are numbered in the network's order. Each layer has a *group* of units for each column. A
group sees earlier groups, and its own through positive weights, so each output rises with its
column. A column with *levels* also has *heads*, the logits of its levels given earlier columns, and
*features*, an embedding of its level for later columns to read. A *term* is one matrix of weights.

A *record* holds one tile: the values of every unit, feature and head, then each unit's slope in its
own column, then the columns' normal scores.
"""

from typing import NamedTuple

from spacefill.kernels.runtime.jit import Doubles, Ints
from spacefill.kernels.runtime.workers import inline
from spacefill.kernels.vector.pointers import Ptr, scalars

# The table of integers starts with these sizes, and with where each part of either table starts.
WIDTH, LAYERS, UNITS, VALUES, MOST_ATOMS, POINTS, TAKES_GAPS, MASK_SIZE, RULES, CODES = range(10)
COLUMNS, TERMS, SOURCES, LEVEL_KNOTS, PAIRS, CODED = range(10, 16)
NUMBERS, KNOTS, COEFFICIENTS, LOOKUPS, WHITENING, TIE_SHARES, MARGINS, RANGES = range(16, 24)
HEADER = 24

# A column's integers. PLACE is its place in the user's table, and its knots run from FIRST to LAST.
PLACE, FIRST, LAST, IS_DISCRETE, IS_FIXED = range(5)
# Its LEVELS are its ATOMS in rising order, then one for all other values, then any gap. Their knots
# start at ATOMS_AT in LEVEL_KNOTS, and their flags at MASK_AT in a mask, if that is not -1.
LEVELS, ATOMS, HAS_GAP, ALL_LEVELS, ATOMS_AT, MASK_AT = range(5, 11)
# Offsets into a record. The logits are followed by the log of the output's scale, if it HAS_SCALE.
HEADS, HAS_SCALE, FEATURES, FEATURE_COUNT, EMBEDDING = range(11, 16)
# What is taken from it first: COEFFICIENTS times SOURCES, and the entry of LOOKUPS for the level of
# column KEY, which is -1 if there is none. It IS_LATE if a source comes after it, and IS_EXACT if
# they leave just its ORIGIN whenever they are known.
SOURCES_FROM, SOURCES_TO, KEY, LOOKUP_AT, IS_LATE, IS_EXACT = range(16, 22)
COLUMN_INTS = 22
# A column's numbers. Its grid's points are (OFFSET + STRIDE n) / SCALE, counted from ORIGIN.
# Samples keep from LEAST to MOST. The RAW ones are for its values before anything is taken away.
ORIGIN, SCALE, STRIDE, OFFSET, LEAST, MOST, LOG_UNITS, RAW_LEAST, RAW_MOST, RAW_SCALE = range(10)
# If its TOTAL is not 0, its residual is its share of what its sources leave of that.
TOTAL, COLUMN_NUMBERS = 10, 11

# A knot's numbers. The last five describe the piece that starts at it: whether it is SMOOTH, an
# ATOM or a LEVEL, how many levels lie below it, and an atom's value, middle and log-probability.
X, U, SLOPE, CHANCE, KIND, LEVELS_BELOW, VALUE, MIDDLE, LOG_CHANCE = range(9)
KNOT_NUMBERS = 9
SMOOTH, ATOM, LEVEL = range(3)

# A term maps INS values from IN on to OUTS values from OUT on. Its last OWNS inputs are its
# column's. Its weights start AT an offset and have a step of ROW, and its biases start at BIASES.
OUT, OUTS, IN, INS, OWNS, AT, ROW, BIASES = range(8)
TERM_INTS = 8
# A column's terms: its heads read the last hidden layer and the features, its first layer reads the
# features too, and then come its layers.
HEADS_ON_UNITS, HEADS_ON_FEATURES, FIRST_ON_FEATURES, FIRST_LAYER = range(4)

# A cell's level, if its column has none for it.
NO_LEVEL, UNSEEN_GAP = -1, -2


class Model(NamedTuple):
    """Pointers to a map's two tables, and to its weights."""

    ints: Ptr
    numbers: Ptr
    weights: Ptr


@inline
def model_of(ints: Ints, numbers: Doubles, weights: Ptr) -> Model:
    return Model(scalars(ints), scalars(numbers), weights)


@inline
def ints_of(model: Model, j: int) -> Ptr:
    return model.ints + (model.ints[COLUMNS] + j * COLUMN_INTS)


@inline
def numbers_of(model: Model, j: int) -> Ptr:
    return model.numbers + (model.ints[NUMBERS] + j * COLUMN_NUMBERS)


@inline
def knot_of(model: Model, k: int) -> Ptr:
    return model.numbers + (model.ints[KNOTS] + k * KNOT_NUMBERS)


@inline
def atom_of(model: Model, j: int, level: int) -> Ptr:
    """The knot that starts a level's piece."""
    return knot_of(model, model.ints[model.ints[LEVEL_KNOTS] + ints_of(model, j)[ATOMS_AT] + level])


@inline
def term_of(model: Model, j: int, term: int) -> Ptr:
    count = FIRST_LAYER + model.ints[LAYERS]
    return model.ints + (model.ints[TERMS] + (j * count + term) * TERM_INTS)


@inline
def record_size(ints: Ptr) -> int:
    return ints[VALUES] + ints[UNITS] + ints[WIDTH]
