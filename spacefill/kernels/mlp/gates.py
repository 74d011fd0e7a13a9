"""The smooth steps behind sigmoid, SiLU and GELU.

bench/tools/fit_approximations.py fits the constants.

Each gate is logistic(x * P(x^2)) for its own polynomial P, so one piece of code serves them all.
"""

import math

from spacefill.kernels.runtime.workers import inline
from spacefill.kernels.vector.elementary import clamp, decay
from spacefill.kernels.vector.simd import Vec, polynomial, where

Gate = tuple[float, ...]

LOGISTIC = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
NORMAL_CDF = (
    3.48545441e-09, -2.61117472e-07, 7.84235566e-06, -0.000109761514,
    -6.87391556e-05, 0.0726720891, 1.59576699,
)  # fmt: skip
ROUGH_NORMAL_CDF = (*LOGISTIC[:5], 0.044715 * math.sqrt(8 / math.pi), math.sqrt(8 / math.pi))
# Every gate is exactly 0 or 1 from here on, which keeps slow denormal numbers out of later layers.
REACH = 40.0


@inline
def gate_and_slope(x: Vec, p: Gate) -> tuple[Vec, Vec]:
    x = clamp(x, REACH)
    square = x * x
    small = decay(x * polynomial(square, p))
    high = 1.0 / (1.0 + small)
    low = small * high
    rise = polynomial(square, (13 * p[0], 11 * p[1], 9 * p[2], 7 * p[3], 5 * p[4], 3 * p[5], p[6]))
    return where(x > 0.0, high, low), low * high * rise
