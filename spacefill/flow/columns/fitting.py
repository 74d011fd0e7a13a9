"""From a table's rows to its column maps: find its rules, fit each curve, and order the columns."""

from collections.abc import Sequence

import numpy as np

from spacefill.flow.maps import PER_KNOT, ColumnMaps, Curves, Rules, Start, offsets
from spacefill.flow.wiring import with_independent_columns
from spacefill.tables import Schema

from .atoms import Tally, tally
from .grids import SINGLE_ROUNDING, Grid, decimal_scale, widened
from .knots import Curve, constant_curve, level_curve, smooth_curve
from .lookups import codes_of
from .ordering import column_order
from .plans import Plan, find_rules, residual_of
from .relations import is_constant

MOST_FEATURES = 16  # With more levels than this, a column's are embedded rather than one-hot.
MOST_HEAD_WEIGHTS = 2**16  # For one column. One with many levels reads only the nearest inputs.
# A fixed column takes in what is within this share of its spread, and what float32 would round it
# by, up to the second share.
FIXED_WIDTH, WIDEST_FIXED = 1e-5, 1e-3


def fit_column_maps(rows: np.ndarray, schema: Schema, given: Sequence[int] = ()) -> ColumnMaps:
    """Maps whose start has no regression yet, for shuffled rows. The `given` columns come first."""
    columns = np.array([widened(column) for column in np.ascontiguousarray(rows.T)])
    plans, orders = find_rules(columns, [len(column.labels) for column in schema.used], given)
    residuals = np.array([residual_of(columns, plans, j) for j in range(len(plans))])
    curves = [_curve(columns, plan, j, residuals[j]) for j, plan in enumerate(plans)]
    order = np.array(column_order(curves, residuals, [plan.sources for plan in plans], given))
    has_gap = np.isnan(columns).any(axis=1)
    rules = _rules(plans, curves, has_gap, order, orders)
    is_label = np.array([plan.is_named for plan in plans])
    return _maps(_joined([curves[j] for j in order], has_gap[order]), rules, order, is_label[order])


