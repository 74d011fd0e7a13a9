"""Fitting a column's curve.

Each distinct value gets a narrow cell, and the cells' edges are where knots may go. A knot beside
a value that only one row has then moves to a round number, so that no row can be read from it.
"""

import math
from typing import NamedTuple

import numpy as np

from .atoms import Tally
from .grids import Grid, outer_bounds

# The part of a row that each value hands to the gaps beside it, where unseen values will fall.
GIVEN_BY_ATOM, GIVEN_BY_OTHERS = 0.2, 0.8
# The network gives a level its probability, so on the curve it needs next to none.
LEVEL_ROWS = 0.25
# On the curve of a column that is all levels: the shares between them, and in each tail.
BETWEEN_LEVELS, BEYOND_LEVELS = 0.05, 0.01
LEAST_TAIL, TAIL_VALUES, WALL_ROWS, STEEPEST_WALL = 1e-9, 8, 10, 1000
# A piece is split where its rows stray from it by this many times the root of their number.
MOST_STRAY, SPLITS = 1.5, 12
# Numbers of pieces to try, over the cube root of the rows, and the nats that a knot must gain.
FINENESS, KNOT_COST = (0.5, 1.5, 5.0, 15.0), 1.5
# Of more edges than this, only some are candidates for knots. More would not change the curve.
MOST_EDGES, MOST_SCORED = 4000, 10_000


class Curve(NamedTuple):
    """One column's part of the `Curves` fields of these names."""

    x: np.ndarray
    u: np.ndarray
    slope: np.ndarray
    is_atom: np.ndarray
    is_level: np.ndarray
    value: np.ndarray
    origin: float
    grid: Grid
    discrete: bool
    all_levels: bool
    limits: tuple[float, float]

    @property
    def is_fixed(self) -> bool:
        return len(self.x) == 2 and self.discrete and not self.all_levels


def constant_curve(value: float, tolerance: float, spread: float) -> Curve:
    half = 2.0 ** math.ceil(math.log2(max(tolerance, 4 * np.spacing(abs(value)))))
    sides = np.array([-1.0, 1.0])
    knots = value + half * sides, 6 * sides, np.full(2, 1 / spread)
    pieces = np.array([True, False]), np.zeros(2, bool), np.full(2, value)
    return Curve(*knots, *pieces, 0.0, Grid(), True, False, (value, value))


def level_curve(found: Tally, levels: np.ndarray) -> Curve:
    """For a column of nothing but `levels`. Its other values get no knots."""
    from scipy.special import ndtri

    found = found._replace(values=found.values[levels], counts=found.counts[levels])
    values, count = found.values, len(found.values)
    sizes = np.full((count, 2), BETWEEN_LEVELS / count)
    sizes[:, 1] = (found.counts + 1) / (found.counts + 1).sum()
    sizes[0, 0] = BEYOND_LEVELS
    u = ndtri(np.cumsum(sizes) / (sizes.sum() + BEYOND_LEVELS))
    x = _cell_edges(found, np.ones(count, bool), 0.0)
    is_level = np.arange(2 * count) % 2 == 0
    kept = np.diff(x, append=np.inf) > 0
    x, u, is_level = x[kept], u[kept], is_level[kept]
    knots = x, u, _slopes(x, u, is_level, found.spread)
    pieces = is_level, is_level, np.repeat(values, 2)[kept] * is_level
    grid, limits = Grid(found.grid.scale), (values[0], values[-1])
    return Curve(*knots, *pieces, found.origin, grid, True, True, limits)


