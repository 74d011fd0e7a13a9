"""Which rule explains each column, and the residual that the rule leaves for its curve.

Columns are rows of an array here, and are named by their indices in the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spacefill.kernels.flow.curves import LEAST_ROOM

from .atoms import Tally, tally
from .lookups import Lookup, can_be_key, codes_of, find_lookups
from .relations import Relation, find_differences, find_orders, find_relations, is_constant


@dataclass
class Plan:
    """What is known of one column."""

    raw: Tally
    labels: int  # How many it has, if it is a category.
    relation: Relation | None = None
    lookup: Lookup | None = None
    total: float = 0.0  # If not 0, its residual is its share of what its relation leaves of this.
    is_key: bool = False
    sources: list[int] = field(default_factory=list)  # The columns that must come before it.

    @property
    def is_exact(self) -> bool:
        return bool(self.lookup or (self.relation and self.relation.constant is not None))

    @property
    def is_named(self) -> bool:
        """Whether its residuals are codes, which a map may hold even if only one row has them."""
        return self.labels > 0 or (self.is_key and self.relation is not None)

    @property
    def commonest(self) -> float:
        return float(self.raw.values[self.raw.counts.argmax()] + self.raw.origin)


def find_rules(
    columns: np.ndarray, labels: Sequence[int], given: Sequence[int]
) -> tuple[list[Plan], list[tuple[int, int, float]]]:
    """A plan for each column, and the orders between columns."""
    is_empty = np.isnan(columns).all(axis=1)
    plans = [
        Plan(tally(np.zeros(1) if is_empty[j] else columns[j]), n) for j, n in enumerate(labels)
    ]
    varying = [j for j in np.flatnonzero(~is_empty).tolist() if not is_constant(columns[j])]
    tallies = {j: plans[j].raw for j in varying}
    keys = [j for j in varying if labels[j] or can_be_key(tallies[j])]
    keys.sort(key=lambda j: (-len(tallies[j].values), j not in given, not labels[j]))
    for j, lookup in find_lookups(columns, keys, tallies, np.array(labels) > 0).items():
        plans[j].lookup, plans[j].sources, plans[lookup.key].is_key = lookup, [lookup.key], True
    numbers = [j for j in varying if not (labels[j] or plans[j].lookup)]
    _plan_relations(columns, plans, numbers, given)
    return plans, find_orders(
        columns, [j for j in numbers if not (plans[j].lookup or plans[j].is_named)]
    )


def _plan_relations(
    columns: np.ndarray, plans: list[Plan], numbers: list[int], given: Sequence[int]
) -> None:
    keys = [j for j in numbers if plans[j].is_key]
    peaked = [j for j in numbers if plans[j].raw.peaks().any()]
    found = find_relations(columns, numbers, [*given, *keys], peaked)
    found = {j: relation for j, relation in found.items() if j not in keys}
    taken = {*keys, *found}
    for j, (weights, total) in found.items():
        parts = sorted(np.flatnonzero(weights).tolist(), key=lambda part: part not in given)
        plans[j].relation, plans[j].sources = found[j], parts
        is_sum = (weights[parts] == -1).all() and (columns[[j, *parts]] >= 0).all()
        if total and is_sum and not taken.intersection(parts):
            taken.update(_plan_parts(columns, plans, [*parts, j], total))
    # A difference's source comes before it in this list, so the sources form no cycle.
    rest = sorted({*numbers} - taken, key=lambda j: (j not in given, j))
    for j, relation in find_differences(columns, rest).items():
        plans[j].relation, plans[j].sources = relation, np.flatnonzero(relation.weights).tolist()


def _plan_parts(
    columns: np.ndarray, plans: list[Plan], parts: list[int], total: float
) -> list[int]:
    """Model the parts of a fixed total so that none can overshoot it. Returns the ones it took."""
    if np.isin(columns[parts], (0, 1)).all() and total == 1:
        # The first flag's residual counts to whichever flag is set, and that fixes the others.
        (first, *others), weights = parts, np.zeros(len(plans))
        weights[others] = -np.arange(2, len(parts) + 1)
        plans[first].relation, plans[first].is_key = Relation(weights, None), True
        for j, table in zip(others, np.eye(len(parts))[1:], strict=True):
            plans[j].relation, plans[j].lookup, plans[j].sources = (
                None,
                Lookup(first, table),
                [first],
            )
        return parts
    if any(plans[j].raw.is_coarse or plans[j].raw.has_few_values() for j in parts[:-1]):
        return []  # Steps would not survive the division.
    for count, j in enumerate(parts[1:-1], 1):  # Each is a share of what the earlier ones leave.
        earlier = np.isin(np.arange(len(plans)), parts[:count]).astype(float)
        plans[j].relation, plans[j].sources = Relation(earlier, None), parts[:count]
        plans[j].total = total
    return parts


def residual_of(columns: np.ndarray, plans: list[Plan], j: int) -> np.ndarray:
    plan, column = plans[j], columns[j]
    if plan.lookup:
        key = plans[plan.lookup.key]
        if key.relation:
            return np.zeros(len(column))
        codes = codes_of(columns[plan.lookup.key], key.raw)
        is_level = (codes >= 0) & ((key.raw.counts[codes] > 1) | key.is_named)
        return column - np.where(is_level, plan.lookup.table[codes], plan.commonest)
    if not plan.relation:
        return column
    explained = plan.relation.explained(columns)
    if plan.total:
        return column / np.maximum(plan.total - explained, LEAST_ROOM * plan.total)
    rest, scales = column - explained, [plans[k].raw.grid.scale for k in (j, *plan.sources)]
    if min(scales) >= 1 and not (plan.relation.weights % 1).any() and not any(np.log10(scales) % 1):
        rest = np.rint(rest * max(scales)) / max(scales)  # A sum of decimals is a decimal.
    if plan.relation.constant is None:
        return rest
    is_exact = plan.relation.is_complete(columns) & ~np.isnan(column)
    return np.where(is_exact, plan.relation.constant, rest)
