"""A column's distinct values, and which of them are atoms or levels."""

from typing import NamedTuple

import numpy as np

from spacefill.tables.column import is_sparse

from .grids import SINGLE_ROUNDING, Grid, find_grid, is_single, outer_bounds, round_step

# An atom is a value that this many rows share, and unless it is an extreme, this share of them.
# In a column of few values and no grid, every tie is one.
FEWEST_TIES, ATOM_SHARE, MOST_ATOMS = 5, 1 / 400, 1000
# Among other values, an atom is a level if it has this many rows, and stands so far above both of
# its neighbours. A rising map could not give it a probability apart from theirs.
FEWEST_FOR_LEVEL, PEAK, MOST_PEAKS = 20, 4, 8
# A column of few values is all levels, if its rows are enough to learn a logit for each, and few
# of them have a value to themselves.
MOST_LEVELS, ROWS_PER_LEVEL, MOST_ALONE = 24, 25, 0.005
# An atom takes in what is within this share of the column's spread, or within float32's rounding.
# The round trip allows no more than the second share.
ATOM_WIDTH, WIDEST_ATOM = 1e-6, 3e-4
EVEN_SHARE = 0.2  # Values are evenly spaced if this share of the steps between them are the same.
FAR_FROM_ZERO = 1e6  # A column whose size is this many times its range gets an origin.


class Tally(NamedTuple):
    """A column's sorted, distinct values, counted from `origin`, and the rows that have each."""

    values: np.ndarray
    counts: np.ndarray
    origin: float
    grid: Grid
    spread: float

    def tolerance(self) -> np.ndarray:
        """How near to each value another must be to count as it, if it is an atom."""
        single = 2 * SINGLE_ROUNDING * np.abs(self.values + self.origin)
        single *= single < min(WIDEST_ATOM * self.spread, self.grid.step / 2 or np.inf)
        least = np.maximum(ATOM_WIDTH * self.spread, 2 * np.spacing(np.abs(self.values)))
        return np.maximum(least, single)

    def bounds(self) -> np.ndarray:
        """The least and the most value, rounded outward if only one row has it."""
        return np.add(outer_bounds(self.values, self.counts, self.grid), self.origin)

    def has_few_values(self) -> bool:
        most = min(MOST_LEVELS, self.counts.sum() / ROWS_PER_LEVEL)
        return len(self.values) <= most and self.repeats()

    def is_id(self) -> bool:
        """Whether the values are so many, and so rare, that each may stand for one person."""
        return is_sparse(len(self.values), self.counts.sum())

    def per_person(self) -> "Tally":
        """Count the repeated rows of an id once, so that the curve does not single out its values.

        Evenly spaced values, as rounding leaves them, reveal nothing.
        """
        usual, steps = int(np.median(self.counts)), np.diff(self.values)
        if not self.is_id() or usual < FEWEST_TIES - 1:
            return self
        if np.isclose(steps, np.median(steps), rtol=0.01, atol=0).mean() > EVEN_SHARE:
            return self
        return self._replace(counts=-(-self.counts // usual))

    def repeats(self) -> bool:
        """Whether nearly every row shares its value with another."""
        return bool((self.counts == 1).sum() <= MOST_ALONE * self.counts.sum())

    def peaks(self) -> np.ndarray:
        """Which values have far more rows than their neighbours."""
        counts, padded = self.counts, np.r_[0, self.counts, 0]
        is_peak = counts >= PEAK * np.maximum(padded[:-2], padded[2:])
        is_peak &= counts >= max(FEWEST_FOR_LEVEL, ATOM_SHARE * counts.sum())
        is_peak &= _among_largest(counts * is_peak, MOST_PEAKS)
        return is_peak & (counts[~is_peak].sum() >= FEWEST_FOR_LEVEL)

    def atoms(self, levels: np.ndarray) -> np.ndarray:
        """Which of the values that are not `levels` are atoms."""
        counts = self.counts * ~levels
        fewest = np.full(len(counts), max(FEWEST_TIES, ATOM_SHARE * counts.sum()))
        fewest[[0, -1]] = FEWEST_TIES
        if not self.is_coarse and len(counts) * FEWEST_TIES <= counts.sum():
            fewest[:] = 2
        return (counts >= fewest) & _among_largest(counts, MOST_ATOMS)

    @property
    def is_coarse(self) -> bool:
        """Whether float32 outputs can tell the grid's points apart."""
        return self.grid.step > WIDEST_ATOM * self.spread


def _among_largest(counts: np.ndarray, most: int) -> np.ndarray:
    return counts > (np.sort(counts)[-most - 1] if len(counts) > most else 0)


def robust_spread(column: np.ndarray) -> float:
    """The median distance from the median among the values that differ from it, or 0."""
    known = column[~np.isnan(column)]
    distances = np.abs(known - np.median(known)) if len(known) else known
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def tally(column: np.ndarray, origin: float | None = None) -> Tally:
    """Count a column's values, of which it must have one. Gaps are left out."""
    ordered = np.sort(column)[: len(column) - np.isnan(column).sum()]
    if origin is None:
        span = ordered[-1] - ordered[0]
        is_far = 0 < span < abs(ordered[0]) / FAR_FROM_ZERO
        unit = round_step(span) * 100 if is_far else 0.0
        origin = float(np.floor(ordered[0] / unit) * unit) if is_far else 0.0
    ordered = ordered - origin
    # Arithmetic leaves equal values a few bits apart.
    firsts = np.flatnonzero(np.r_[True, np.diff(ordered) > 32 * np.spacing(np.abs(ordered[1:]))])
    counts = np.diff(firsts, append=len(ordered))
    values = ordered[firsts + counts // 2]
    sizes = np.abs(values + origin)
    grid = find_grid(values, 2 * np.spacing(sizes) if origin else 4 * np.spacing(sizes))
    if not grid.scale and is_single(values):
        grid = find_grid(values, sizes * SINGLE_ROUNDING)
        grid = grid if grid.step > WIDEST_ATOM * (values[-1] - values[0]) else Grid()
    spread = robust_spread(ordered[:: len(ordered) // 2000 + 1]) or robust_spread(ordered)
    spread = spread or max(abs(ordered[0] + origin), 1.0)
    return _with_atoms_whole(Tally(values, counts, origin, grid, spread))


def _with_atoms_whole(found: Tally) -> Tally:
    """Give each atom the rare values that are within its tolerance."""
    common = np.flatnonzero(found.counts >= FEWEST_TIES)
    if found.is_coarse or not 0 < len(common) < len(found.values):
        return found
    values, reach = found.values, found.tolerance()[common]
    between = values[common[:-1]] / 2 + values[common[1:]] / 2
    nearest = np.searchsorted(between, values)
    is_taken = np.abs(values - values[common[nearest]]) <= reach[nearest]
    owners = np.where(is_taken, common[nearest], np.arange(len(values)))
    counts = np.bincount(owners, found.counts, len(values)).astype(np.int64)
    return found._replace(values=values[counts > 0], counts=counts[counts > 0])
