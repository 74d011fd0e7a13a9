"""A smooth rising map from each column to N(0, 1), with room for tied values.

Between knots a map is a rational quadratic (Gregory and Delbourgo), which has a closed inverse.
Beyond them it grows as asinh. An *atom* is a value that many rows share. It owns the interval
between two knots, anywhere in which stands for it. A column on a *grid* holds whole numbers or
has few decimals, and each of its values stands for all that round to it.

Methods take and return arrays of (columns, rows).
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The tails are nearly straight for this many deviations, and logarithmic after that.
TAIL = 3.0
# Spread values keep off the ends of their interval, so that float32 brings them back inside it.
ATOM_MARGIN, GRID_REACH = 2e-4, 0.96
# Beyond the knots, the inverse rounds to the grid only what is this near it, for its distance.
NEAR_GRID = 2e-4
LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


class Places(NamedTuple):
    """Where values lie on the normal scale: from `low` to `high`, which differ for `atoms` alone.

    `log_size` is the log of an atom's probability for each unit of its grid, or else of the slope.
    """

    low: np.ndarray
    high: np.ndarray
    atoms: np.ndarray
    log_size: np.ndarray

    def of_rows(self, chosen: np.ndarray) -> "Places":
        return Places(*(array[:, chosen] for array in self))

    def at(self, shares: np.ndarray | float) -> np.ndarray:
        """The points that lie `shares` of the way through each atom's probability."""
        from scipy.special import ndtr, ndtri

        u, low, high = self.low.copy(), self.low[self.atoms], self.high[self.atoms]
        share = np.broadcast_to(shares, u.shape)[self.atoms]
        margin = np.minimum(ATOM_MARGIN, (high - low) / 2)
        inside = ndtri(ndtr(low) * (1 - share) + ndtr(high) * share)
        u[self.atoms] = np.clip(inside, low + margin, high - margin)
        return u

    def log_stretch(self, u: np.ndarray) -> np.ndarray:
        """What turns each row's log-density at the points `u` into one in its own units."""
        terms = self.log_size + self.atoms * (u * u / 2 + LOG_ROOT_TAU)
        return terms.cumsum(axis=0)[-1]  # A sum's order would depend on the number of rows.


