"""Tiles: LANES samples as one vector for each coordinate, held in scratch memory."""

import numpy as np

from spacefill.kernels.runtime.workers import inline, worker

from .pointers import Ptr, aligned, gather_quads, scalars, stack, unstack, vectors
from .simd import LANES, Vec, fma, lane_numbers, splat, sqrt, transposed, unzipped, where, zipped


@inline
def tiles_for(samples: int) -> int:
    return (samples + LANES - 1) // LANES


@inline
def floats_for(vector_count: int) -> int:
    """The length of a scratch array for this many vectors, with room to align and to overhang."""
    return (vector_count + 4) * LANES


@inline
def workspace(scratch: np.ndarray) -> Ptr:
    return aligned(vectors(scratch))


@inline
def first_lanes(values: Vec, count: int) -> Vec:
    """`values` with zeros from lane `count` on."""
    return where(lane_numbers() < min(count, LANES), values, 0.0)


@worker
def rows_to_tiles(rows: Ptr, count: int, width: int, tiles: Ptr) -> None:
    """Transpose `count` rows into consecutive tiles. Spare lanes get zeros."""
    for start in range(0, count, LANES):
        filled = min(count - start, LANES)
        if filled == LANES and width == 1:
            tiles[0] = vectors(rows)[0]
        elif filled == LANES and width == 2:
            tiles[0] = unzipped(stack(vectors(rows), 1, 2))
        elif filled == LANES and width >= 4:
            for step in range(0, width, 4):
                column = min(step, width - 4)  # The last four may overlap those before.
                tiles[column] = transposed(gather_quads(rows + column, width, LANES))
        else:
            for column in range(width):
                tiles[column] = splat(0.0, 1)
                for lane in range(filled):
                    scalars(tiles + column)[lane] = rows[lane * width + column]
        rows, tiles = rows + LANES * width, tiles + width


@worker
def tile_to_rows(tile: Ptr, count: int, width: int, rows: Ptr) -> None:
    """Write a tile's first `count` lanes, or all if there are fewer, as rows."""
    if count >= LANES and width == 1:
        vectors(rows)[0] = tile[0]
    elif count >= LANES and width == 2:
        vectors(rows)[0] = zipped(stack(tile, 1, 2))
    elif count >= LANES and width >= 4:
        for step in range(0, width, 4):
            column = min(step, width - 4)
            unstack(rows + column, width, transposed(stack(tile + column, 1, 4)))
    else:
        for column in range(width):
            for lane in range(min(count, LANES)):
                rows[lane * width + column] = scalars(tile + column)[lane]


@inline
def copy_vectors(source: Ptr, count: int, out: Ptr) -> None:
    for i in range(count):
        out[i] = source[i]


@inline
def fill(out: Ptr, count: int, value: float) -> None:
    for i in range(count):
        out[i] = splat(value, 1)


@inline
def squared_distance(a: Ptr, b: Ptr, width: int) -> Vec:
    """Lane by lane, between two tiles."""
    result = splat(0.0, 1)
    for k in range(width):
        gap = a[k] - b[k]
        result = fma(gap, gap, result)
    return result


@inline
def to_power(squared: Vec, power: int) -> Vec:
    return sqrt(squared) if power == 1 else squared


@inline
def pull(squared: Vec, power: int, weight: float) -> Vec:
    """A target's weight in its output's mean, as in k-means at power 2 and Weiszfeld's at power 1.

    Times (output - target), it is the slope of weight * distance^power / power.
    """
    if power == 2:
        return splat(weight, 1)
    return where(squared > 0.0, weight / sqrt(squared), 0.0)


@inline
def poison(tile: Ptr, width: int) -> Vec:
    """Zero in lanes where the tile is finite, else NaN. A minimum would skip NaN; add this."""
    result = splat(0.0, 1)
    for k in range(width):
        result = fma(tile[k], 0.0, result)
    return result


@inline
def lane_of(tiles: Ptr, width: int, sample: int) -> Ptr:
    """A sample's first coordinate among consecutive tiles. The rest follow LANES apart."""
    return scalars(tiles + (sample >> 5) * width) + (sample & LANES - 1)
