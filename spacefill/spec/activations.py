"""The activations, and how users spell them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.base import checks

# One name for all hidden layers, or a name for each, in a list or joined by commas.
Names = str | Sequence[str]


@dataclass(frozen=True)
class Activation:
    """An activation. `torch` names its class in PyTorch, and `options` are that class's arguments.

    Outputs lie from `least` to `most`. An `odd` function favours neither sign. One with a `slope`
    takes another after a colon, as in "leaky_relu:0.2".
    """

    formula: str
    torch: str
    least: float = -math.inf
    most: float = math.inf
    odd: bool = False
    slope: float | None = None
    options: tuple[tuple[str, Any], ...] = ()


# A row's index in the table is its code in the kernels.
ACTIVATIONS = {
    "tanh": Activation("tanh(x)", "Tanh", -1, 1, odd=True),
    "sine": Activation("sin(x)", "Sine", -1, 1, odd=True),
    "relu": Activation("max(x, 0)", "ReLU", 0),
    "leaky_relu": Activation("x if x > 0, else slope * x", "LeakyReLU", slope=0.01),
    "identity": Activation("x", "Identity", odd=True),
    "sigmoid": Activation("1 / (1 + exp(-x))", "Sigmoid", 0, 1),
    "silu": Activation("x sigmoid(x)", "SiLU", -0.27846),
    "gelu": Activation("x Phi(x)", "GELU", -0.16997, options=(("approximate", "none"),)),
    "gelu_tanh": Activation(
        "GELU with Phi approximated by tanh", "GELU", -0.17004, options=(("approximate", "tanh"),)
    ),
}


def parse(name: Any, argument: str = "activation") -> tuple[str, float | None]:
    """An activation's key in the table, and its slope if it has one."""
    key, colon, text = name.strip().partition(":") if isinstance(name, str) else (name, "", "")
    slope = ACTIVATIONS[checks.choice(argument, key, ACTIVATIONS)].slope
    if colon and slope is None:
        raise ValueError(f"{argument} {key} takes no slope, got {name!r}")
    try:
        return key, checks.real("slope", float(text), -1e30, 1e30) if colon else slope
    except ValueError:
        raise ValueError(f"{argument} needs a number after the colon, got {name!r}") from None


def spelled(name: Any, argument: str = "activation") -> str:
    """The one spelling of an activation, so that equal ones have equal names."""
    key, slope = parse(name, argument)
    return key if slope == ACTIVATIONS[key].slope else f"{key}:{slope!r}"


def listed(activation: Names) -> list[str]:
    names = activation.split(",") if isinstance(activation, str) else activation
    return [spelled(name) for name in (names if np.iterable(names) and len(names) else [names])]


def joined(names: Sequence[str]) -> str:
    """Undo `listed`. Layers that agree need one name."""
    return names[0] if len(set(names)) == 1 else ",".join(names)


def layer_activations(count: int, activation: Names, output: str | None) -> tuple[str, ...]:
    """The activation of each of `count` layers. A list may include the last layer's."""
    names = listed(activation)
    last = None if output is None else spelled(output, "output_activation")
    if len(names) == count and (count > 1 or not isinstance(activation, str)):
        if last not in (None, names[-1]):
            raise ValueError(f"activation ends in {names[-1]}, but output_activation is {last}")
        return tuple(names)
    if len(names) not in (1, count - 1):
        raise ValueError(
            f"activation must be one name, or one for each of {count - 1} hidden layers, or one "
            f"for each of all {count} layers; got {len(names)}"
        )
    return (*(names * count)[: count - 1], last or default_output(names))


def default_output(activation: Names) -> str:
    """The last layer repeats the hidden ones, unless they differ or favour one sign of output."""
    names = listed(activation)
    return names[0] if len(set(names)) == 1 and record(names[0]).odd else "identity"


def record(name: str) -> Activation:
    return ACTIVATIONS[parse(name)[0]]


def is_bounded(activation: Names) -> bool:
    return all(record(name).most < math.inf for name in listed(activation))
