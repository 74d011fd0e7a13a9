"""Filling a table's gaps from similar rows, so that every row can be a target."""

from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.tables import Table, as_table, is_named

from .units import centre_and_scales

# A row with gaps looks among this many others. The nearest of so few is a draw, not a twin.
DONORS = 48
CHUNK_CELLS = 2**21  # Compared at once, which bounds the memory.


def with_every_row(data: Any, **options: Any) -> Table:
    """The columns of numbers, gaps included. NaN in a bare array is refused, as a likely bug."""
    return as_table(data, drop_gaps=not is_named(data), **options)


def filled_table(rows: np.ndarray) -> np.ndarray:
    """`rows`, with each gap filled from a donor that is near in the columns that both have."""
    gaps, rng = np.isnan(rows), np.random.default_rng(0)
    if not gaps.any():
        return rows
    count = gaps.any(axis=1).sum()
    checks.notice(f"filled the gaps in {count:,} of {len(rows):,} rows from similar rows")
    centre, scales = centre_and_scales(rows)
    standard, result = ((rows - centre) / scales).clip(-1e9, 1e9).astype(np.float32), rows.copy()
    for column, empty in zip(result.T, gaps.T, strict=True):  # In case no donor has the column.
        column[empty] = rng.choice(column[~empty], empty.sum())
    needy, size = np.flatnonzero(gaps.any(axis=1)), CHUNK_CELLS // (DONORS * rows.shape[1]) + 1
    for first in range(0, len(needy), size):
        own = needy[first : first + size]
        donors = rng.integers(len(rows), size=(len(own), DONORS))
        squares = np.square(standard[donors] - standard[own, None])
        # Two unrelated values differ by a square of 2, on average.
        distances = np.where(np.isnan(squares), 2, squares).sum(axis=2)
        offers = np.where(gaps[donors], np.inf, distances[..., None])
        chosen = np.take_along_axis(donors, offers.argmin(axis=1), axis=1)
        values = np.take_along_axis(rows, chosen, axis=0)
        result[own] = np.where(gaps[own] & ~np.isnan(values), values, result[own])
    return result
