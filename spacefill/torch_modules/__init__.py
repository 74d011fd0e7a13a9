"""The only module that imports torch. `spacefill.exchange` loads it on demand."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from .kernels.mlp.activations import LEAK
from .model.network import Network

OFFSET = "input_offset"


class Sine(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(x)


class OffsetSequential(nn.Sequential):
    """Subtracts its `input_offset` buffer in float64, before the inputs are rounded."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward((x.double() - self.input_offset).to(self[0].weight.dtype))


ACTIVATIONS = {
    "tanh": nn.Tanh,
    "sine": Sine,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "identity": nn.Identity,
}


def build(net: Network, state: Mapping[str, torch.Tensor]) -> nn.Sequential:
    # Initialising the layers would advance the caller's random generator.
    linear = functools.partial(nn.Linear, bias="0.bias" in state, device="meta")
    module = OffsetSequential() if OFFSET in state else nn.Sequential()
    names = [net.activation] * (len(net.layers) - 2) + [net.output_activation]
    for fan_in, fan_out, name in zip(net.layers, net.layers[1:], names, strict=False):
        module.append(linear(fan_in, fan_out))
        module.append(nn.LeakyReLU(LEAK) if name == "leaky_relu" else ACTIVATIONS[name]())
    if OFFSET in state:
        module.register_buffer(OFFSET, state[OFFSET])
    module.load_state_dict(state, assign=True)
    return module


def describe(module: Any) -> tuple[dict[str, torch.Tensor], str, str]:
    """A module's state dict, its hidden activation and its output activation."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    shifted = _acts_as(module, OffsetSequential)
    state = {OFFSET: module.input_offset} if shifted else {}
    names: list[str] = []
    for step in _steps(*module) if shifted else _steps(module):
        if _acts_as(step, nn.Linear):
            state[f"{len(names)}.weight"] = step.weight
            if step.bias is not None:
                state[f"{len(names)}.bias"] = step.bias
            names.append("identity")
            continue
        name = _activation(step)
        if names[-1:] != ["identity"]:
            raise ValueError(f"each activation must follow a linear layer, and {step} does not")
        names[-1] = name
    if not names:
        raise ValueError("the module has no linear layer")
    if len(set(names[:-1])) > 1:
        raise ValueError(f"hidden layers must share one activation, got {', '.join(names[:-1])}")
    return state, names[0], names[-1]


def _acts_as(module: nn.Module, kind: Any) -> bool:
    """A subclass with another `forward` could compute anything."""
    return type(module).forward is kind.forward


def _steps(*modules: nn.Module) -> Iterator[nn.Module]:
    for module in modules:
        if _acts_as(module, nn.Sequential):
            yield from _steps(*module)
        elif not (_acts_as(module, nn.Identity) or _acts_as(module, nn.Dropout)):
            yield module


def _activation(module: nn.Module) -> str:
    name = next((name for name, kind in ACTIVATIONS.items() if _acts_as(module, kind)), None)
    if name is None:
        raise ValueError(
            f"cannot read a {type(module).__name__}: only Sequential, Linear, Dropout, Tanh, ReLU, "
            "LeakyReLU and spacefill's Sine are known; if it is a plain MLP, use from_state_dict"
        )
    if name == "leaky_relu" and module.negative_slope != LEAK:
        raise ValueError(f"leaky_relu has slope {LEAK} here, got {module.negative_slope}")
    return name
