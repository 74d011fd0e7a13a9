"""Activations and their slopes, applied to a layer's vectors."""

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import cosine, sine, tanh
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import at_least, fma, where
from spacefill.spec.activations import ACTIVATIONS, LEAK

TANH, SINE, RELU, LEAKY_RELU, IDENTITY = range(len(ACTIVATIONS))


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