def smooth_curve(found: Tally) -> Curve:
    """For any other column. Its peaks are levels."""
    from scipy.special import ndtri

    levels = found.peaks()
    atoms, spread = found.atoms(levels) | levels, found.spread
    discrete, counts = bool(atoms.all()), np.where(levels, LEVEL_ROWS, found.counts)
    grid = Grid(found.grid.scale) if discrete else found.grid
    edges = _cell_edges(found, atoms, 0.0 if discrete else grid.step)
    # The more rows sit on an extreme, the less likely is one beyond it.
    tails = np.maximum(0.7 / counts.sum() / found.counts[[0, -1]] ** 2.0, LEAST_TAIL)
    shares = tails[0] + _ranks(edges, counts, atoms) * (1 - tails.sum())
    keep = _best_knots(edges, shares, atoms, counts)
    x, owners = _off_lone_values(found, edges, keep, atoms)
    u = ndtri(np.interp(x, edges, shares))
    rises = np.r_[True, np.diff(u) > 0]
    x, u, owners = x[rises], u[rises], owners[rises]
    is_atom = owners >= 0
    slope = _slopes(x, u, is_atom, spread)
    # The tails go on as the last few values do. A pile of rows at either end is a floor or a cap.
    ends, inner = [0, -1], np.array([1, -1]) * min(2 * TAIL_VALUES, len(edges) - 1) + [0, -1]
    usual = (ndtri(shares[ends]) - ndtri(shares[inner])) / (edges[ends] - edges[inner])
    walls = np.clip(found.counts[ends] / WALL_ROWS, 1, STEEPEST_WALL) / spread
    slope[ends] = np.where(atoms[ends], walls, np.minimum(slope[ends], usual))
    pieces = is_atom, is_atom & levels[owners], found.values[owners] * is_atom
    limits = outer_bounds(found.values, found.counts, grid)
    return Curve(x, u, slope, *pieces, found.origin, grid, discrete, False, limits)


def _cell_edges(found: Tally, atoms: np.ndarray, step: float) -> np.ndarray:
    """Each value's lower and upper edge in turn. Neighbours that touch share one."""
    values, grid = found.values, found.grid
    if step and found.is_coarse:
        return grid.point(np.rint(grid.place(values))[:, None] + [-0.5, 0.5]).ravel()
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    half = np.where(atoms, found.tolerance(), np.minimum(gaps[:-1], gaps[1:]) / 10)
    half = np.maximum(half, step / 2)
    between = np.r_[-np.inf, values[:-1] / 2 + values[1:] / 2, np.inf]
    low, high = np.maximum(values - half, between[:-1]), np.minimum(values + half, between[1:])
    return np.column_stack([low, high]).ravel()


