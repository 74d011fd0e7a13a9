"""A network as torch modules."""

import itertools
from typing import Any

import torch
from torch import nn

from spacefill.flow.network import Flow
from spacefill.formats import state_dicts
from spacefill.model.network import Network
from spacefill.spec.activations import ACTIVATIONS, parse

from .float64 import Float64Layer
from .flow import FlowLayer


class Sine(nn.Module):
    """The sine activation."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(x)


class InputOffset(Float64Layer):
    """Subtracts an offset in float64, and returns the type of the model's weights.

    Parameters
    ----------
    tensors : mapping of str to Tensor
        `input_offset`, with a float64 value for each column.
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x.double() - self.input_offset.to(x.device)).to(self.like_weights.dtype)


class OutputScale(Float64Layer):
    """Multiplies by a scale and then adds an offset, and returns float64.

    Parameters
    ----------
    tensors : mapping of str to Tensor
        `output_scale`, `output_offset` or both, with a float64 value for each column.
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        units = self.tensors(x.device)
        return x.double() * units.get("output_scale", 1) + units.get("output_offset", 0)


CLASSES: dict[str, Any] = {
    name: globals().get(row.torch) or getattr(nn, row.torch) for name, row in ACTIVATIONS.items()
}


def _activation(name: str) -> nn.Module:
    key, slope = parse(name)
    slopes = () if slope is None else (slope,)
    return CLASSES[key](*slopes, **dict(ACTIVATIONS[key].options))


def build(net: Network) -> nn.Sequential:
    """The module that `to_torch` returns."""
    state = net.state_dict(tensors=True)
    before, after = state_dicts.end_layers(state)
    biased = any(name.endswith(".bias") for name in state)
    # Initialising the layers would advance the caller's random generator.
    linears = [nn.Linear(*sizes, biased, "meta") for sizes in itertools.pairwise(net.layers)]
    if isinstance(net, Flow):
        module = nn.Sequential(FlowLayer(before, linears))
    else:
        module = nn.Sequential(InputOffset(before)) if before else nn.Sequential()
        for linear, name in zip(linears, net.activations, strict=True):
            module.extend([linear, _activation(name)])
        if after:
            module.append(OutputScale(after))
    module.load_state_dict(state, assign=True)
    return module
