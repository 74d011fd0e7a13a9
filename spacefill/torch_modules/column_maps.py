"""A one-to-one map's float64 steps, before and after its network, for all columns at once.

They mirror `curves` and `levels` of `kernels.flow`, with every tie in the middle of its interval.
Columns are in the network's order. One without levels counts as having a single one.
"""

from typing import NamedTuple

import numpy as np
import torch

from spacefill.kernels.flow import layout as at
from spacefill.kernels.flow.curves import HUGE, LEAST_ROOM, TAIL
from spacefill.kernels.flow.levels import FAR, LEAST_FLOOR, MARGIN, MOST_FLOOR, SPARED
from spacefill.model.flow.maps import ColumnMaps
from spacefill.model.flow.wiring import Wiring, tables_for

from .portable import asinh, find_pieces, normal_cdf, normal_quantile

Tables = dict[str, torch.Tensor]


class Cells(NamedTuple):
    """Each cell's normal score, its level, how many atoms lie below it, and whether it is a gap."""

    score: torch.Tensor
    level: torch.Tensor
    below: torch.Tensor
    is_gap: torch.Tensor


def column_tables(maps: ColumnMaps, wiring: Wiring) -> dict[str, np.ndarray]:
    """What the functions here look up."""
    ints, numbers = tables_for(maps, wiring)
    knots = numbers[ints[at.KNOTS] :][: len(maps.x) * at.KNOT_NUMBERS].reshape(len(maps.x), -1)
    relations = np.zeros((maps.width, maps.width))
    relations[maps.derived] = maps.relations
    counts = np.maximum(maps.levels, 1)
    first_level = np.cumsum(counts) - counts
    each = np.clip(SPARED / counts, LEAST_FLOOR, MOST_FLOOR)
    floors = np.repeat(each, counts)
    floors[first_level + maps.atoms] = np.where(maps.all_levels, SPARED, MOST_FLOOR)
    names = "origin", "atoms", "has_gap", "all_levels", "keys", "lookups", "totals", "whitening"
    return {name: getattr(maps, name) for name in names} | {
        "knots": knots.T, "first": maps.starts[:-1], "last": maps.starts[1:] - 1,
        "relations": relations, "lookup_starts": maps.lookup_starts[:-1],
        "first_level": first_level, "floors": floors,
        "above_floors": np.repeat(1 - np.add.reduceat(floors, first_level), counts),
    }  # fmt: skip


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
    knots, first, last, atoms = (tables[name] for name in ("knots", "first", "last", "atoms"))
    x, u, slopes, huge = knots[at.X], knots[at.U], knots[at.SLOPE], residual.new_tensor(HUGE)
    y = (residual - tables["origin"]).minimum(huge).maximum(-huge)
    k, inside = find_pieces(x, first, last, y), y.clamp(x[first], x[last])
    rise, run, left, right = u[k + 1] - u[k], x[k + 1] - x[k], slopes[k], slopes[k + 1]
    t, secant = (inside - x[k]) / run, rise / run
    both = t * (1 - t)
    share = (secant * t * t + left * both) / (secant + (left + right - 2 * secant) * both)
    beyond = (y - inside) * left.where(y < inside, right) / TAIL
    kind = knots[at.KIND][k].where(y == inside, at.SMOOTH)
    score = (u[k] + rise * share + TAIL * asinh(beyond)).where(
        kind == at.SMOOTH, knots[at.MIDDLE][k]
    )
    below = knots[at.LEVELS_BELOW][k + (y > inside).long()].long()
    level = below.where(kind == at.LEVEL, atoms).where(~is_gap, atoms + tables["has_gap"].long())
    return Cells(score.where(~is_gap, 0), level, below, is_gap)


def whitened(tables: Tables, scores: torch.Tensor, is_gap: torch.Tensor) -> torch.Tensor:
    """A gap, whose score is 0, counts as the score that the earlier columns predict."""
    whitening = tables["whitening"]
    result = scores @ whitening.T
    for j in range(1, whitening.shape[0]):
        miss = result[..., j : j + 1].where(is_gap[..., j : j + 1], 0)
        result = result - miss * (whitening[:, j] / whitening[j, j])
    return result


def level_outputs(
    tables: Tables, cells: Cells, chances: torch.Tensor, t: torch.Tensor
) -> torch.Tensor:
    """Cells' outputs, from the network's outputs `t` and all levels' `chances`, end to end."""
    atoms, first = tables["atoms"], tables["first_level"]
    chances = chances * tables["above_floors"] + tables["floors"]
    sums = torch.nn.functional.pad(chances.cumsum(-1), (1, 0))
    is_atom, is_low = cells.level < atoms, t < 0
    start, stop, other = sums[..., first], sums[..., first + atoms], chances[..., first + atoms]
    under = sums.gather(-1, first + cells.below)
    over = sums.gather(-1, first + cells.below + is_atom.long())
    size, distance = over - under, (-t).where(is_low, t)
    tail = normal_cdf(-distance.clamp(max=FAR))
    lower = under - start + other * tail.where(is_low, 1 - tail)
    upper = stop - over + other * (1 - tail).where(is_low, tail)
    is_lower = lower < upper
    outer = lower.where(is_lower, upper)
    # An atom may reach round the gap's interval, which lies in the middle.
    margin = (size / 2).minimum(MARGIN * (outer + size).clamp(max=0.5))
    middle, gap_starts = outer + size / 2, (stop - start + other - margin) / 2
    depth = -normal_quantile(middle.minimum(gap_starts).where(is_atom & tables["has_gap"], middle))
    is_outermost = ~is_atom & (cells.below == atoms.where(~is_low, 0)) & (is_lower == is_low)
    depth = depth + (distance - FAR).clamp(min=0).where(is_outermost, 0)
    return (-depth).where(is_lower, depth)