def _ranks(edges: np.ndarray, counts: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """The share of the rows below each edge."""
    given, is_open = np.where(atoms, GIVEN_BY_ATOM, GIVEN_BY_OTHERS) / 2, np.diff(edges)[1::2] > 0
    down, up = given * np.r_[False, is_open], given * np.r_[is_open, False]
    below = np.cumsum(counts) - counts
    return np.column_stack([below + down, below + counts - up]).ravel() / counts.sum()


def _best_knots(
    edges: np.ndarray, shares: np.ndarray, atoms: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Few knots for a smooth column and many for a rough one, by their penalised likelihood."""
    from scipy.special import ndtri

    middles, count = edges[::2] / 2 + edges[1::2] / 2, counts.sum()
    candidates = _candidates(edges, np.repeat(atoms, 2))
    edges, shares, of_atom = edges[candidates], shares[candidates], np.repeat(atoms, 2)[candidates]
    u, weights = ndtri(shares), counts * ~atoms
    if len(middles) > MOST_SCORED:  # Neighbouring values are then scored together.
        firsts = np.union1d(
            np.arange(0, len(middles), len(middles) // MOST_SCORED), (candidates[:-1] + 1) // 2
        )
        firsts = firsts[firsts < len(middles)]
        middles, weights = (
            middles[(firsts + np.r_[firsts[1:], len(middles)]) // 2],
            np.add.reduceat(weights, firsts),
        )

    def score(keep: np.ndarray) -> float:
        x = edges[keep]
        rows = np.diff(np.r_[0, np.cumsum(weights)][np.searchsorted(middles, x)])
        squares = (np.interp(middles, x, u[keep]) ** 2 * weights).sum()
        return (
            (rows * np.log(np.diff(u[keep]) / np.diff(x))).sum() - squares / 2 - KNOT_COST * len(x)
        )

    pieces = np.ceil(np.multiply(FINENESS, count ** (1 / 3))).astype(int)
    return candidates[max((_knots(edges, shares, of_atom, count, n) for n in pieces), key=score)]


def _candidates(edges: np.ndarray, of_atom: np.ndarray) -> np.ndarray:
    """Edges at even ranks, those of atoms and of the tails, and those of unusually wide gaps."""
    stride = len(edges) // MOST_EDGES + 1
    candidates, gaps = np.arange(len(edges)), np.diff(edges)
    widest = np.repeat(np.add.reduceat(gaps, candidates[:-1:stride]), stride)[: len(gaps)]
    is_wide = gaps > 0.8 * widest
    in_tail = np.minimum(candidates, candidates[::-1]) < MOST_EDGES // 20
    chosen = of_atom | in_tail | (candidates % stride == 0)
    return candidates[chosen | np.r_[is_wide, False] | np.r_[False, is_wide]]


def _knots(
    edges: np.ndarray, shares: np.ndarray, of_atom: np.ndarray, count: float, pieces: int
) -> np.ndarray:
    """Edges at regular ranks, closer in the tails, and then wherever the rows stray from those."""
    from scipy.special import ndtr, ndtri

    u, ranks = ndtri(shares), np.sin(np.linspace(0, np.pi / 2, pieces + 1)) ** 2
    keep = of_atom.copy()
    keep[np.searchsorted(shares, ranks).clip(max=len(edges) - 1)] = True
    for _ in range(SPLITS):
        piece = np.cumsum(keep)[:-1] - 1
        stray = np.abs(ndtr(np.interp(edges, edges[keep], u[keep])) - shares)[:-1] * count
        worst = np.maximum.reduceat(stray, np.flatnonzero(keep)[:-1])
        split = worst > MOST_STRAY * np.sqrt(np.diff(shares[keep]) * count + 1)
        if not split.any():
            break
        keep[:-1] |= split[piece] & (stray == worst[piece])
    kept = np.flatnonzero(keep)
    return kept[np.diff(edges[kept], append=np.inf) > 0]


def _off_lone_values(
    found: Tally, edges: np.ndarray, keep: np.ndarray, atoms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The knots, and the atom that starts at each, or -1.

    A knot at the edge of a lone value moves away from it, to a multiple of a power of two. That is
    about the distance to the second value on its nearer side.
    """
    values, grid = found.values, found.grid
    index, side = keep // 2, np.where(keep % 2, 1, -1)
    padded = np.r_[-np.inf, -np.inf, values, np.inf, np.inf]
    reach = np.minimum(values[index] - padded[index], padded[index + 4] - values[index])
    reach = np.minimum(reach, values[-1] - values[0])
    unit = grid.step if found.is_coarse else 1.0
    place = np.rint(grid.place(values[index])) if found.is_coarse else values[index]
    step = 2.0 ** np.floor(np.log2(reach / unit * (2.0001 if found.is_coarse else 1)))
    place = (np.floor(place * side / step) + 1) * step * side
    moved = grid.point(place + side / 2) if found.is_coarse else place
    is_lone = (found.counts[index] == 1) & ~np.isin(edges[keep], edges[np.repeat(atoms, 2)])
    x = np.unique(np.where(is_lone, moved, edges[keep]))
    lows, highs = edges[::2][atoms], edges[1::2][atoms]
    x = x[np.searchsorted(lows, x) == np.searchsorted(highs, x, "right")]  # None within an atom.
    x = np.union1d(x, np.r_[lows, highs])
    x = x[(x >= min(lows[:1], default=0)) | ~atoms[0]]
    x = x[(x <= max(highs[-1:], default=0)) | ~atoms[-1]]
    owners = np.full(len(x), -1)
    owners[np.searchsorted(x, lows)] = np.flatnonzero(atoms)
    return x, owners


def _slopes(x: np.ndarray, u: np.ndarray, is_atom: np.ndarray, spread: float) -> np.ndarray:
    """The harmonic mean of the secants on either side of each knot, leaving out atoms."""
    runs = np.r_[0, np.diff(x) / np.diff(u) * ~is_atom[:-1], 0]
    sides = (runs[:-1] > 0).astype(float) + (runs[1:] > 0)
    return np.divide(sides, runs[:-1] + runs[1:], out=np.full(len(x), 1 / spread), where=sides > 0)
