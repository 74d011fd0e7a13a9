"""Elementary functions on vectors. bench/tools/fit_approximations.py fits the constants."""

import math

from spacefill.kernels.runtime.workers import inline

from .simd import (
    Vec,
    as_bits,
    as_floats,
    at_least,
    at_most,
    fma,
    magnitude,
    polynomial,
    signed_to_floats,
    where,
)

TANH_TOP = (1.14283152e-05, 0.00295101387, 0.129256538, 0.999999854)
TANH_BOTTOM = (2.45917605e-07, 0.000238667761, 0.0238155137, 0.462588693, 1.0)
SINE = (2.59796926e-06, -0.000198056431, 0.00833300035, -0.166666556, 0.999999994)
LOG = (
    -0.101411569, 0.163981293, -0.173110285, 0.198760641,
    -0.249618831, 0.333360333, -0.500005916, 0.999999843,
)  # fmt: skip
QUANTILE_TOP = (2.92882663e-05, 0.00099941271, 0.0118749882, 0.0898300384, 0.452394254, 1.25331428)
QUANTILE_BOTTOM = (1.00840971e-06, 0.000169785271, 0.00227981845, 0.0326706925, 0.0991617695, 1.0)

EXP = (0.00829695493, 0.0419203113, 0.166676111, 0.499988508, 0.999999673, 1.0)  # Exact at 0.

SIGN_BIT = 0x80000000
# Adding this to a float32 rounds it to an integer, which then sits in the low bits.
ROUNDER = 1.5 * 2**23
# Pi in parts short enough that their products with a count of half turns are exact.
PI_HIGH, PI_MIDDLE = 3.140625, 0.0009675025939941406
PI_LOW = math.pi - PI_HIGH - PI_MIDDLE
SQRT_HALF_BITS = 0x3F3504F3


@inline
def clamp(x: Vec, limit: float) -> Vec:
    return at_least(at_most(x, limit), -limit)


@inline
def tanh(x: Vec) -> Vec:
    x = clamp(x, 8.0)
    square = x * x
    return x * polynomial(square, TANH_TOP) / polynomial(square, TANH_BOTTOM)


@inline
def _shifted_sine(x: Vec, shift: float) -> Vec:
    """sin(x + shift * pi). The shift joins the count of half turns, so it costs no accuracy."""
    rounded = fma(x, 1 / math.pi, shift) + ROUNDER
    turns = (rounded - ROUNDER) - shift
    rest = fma(turns, -PI_LOW, fma(turns, -PI_MIDDLE, fma(turns, -PI_HIGH, x)))
    rest = clamp(rest, 1.59)  # Keeps the result bounded where float32 no longer resolves a turn.
    value = rest * polynomial(rest * rest, SINE)
    return as_floats(as_bits(value) ^ (as_bits(rounded) << 31))


@inline
def sine(x: Vec) -> Vec:
    return _shifted_sine(x, 0.0)


@inline
def cosine(x: Vec) -> Vec:
    return _shifted_sine(x, 0.5)


@inline
def decay(t: Vec) -> Vec:
    """exp(-|t|), or zero from 39 on."""
    size = magnitude(t)
    rounded = fma(size, -1 / math.log(2), ROUNDER)
    rest = fma(rounded - ROUNDER, -math.log(2), 0.0 - size)
    power_of_two = as_floats((as_bits(rounded) + 127) << 23)
    return where(size > 39.0, 0.0, power_of_two * polynomial(clamp(rest, 1.0), EXP))


@inline
def log(x: Vec) -> Vec:
    """The natural logarithm of positive, normal floats."""
    exponent = (as_bits(x) - SQRT_HALF_BITS) & 0xFF800000
    rest = as_floats(as_bits(x) - exponent) - 1.0
    return fma(signed_to_floats(exponent), math.log(2) / 2**23, rest * polynomial(rest, LOG))


@inline
def normal_from_bits(bits: Vec) -> Vec:
    """The normal quantile of bits / 2^32, out to 6.3 deviations on both sides.

    Read as signed, the bits count inward from the nearer tail, which keeps both tails precise.
    """
    tail = magnitude(fma(signed_to_floats(bits), 2.0**-31, 2.0**-32))
    depth = 0.0 - log(tail * (2.0 - tail))
    value = (tail - 1.0) * polynomial(depth, QUANTILE_TOP) / polynomial(depth, QUANTILE_BOTTOM)
    return as_floats(as_bits(value) ^ (bits & SIGN_BIT))
