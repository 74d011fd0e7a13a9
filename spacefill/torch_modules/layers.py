"""A network as torch modules."""

import functools
from typing import Any

import torch
from torch import nn

from spacefill.model.flow import Flow
from spacefill.model.network import Network
from spacefill.spec.activations import ACTIVATIONS, parse

from .column_maps import ColumnMapSequential


class Sine(nn.Module):
    """The sine activation."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(x)


class OffsetSequential(nn.Sequential):
    """Applies the buffers `input_offset`, `output_scale` and `output_offset` in float64."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if hasattr(self, "input_offset"):
            x = x.double() - self.input_offset
        x = super().forward(x.to(next(self.parameters()).dtype))
        if hasattr(self, "output_scale"):
            x = x * self.output_scale
        return x + self.output_offset if hasattr(self, "output_offset") else x


CLASSES: dict[str, Any] = {
    name: globals().get(row.torch) or getattr(nn, row.torch) for name, row in ACTIVATIONS.items()
}


def _activation(name: str) -> nn.Module:
    key, slope = parse(name)
    slopes = () if slope is None else (slope,)
    return CLASSES[key](*slopes, **dict(ACTIVATIONS[key].options))


def build(net: Network) -> nn.Sequential:
    state = net.state_dict(tensors=True)
    buffers = [name for name in state if "." not in name]
    kind = ColumnMapSequential if isinstance(net, Flow) else OffsetSequential
    module = kind() if buffers else nn.Sequential()
    # Initialising the layers would advance the caller's random generator.
    linear = functools.partial(nn.Linear, bias="0.bias" in state, device="meta")
    for fan_in, fan_out, name in zip(net.layers, net.layers[1:], net.activations, strict=False):
        module.extend([linear(fan_in, fan_out), _activation(name)])
    for name in buffers:
        module.register_buffer(name, state[name])
    module.load_state_dict(state, assign=True)
    return module
