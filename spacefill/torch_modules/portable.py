"""Float64 functions from operations that ONNX exports and onnxruntime runs.

They lack `searchsorted` and `ndtri`, and have `erf` and `asinh` in float32 alone. The exporter also
rounds Python's numbers to float32, so any other constant must be a tensor.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

# Makes both fits good to 3e-9, which is finer than the float32 that their results become.
DEGREE = 14
# A normal tail beyond this many deviations is too small for float64.
FARTHEST = 39


def _fit(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> list[float]:
    """The coefficients, highest power first, of a polynomial that is close to `function`."""
    series = Chebyshev.interpolate(function, DEGREE, (low, high))
    return series.convert(kind=Polynomial).coef[::-1].tolist()


def _polynomial(coefficients: list[float], x: torch.Tensor) -> torch.Tensor:
    total, *lower = x.new_tensor(coefficients).unbind()
    for coefficient in lower:
        total = total * x + coefficient
    return total


# The tail beyond x, over t exp(-x^2 / 2), is smooth in t = 4 / (4 + x).
_TAIL = _fit(lambda t: special.erfcx((4 / t - 4) / 2**0.5) / (2 * t), 4 / (4 + FARTHEST), 1)
# The point whose tail is exp(-r^2 / 2), over r, is smooth in s = 1 / sqrt(r).
_QUANTILE = _fit(
    lambda s: -special.ndtri_exp(-0.5 / s**4) * s**2, FARTHEST**-0.5, np.log(4) ** -0.25
)


def normal_cdf(x: torch.Tensor) -> torch.Tensor:
    """The distribution function of N(0, 1), with its relative accuracy kept in the lower tail."""
    distance = x.where(x > 0, -x)  # abs would have no slope at zero.
    t = 4 / (4 + distance)
    tail = t * _polynomial(_TAIL, t) * (-distance * distance / 2).exp()
    return (1 - tail).where(x > 0, tail)


def normal_quantile(p: torch.Tensor) -> torch.Tensor:
    """The inverse of `normal_cdf`. At 0 and 1 it is finite, about 37.5 from the centre."""
    tail = (1 - p).where(p > 0.5, p).maximum(p.new_tensor(torch.finfo(torch.float64).tiny))
    r = (-2 * tail.log()).sqrt()
    distance = r * _polynomial(_QUANTILE, r.rsqrt())
    return distance.where(p > 0.5, -distance)


def asinh(x: torch.Tensor) -> torch.Tensor:
    """The inverse of sinh, with a small absolute (not relative) error. Infinity counts as 1e300."""
    size = x.where(x > 0, -x).minimum(x.new_tensor(1e300))
    scale = size.detach().clamp(min=1)  # Keeps the square from overflowing.
    result = (size + scale * ((size / scale).square() + (1 / scale).square()).sqrt()).log()
    return result.where(x > 0, -result)


def find_pieces(
    knots: torch.Tensor, first: torch.Tensor, last: torch.Tensor, x: torch.Tensor
) -> torch.Tensor:
    """Find each value's piece by a binary search, in all columns at once.

    Parameters
    ----------
    knots : Tensor
        Every column's rising knots, end to end.
    first, last : Tensor
        The places in `knots` of each column's first and last knot.
    x : Tensor
        Values, of shape (..., columns).

    Returns
    -------
    Tensor
        The place of the knot that starts each value's piece. Values past an end get the end piece.
    """
    found, last_piece = first, last - 1
    for bit in reversed(range(knots.shape.numel().bit_length())):
        probe = (found + 2**bit).minimum(last_piece)
        found = probe.where(knots[probe] <= x, found)
    return found
