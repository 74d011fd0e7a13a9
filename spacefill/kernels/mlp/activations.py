"""Activations and their slopes, applied to a layer's vectors."""

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.elementary import clamp, cosine, sine, tanh
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import Vec, as_bits, as_floats, at_least, fma, splat, where
from spacefill.spec.activations import ACTIVATIONS

from .gates import LOGISTIC, NORMAL_CDF, REACH, ROUGH_NORMAL_CDF, gate_and_slope
from .topology import KIND_BITS

TANH, SINE, RELU, LEAKY_RELU, IDENTITY, SIGMOID, SILU, GELU, GELU_TANH = range(len(ACTIVATIONS))
KIND_MASK = 2**KIND_BITS - 1


@inline
def _leak(kind: int) -> Vec:
    return as_floats(as_bits(splat(0.0, 1)) | (kind >> KIND_BITS))


@worker
def _gated(kind: int, sums: Ptr, out: Ptr, count: int, feedback: Ptr, backward: bool) -> None:
    """A gate, or x times a gate. Going `backward`, feedback times the slope of that."""
    gate = NORMAL_CDF if kind == GELU else ROUGH_NORMAL_CDF if kind == GELU_TANH else LOGISTIC
    for i in range(count):
        value, slope = gate_and_slope(sums[i], gate)
        if kind != SIGMOID:
            x = at_least(sums[i], -REACH)
            value, slope = x * value, fma(clamp(x, REACH), slope, value)
        out[i] = feedback[i] * slope if backward else value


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
    elif kind == IDENTITY:
        for i in range(count):
            values[i] = sums[i]
    elif kind & KIND_MASK == LEAKY_RELU:
        for i in range(count):
            values[i] = where(sums[i] > 0.0, sums[i], sums[i] * _leak(kind))
    else:
        _gated(kind, sums, values, count, sums, False)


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
    elif kind == IDENTITY:
        for i in range(count):
            sums[i] = feedback[i]
    elif kind & KIND_MASK == LEAKY_RELU:
        for i in range(count):
            sums[i] = where(sums[i] > 0.0, feedback[i], feedback[i] * _leak(kind))
    else:
        _gated(kind, sums, sums, count, feedback, True)