def _curve(columns: np.ndarray, plan: Plan, j: int, residual: np.ndarray) -> Curve:
    known, is_plain = residual[~np.isnan(residual)], not (plan.relation or plan.lookup)
    if len(known) < 2 and not plan.labels:  # Its one value is a row's own, so it is rounded.
        known = np.array([float(f"{known.sum():.1g}")])
    if not (is_plain and plan.labels > 1) and (len(known) < 2 or is_constant(known)):
        known = known if len(known) else np.zeros(1)
        middle = float(np.sort(known)[len(known) // 2])
        if len(known) < len(residual):
            return level_curve(tally(np.full(len(known), middle), middle), np.ones(1, bool))
        return constant_curve(middle, _fixed_width(columns, plan, j), plan.raw.spread)
    constant = plan.relation.constant if plan.relation else 0.0 if plan.lookup else None
    found = plan.raw if is_plain else tally(residual, constant)
    if is_plain and plan.labels:
        counts = np.bincount(known.astype(np.int64), minlength=plan.labels)
        found = Tally(np.arange(plan.labels, dtype=float), counts, 0.0, Grid(1.0), found.spread)
    if plan.labels or plan.is_key or found.has_few_values():
        return level_curve(found, (found.counts > 1) | plan.is_named)
    return smooth_curve(found.per_person())


def _fixed_width(columns: np.ndarray, plan: Plan, j: int) -> float:
    """How far a fixed column's residual may stray, through rounding, and still count as fixed."""
    sizes, spread = np.abs(columns[j]), plan.raw.spread
    if plan.relation:
        sizes = sizes + np.abs(plan.relation.weights[plan.sources]) @ np.nan_to_num(
            np.abs(columns[plan.sources])
        )
    elif not plan.lookup:
        spread = max(sizes[0], 1.0)
    single = min(2 * SINGLE_ROUNDING * sizes.max(), WIDEST_FIXED * spread)
    width = max(FIXED_WIDTH * spread, single, 2e-15 * sizes.max())
    is_whole = plan.raw.grid.scale == 1 and sizes.max() < 2**53 and len(plan.raw.values) > 1
    return min(width, 0.25) if is_whole and single < 0.25 else width


def _joined(curves: list[Curve], has_gap: np.ndarray) -> Curves:
    fields = dict(zip(Curve._fields, zip(*curves, strict=True), strict=True))
    grid, stride, offset = np.array(fields["grid"]).T.copy()
    return Curves(
        **{name: np.concatenate(fields[name]) for name in PER_KNOT},
        **{name: np.array(fields[name]) for name in ("origin", "discrete", "all_levels")},
        starts=offsets(np.array([len(curve.x) for curve in curves])),
        grid=grid,
        stride=stride,
        offset=offset,
        has_gap=has_gap,
        limits=np.array(fields["limits"], float).T.copy(),
    )


def _lookup_entries(plan: Plan, key: Plan, key_curve: Curve, key_has_gap: bool) -> np.ndarray:
    """A lookup's value for each of its key's levels. Any other key gets the commonest value."""
    assert plan.lookup
    if key.relation:
        return np.r_[plan.lookup.table, 0.0]
    levels = key_curve.value[key_curve.is_level] + key_curve.origin
    codes = codes_of(levels, key.raw)
    is_seen = np.isclose(key.raw.values[codes], levels - key.raw.origin)
    table = np.where(is_seen, plan.lookup.table[codes], plan.commonest)
    return np.r_[table, [plan.commonest] * (1 + key_has_gap)]


def _raw_bounds(plan: Plan, curve: Curve) -> np.ndarray:
    if not (plan.relation or plan.lookup):
        return np.add(curve.limits, curve.origin)
    return np.array([0.0, plan.labels - 1]) if plan.labels else plan.raw.bounds()


def _rules(
    plans: list[Plan],
    curves: list[Curve],
    has_gap: np.ndarray,
    order: np.ndarray,
    orders: list[tuple[int, int, float]],
) -> Rules:
    positions, ordered = np.argsort(order), [plans[j] for j in order]
    keys = [plan.lookup.key if plan.lookup else -1 for plan in ordered]
    lookups = [
        _lookup_entries(plan, plans[key], curves[key], has_gap[key])
        for plan, key in zip(ordered, keys, strict=True)
        if key >= 0
    ]
    relations = {j: plan.relation.weights[order] for j, plan in enumerate(ordered) if plan.relation}
    return Rules(
        bounds=np.column_stack([_raw_bounds(plans[j], curves[j]) for j in order]),
        raw_grid=np.array([decimal_scale(plan.raw.values + plan.raw.origin) for plan in ordered]),
        derived=np.array(list(relations), np.int64),
        relations=np.reshape([*relations.values()], (-1, len(order))),
        keys=np.where(np.less(keys, 0), -1, positions[keys]),
        lookups=np.concatenate([[], *lookups]),
        is_exact=np.array([plan.is_exact for plan in ordered]),
        pairs=positions[np.array([pair[:2] for pair in orders], np.int64).reshape(-1, 2)],
        margins=np.array([pair[2] for pair in orders], float),
        totals=np.array([plan.total for plan in ordered]),
        coded=np.zeros((0, 2), np.int64),
        ranges=np.zeros((0, 2)),
    )


def _maps(curves: Curves, rules: Rules, order: np.ndarray, is_label: np.ndarray) -> ColumnMaps:
    levels, named, no = curves.levels, curves.atoms + curves.has_gap, np.zeros(len(order), bool)
    shares = np.repeat(1 / np.maximum(levels, 1), levels)
    start = Start(shares, np.full(len(shares), -1), no, no, no, ~is_label, np.empty(0))
    maps = ColumnMaps(
        curves,
        rules,
        start,
        order,
        features=np.minimum(named, MOST_FEATURES),
        has_scale=~curves.fixed & ~curves.all_levels & (np.arange(len(order)) > 0),
        reach=np.maximum(MOST_HEAD_WEIGHTS // (named + 2), MOST_FEATURES),
        takes_gaps=np.ones(1, bool),
    )
    return with_independent_columns(maps)