@dataclass(frozen=True, eq=False)
class ColumnMaps:
    """Every column's map. The first five arrays hold the columns' knots end to end."""

    x: np.ndarray
    u: np.ndarray
    slope: np.ndarray
    is_atom: np.ndarray  # Of the interval that starts at this knot,
    value: np.ndarray  # and that atom's value.
    starts: np.ndarray  # Each column's first knot, and then the number of knots.
    grid: np.ndarray  # Grid points in a unit, or 0.
    discrete: np.ndarray  # Whether the column held nothing but atoms.
    bounds: np.ndarray  # (2, columns): the least and the most that a sample may be.
    # Column j is mapped after taking relations[k] @ row from it, where derived[k] is j.
    derived: np.ndarray
    relations: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ColumnMaps":
        maps = cls(*(arrays[field.name] for field in dataclasses.fields(cls)))
        width, knots = len(maps.grid), (int(maps.starts[-1]),)
        shapes = [*[knots] * 5, (width + 1,), (width,), (width,), (2, width)]
        shapes += [(len(maps.derived),), (len(maps.derived), width)]
        for (name, array), shape in zip(maps.arrays().items(), shapes, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"the column maps' {name} must be finite, of shape {shape}")
        return maps

    @property
    def fixed(self) -> np.ndarray:
        """Which columns are constant or derived, and so a single atom."""
        return (np.diff(self.starts) == 2) & self.is_atom[self.starts[:-1]]

    def places(self, columns: np.ndarray, shares: np.ndarray | float = 0.5) -> Places:
        """Map raw columns. `shares` moves values through their grid's cells, but not atoms."""
        from scipy.special import ndtr

        x = self._with_relations(columns, -1)
        first, last = self._ends()
        if np.any(shares != 0.5):
            steps = ((self.grid > 0) & ~self.discrete)[:, None] / np.maximum(self.grid, 1)[:, None]
            inside = (x > self.x[first]) & (x < self.x[last])
            cell = np.rint(x * inside * self.grid[:, None]) + (shares - 0.5) * GRID_REACH
            x = np.where(inside & (steps > 0), cell * steps, x)
        k, t, beyond = self._locate(self.x, x)
        rise, secant, left, right = self._piece(k)
        both = t * (1 - t)
        bottom = 1 + (left + right - 2) * both
        u = self.u[k] + rise * (t * t + left * both) / bottom
        slope = secant * (right * t * t + 2 * both + left * (1 - t) ** 2) / bottom**2
        log_size, far = np.log(slope), beyond != 0
        with np.errstate(over="ignore"):
            reach = np.clip(beyond[far] * slope[far] / TAIL, -1e300, 1e300)
        u[far] += TAIL * np.arcsinh(reach)
        log_size[far] -= np.log(np.hypot(1, reach))
        atoms, high = self.is_atom[k] & ~far, u.copy()
        u[atoms], high[atoms] = self.u[k[atoms]], self.u[k[atoms] + 1]
        units = np.broadcast_to(np.maximum(self.grid, 1)[:, None], u.shape)[atoms]
        log_size[atoms] = np.log((ndtr(high[atoms]) - ndtr(u[atoms])) * units)
        return Places(u, high, atoms, log_size)

    def values(self, u: np.ndarray, *, typical: bool = False) -> np.ndarray:
        """Undo `places`. With `typical`, keep to the bounds, grids and atoms of the table."""
        k, part, beyond = self._locate(self.u, u)
        rise, secant, left, right = self._piece(k)
        b = left - part * (left + right - 2)
        root = np.sqrt(np.maximum(b * b + 4 * (1 - b) * part, 0))
        x = self.x[k] + rise / secant * (2 * part / (b + root))
        far = beyond != 0
        with np.errstate(over="ignore"):
            outward = TAIL * np.sinh(beyond[far] / TAIL) / self.slope[k[far] + (beyond[far] > 0)]
            x[far] += np.clip(outward, -1e300, 1e300)
        first, last = self._ends()
        for j in np.flatnonzero(self.grid):
            rounded = np.rint(x[j] * self.grid[j]) / self.grid[j] + 0.0
            reach = np.maximum(x[j] - self.x[first[j]], self.x[last[j]] - x[j])
            kept = far[j] & (np.abs(rounded - x[j]) > NEAR_GRID * reach) & (not typical)
            x[j] = np.where(kept, x[j], rounded)
        if typical:
            between = self.discrete[:, None] & ~self.is_atom[k]
            k = k + between * np.where(part < 0.5, -1, 1)
        x = np.where(self.is_atom[k] & ~far, self.value[k], x)
        if typical:
            plain = np.isin(np.arange(len(x)), self.derived, invert=True)
            x[plain] = np.clip(x[plain], *self.bounds[:, plain, None])
            x[~plain] = self.value[first[~plain]]
        return self._with_relations(x, 1)

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.starts[:-1, None], self.starts[1:, None] - 1

    def _locate(self, knots: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each point's piece, its share of the way along it, and how far it is past the ends."""
        first, last = self._ends()
        k = np.empty(points.shape, np.int64)
        for j, (start, stop) in enumerate(zip(first.ravel(), last.ravel(), strict=True)):
            k[j] = start + np.searchsorted(knots[start + 1 : stop], points[j], "right")
        inside, below = np.clip(points, knots[first], knots[last]), knots[k]
        return k, (inside - below) / (knots[k + 1] - below), points - inside

    def _piece(self, k: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each piece's rise and its secant, and the slopes at its ends over that secant."""
        rise = self.u[k + 1] - self.u[k]
        secant = rise / (self.x[k + 1] - self.x[k])
        return rise, secant, self.slope[k] / secant, self.slope[k + 1] / secant

    def _with_relations(self, columns: np.ndarray, sign: int) -> np.ndarray:
        result = np.array(columns, np.float64, order="C")
        # Term by term, since a matrix product's rounding would depend on the number of rows.
        for k, j in zip(*np.nonzero(self.relations), strict=True):
            result[self.derived[k]] += sign * self.relations[k, j] * result[j]
        return result
