"""From a table's rows to its column maps: find its rules, order its columns, and fit each curve."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spacefill.kernels.flow.curves import LEAST_ROOM
from spacefill.tables import Schema

from . import codes
from .atoms import Tally, tally
from .grids import SINGLE_ROUNDING, Grid, decimal_scale, widened
from .knots import Curve, constant_curve, level_curve, smooth_curve
from .maps import PER_KNOT, ColumnMaps
from .relations import Relation, find_differences, find_orders, find_relations, is_constant

MOST_FEATURES = 16  # With more levels than this, a column's are embedded rather than one-hot.
MOST_HEAD_WEIGHTS = 2**16  # For one column. One with many levels reads only the nearest inputs.
MANY_LEVELS = 64  # Such columns go first, where their logits have little to read.
# A fixed column takes in what is within this share of its spread, and what float32 would round it
# by, up to the second share.
FIXED_WIDTH, WIDEST_FIXED = 1e-5, 1e-3


@dataclass
class _Plan:
    """What is known of one column. Others are named by their places in the table."""

    raw: Tally
    labels: int  # How many it has, if it is a category.
    relation: Relation | None = None
    lookup: codes.Lookup | None = None
    total: float = 0.0  # If not 0, its residual is its share of what its relation leaves of this.
    is_code: bool = False  # Its residual is all levels, however many.
    after: list[int] = field(default_factory=list)  # The columns that must come before it.

    @property
    def is_exact(self) -> bool:
        return bool(self.lookup or (self.relation and self.relation.constant is not None))


def fit_column_maps(rows: np.ndarray, schema: Schema, given: Sequence[int] = ()) -> ColumnMaps:
    """Maps with no whitening or ranges yet, for shuffled rows. The `given` columns come first."""
    columns = np.array([widened(column) for column in rows.T])
    empty = np.isnan(columns).all(axis=1)
    plans = [
        _Plan(tally(np.zeros(1) if is_empty else column), len(kind.labels))
        for column, kind, is_empty in zip(columns, schema.used, empty, strict=True)
    ]
    varying = [j for j in np.flatnonzero(~empty).tolist() if not is_constant(columns[j])]
    free = _plan_codes(columns, plans, varying, given)
    numbers = [j for j in free if not plans[j].labels]
    _plan_relations(columns, plans, numbers, given)
    residuals = [_residual(columns, plans, j) for j in range(len(plans))]
    curves = [_curve(columns, plan, j, residuals[j]) for j, plan in enumerate(plans)]
    has_gap = np.isnan(columns).any(axis=1)
    order = _order(plans, curves, has_gap, given)
    return _assembled(plans, curves, has_gap, order, find_orders(columns, numbers))


def _plan_codes(
    columns: np.ndarray, plans: list[_Plan], varying: list[int], given: Sequence[int]
) -> list[int]:
    """Note one-hot groups and lookups. Returns the columns that neither fixes."""
    groups = codes.find_one_hot(columns, varying)
    for first, *others in groups:
        # The first column's residual counts to whichever flag is set, and that fixes the rest.
        weights = np.zeros(len(plans))
        weights[others] = -np.arange(2, len(others) + 2)
        relation = Relation(weights, None)
        plans[first].relation, plans[first].is_code = relation, True
        found = np.unique(columns[first] - relation.explained(columns))
        for j in others:
            plans[j].lookup = codes.Lookup(first, 1.0 * (found == -weights[j]))
            plans[j].after = [first]
    grouped = {j for group in groups for j in group}
    tallies = {j: plans[j].raw for j in varying if j not in grouped}
    keys = [j for j, own in tallies.items() if plans[j].labels or codes.can_be_key(own)]
    keys.sort(key=lambda j: (-len(tallies[j].values), j not in given, not plans[j].labels))
    is_label = np.array([plan.labels > 0 for plan in plans])
    lookups = codes.find_lookups(columns, keys, tallies, is_label)
    for j, lookup in lookups.items():
        plans[j].lookup, plans[j].after, plans[lookup.key].is_code = lookup, [lookup.key], True
    return [j for j in tallies if j not in lookups]


def _plan_relations(
    columns: np.ndarray, plans: list[_Plan], numbers: list[int], given: Sequence[int]
) -> None:
    keys = [j for j in numbers if plans[j].is_code]
    found = find_relations(
        columns, numbers, [*given, *keys], [j for j in numbers if plans[j].raw.peaks().any()]
    )
    found = {j: relation for j, relation in found.items() if j not in keys}
    shares = _plan_shares(columns, plans, found, [*keys, *found], given)
    # A difference's source comes before it in this list, and is no derived column: so no cycles.
    rest = sorted(
        (j for j in numbers if j not in {*found, *keys, *shares}), key=lambda j: j not in given
    )
    for j, relation in (found | find_differences(columns, rest)).items():
        plans[j].relation, plans[j].after = relation, np.flatnonzero(relation.weights).tolist()


def _plan_shares(
    columns: np.ndarray, plans: list[_Plan], found: dict[int, Relation], taken: list[int],
    given: Sequence[int],
) -> list[int]:  # fmt: skip
    """Model each part of a fixed total as its share of what is left, so that none overshoots.

    Returns those parts. Steps and gaps would not survive the division.
    """
    shares: list[int] = []
    for j, (weights, total) in found.items():
        parts = sorted(np.flatnonzero(weights).tolist(), key=lambda part: part not in given)
        is_sum = (weights[parts] == -1).all() and (columns[[j, *parts]] >= 0).all()
        is_smooth = not any(
            plans[part].raw.is_coarse or plans[part].raw.has_few_values() for part in parts
        )
        if total and is_sum and is_smooth and not {*parts} & {*taken, *shares}:
            shares += parts
            for count, part in enumerate(parts[1:], 1):
                earlier = np.isin(np.arange(len(plans)), parts[:count]).astype(float)
                plans[part].relation, plans[part].after = Relation(earlier, None), parts[:count]
                plans[part].total = total
    return shares


def _key_values(columns: np.ndarray, plans: list[_Plan], key: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among its key's values, or -1, and whether each value is a level."""
    plan = plans[key]
    if plan.relation:
        found, places = np.unique(_residual(columns, plans, key), return_inverse=True)
        return places, np.ones(len(found), bool)
    return codes.codes_of(columns[key], plan.raw), (plan.raw.counts > 1) | (plan.labels > 0)


