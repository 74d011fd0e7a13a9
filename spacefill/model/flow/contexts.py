"""From known cells to what the inverse kernel takes: each cell's role, and the levels left open."""

import numpy as np

from spacefill.kernels.flow.inverse import KNOWN, UNKNOWN

from .maps import ColumnMaps
from .walks import Contexts
from .wiring import mask_starts


def contexts_for(maps: ColumnMaps, cells: np.ndarray, is_known: np.ndarray) -> Contexts:
    """`cells` and `is_known` are in the table's order. A known NaN is a gap."""
    cells = np.where(is_known, cells, np.nan)
    values, known = cells[:, maps.order], is_known[:, maps.order]
    roles = np.where(known & ~maps.fixed, KNOWN, UNKNOWN)
    for j in np.sort(maps.derived[maps.totals[maps.derived] == 0]):
        sources, _ = maps.sources_of(j)
        if sources.max() > j:  # A one-hot group's code, which its mask sets.
            roles[:, j] = UNKNOWN
        if maps.fixed[j] or sources.max() < j:
            # A draw would hardly ever meet a known sum, so its last unknown term is worked out.
            last = np.where(known[:, sources], -1, sources).max(axis=1)
            rows = np.flatnonzero(~np.isnan(values[:, j]) & (last >= 0))
            rows = rows[roles[rows, last[rows]] == UNKNOWN]
            roles[rows, last[rows]] = j
    return Contexts(cells, np.ascontiguousarray(roles), _masks(maps, values))


def _masks(maps: ColumnMaps, values: np.ndarray) -> np.ndarray:
    """The levels of each key that agree with what is known of the columns that it fixes."""
    starts = mask_starts(maps)
    masks = np.ones((len(values) if starts[-1] else 0, starts[-1]), np.uint8)
    for key in np.flatnonzero(np.diff(starts)).tolist():
        atoms, fixed_by_it = maps.atoms[key], np.flatnonzero(maps.keys == key).tolist()
        implied = {j: maps.lookup_of(j).copy() for j in fixed_by_it}
        for j in fixed_by_it:
            if not maps.fixed[j]:  # Where the key is missing, it may have any value.
                implied[j][atoms:] = np.nan
        if key in maps.derived:
            terms = zip(*maps.sources_of(key), strict=True)
            own = np.pad(maps.level_values(key), (0, maps.levels[key] - atoms))
            implied[key] = own + sum(weight * implied[j] for j, weight in terms)
        agrees = np.ones((len(values), maps.levels[key]), bool)
        for j, table in implied.items():
            agrees &= ~(np.abs(values[:, j, None] - table) > 1e-6 * np.abs(table))
        # If no atom does, the cells contradict one another, and say nothing.
        is_contradiction = ~agrees[:, :atoms].any(axis=1, keepdims=True)
        masks[:, starts[key] : starts[key + 1]] = agrees | is_contradiction
    return masks if masks.size and not masks.all() else masks[:0]


def uncertain_cells(maps: ColumnMaps, contexts: Contexts) -> np.ndarray:
    """Whose draws can change a row's weight: the unknown cells before the last that is weighed.

    It is in the table's order. A context with none needs no weights, and its draws are exact.
    """
    is_weighed, starts = contexts.roles != UNKNOWN, mask_starts(maps)
    is_drawn = (contexts.roles == UNKNOWN) & ~maps.fixed
    for key in np.flatnonzero(np.diff(starts)) if len(contexts.masks) else ():
        mask = contexts.masks[:, starts[key] : starts[key + 1]]
        is_weighed[:, key] |= ~mask.all(axis=1)
        is_drawn[:, key] &= mask[:, : maps.atoms[key]].sum(axis=1) > 1
    is_earlier = np.cumsum(is_weighed[:, ::-1], axis=1)[:, ::-1] > is_weighed
    # A worked-out term takes its relation's residual from its own draw.
    is_solved = (contexts.roles >= 0) & ~maps.fixed[np.maximum(contexts.roles, 0)]
    return ((is_drawn & is_earlier) | is_solved)[:, maps.places]
