"""Checking column maps that came from a file. The kernels trust them."""

from collections.abc import Iterator, Mapping

import numpy as np

from spacefill.migrations.networks import current_maps

from .maps import PER_KNOT, ColumnMaps, Curves
from .wiring import wire_start

_INTEGERS = (
    "starts",
    "order",
    "derived",
    "keys",
    "pairs",
    "coded",
    "features",
    "reach",
    "indicators",
)
_FLAGS = "is_", "has_", "all_", "takes_", "discrete"


def loaded_maps(arrays: Mapping[str, np.ndarray]) -> ColumnMaps:
    """The maps in the arrays of any format. Damaged ones raise ValueError."""
    maps = ColumnMaps.from_arrays(current_maps(arrays))
    for faults in _wrong_arrays(maps), _curve_faults(maps.curves), _other_faults(maps):
        if fault := next(faults, None):
            raise ValueError(f"the column maps are damaged: {fault}")
    return maps


def _wrong_arrays(maps: ColumnMaps) -> Iterator[str]:
    rules, width = maps.rules, maps.order.size
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(PER_KNOT, (maps.curves.x.size,))
    shapes |= dict.fromkeys(("limits", "bounds"), (2, width))
    shapes |= {"starts": (width + 1,), "takes_gaps": (1,), "pairs": (rules.margins.size, 2)}
    shapes |= {"relations": (rules.derived.size, width), "indicators": (maps.start.shares.size,)}
    for name, array in maps.arrays().items():
        if name in ("derived", "lookups", "margins", "shares", "coefficients"):
            shapes[name] = (array.size,)
        elif name in ("coded", "ranges"):
            shapes[name] = (array.size // 2, 2)
        shape, dtype = (
            shapes.get(name, (width,)),
            "float32" if name == "coefficients" else "float64",
        )
        dtype = "int64" if name in _INTEGERS else "bool" if name.startswith(_FLAGS) else dtype
        if array.shape != shape or array.dtype != dtype or not np.isfinite(array).all():
            yield f"{name} must be finite {dtype}, of shape {shape}"


def _curve_faults(curves: Curves) -> Iterator[str]:
    """Each check may rely on those before it."""
    x, starts, is_atom = curves.x, curves.starts, curves.is_atom
    if starts[0] != 0 or starts[-1] != len(x) or np.diff(starts).min() < 2:
        yield "starts must give each column two knots or more"
    lasts = starts[1:] - 1
    rises = (np.diff(x) > 0) & (np.diff(curves.u) > 0)
    if not np.delete(rises, lasts[:-1]).all() or curves.slope.min() <= 0:
        yield "knots must rise"
    if (curves.is_level & ~is_atom).any() or curves.is_level[lasts].any():
        yield "levels must be atoms"
    pieces = np.setdiff1d(np.flatnonzero(is_atom), lasts)
    if ((curves.value[pieces] < x[pieces]) | (curves.value[pieces] > x[pieces + 1])).any():
        yield "atoms must lie between their knots"
    has_atom_ends = is_atom[starts[:-1]] & is_atom[lasts - 1]
    if (curves.discrete & ~has_atom_ends).any() or (curves.all_levels & (curves.atoms == 0)).any():
        yield "a discrete column must start and end with atoms"
    if curves.grid.min() < 0 or curves.stride.min() <= 0:
        yield "grids must have positive steps"


def _other_faults(maps: ColumnMaps) -> Iterator[str]:
    rules, start, levels, columns = (
        maps.rules,
        maps.start,
        maps.curves.levels,
        np.arange(maps.width),
    )
    if not np.array_equal(np.sort(maps.order), columns):
        yield "order must list each column once"
    if not np.isin(np.r_[rules.derived, rules.pairs.ravel(), rules.coded.ravel()], columns).all():
        yield "a rule names a column that is not there"
    if levels[rules.coded[:, 0]].sum() != len(rules.ranges):
        yield "ranges must have an entry for each level of their codes"
    if len(set(rules.derived)) < len(rules.derived):
        yield "a column has two relations"
    if rules.relations[np.arange(len(rules.derived)), rules.derived].any():
        yield "a column is derived from itself"
    if (rules.keys < -1).any() or (rules.keys >= columns).any():
        yield "a key must come before the column that it fixes"
    if not levels[rules.keys[rules.keys >= 0]].all() or maps.lookup_starts[-1] != len(
        rules.lookups
    ):
        yield "lookups must have an entry for each level of their keys"
    if min(rules.raw_grid.min(), rules.totals.min()) < 0:
        yield "grids must have positive steps"
    if np.greater(*maps.curves.limits).any() or np.greater(*rules.bounds).any():
        yield "bounds must rise"
    if ((maps.features < 0) | (maps.features > levels) | (maps.reach < 0)).any():
        yield "features and reach must suit the levels"
    if len(start.shares) != levels.sum() or (start.shares <= 0).any():
        yield "each level must have a share"
    if (start.indicators >= np.repeat(wire_start(maps).indicators, levels)).any():
        yield "a level names an indicator that is not there"
    if len(start.coefficients) != wire_start(maps).size:
        yield "the start's coefficients do not suit its regressors"