def _residual(columns: np.ndarray, plans: list[_Plan], j: int) -> np.ndarray:
    plan, column = plans[j], columns[j]
    if plan.lookup:
        if plans[plan.lookup.key].relation:
            return np.zeros(len(column))
        places, is_level = _key_values(columns, plans, plan.lookup.key)
        is_looked_up = (places >= 0) & is_level[places]
        return column - np.where(is_looked_up, plan.lookup.table[places], _commonest(plan.raw))
    if not plan.relation:
        return column
    if plan.total:
        return column / np.maximum(
            plan.total - plan.relation.explained(columns), LEAST_ROOM * plan.total
        )
    rest = column - plan.relation.explained(columns)
    scales = [plans[k].raw.grid.scale for k in (j, *plan.after)]
    if min(scales) >= 1 and not (plan.relation.weights % 1).any() and not any(np.log10(scales) % 1):
        rest = np.rint(rest * max(scales)) / max(scales)
    if plan.relation.constant is None:
        return rest
    return np.where(plan.relation.is_complete(columns), plan.relation.constant + 0 * column, rest)


def _commonest(found: Tally) -> float:
    return float(found.values[found.counts.argmax()] + found.origin)


def _curve(columns: np.ndarray, plan: _Plan, j: int, residual: np.ndarray) -> Curve:
    known = residual[~np.isnan(residual)]
    is_plain = not (plan.relation or plan.lookup)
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
    is_named = plan.labels > 0 or (
        plan.is_code and not is_plain
    )  # Its values are no row's numbers.
    if is_named or plan.is_code or found.has_few_values():
        return level_curve(found, (found.counts > 1) | is_named)
    return smooth_curve(found)


def _fixed_width(columns: np.ndarray, plan: _Plan, j: int) -> float:
    sizes, spread = np.abs(columns[j]), plan.raw.spread
    if plan.relation:
        sizes = sizes + Relation(np.abs(plan.relation.weights), None).explained(np.abs(columns))
    elif not plan.lookup:
        spread = max(sizes[0], 1.0)
    single = min(2 * SINGLE_ROUNDING * sizes.max(), WIDEST_FIXED * spread)
    width = max(FIXED_WIDTH * spread, single, 2e-15 * sizes.max())
    is_whole = plan.raw.grid.scale == 1 and sizes.max() < 2**53 and len(plan.raw.values) > 1
    return min(width, 0.25) if is_whole and single < 0.25 else width


