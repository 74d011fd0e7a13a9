"""From known cells to what the kernels take: each cell's role and kind, and masks of levels."""

import numpy as np

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.passes import Contexts
from spacefill.kernels.flow import particles
from spacefill.kernels.flow.inverse import KNOWN, UNKNOWN


def contexts_for(maps: ColumnMaps, cells: np.ndarray, is_known: np.ndarray) -> Contexts:
    """`cells` and `is_known` are in the table's order. A known NaN asks for a missing cell."""
    cells, rules, fixed = np.where(is_known, cells, np.nan), maps.rules, maps.curves.fixed
    values, known = cells[:, maps.order], is_known[:, maps.order]
    roles = np.where(known & ~fixed, KNOWN, UNKNOWN)
    for j in np.sort(rules.derived[rules.totals[rules.derived] == 0]):
        sources, _ = rules.sources_of(j)
        if sources.max() > j:  # The code of a one-hot group, which its mask sets.
            roles[:, j] = UNKNOWN
        if fixed[j] or sources.max() < j:
            # A draw would hardly ever meet a known sum, so its last unknown term is worked out.
            last = np.where(known[:, sources], -1, sources).max(axis=1)
            rows = np.flatnonzero(~np.isnan(values[:, j]) & (last >= 0))
            rows = rows[roles[rows, last[rows]] == UNKNOWN]
            roles[rows, last[rows]] = j
    return Contexts(cells, np.ascontiguousarray(roles), _masks(maps, values))


def _masks(maps: ColumnMaps, values: np.ndarray) -> np.ndarray:
    """The levels of each key that agree with what is known of the columns that it fixes."""
    starts, curves = maps.mask_starts, maps.curves
    masks = np.ones((len(values) if starts[-1] else 0, starts[-1]), np.uint8)
    for key in np.flatnonzero(np.diff(starts)).tolist():
        atoms, looked_up = curves.atoms[key], np.flatnonzero(maps.rules.keys == key).tolist()
        implied = {j: maps.lookup_of(j).copy() for j in looked_up}
        for j in looked_up:
            if not curves.fixed[j]:  # Where the key is missing, the column may have any value.
                implied[j][atoms:] = np.nan
        if key in maps.rules.derived:
            terms = zip(*maps.rules.sources_of(key), strict=True)
            codes = np.pad(curves.level_values(key), (0, curves.levels[key] - atoms))
            implied[key] = codes + sum(weight * implied[j] for j, weight in terms)
        agrees = np.ones((len(values), curves.levels[key]), bool)
        for j, table in implied.items():
            # A known value agrees with the levels whose entries are nearest to it.
            distances = np.abs(values[:, j, None] - table)
            agrees &= ~(distances > distances[:, :atoms].min(axis=1, keepdims=True))
        # If no level agrees, the cells contradict one another, and say nothing.
        is_contradiction = ~agrees[:, :atoms].any(axis=1, keepdims=True)
        masks[:, starts[key] : starts[key + 1]] = agrees | is_contradiction
    return masks


def kinds_for(maps: ColumnMaps, contexts: Contexts) -> np.ndarray:
    """How each cell is drawn. A context whose cells are all plain needs no weights.

    Only an unknown cell that precedes a known one affects the importance weight, so only such a
    cell needs a proposal.
    """
    curves, roles, starts = maps.curves, contexts.roles, maps.mask_starts
    is_weighed, is_drawn = roles != UNKNOWN, (roles == UNKNOWN) & ~curves.fixed
    for key in np.flatnonzero(np.diff(starts)):
        mask = contexts.masks[:, starts[key] : starts[key + 1]]
        is_weighed[:, key] |= ~mask.all(axis=1)
        is_drawn[:, key] &= mask[:, : curves.atoms[key]].sum(axis=1) > 1
    is_earlier = np.cumsum(is_weighed[:, ::-1], axis=1)[:, ::-1] > is_weighed
    # A term that is worked out takes its relation's residual from its own draw.
    is_solved = (roles >= 0) & ~curves.fixed[np.maximum(roles, 0)]
    is_label = is_drawn & is_earlier & curves.all_levels & ~maps.has_score
    is_label &= ~maps.rules.is_exact & (curves.atoms > 1)
    kinds = np.where(
        is_label, particles.PINNABLE, ((is_drawn & is_earlier) | is_solved) * particles.ADAPTED
    )
    rows = np.flatnonzero(is_label.any(axis=1))
    kinds[rows, (is_label[rows] * curves.atoms).argmax(axis=1)] = particles.PIVOT
    return kinds.astype(np.uint8)
