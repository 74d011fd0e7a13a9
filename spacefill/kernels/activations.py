"""Activations and their slopes, applied to a layer's vectors."""

from .elementary import cosine, sine, tanh
from .pointers import Ptr
from .simd import at_least, fma, where
from .workers import inline, worker

# Each name, in the order of its code, with the range of its outputs.
ACTIVATIONS = {
    "tanh": (-1.0, 1.0),
    "sine": (-1.0, 1.0),
    "relu": (0.0, float("inf")),
    "leaky_relu": (-float("inf"), float("inf")),
    "identity": (-float("inf"), float("inf")),
}
TANH, SINE, RELU, LEAKY_RELU, IDENTITY = range(len(ACTIVATIONS))
LEAK = 0.01


def is_bounded(activation: str) -> bool:
    return ACTIVATIONS[activation][1] < float("inf")


def default_output(activation: str) -> str:
    """The last layer repeats the activation, unless that would favour one sign of output."""
    return "identity" if activation in ("relu", "leaky_relu") else activation


@inline
def activate(kind: int, sums: Ptr, values: Ptr, count: int) -> None:
    """values = activation(sums). The two may be the same buffer."""
    if kind == TANH:
        for i in range(count):
            values[i] = tanh(sums[i])
    elif kind == SINE:
        for i in range(count):
            values[i] = sine(sums[i])
    elif kind == RELU:
        for i in range(count):
            values[i] = at_least(sums[i], 0.0)
    elif kind == LEAKY_RELU:
        for i in range(count):
            values[i] = at_least(sums[i], sums[i] * LEAK)
    else:
        for i in range(count):
            values[i] = sums[i]


@worker
def through_slope(kind: int, sums: Ptr, values: Ptr, feedback: Ptr, count: int) -> None:
    """Replace each of `sums` by feedback times the activation's slope there."""
    if kind == TANH:
        for i in range(count):
            sums[i] = feedback[i] * fma(values[i], 0.0 - values[i], 1.0)
    elif kind == SINE:
        for i in range(count):
            sums[i] = feedback[i] * cosine(sums[i])
    elif kind == RELU:
        for i in range(count):
            sums[i] = where(sums[i] > 0.0, feedback[i], 0.0)
    elif kind == LEAKY_RELU:
        for i in range(count):
            sums[i] = where(sums[i] > 0.0, feedback[i], feedback[i] * LEAK)
    else:
        for i in range(count):
            sums[i] = feedback[i]
