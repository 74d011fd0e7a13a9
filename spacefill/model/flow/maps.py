"""Everything that a one-to-one map knows of its columns, as arrays that a file can hold.

Each column has a rising *curve* to N(0, 1), through knots. An *atom* is a value that many rows
share, and owns the piece between two knots. An atom that is a *level* gets a probability of its own
from the network, as a gap does. Any other atom stands for its whole piece. A column on a *grid* has
values at even steps, and each stands for all that round to it.

The curve maps a column's *residual*: its value, less what its relation or its lookup explains.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

LARGEST = np.finfo(np.float64).max
PER_KNOT = "x", "u", "slope", "is_atom", "is_level", "value"


@dataclass(frozen=True, eq=False)
class ColumnMaps:
    """Columns are numbered in the network's order. The first arrays hold their knots end to end."""

    x: np.ndarray
    u: np.ndarray
    slope: np.ndarray
    is_atom: np.ndarray  # Of the piece that starts at this knot,
    is_level: np.ndarray  # whether that atom is a level,
    value: np.ndarray  # and its value.
    starts: np.ndarray  # Each column's first knot, and then the number of knots.

    order: np.ndarray  # Each column's place in the user's table.
    origin: np.ndarray  # What knots, atoms, grids and limits are counted from.
    grid: np.ndarray  # The grid's points are (offset + stride n) / grid. It is 0 if there are none.
    stride: np.ndarray
    offset: np.ndarray
    discrete: np.ndarray  # Whether the column held nothing but atoms,
    all_levels: np.ndarray  # and whether those are all levels.
    has_gap: np.ndarray
    limits: np.ndarray  # (2, columns): the least and the most that a sample's residual may be,
    bounds: np.ndarray  # and its value.
    raw_grid: np.ndarray  # The power of ten that makes its values whole, or 0.

    derived: np.ndarray  # Column derived[k] has the relation relations[k] @ row.
    relations: np.ndarray
    totals: np.ndarray  # If not 0, the residual is the share of what its relation leaves of this.
    keys: np.ndarray  # The column whose level picks an entry of this one's lookup, or -1.
    lookups: np.ndarray  # End to end, each with an entry for each of its key's levels.
    is_exact: np.ndarray  # Whether the residual is the origin, unless a source or key is missing.
    pairs: np.ndarray  # (rules, 2): the first column exceeds the second by its margin or more.
    margins: np.ndarray
    coded: np.ndarray  # (rules, 2): the first column's level sets the range of the second's values.
    ranges: np.ndarray  # (levels, 2): end to end, the least and the most for each of those levels.

    whitening: np.ndarray  # Lower triangular, for the curves' outputs.
    features: np.ndarray  # The size of the embedding of each column's level.
    has_scale: np.ndarray  # Whether earlier columns set the scale of its output.
    reach: np.ndarray  # The most units, and the most features, that its heads read.
    takes_gaps: np.ndarray  # One flag. Without it, a row with a gap has no outputs.

    @property
    def width(self) -> int:
        return len(self.grid)

    @cached_property
    def places(self) -> np.ndarray:
        """Where each of the table's columns comes in the network's order."""
        return np.argsort(self.order)

    @cached_property
    def atoms(self) -> np.ndarray:
        """How many of each column's atoms are levels."""
        return np.add.reduceat(self.is_level.astype(np.int64), self.starts[:-1])

    @cached_property
    def levels(self) -> np.ndarray:
        """Those, one for all other values, and one for any gap. 0 if there is only one."""
        count = self.atoms + 1 + self.has_gap
        return np.where(count > 1, count, 0)

    @cached_property
    def fixed(self) -> np.ndarray:
        """Which columns carry nothing, as their residual is always the same."""
        return (np.diff(self.starts) == 2) & self.is_atom[self.starts[:-1]] & (self.levels == 0)

    def knots_of(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j + 1])

    def level_values(self, j: int) -> np.ndarray:
        own = self.knots_of(j)
        return self.value[own][self.is_level[own]] + self.origin[j]

    def sources_of(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns in column j's relation, and their coefficients."""
        weights = self.relations[self.derived == j].sum(axis=0)
        return np.flatnonzero(weights), weights[weights != 0]

    @cached_property
    def lookup_starts(self) -> np.ndarray:
        return np.r_[0, np.cumsum(np.where(self.keys >= 0, self.levels[self.keys], 0))]

    def lookup_of(self, j: int) -> np.ndarray:
        return self.lookups[self.lookup_starts[j] : self.lookup_starts[j + 1]]

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ColumnMaps":
        """Kernels trust the maps, so damaged ones raise ValueError."""
        if "order" not in arrays:
            arrays = _completed(arrays)
        maps = cls(**{f.name: np.asarray(arrays[f.name]) for f in dataclasses.fields(cls)})
        if fault := next(_wrong_arrays(maps), None) or next(_contradictions(maps), None):
            raise ValueError(f"the column maps are damaged: {fault}")
        return maps


def _completed(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 2 had curves and exact relations alone, in the table's order."""
    width, bounds = len(arrays["grid"]), arrays["bounds"]
    zeros, falses, whole = np.zeros(width), np.zeros(width, bool), np.zeros(width, np.int64)
    is_derived = np.isin(np.arange(width), arrays["derived"])
    limits = np.where(is_derived, [[-LARGEST], [LARGEST]], bounds.reshape(2, width))
    return {
        **dict.fromkeys(("origin", "offset", "raw_grid", "totals"), zeros),
        **dict.fromkeys(("all_levels", "has_gap", "is_exact", "has_scale"), falses),
        "is_level": np.zeros_like(arrays["is_atom"]), "order": np.arange(width),
        "stride": zeros + 1, "limits": limits, "keys": whole - 1, "lookups": zeros[:0],
        "pairs": np.zeros((0, 2), np.int64), "margins": zeros[:0], "whitening": np.eye(width),
        "coded": np.zeros((0, 2), np.int64), "ranges": np.zeros((0, 2)),
        "features": whole, "reach": whole, "takes_gaps": np.zeros(1, bool), **arrays,
    }  # fmt: skip


def _wrong_arrays(maps: ColumnMaps) -> Iterator[str]:
    width, rules, derived = maps.grid.size, maps.margins.size, maps.derived.size
    shapes = dict.fromkeys(PER_KNOT, (maps.x.size,)) | {
        "starts": (width + 1,), "limits": (2, width), "bounds": (2, width), "derived": (derived,),
        "relations": (derived, width), "lookups": (maps.lookups.size,), "pairs": (rules, 2),
        "margins": (rules,), "whitening": (width, width), "takes_gaps": (1,),
        "coded": (maps.coded.size // 2, 2), "ranges": (maps.ranges.size // 2, 2),
    }  # fmt: skip
    indices = "starts", "order", "derived", "keys", "pairs", "coded", "features", "reach"
    flags = "is_", "has_", "all_", "takes_", "discrete"
    for name, array in maps.arrays().items():
        shape = shapes.get(name, (width,))
        dtype = np.int64 if name in indices else bool if name.startswith(flags) else np.float64
        if array.shape != shape or array.dtype != dtype or not np.isfinite(array).all():
            yield f"{name} must be finite {np.dtype(dtype)}, of shape {shape}"


def _contradictions(maps: ColumnMaps) -> Iterator[str]:
    """Each check may rely on those before it."""
    columns = np.arange(maps.width)
    if maps.starts[0] != 0 or maps.starts[-1] != len(maps.x) or np.diff(maps.starts).min() < 2:
        yield "starts must give each column two knots or more"
    lasts = maps.starts[1:] - 1
    rises = (np.diff(maps.x) > 0) & (np.diff(maps.u) > 0)
    if not np.delete(rises, lasts[:-1]).all() or maps.slope.min() <= 0:
        yield "knots must rise"
    if (maps.is_level & ~maps.is_atom).any() or maps.is_level[lasts].any():
        yield "levels must be atoms"
    pieces = np.flatnonzero(maps.is_atom[:-1])
    pieces = pieces[~np.isin(pieces, lasts)]
    if ((maps.value[pieces] < maps.x[pieces]) | (maps.value[pieces] > maps.x[pieces + 1])).any():
        yield "atoms must lie between their knots"
    ends = maps.is_atom[maps.starts[:-1]] & maps.is_atom[lasts - 1]
    if (maps.discrete & ~ends).any() or (maps.all_levels & (maps.atoms == 0)).any():
        yield "a discrete column must start and end with atoms"
    if not np.array_equal(np.sort(maps.order), columns):
        yield "order must list each column once"
    if not np.isin(np.r_[maps.derived, maps.pairs.ravel(), maps.coded.ravel()], columns).all():
        yield "a rule names a column that is not there"
    if maps.levels[maps.coded[:, 0]].sum() != len(maps.ranges):
        yield "ranges must have an entry for each level of their codes"
    if len(set(maps.derived)) < len(maps.derived):
        yield "a column has two relations"
    if maps.relations[np.arange(len(maps.derived)), maps.derived].any():
        yield "a column is derived from itself"
    keyed = maps.keys != -1
    if (maps.keys < -1).any() or (maps.keys >= columns).any():
        yield "a key must come before the column that it fixes"
    if not maps.levels[maps.keys[keyed]].all() or maps.lookup_starts[-1] != len(maps.lookups):
        yield "lookups must have an entry for each level of their keys"
    if np.triu(maps.whitening, 1).any() or np.diag(maps.whitening).min() <= 0:
        yield "whitening must be lower triangular, with a positive diagonal"
    if min(maps.grid.min(), maps.raw_grid.min(), maps.totals.min()) < 0 or maps.stride.min() <= 0:
        yield "grids must have positive steps"
    if (maps.limits[0] > maps.limits[1]).any() or (maps.bounds[0] > maps.bounds[1]).any():
        yield "bounds must rise"
    if ((maps.features < 0) | (maps.features > maps.levels) | (maps.reach < 0)).any():
        yield "features and reach must suit the levels"
