"""SF as a differentiable loss."""

from typing import Any

import numpy as np
import torch
from torch.overrides import has_torch_function

from spacefill.base import checks
from spacefill.kernels.search.distances import add_distance_gradient, mean_distance

from .search import match, nearest


def sf_loss(outputs: torch.Tensor, targets: torch.Tensor, power: int = 1) -> torch.Tensor:
    """The mean, over all targets, of the distance to the nearest output.

    It works under `torch.func`, `torch.compile`, `torch.export` and `torch.jit.trace`.

    Parameters
    ----------
    outputs : Tensor
        Sets of a generator's outputs, of shape (..., n, width).
    targets : Tensor
        Sets of targets, of shape (..., m, width). Leading axes broadcast, and each set of targets
        sees its own set of outputs.
    power : {1, 2}
        The power to which each distance is raised.

    Returns
    -------
    Tensor
        A scalar, which is NaN if any value is not finite. Both arguments get gradients, which are
        zero at zero distance.

    Examples
    --------
    >>> sf_loss(torch.tensor([[0.0], [10.0]]), torch.tensor([[1.0], [7.0]]))
    tensor(2.)
    """
    checks.choice("power", power, (1, 2))
    for name, tensor in (("outputs", outputs), ("targets", targets)):
        if not torch.is_tensor(tensor) or tensor.is_complex():
            raise TypeError(f"{name} must be a tensor of real numbers, got {type(tensor).__name__}")
        if tensor.ndim < 2:
            raise ValueError(f"{name} must be (..., rows, width), got {tuple(tensor.shape)}")
    if outputs.dtype == targets.dtype == torch.float32:
        return _float32_loss(outputs, targets, power)
    given = torch.promote_types(outputs.dtype, targets.dtype)
    if given == torch.float64:
        return _composed(outputs.double(), targets.double(), power)
    loss = _float32_loss(outputs.float(), targets.float(), power)
    return loss.to(given) if given.is_floating_point else loss


def _float32_loss(outputs: torch.Tensor, targets: torch.Tensor, power: int) -> torch.Tensor:
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
    is_plain = outputs.is_cpu and targets.is_cpu and not has_torch_function((outputs, targets))
    if is_recorded or not is_plain:
        return _composed(outputs, targets, power)
    try:
        return _Fused.apply(outputs, targets, power)
    except RuntimeError:  # The one public sign of `torch.func` or of forward-mode differentiation.
        return _composed(outputs, targets, power)


def _composed(outputs: torch.Tensor, targets: torch.Tensor, power: int) -> torch.Tensor:
    """All but the search is torch's own arithmetic, which it can differentiate in any way."""
    index, spoiled = nearest(outputs.detach(), targets.detach())
    gaps = outputs.flatten(0, -2).index_select(0, index.flatten()).view(*index.shape, -1) - targets
    terms = _lengths(gaps) if power == 1 else gaps.square().sum(-1)
    return terms.mean() * torch.where(spoiled.any(), torch.nan, 1.0).to(terms.dtype)


def _lengths(vectors: torch.Tensor) -> torch.Tensor:
    """At a length of zero, every derivative is zero. torch's own second derivative is NaN there."""
    is_zero = torch.linalg.vector_norm(vectors.detach(), dim=-1, keepdim=True) == 0
    nonzero = torch.where(is_zero, 1.0, vectors)
    return torch.where(is_zero, 0.0, torch.linalg.vector_norm(nonzero, dim=-1, keepdim=True))


class _Fused(torch.autograd.Function):
    """The same loss as one step of autograd. On small sets, `_composed` is nearly all overhead."""

    @staticmethod
    def forward(ctx: Any, outputs: torch.Tensor, targets: torch.Tensor, power: int) -> torch.Tensor:
        ctx.save_for_backward(outputs, targets)
        ctx.matches, ctx.power = match(outputs.numpy(), targets.numpy()), power
        return torch.from_numpy(np.array(mean_distance(ctx.matches.squared, power), np.float32))

    @staticmethod
    def backward(ctx: Any, slope: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        given, scale = ctx.saved_tensors, _as_number(slope)
        # Users keep losses, which must not keep their sets in memory.
        matches, ctx.matches = ctx.matches, None
        gradients = [None, None, None]
        for side in (0, 1):
            if not ctx.needs_input_grad[side]:
                continue
            if matches is None or scale is None or torch.is_grad_enabled():
                gradients[side] = _composed_gradient(given, side, ctx.power, slope)
            else:
                sets = matches.targets if side == 1 else matches.outputs
                gradient = np.zeros(sets.shape, np.float32)
                add_distance_gradient(ctx.power, scale, side == 1, gradient, *matches)
                gradients[side] = torch.from_numpy(gradient.reshape(given[side].shape))
        return tuple(gradients)


def _composed_gradient(
    given: tuple[torch.Tensor, ...], side: int, power: int, slope: torch.Tensor
) -> torch.Tensor:
    """For a backward pass that is repeated, batched or itself differentiated."""
    is_differentiated = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep the two gradients apart if one argument was computed from the other.
        views = [tensor.view_as(tensor) for tensor in given]
        loss = _composed(views[0], views[1], power)
    return torch.autograd.grad(loss, views[side], slope, create_graph=is_differentiated)[0]


def _as_number(slope: torch.Tensor) -> float | None:
    try:
        return slope.item()
    except RuntimeError:  # It is a batch.
        return None
