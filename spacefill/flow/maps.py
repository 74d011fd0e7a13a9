"""Everything that a one-to-one map holds besides its network, as arrays that a file can store.

Columns are numbered in the network's order, and each array has an entry for each column unless its
comment says otherwise.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

PER_KNOT = "x", "u", "slope", "is_atom", "is_level", "value"


@dataclass(frozen=True, eq=False)
class Curves:
    """Each column's rising curve to N(0, 1), through knots. It maps a value to its *score*.

    An *atom* is a value that many rows share, and owns the piece between two knots. An atom that is
    a *level* gets its probability from the earlier columns, as a missing cell does. Any other atom
    stands for its whole piece. On a *grid*, each point stands for all the values that round to it.
    """

    # These have an entry for each knot, column after column.
    x: np.ndarray
    u: np.ndarray
    slope: np.ndarray
    is_atom: np.ndarray  # These three describe the piece that starts at the knot.
    is_level: np.ndarray
    value: np.ndarray

    starts: np.ndarray  # Each column's first knot, and then the number of knots.
    origin: np.ndarray  # What knots, atoms, grids and limits are counted from.
    grid: np.ndarray  # The grid's points are (offset + stride n) / grid. It is 0 if there are none.
    stride: np.ndarray
    offset: np.ndarray
    discrete: np.ndarray  # Whether the column holds nothing but atoms.
    all_levels: np.ndarray  # Whether it holds nothing but levels.
    has_gap: np.ndarray  # Whether it had missing cells.
    limits: np.ndarray  # (2, columns): the least and the most that a sample's residual may be.

    @cached_property
    def atoms(self) -> np.ndarray:
        """How many of each column's atoms are levels."""
        return np.add.reduceat(self.is_level.astype(np.int64), self.starts[:-1])

    @cached_property
    def levels(self) -> np.ndarray:
        """Those, one for all other values, and one for missing cells. 0 if there is only one."""
        count = self.atoms + 1 + self.has_gap
        return np.where(count > 1, count, 0)

    @cached_property
    def level_starts(self) -> np.ndarray:
        return offsets(self.levels)

    @cached_property
    def fixed(self) -> np.ndarray:
        """Which columns carry no information, as their residual is always the same."""
        return (np.diff(self.starts) == 2) & self.is_atom[self.starts[:-1]] & (self.levels == 0)

    def knots_of(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j + 1])

    def levels_of(self, j: int) -> slice:
        return slice(self.level_starts[j], self.level_starts[j + 1])

    def level_values(self, j: int) -> np.ndarray:
        knots = self.knots_of(j)
        return self.value[knots][self.is_level[knots]] + self.origin[j]


@dataclass(frozen=True, eq=False)
class Rules:
    """What holds in every row. A curve maps a column's *residual*, which is its value less what its
    linear relation or its lookup explains."""

    bounds: np.ndarray  # (2, columns): the least and the most that a sample's value may be.
    raw_grid: np.ndarray  # The power of ten that makes the column's values whole, or 0.
    derived: np.ndarray  # Column derived[k] has the relation relations[k] @ row.
    relations: np.ndarray
    keys: np.ndarray  # The column whose level picks an entry of this one's lookup, or -1.
    lookups: np.ndarray  # End to end, each with an entry for each of its key's levels.
    is_exact: np.ndarray  # Whether the residual is the origin, unless a source or key is missing.
    pairs: np.ndarray  # (orders, 2): the first column exceeds the second by its margin or more.
    margins: np.ndarray
    totals: np.ndarray  # If not 0, the residual is a share of what the relation leaves of this.

    # Only maps from format 3 have ranges by code.
    coded: np.ndarray  # (rules, 2): the first column's level sets the range of the second's values.
    ranges: np.ndarray  # (levels, 2): the least and the most for each of those levels in turn.

    def sources_of(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns in column j's relation, and their coefficients."""
        weights = self.relations[self.derived == j].sum(axis=0)
        return np.flatnonzero(weights), weights[weights != 0]


@dataclass(frozen=True, eq=False)
class Start:
    """A regression of each column on the *regressors* of the earlier ones.

    A column's regressors are its score, then any bends of that, then indicators of its levels.
    """

    shares: np.ndarray  # For each level in turn, its share of the rows.
    indicators: np.ndarray  # For each level, its index among its column's indicators, or -1.
    has_bends: np.ndarray
    has_logits: np.ndarray  # Whether the column's levels are regressed, as well as its score.
    has_spread: np.ndarray  # Whether its variance grows where earlier columns were surprising.
    is_ordered: np.ndarray  # Whether later columns read a value beyond its range as the nearest.
    coefficients: np.ndarray  # float32, laid out by `wiring.wire_start`.


@dataclass(frozen=True, eq=False)
class ColumnMaps:
    curves: Curves
    rules: Rules
    start: Start
    order: np.ndarray  # Each column's index in the user's table.
    features: np.ndarray  # The size of the embedding of its level.
    has_scale: np.ndarray  # Whether earlier columns set the scale of its output.
    reach: np.ndarray  # The most units, and the most features, that its heads read.
    takes_gaps: np.ndarray  # One flag. Without it, a row with a missing cell has no outputs.

    @property
    def width(self) -> int:
        return len(self.order)

    @cached_property
    def positions(self) -> np.ndarray:
        """Where each of the table's columns comes in the network's order."""
        return np.argsort(self.order)

    @cached_property
    def has_score(self) -> np.ndarray:
        """The columns whose score means something. That of a label, flag or key does not."""
        is_key = np.diff(self.mask_starts) > 0
        is_ordinal = self.start.is_ordered & (self.curves.atoms > 2) & ~is_key
        return (is_ordinal | ~self.curves.all_levels) & ~self.curves.fixed

    @cached_property
    def lookup_starts(self) -> np.ndarray:
        keys = self.rules.keys
        return offsets(np.where(keys >= 0, self.curves.levels[keys], 0))

    @cached_property
    def mask_starts(self) -> np.ndarray:
        """Where each column's flags start in a mask of levels. Only keys have any."""
        return offsets(self.curves.levels * np.isin(np.arange(self.width), self.rules.keys))

    def lookup_of(self, j: int) -> np.ndarray:
        return self.rules.lookups[self.lookup_starts[j] : self.lookup_starts[j + 1]]

    def with_start(self, **changes: np.ndarray) -> "ColumnMaps":
        return dataclasses.replace(self, start=dataclasses.replace(self.start, **changes))

    def arrays(self) -> dict[str, np.ndarray]:
        return _flattened(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ColumnMaps":
        """Undo `arrays`. Nothing is checked."""
        return _nested(cls, arrays)


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where runs of these sizes start when laid end to end, and where the last one stops."""
    return np.r_[0, np.cumsum(sizes)]


def _flattened(record: Any) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        arrays |= {field.name: value} if field.type is np.ndarray else _flattened(value)
    return arrays


def _nested(kind: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    values = (
        np.asarray(arrays[field.name]) if field.type is np.ndarray else _nested(field.type, arrays)
        for field in dataclasses.fields(kind)
    )
    return kind(*values)
