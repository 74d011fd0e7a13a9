"""SF as a differentiable loss."""

import torch

from spacefill.base import checks

from .search import nearest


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
    given = torch.promote_types(outputs.dtype, targets.dtype)
    working = torch.promote_types(given, torch.float32)
    loss = _composed(outputs.to(working), targets.to(working), power)
    return loss.to(given if given.is_floating_point else working)


def _composed(outputs: torch.Tensor, targets: torch.Tensor, power: int) -> torch.Tensor:
    """All but the search is torch's own arithmetic, which it can differentiate in any way."""
    index, spoiled = nearest(outputs.detach(), targets.detach())
    rows = outputs.flatten(0, -2)
    starts = torch.arange(0, rows.shape[0], outputs.shape[-2], device=rows.device)
    index = index + starts.view(*outputs.shape[:-2], 1)
    gaps = rows.index_select(0, index.flatten()).view(*index.shape, -1) - targets
    terms = torch.linalg.vector_norm(gaps, dim=-1) if power == 1 else gaps.square().sum(-1)
    return terms.mean() * torch.where(spoiled.any(), torch.nan, 1.0).to(terms.dtype)
