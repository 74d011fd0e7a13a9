"""Each target's nearest output, as an operator that torch can batch, trace and compile."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from spacefill import kernels
from spacefill.kernels.search.sets import nearest_in_sets
from spacefill.kernels.vector.team import WORK_PER_MEMBER

# From here on, threads take whole sets, not shares of one.
MANY_SETS = 32
# float32 rounds a value by this share of itself, and loses the square of one under this size.
ROUNDING, SMALLEST = 2.0**-24, 1e-19
# Rounding by this share of the mean distance changes that mean by about the square of the share.
TOLERATED = 1e-3

# `torch.library.custom_op` would do, but its first call imports the compiler, which takes a second.
NAME = "spacefill::nearest"
torch.library.define(NAME, "(Tensor outputs, Tensor targets) -> (Tensor, Tensor)")
# For each target: its nearest output's row among all sets, and whether it met NaN or infinity.
nearest = torch.ops.spacefill.nearest.default


class Matches(NamedTuple):
    """The arguments of `nearest_in_sets`, with its results filled in."""

    outputs: np.ndarray
    output_sets: np.ndarray
    targets: np.ndarray
    target_sets: np.ndarray
    squared: np.ndarray
    rows: np.ndarray


def match(outputs: np.ndarray, targets: np.ndarray) -> Matches:
    """Search float32 sets, whose leading axes broadcast. Raises ValueError if they do not."""
    output_sets, target_sets = _pairs(outputs.shape, targets.shape)
    n, width = outputs.shape[-2:]
    m = targets.shape[-2] if len(output_sets) > 1 else targets.size // width
    outputs = np.ascontiguousarray(outputs).reshape(-1, n, width)
    targets = np.ascontiguousarray(targets).reshape(-1, m, width)
    count = len(output_sets)
    squared, rows = np.empty(count * m, np.float32), np.zeros(count * m, np.int64)
    found = Matches(outputs, output_sets, targets, target_sets, squared, rows)
    if count >= MANY_SETS or (count > 1 and n * m * width < WORK_PER_MEMBER):
        nearest_in_sets(*found)
    else:
        for pair in range(count):
            own, wanted = outputs[output_sets[pair]], targets[target_sets[pair]]
            part = slice(pair * m, (pair + 1) * m)
            kernels.nearest(own, wanted, squared[part], rows[part])
    return found


@functools.lru_cache(maxsize=8)  # It takes longer than the search of small sets does.
def _pairs(outputs: tuple[int, ...], targets: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The sets that meet at each place of the batch. One set of outputs makes one pair."""
    batch = _batch_shape(outputs, targets)
    if math.prod(outputs[:-2]) == 1:
        return np.zeros(1, np.int64), np.zeros(1, np.int64)
    numbers = (np.arange(math.prod(axes)).reshape(axes) for axes in (outputs[:-2], targets[:-2]))
    return tuple(np.broadcast_to(each, batch).astype(np.int64).ravel() for each in numbers)


def _batch_shape(outputs: Sequence[int], targets: Sequence[int]) -> tuple[int, ...]:
    """What the leading axes of these shapes broadcast to, even while their sizes are symbols."""
    for name, shape in (("outputs", outputs), ("targets", targets)):
        if 0 in shape:
            raise ValueError(f"{name} is empty (shape {tuple(shape)})")
    axes = list(itertools.zip_longest(outputs[-3::-1], targets[-3::-1], fillvalue=1))
    if outputs[-1] != targets[-1] or any(a != b and 1 not in (a, b) for a, b in axes):
        raise ValueError(
            "outputs and targets must be equally wide, with leading axes that broadcast; "
            f"got {tuple(outputs)} and {tuple(targets)}"
        )
    return tuple(b if a == 1 else a for a, b in reversed(axes))


@torch.library.register_fake(NAME)
def _empty_results(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, ...]:
    shape = *_batch_shape(outputs.shape, targets.shape), targets.shape[-2]
    return outputs.new_empty(shape, dtype=torch.int64), outputs.new_empty(shape, dtype=torch.bool)


@torch.library.register_vmap(NAME)
def _batched(info: Any, axes: tuple[int | None, ...], *given: torch.Tensor) -> tuple[Any, ...]:
    """The mapped axis becomes one more leading axis."""
    pair = [t[None] if at is None else t.movedim(at, 0) for t, at in zip(given, axes, strict=True)]
    rank = max(tensor.ndim for tensor in pair)
    aligned = [t.reshape(t.shape[0], *[1] * (rank - t.ndim), *t.shape[1:]) for t in pair]
    index, spoiled = nearest(*aligned)
    rows_in_a_sample = math.prod(aligned[0].shape[1:-1])
    return (index % rows_in_a_sample, spoiled), (0, 0)


@torch.library.impl(NAME, "default")
def _nearest(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, ...]:
    batch = _batch_shape(outputs.shape, targets.shape)
    search = _search_float64 if outputs.dtype == torch.float64 else _search
    squared, index = search(outputs.numpy(force=True), targets.numpy(force=True), batch)
    sets = np.arange(math.prod(outputs.shape[:-2])).reshape(*outputs.shape[:-2], 1)
    index += sets * outputs.shape[-2]
    return tuple(torch.from_numpy(found).to(outputs.device) for found in (index, np.isnan(squared)))


def _search(
    outputs: np.ndarray, targets: np.ndarray, batch: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each target's squared distance to its nearest output in float32, and that output's row."""
    found = match(np.asarray(outputs, np.float32), np.asarray(targets, np.float32))
    return found.squared.reshape(*batch, -1), found.rows.reshape(*batch, -1)


def _search_float64(
    outputs: np.ndarray, targets: np.ndarray, batch: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Search a centred float32 copy, and redo in float64 the sets for which that was too coarse."""
    centre = outputs[..., :1, :]
    with np.errstate(over="ignore", invalid="ignore"):
        centred = targets - centre
        squared, index = _search(outputs - centre, centred, batch)
        rounding = ROUNDING * np.abs(centred).max(axis=(-2, -1)) + SMALLEST
    distance = np.sqrt(squared).mean(axis=-1)
    is_fine = (rounding < TOLERATED * distance) & (distance < np.inf)
    for at in map(tuple, np.argwhere(~is_fine)):
        from scipy.spatial import KDTree

        points, rows = (np.broadcast_to(a, (*batch, *a.shape[-2:]))[at] for a in (outputs, targets))
        if np.isfinite(points).all() and np.isfinite(rows).all():
            # A distance that overflows comes with an index past the end.
            squared[at], index[at] = 0, KDTree(points).query(rows)[1] % len(points)
    return squared, index
