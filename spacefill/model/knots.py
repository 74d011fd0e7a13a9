"""Fitting the column maps to a table.

Each distinct value gets a narrow cell, and the cells' edges are where knots may go. So the maps
hold no row's own values, only those of atoms.
"""

from typing import NamedTuple

import numpy as np

from .column_maps import ColumnMaps
from .relations import find_relations, is_constant, robust_spread

# An atom is a value that this many rows share, and unless it is an extreme, this share of them.
# In a column of few values and no grid, every tie is one.
FEWEST_TIES, ATOM_SHARE, MOST_ATOMS = 5, 1 / 400, 1000
# How near a value must be to count as an atom, or as a constant: for the column's spread or size.
ATOM_WIDTH, CONSTANT_WIDTH = 1e-6, 1e-5
# A grid of decimals finer than this, for the spread, is beyond float32 outputs.
FINEST_GRID, MOST_DECIMALS = 1e-4, 9
# The part of a row that each value hands to the gaps beside it, where unseen values will fall.
GIVEN_BY_ATOM, GIVEN_BY_OTHERS = 0.2, 0.8
LEAST_TAIL, TAIL_VALUES, WALL_ROWS, STEEPEST_WALL = 1e-9, 8, 10, 1000
# A piece is split where its rows stray from it by this many times the root of their number.
MOST_STRAY, SPLITS = 1.5, 12
# Numbers of pieces to try, over the cube root of the rows, and the nats that a knot must gain.
FINENESS, KNOT_COST = (0.5, 1.5, 5.0), 1.5


class _Column(NamedTuple):
    x: np.ndarray
    u: np.ndarray
    slope: np.ndarray
    is_atom: np.ndarray
    value: np.ndarray
    grid: float
    discrete: bool
    bounds: tuple[float, float]


def fit_column_maps(rows: np.ndarray) -> ColumnMaps:
    columns = np.ascontiguousarray(rows.T)
    relations, fitted = find_relations(columns), []
    for j, column in enumerate(columns):
        if j in relations:
            rest = column - relations[j] @ columns
            one = _single_atom(rest, robust_spread(column))
            fitted.append(one._replace(bounds=_sign_bounds(column.min(), column.max(), 0.0)))
        elif is_constant(column):
            fitted.append(_single_atom(column, max(abs(column[0]), 1.0)))
        else:
            fitted.append(_fit_column(column))
    *knots, grid, discrete, bounds = zip(*fitted, strict=True)
    starts = np.cumsum([0, *(len(column.x) for column in fitted)])
    x, u, slope, is_atom, value = map(np.concatenate, knots)
    return ColumnMaps(
        x, u, slope, is_atom, value, starts, np.array(grid), np.array(discrete), np.array(bounds).T,
        np.array(list(relations), np.int64), np.reshape([*relations.values()], (-1, len(fitted))),
    )  # fmt: skip


