"""Each target's nearest output, as an operator that torch can batch, trace and compile."""

from typing import Any

import numpy as np
import torch

from spacefill import kernels
from spacefill.kernels.search.sets import nearest_in_sets

# From here on, threads take whole sets, not shares of one.
MANY_SETS = 32
# float32 rounds a value by this share of itself, and loses the square of one under this size.
ROUNDING, SMALLEST = 2.0**-24, 1e-19
# Rounding by this share of the mean distance changes that mean by about the square of the share.
TOLERATED = 1e-3

# `torch.library.custom_op` would do, but its first call imports the compiler, which takes a second.
NAME = "spacefill::nearest"
torch.library.define(NAME, "(Tensor outputs, Tensor targets) -> (Tensor, Tensor)")
# Returns each target's nearest row in its own set, and whether it met a value that is not finite.
nearest = torch.ops.spacefill.nearest.default


def batch_shape(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[int, ...]:
    """The shape that the leading axes broadcast to. Raises ValueError if the sets do not match."""
    for name, tensor in (("outputs", outputs), ("targets", targets)):
        if not tensor.numel():
            raise ValueError(f"{name} is empty (shape {tuple(tensor.shape)})")
    axes = zip(reversed(outputs.shape[:-2]), reversed(targets.shape[:-2]), strict=False)
    if outputs.shape[-1] != targets.shape[-1] or any(1 != a != b != 1 for a, b in axes):
        raise ValueError(
            "outputs and targets must be equally wide, with leading axes that broadcast; "
            f"got {tuple(outputs.shape)} and {tuple(targets.shape)}"
        )
    return torch.broadcast_tensors(outputs[..., 0, 0], targets[..., 0, 0])[0].shape


@torch.library.register_fake(NAME)
def _empty_results(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, ...]:
    shape = *batch_shape(outputs, targets), targets.shape[-2]
    return outputs.new_empty(shape, dtype=torch.int64), outputs.new_empty(shape, dtype=torch.bool)


@torch.library.register_vmap(NAME)
def _batched(info: Any, axes: tuple[int | None, ...], *given: torch.Tensor) -> tuple[Any, ...]:
    """The mapped axis becomes one more leading axis."""
    pair = [t[None] if at is None else t.movedim(at, 0) for t, at in zip(given, axes, strict=True)]
    rank = max(tensor.ndim for tensor in pair)
    aligned = [t.reshape(t.shape[0], *[1] * (rank - t.ndim), *t.shape[1:]) for t in pair]
    return nearest(*aligned), (0, 0)


@torch.library.impl(NAME, "default")
def _nearest(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, ...]:
    batch = batch_shape(outputs, targets)
    search = _search_float64 if outputs.dtype == torch.float64 else _search
    squared, index = search(outputs.numpy(force=True), targets.numpy(force=True), batch)
    return tuple(torch.from_numpy(found).to(outputs.device) for found in (index, np.isnan(squared)))


def _search(
    outputs: np.ndarray, targets: np.ndarray, batch: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each target's squared distance to its nearest output in float32, and that output's row."""
    outputs, targets = (np.ascontiguousarray(rows, np.float32) for rows in (outputs, targets))
    count, width = outputs.shape[-2:]
    shape = *batch, targets.shape[-2]
    squared, index = np.empty(shape, np.float32), np.zeros(shape, np.int64)
    if outputs.size == count * width:
        points, rows = outputs.reshape(-1, width), targets.reshape(-1, width)
        kernels.nearest(points, rows, squared.ravel(), index.ravel())
        return squared, index
    outputs, output_sets = _sets(outputs, batch)
    targets, target_sets = _sets(targets, batch)
    if output_sets.size >= MANY_SETS:
        pairs = outputs, output_sets.ravel(), targets, target_sets.ravel()
        nearest_in_sets(*pairs, squared.ravel(), index.ravel())
    else:
        for at in np.ndindex(batch):
            pair = outputs[output_sets[at]], targets[target_sets[at]]
            kernels.nearest(*pair, squared[at], index[at])
    return squared, index


def _sets(rows: np.ndarray, batch: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The sets along one axis, and which of them stands at each place of the batch."""
    flat = rows.reshape(-1, *rows.shape[-2:])
    return flat, np.broadcast_to(np.arange(len(flat)).reshape(rows.shape[:-2]), batch)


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
