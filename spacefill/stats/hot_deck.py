"""Hot-deck imputation: missing cells are copied from similar rows, so every row can be used."""

import numpy as np

from spacefill.base import checks

from .scales import centre_and_scales

# An incomplete row looks among this many others. The nearest of so few is a draw, not a twin.
DONORS = 48
CHUNK_CELLS = 2**21  # Compared at once, which bounds the memory.


def filled_table(rows: np.ndarray) -> np.ndarray:
    """`rows`, with missing cells filled from donors that are near in the columns that both have."""
    missing, rng = np.isnan(rows), np.random.default_rng(0)
    if not missing.any():
        return rows
    count = missing.any(axis=1).sum()
    checks.notice(f"filled the gaps in {count:,} of {len(rows):,} rows from similar rows")
    centre, scales = centre_and_scales(rows)
    standard, result = ((rows - centre) / scales).clip(-1e9, 1e9).astype(np.float32), rows.copy()
    for column, empty in zip(result.T, missing.T, strict=True):  # In case no donor has the column.
        column[empty] = rng.choice(column[~empty], empty.sum())
    needy, size = np.flatnonzero(missing.any(axis=1)), CHUNK_CELLS // (DONORS * rows.shape[1]) + 1
    for first in range(0, len(needy), size):
        chunk = needy[first : first + size]
        donors = rng.integers(len(rows), size=(len(chunk), DONORS))
        squares = np.square(standard[donors] - standard[chunk, None])
        # Two unrelated values differ by a square of 2, on average.
        distances = np.where(np.isnan(squares), 2, squares).sum(axis=2)
        offers = np.where(missing[donors], np.inf, distances[..., None])
        chosen = np.take_along_axis(donors, offers.argmin(axis=1), axis=1)
        values = np.take_along_axis(rows, chosen, axis=0)
        result[chunk] = np.where(missing[chunk] & ~np.isnan(values), values, result[chunk])
    return result