def _order(
    plans: list[_Plan], curves: list[Curve], has_gap: np.ndarray, given: Sequence[int]
) -> list[int]:
    """Given columns, then those of levels alone, then the rest. Fixed ones come last."""
    order: list[int] = []

    def is_fixed(j: int) -> bool:
        return len(curves[j].x) == 2 and curves[j].discrete and not curves[j].all_levels

    def place(j: int) -> None:
        if j not in order:
            for earlier in plans[j].after:
                place(earlier)
            if not is_fixed(j):
                order.append(j)

    def rank(j: int) -> tuple[bool, ...]:
        levels = curves[j].is_level.sum()
        is_late = not curves[j].all_levels or bool(plans[j].after)
        return j not in given, is_late, is_late or levels <= MANY_LEVELS

    for j in sorted(range(len(plans)), key=rank):
        place(j)
    return order + [j for j in range(len(plans)) if is_fixed(j)]


def _lookup_entries(plans: list[_Plan], j: int, key_curve: Curve, key_has_gap: bool) -> np.ndarray:
    """A lookup's value for each of its key's levels. A key that is none gets the commonest."""
    lookup = plans[j].lookup
    assert lookup
    key, usual, table = plans[lookup.key], _commonest(plans[j].raw), lookup.table
    if not key.relation:
        wanted, found = key_curve.value[key_curve.is_level] + key_curve.origin, key.raw
        places = codes.codes_of(wanted, found)
        table = np.where(
            np.isclose(found.values[places], wanted - found.origin), table[places], usual
        )
    return np.r_[table, [0.0 if key.relation else usual] * (1 + key_has_gap)]


def _raw_bounds(plan: _Plan, curve: Curve) -> np.ndarray:
    if not (plan.relation or plan.lookup):
        return np.add(curve.limits, curve.origin)
    if plan.labels:
        return np.array([0.0, plan.labels - 1])
    return plan.raw.bounds()


def _assembled(
    plans: list[_Plan], curves: list[Curve], has_gap: np.ndarray, order: list[int],
    orders: list[tuple[int, int, float]],
) -> ColumnMaps:  # fmt: skip
    width, number = len(order), np.argsort(order)
    lookups = [
        _lookup_entries(plans, j, curves[lookup.key], has_gap[lookup.key])
        for j in order if (lookup := plans[j].lookup)
    ]  # fmt: skip
    plans, curves, has_gap = [plans[j] for j in order], [curves[j] for j in order], has_gap[order]
    fields = dict(zip(Curve._fields, zip(*curves, strict=True), strict=True))
    knots = {name: np.concatenate(fields[name]) for name in PER_KNOT}
    all_levels = np.array(fields["all_levels"])
    scale, stride, offset = np.array(fields["grid"]).T.copy()
    named = np.array([curve.is_level.sum() for curve in curves]) + has_gap
    is_smooth = np.array([len(c.x) > 2 or not c.discrete for c in curves]) & ~all_levels
    relations = {j: plan.relation.weights[order] for j, plan in enumerate(plans) if plan.relation}
    return ColumnMaps(
        **knots,
        starts=np.cumsum([0, *map(len, fields["x"])]), order=np.array(order),
        origin=np.array(fields["origin"]),
        grid=scale, stride=stride, offset=offset, discrete=np.array(fields["discrete"]),
        all_levels=all_levels, has_gap=has_gap, limits=np.array(fields["limits"], float).T.copy(),
        bounds=np.column_stack(list(map(_raw_bounds, plans, curves))),
        raw_grid=np.array([decimal_scale(plan.raw.values + plan.raw.origin) for plan in plans]),
        derived=np.array(list(relations), np.int64),
        relations=np.reshape([*relations.values()], (-1, width)),
        totals=np.array([plan.total for plan in plans]),
        keys=np.array([number[plan.lookup.key] if plan.lookup else -1 for plan in plans]),
        lookups=np.concatenate([[], *lookups]),
        is_exact=np.array([plan.is_exact for plan in plans]),
        pairs=number[np.array([pair[:2] for pair in orders], np.int64).reshape(-1, 2)],
        margins=np.array([pair[2] for pair in orders], float),
        coded=np.zeros((0, 2), np.int64), ranges=np.zeros((0, 2)),
        whitening=np.eye(width), features=np.minimum(named, MOST_FEATURES),
        has_scale=is_smooth & (np.arange(width) > 0),
        reach=np.maximum(MOST_HEAD_WEIGHTS // (named + 2), MOST_FEATURES),
        takes_gaps=np.ones(1, bool),
    )  # fmt: skip
