"""The steps that a column's values come in, and round numbers that give no row away."""

import math
from typing import Any, NamedTuple

import numpy as np

MOST_DECIMALS = 9
# A grid must be this many times coarser than the values' rounding errors, or any would fit it.
CLEARANCE = 10
FEWEST_FOR_STRIDE = 10  # Fewer distinct values could share a divisor by chance.
FIRST_LOOK = 32  # Values that are tried before all of them are.
SINGLE_ROUNDING = 2.0**-23


class Grid(NamedTuple):
    """The points (offset + stride n) / scale. There are none if the scale is 0."""

    scale: float = 0.0
    stride: float = 1.0
    offset: float = 0.0

    @property
    def step(self) -> float:
        return self.stride / self.scale if self.scale else 0.0

    def place(self, values: Any) -> np.ndarray:
        return (values * self.scale - self.offset) / self.stride

    def point(self, place: np.ndarray) -> np.ndarray:
        return (self.offset + place * self.stride) / self.scale + 0.0


def is_single(values: np.ndarray) -> bool:
    """Whether values look like float32 fractions. Gaps do not count."""
    with np.errstate(over="ignore"):
        exact = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    return exact and bool((values % 1 > 0).any())


def decimal_scale(values: np.ndarray, errors: np.ndarray | None = None) -> float:
    """The least power of ten that makes values whole, to within their errors, or else 0."""
    errors = 4 * np.spacing(np.abs(values)) if errors is None else errors
    if np.abs(values).max() > 2**53:
        return 0.0
    if (values == np.rint(values)).all():
        return 1.0
    usual, some = np.median(errors), slice(None, None, len(values) // FIRST_LOOK + 1)

    def fits(part: slice, scale: float) -> bool:
        scaled = values[part] * scale
        return bool((np.abs(scaled - np.rint(scaled)) <= errors[part] * scale).all())

    for scale in 10.0 ** np.arange(MOST_DECIMALS + 1):
        if usual * scale * CLEARANCE < 1 and fits(some, scale) and fits(slice(None), scale):
            return float(scale)
    return 0.0


def widened(column: np.ndarray) -> np.ndarray:
    """The decimals that a column of float32 stands for, if it has few. Else the column itself."""
    if not is_single(column):
        return column
    known = column[~np.isnan(column)]
    scale = decimal_scale(known, np.abs(known) * SINGLE_ROUNDING)
    is_sure = scale * np.abs(known).max() * SINGLE_ROUNDING < 1e-3 or len(set(known)) > FIRST_LOOK
    return np.rint(column * scale) / scale if scale and is_sure else column


def find_grid(values: np.ndarray, errors: np.ndarray) -> Grid:
    """The coarsest grid that holds these sorted, distinct values."""
    scale = decimal_scale(values, errors)
    if len(values) < FEWEST_FOR_STRIDE:
        return Grid(scale)
    if scale and np.abs(values).max() * scale < 2**53:
        whole = np.rint(values * scale).astype(np.int64)
        stride = max(int(np.gcd.reduce(np.diff(whole))), 1)
        return Grid(scale, float(stride), float(whole[0] % stride))
    return Grid(scale) if scale else _other_grid(values, errors)


def _other_grid(values: np.ndarray, errors: np.ndarray) -> Grid:
    """Steps that are no decimals, such as thirds, show where some values are neighbours."""
    gaps, error = np.diff(values), 4 * errors.max()
    if error * CLEARANCE > gaps.min():
        return Grid()
    counts = np.r_[0, np.cumsum(np.rint(gaps / gaps.min()))]
    step = (values[-1] - values[0]) / counts[-1]
    if step < 1e-300 or np.abs(values[0] + counts * step - values).max() > error:
        return Grid()
    return Grid(1 / step, 1.0, values[0] / step % 1)


def round_step(width: float) -> float:
    """The greatest power of ten that is no more than `width`."""
    return 10.0 ** math.floor(math.log10(width))


def lower_bound(values: np.ndarray, counts: np.ndarray, grid: Grid) -> float:
    """The least of sorted, distinct values if several rows have it. Else a round number below it.

    It is rounded about as far as the next few values lie, but never to 0 or across it.
    """
    least = float(values[0])
    if counts[0] > 1 or len(values) == 1 or least == 0:
        return least
    reach = max(values[min(8, len(values) - 1)] - least, 10 * grid.step)
    step = round_step(min(reach, abs(least)))
    steps = math.ceil(least / step - 1e-9) - 1 or 1
    bound = min(steps * step if step >= 1 else steps / (1 / step), least)
    if not grid.scale:
        return bound
    inner = np.ceil(grid.place(bound) - 1e-6)
    is_own = inner == np.rint(grid.place(least)) and grid.point(inner - 1) * least > 0
    return float(grid.point(inner - is_own))


def outer_bounds(values: np.ndarray, counts: np.ndarray, grid: Grid) -> tuple[float, float]:
    mirrored = grid._replace(offset=-grid.offset)
    return lower_bound(values, counts, grid), 0.0 - lower_bound(
        -values[::-1], counts[::-1], mirrored
    )
