"""The activations. A row's place in the table is its code in the kernels."""

import math
from typing import NamedTuple


class Activation(NamedTuple):
    """The range of an activation's outputs."""

    least: float
    most: float


ACTIVATIONS = {
    "tanh": Activation(-1.0, 1.0),
    "sine": Activation(-1.0, 1.0),
    "relu": Activation(0.0, math.inf),
    "leaky_relu": Activation(-math.inf, math.inf),
    "identity": Activation(-math.inf, math.inf),
}
LEAK = 0.01


def is_bounded(activation: str) -> bool:
    return ACTIVATIONS[activation].most < math.inf


def default_output(activation: str) -> str:
    """The last layer repeats the activation, unless that would favour one sign of output."""
    return "identity" if activation in ("relu", "leaky_relu") else activation