def _single_atom(column: np.ndarray, size: float) -> _Column:
    value = np.sort(column)[len(column) // 2]
    half = max(CONSTANT_WIDTH * size, 2 * np.ptp(column), 4 * np.spacing(abs(value)))
    sides = np.array([-1.0, 1.0])
    return _Column(
        value + half * sides, 6 * sides, np.full(2, 1 / size), sides < 0, np.full(2, value),
        0.0, True, (value, value),
    )  # fmt: skip


def _grid(values: np.ndarray, spread: float) -> float:
    for decimals in range(MOST_DECIMALS + 1):
        scale = 10.0**decimals
        if np.abs(values).max() > 2**48 / scale or (decimals and 1 / scale < FINEST_GRID * spread):
            break
        scaled = values * scale
        if (np.abs(scaled - np.rint(scaled)) <= 1e-15 * np.abs(scaled)).all():
            return scale
    return 0.0


def _sign_bounds(least: float, most: float, grid: float) -> tuple[float, float]:
    """A column that keeps to one side of zero goes at most half way to it in samples."""
    halves = np.array([least, -most]) / 2
    halves = np.ceil(halves * grid) / grid if grid else halves
    low, high = np.where(halves >= 0, halves, -np.finfo(float).max)
    return low + 0.0, 0.0 - high


def _fit_column(column: np.ndarray) -> _Column:
    from scipy.special import ndtri

    ordered, spread = np.sort(column), robust_spread(column)
    distinct = np.diff(ordered) > 32 * np.spacing(np.abs(ordered[1:]))
    firsts = np.flatnonzero(np.r_[True, distinct])
    counts = np.diff(firsts, append=len(column))
    values = ordered[firsts + counts // 2]
    grid = _grid(values, spread)
    atoms = _atoms(counts, grid)
    discrete = bool(atoms.all())
    edges = _cell_edges(values, atoms, 0.0 if discrete else grid, spread)
    shares = _shares_below(edges, counts, atoms)
    u = ndtri(shares)
    keep = _best_knots(edges, shares, u, atoms, counts)
    is_atom = np.column_stack([atoms, np.zeros_like(atoms)]).ravel()[keep]
    slope = _slopes(edges[keep], u[keep], is_atom, spread)
    # The tails go on as the last few values do. A pile of rows at either end is a floor or a cap.
    ends, inner = [0, -1], np.array([1, -1]) * min(2 * TAIL_VALUES, len(edges) - 1) + [0, -1]
    usual = np.minimum(slope[ends], (u[ends] - u[inner]) / (edges[ends] - edges[inner]))
    walls = np.clip(counts[ends] / WALL_ROWS, 1, STEEPEST_WALL) / spread
    slope[ends] = np.where(atoms[ends], walls, usual)
    bounds = np.where(atoms[ends], values[ends], _sign_bounds(values[0], values[-1], grid))
    value = np.repeat(values, 2)[keep] * is_atom
    return _Column(edges[keep], u[keep], slope, is_atom, value, grid, discrete, tuple(bounds))


def _atoms(counts: np.ndarray, grid: float) -> np.ndarray:
    fewest = np.full(len(counts), max(FEWEST_TIES, ATOM_SHARE * counts.sum()))
    fewest[[0, -1]] = FEWEST_TIES
    if not grid and len(counts) * FEWEST_TIES <= counts.sum():
        fewest[:] = 2
    crowded_out = np.sort(counts)[-MOST_ATOMS] if len(counts) > MOST_ATOMS else 0
    return (counts >= fewest) & (counts > crowded_out)


def _cell_edges(values: np.ndarray, atoms: np.ndarray, grid: float, spread: float) -> np.ndarray:
    """Each value's lower and upper edge in turn. Neighbours on a grid share one."""
    if grid:
        return ((np.rint(values * grid)[:, None] + [-0.5, 0.5]) / grid).ravel()
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    half = np.minimum(gaps[:-1], gaps[1:]) / 10
    narrow = np.maximum(ATOM_WIDTH * spread, 2 * np.spacing(np.abs(values)))
    half = np.where(atoms, np.minimum(half, narrow), half)
    return (values[:, None] + half[:, None] * [-1, 1]).ravel()


def _shares_below(edges: np.ndarray, counts: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    given, is_open = np.where(atoms, GIVEN_BY_ATOM, GIVEN_BY_OTHERS) / 2, np.diff(edges)[1::2] > 0
    down, up = given * np.r_[False, is_open], given * np.r_[is_open, False]
    below = np.cumsum(counts) - counts
    ranks = np.column_stack([below + down, below + counts - up]).ravel() / counts.sum()
    # The more rows sit on an extreme, the less likely is one beyond it.
    low, high = np.maximum(0.7 / counts.sum() / counts[[0, -1]] ** 2.0, LEAST_TAIL)
    return low + ranks * (1 - low - high)


def _best_knots(
    edges: np.ndarray, shares: np.ndarray, u: np.ndarray, atoms: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Few knots for a smooth column and many for a rough one, by their penalised likelihood."""
    middles, count = edges[::2] / 2 + edges[1::2] / 2, counts.sum()

    def score(keep: np.ndarray) -> float:
        x = edges[keep]
        slopes = (np.diff(u[keep]) / np.diff(x))[np.searchsorted(x[1:-1], middles)]
        logs = np.log(slopes) - np.interp(middles, x, u[keep]) ** 2 / 2
        return (logs * counts)[~atoms].sum() - KNOT_COST * len(keep)

    pieces = np.ceil(np.multiply(FINENESS, count ** (1 / 3))).astype(int)
    return max((_knots(edges, shares, u, np.repeat(atoms, 2), count, n) for n in pieces), key=score)


def _knots(
    edges: np.ndarray, shares: np.ndarray, u: np.ndarray, of_atom: np.ndarray, count: int,
    pieces: int,
) -> np.ndarray:  # fmt: skip
    """Edges at regular ranks, closer in the tails, and then wherever the rows stray from those."""
    from scipy.special import ndtr

    ranks = np.sin(np.linspace(0, np.pi / 2, pieces + 1)) ** 2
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


def _slopes(x: np.ndarray, u: np.ndarray, is_atom: np.ndarray, spread: float) -> np.ndarray:
    """The harmonic mean of the secants on either side of each knot, leaving out atoms."""
    runs = np.r_[0, np.diff(x) / np.diff(u) * ~is_atom[:-1], 0]
    sides = (runs[:-1] > 0).astype(float) + (runs[1:] > 0)
    return np.divide(sides, runs[:-1] + runs[1:], out=np.full(len(x), 1 / spread), where=sides > 0)
