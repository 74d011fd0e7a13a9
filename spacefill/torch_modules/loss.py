"""SF as a differentiable loss. The kernels find each target's nearest output, and no more."""

import math

import numpy as np
import torch

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.search.sets import nearest_in_sets

# From here on, threads take whole sets, not shares of one.
MANY_SETS = 32


def sf_loss(outputs: torch.Tensor, targets: torch.Tensor, power: int = 1) -> torch.Tensor:
    """The mean, over all targets, of the distance to the nearest output, to the power 1 or 2.

    `outputs` is (..., n, width) and `targets` is (..., m, width). Leading axes broadcast, and each
    set of targets sees its own set of outputs. Both get gradients, which are zero at zero distance.
    A value that is not finite gives NaN.
    """
    checks.choice("power", power, (1, 2))
    batch = _batch_shape(outputs, targets)
    given = torch.promote_types(outputs.dtype, targets.dtype)
    working = torch.promote_types(given, torch.float32)
    outputs, targets = outputs.to(working), targets.to(working)
    squared, index = _search(*_in_float32(outputs.detach(), targets.detach()), batch)
    rows = outputs.reshape(-1, outputs.shape[-1])
    nearest = rows.index_select(0, torch.from_numpy(index.ravel()).to(outputs.device))
    gaps = nearest.view(*index.shape, -1) - targets
    terms = torch.linalg.vector_norm(gaps, dim=-1) if power == 1 else gaps.square().sum(-1)
    loss = terms.mean() * math.nan if np.isnan(squared).any() else terms.mean()
    return loss.to(given if given.is_floating_point else working)


def _batch_shape(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[int, ...]:
    for name, tensor in (("outputs", outputs), ("targets", targets)):
        if not torch.is_tensor(tensor) or tensor.is_complex():
            raise TypeError(f"{name} must be a tensor of real numbers, got {type(tensor).__name__}")
        if tensor.ndim < 2 or not tensor.numel():
            raise ValueError(f"{name} must be (..., rows, width), not empty; got {tensor.shape}")
    try:
        if outputs.shape[-1] == targets.shape[-1]:
            return np.broadcast_shapes(outputs.shape[:-2], targets.shape[:-2])
    except ValueError:
        pass
    raise ValueError(
        "outputs and targets must be equally wide, with leading axes that broadcast; "
        f"got {tuple(outputs.shape)} and {tuple(targets.shape)}"
    )


def _in_float32(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    if outputs.dtype == torch.float64:  # Rounding must not lose the detail in large values.
        spaced = outputs[..., :: 1 + outputs.shape[-2] // 16, :]
        centre = spaced.median(dim=-2, keepdim=True).values
        outputs, targets = outputs - centre, targets - centre
        size = outputs.abs().max().maximum(targets.abs().max()).clamp(min=1e-290) / 1e15
        outputs, targets = (outputs / size).float(), (targets / size).float()
    return outputs.contiguous().numpy(force=True), targets.contiguous().numpy(force=True)


def _search(
    outputs: np.ndarray, targets: np.ndarray, batch: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Each target's squared distance to its nearest output, and its row among all outputs."""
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
    return squared, index + count * output_sets[..., None]


def _sets(rows: np.ndarray, batch: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The sets along one axis, and which of them stands at each place of the batch."""
    flat = rows.reshape(-1, *rows.shape[-2:])
    return flat, np.broadcast_to(np.arange(len(flat)).reshape(rows.shape[:-2]), batch)
