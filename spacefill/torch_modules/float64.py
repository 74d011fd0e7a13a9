"""The base of layers whose numbers must stay float64, whatever type their model is cast to."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn


class Float64Layer(nn.Module):
    """A layer with fixed tensors, which are in its state dict but which no cast rounds.

    `.float()` and `.half()` would round buffers, so the tensors are plain attributes.

    Parameters
    ----------
    tensors : mapping of str to Tensor
        Each becomes an attribute and an entry of the state dict.
    """

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self.names = list(tensors)
        for name, tensor in tensors.items():
            setattr(self, name, tensor)
        # Casts do reach this, so it has the type of the neighbouring layers' weights.
        self.register_buffer("like_weights", torch.zeros((), dtype=torch.float32), persistent=False)
        self.register_state_dict_post_hook(_save)
        self.register_load_state_dict_pre_hook(_load)

    def tensors(self, device: torch.device) -> dict[str, torch.Tensor]:
        """The fixed tensors by name, on `device`."""
        return {name: getattr(self, name).to(device) for name in self.names}


def _save(layer: Float64Layer, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    state.update({prefix + name: getattr(layer, name) for name in layer.names})


def _load(
    layer: Float64Layer, state: dict[str, Any], prefix: str, metadata: Any, strict: bool,
    missing: list[str], unexpected: list[str], errors: list[str],
) -> None:  # fmt: skip
    for name in layer.names:
        key, own = prefix + name, getattr(layer, name)
        given = state.pop(key, None)
        if given is None:
            missing.append(key)
        elif (given.dtype, given.shape) != (own.dtype, own.shape):
            errors.append(
                f"{key} must be {own.dtype} of shape {tuple(own.shape)}, "
                f"got {given.dtype} of shape {tuple(given.shape)}"
            )
        else:
            setattr(layer, name, given.detach().clone())
