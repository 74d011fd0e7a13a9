"""A one-to-one map's float64 steps, before and after its network, for all columns at once.

They mirror `curves` and `levels` of `kernels.flow`, with every tie in the middle of its interval.
Columns are in the network's order. One without levels counts as having a single one.
"""

from typing import NamedTuple

import numpy as np
import torch

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.records import knot_records
from spacefill.kernels.flow import layout
from spacefill.kernels.flow.curves import HUGE, LEAST_ROOM, TAIL
from spacefill.kernels.flow.levels import FAR, LEAST_FLOOR, MARGIN, MOST_FLOOR, SPARED
from spacefill.kernels.flow.network import FARTHEST_LEVEL

from .portable import asinh, find_pieces, normal_cdf, normal_quantile

Tables = dict[str, torch.Tensor]


class Cells(NamedTuple):
    """Each cell's normal score, its level, how many atoms lie below it, and whether it is missing.

    Later columns read the `held` score and level: those of the nearest value in the column's range.
    """

    score: torch.Tensor
    level: torch.Tensor
    below: torch.Tensor
    is_gap: torch.Tensor
    held_score: torch.Tensor
    held_level: torch.Tensor


def column_tables(maps: ColumnMaps) -> dict[str, np.ndarray]:
    """What the functions here look up."""
    curves, rules, knots = maps.curves, maps.rules, knot_records(maps.curves)
    relations = np.zeros((maps.width, maps.width))
    relations[rules.derived] = rules.relations
    counts = np.maximum(curves.levels, 1)
    first_level = np.cumsum(counts) - counts
    floors = np.repeat(np.clip(SPARED / counts, LEAST_FLOOR, MOST_FLOOR), counts)
    floors[first_level + curves.atoms] = np.where(curves.all_levels, SPARED, MOST_FLOOR)
    return {
        **{name: knots[name] for name in ("x", "u", "slope", "kind", "middle", "levels_below")},
        **{name: getattr(curves, name) for name in ("origin", "atoms", "has_gap", "all_levels")},
        **{name: getattr(rules, name) for name in ("keys", "lookups", "totals")},
        "is_ordered": maps.start.is_ordered,
        "first": curves.starts[:-1],
        "last": curves.starts[1:] - 1,
        "relations": relations,
        "lookup_starts": maps.lookup_starts[:-1],
        "first_level": first_level,
        "floors": floors,
        "above_floors": np.repeat(1 - np.add.reduceat(floors, first_level), counts),
    }


def read_cells(tables: Tables, x: torch.Tensor, lookup_depth: int) -> Cells:
    """Place raw cells on their curves. Each round of lookups needs the levels of the one before."""
    is_gap, has_key = x.isnan(), tables["keys"] >= 0
    x = x.where(x.isfinite(), 0)
    taken, totals = x @ tables["relations"].T, tables["totals"]
    room = (totals - taken).maximum(totals * x.new_tensor(LEAST_ROOM)).where(totals > 0, 1)
    residual = (x - taken.where(totals == 0, 0)) / room
    cells = _placed(tables, residual, is_gap)
    for _ in range(lookup_depth):
        entries = tables["lookup_starts"] + cells.level[..., tables["keys"]]
        looked_up = tables["lookups"][entries.where(has_key, 0)].where(has_key, 0)
        cells = _placed(tables, residual - looked_up, is_gap)
    return cells


def _placed(tables: Tables, residual: torch.Tensor, is_gap: torch.Tensor) -> Cells:
    first, last, atoms, x, u = (tables[name] for name in ("first", "last", "atoms", "x", "u"))
    slopes, huge = tables["slope"], residual.new_tensor(HUGE)
    y = (residual - tables["origin"]).minimum(huge).maximum(-huge)
    k, inside = find_pieces(x, first, last, y), y.clamp(x[first], x[last])
    rise, run, left, right = u[k + 1] - u[k], x[k + 1] - x[k], slopes[k], slopes[k + 1]
    t, secant = (inside - x[k]) / run, rise / run
    both = t * (1 - t)
    share = (secant * t * t + left * both) / (secant + (left + right - 2 * secant) * both)
    beyond = (y - inside) * left.where(y < inside, right) / TAIL
    kind, is_inside = tables["kind"][k], y == inside
    nearest = (u[k] + rise * share).where(kind == layout.SMOOTH, tables["middle"][k])
    score = nearest.where(is_inside, u[k] + rise * share + TAIL * asinh(beyond))
    below = tables["levels_below"][k + (y > inside).long()]
    missing_level, is_held = atoms + tables["has_gap"].long(), is_inside | tables["is_ordered"]
    level, held_level = (
        tables["levels_below"][k]
        .where((kind == layout.LEVEL) & counts, atoms)
        .where(~is_gap, missing_level)
        for counts in (is_inside, is_held)
    )
    held = nearest.where(is_held, score)
    held = held.clamp(-FARTHEST_LEVEL, FARTHEST_LEVEL).where(held_level < atoms, held)
    return Cells(score.where(~is_gap, 0), level, below, is_gap, held, held_level)


def level_outputs(
    tables: Tables, cells: Cells, probabilities: torch.Tensor, t: torch.Tensor
) -> torch.Tensor:
    """Cells' outputs, from the network's outputs `t` and the `probabilities` of all levels."""
    atoms, first = tables["atoms"], tables["first_level"]
    probabilities = probabilities * tables["above_floors"] + tables["floors"]
    sums = torch.nn.functional.pad(probabilities.cumsum(-1), (1, 0))
    is_atom, is_low = cells.level < atoms, t < 0
    start, stop, other = (
        sums[..., first],
        sums[..., first + atoms],
        probabilities[..., first + atoms],
    )
    under = sums.gather(-1, first + cells.below)
    over = sums.gather(-1, first + cells.below + is_atom.long())
    size, distance = over - under, (-t).where(is_low, t)
    tail = normal_cdf(-distance.clamp(max=FAR))
    lower = under - start + other * tail.where(is_low, 1 - tail)
    upper = stop - over + other * (1 - tail).where(is_low, tail)
    is_lower = lower < upper - 1e-12  # A lone atom is a tie, which rounding must not decide.
    outer = lower.where(is_lower, upper)
    # An atom may reach round the gap's interval, which lies in the middle.
    margin = (size / 2).minimum(MARGIN * (outer + size).clamp(max=0.5))
    middle, gap_starts = outer + size / 2, (stop - start + other - margin) / 2
    depth = -normal_quantile(middle.minimum(gap_starts).where(is_atom & tables["has_gap"], middle))
    is_outermost = ~is_atom & (cells.below == atoms.where(~is_low, 0)) & (is_lower == is_low)
    depth = depth + (distance - FAR).clamp(min=0).where(is_outermost, 0)
    return (-depth).where(is_lower, depth)
