"""What is left of a lower bound once the targets are clipped. docs/research/bound.md has proofs.

Everything here is in units of the targets' scale, where the clip is called `edge`. G stands for
one coordinate before the clip, which is N(0, 1).
"""

import math

import numpy as np
from scipy import special

from .radial_bound import RadialBound
from .radial_grid import Array, chi_moment

# A clip this many standard deviations out changes nothing that float64 can hold.
NO_CLIP = 30.0


def clipped_variance(edge: float) -> float:
    """The variance of one clipped coordinate."""
    return float(special.chdtr(3, edge**2) + edge**2 * special.chdtrc(1, edge**2))


def mean_norm(dim: int, power: int, edge: float) -> float:
    """E |Y|^power for a clipped target Y."""
    if edge == NO_CLIP:
        return chi_moment(dim, power)
    square = dim * clipped_variance(edge)
    if power == 2:
        return square
    # sqrt(w) is the integral of (1 - exp(-u w)) u^-1.5 / sqrt(4 pi) over u > 0. Taking away the
    # same integral at the mean of w = |Y|^2 leaves one that dies out quickly at both ends.
    logs, step = np.linspace(-15, 45, 241, retstep=True)
    rates = np.exp(logs)
    difference = np.exp(-rates) - _closeness(rates / square, 0.0, edge) ** dim
    return math.sqrt(square) * float(1 + step * difference @ rates**-0.5 / math.sqrt(4 * math.pi))


def clipped_bound(radial: RadialBound, dim: int, n: int, power: int, edge: float) -> float:
    """The bound for independent outputs, by the better of two corrections."""
    if edge == NO_CLIP:
        return radial.value
    if power == 2:
        tail = edge * math.sqrt(2 * math.pi) * float(special.ndtr(-edge))
        shrinkage = tail - math.expm1(-(edge**2) / 2)  # E |clip(G)| / E |G|
        by_order = mean_norm(dim, 2, edge) - shrinkage**2 * (dim - radial.value)
    else:
        by_order = radial.value - _distance_saved(dim, n, edge)
    return max(_by_shell(radial, dim, power, edge), by_order, 0.0)


def _by_shell(radial: RadialBound, dim: int, power: int, edge: float) -> float:
    """In each shell, charge a target for how far the clip moves it, or drop those that it moves."""
    shift = _mean_shift(dim, radial.norms, edge)
    charged = np.maximum(radial.credit ** (1 / power) - shift, 0) ** power
    kept = radial.credit * (1 - dim * _coordinate_beyond(dim, radial.edges[1:], edge))
    return float(radial.mass @ np.maximum(charged, kept)) - radial.debit


def _coordinate_beyond(dim: int, norms: Array, edge: float) -> Array:
    """P(|Y_1| > edge), for Y uniform on the sphere of each norm."""
    if dim == 1:
        return (norms > edge).astype(np.float64)
    return special.betainc((dim - 1) / 2, 0.5, np.maximum(1 - (edge / norms) ** 2, 0))


def _mean_shift(dim: int, norms: Array, edge: float) -> Array:
    """At least E |Y - clip(Y)| on each sphere: the sum of the coordinates' mean overshoots."""
    mean_coordinate = norms * chi_moment(1, 1) / chi_moment(dim, 1)
    outside = np.maximum(1 - (edge / norms) ** 2, 0) ** ((dim - 1) / 2) * (norms > edge)
    overshoot = mean_coordinate * outside - edge * _coordinate_beyond(dim, norms, edge)
    return dim * np.maximum(overshoot, 0)


def _distance_saved(dim: int, n: int, edge: float) -> float:
    """The most by which the clip can lower the mean distance D to the nearest output."""
    step = 0.15
    rates = np.exp(np.arange(math.log(1e-6 / dim), math.log(1e3 / clipped_variance(edge)), step))
    # Hoelder's inequality carries a limit on E exp(-rate D^2) down to every lower rate.
    exponents = np.minimum.accumulate((_log_coverage(rates, dim, n, edge) / rates)[::-1])[::-1]
    coverage = np.exp(np.minimum(rates * exponents, 0))
    share_from_clip = -np.expm1(-dim * np.log(_largest_ratio(rates, edge)))
    integral = step * (coverage * share_from_clip) @ rates**-0.5
    # Below the grid the share is linear in the rate, and above it coverage can only fall.
    ends = 2 * share_from_clip[0] / math.sqrt(rates[0]) + 2 * coverage[-1] / math.sqrt(rates[-1])
    return float(integral + ends) / math.sqrt(4 * math.pi)


def _largest_ratio(rates: Array, edge: float) -> Array:
    """The most that the clip multiplies E exp(-rate G^2) h(G) by, for a convex h >= 0.

    Such an h, made even, is a mixture of a constant and of hinges max(|G| - knee, 0).
    """
    rate, knees = rates[:, None], np.linspace(0, edge, 128, endpoint=False)
    root = np.sqrt(1 + 2 * rate)
    # The clip moves the tails in, where exp(-rate G^2) is larger.
    on_edge = 2 * special.ndtr(-edge) * np.exp(-rate * edge**2)
    added = on_edge - 2 * special.ndtr(-edge * root) / root
    excess = (edge - knees) * added - _hinge(rate, edge)
    unclipped = _hinge(rate, knees)
    # Where a hinge underflows, nothing is known of the ratio.
    hinges = np.divide(
        excess, unclipped, out=np.full_like(excess, np.inf), where=unclipped > 1e-250
    )
    return 1 + np.maximum(hinges.max(axis=1), (added * root)[:, 0])


def _hinge(rate: Array | float, knee: Array | float) -> Array:
    """E exp(-rate G^2) max(|G| - knee, 0)."""
    precision = 1 + 2 * rate
    score = knee * np.sqrt(precision)
    density = np.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
    return 2 * (density - score * special.ndtr(-score)) / precision


def covering_bound(dim: int, n: int, power: int, edge: float) -> float:
    """A bound for any n points, from how much of the targets one point can be close to."""
    if edge == NO_CLIP:
        return chi_moment(dim, power) * n ** (-power / dim)
    rates = np.geomspace(1e-3, 1e3, 128) / clipped_variance(edge)
    log_coverage = _log_coverage(rates, dim, n, edge)
    square = max(float((-log_coverage / rates).max()), 0.0)  # By Jensen's inequality.
    if power == 2:
        return square
    distances, step = np.linspace(0, math.sqrt(square), 513, retstep=True)
    log_within = (log_coverage + rates * distances[1:, None] ** 2).min(axis=1)  # By Markov's.
    return float(-step * np.expm1(np.minimum(log_within, 0)).sum())


def _log_coverage(rates: Array, dim: int, n: int, edge: float) -> Array:
    """At least log E exp(-rate D^2), which is under that of n max_z E exp(-rate |Y - z|^2)."""
    centres, step = np.linspace(0, edge, 129, retstep=True)
    peaks = _closeness(rates[:, None], centres, edge).max(axis=1)
    # log(closeness) + rate z^2 is convex in z, which limits a peak between two centres.
    return math.log(n) + dim * (np.log(peaks) + rates * step**2 / 4)


def _closeness(rate: Array, centre: Array | float, edge: float) -> Array:
    """E exp(-rate (y - centre)^2) for one clipped coordinate y."""
    precision = 1 + 2 * rate
    mean, root = 2 * rate * centre / precision, np.sqrt(precision / 2)
    inside = (special.erf((edge - mean) * root) + special.erf((edge + mean) * root)) / 2
    ends = np.exp(-rate * (edge - centre) ** 2) + np.exp(-rate * (edge + centre) ** 2)
    smooth = np.exp(-rate * centre**2 / precision) / np.sqrt(precision)
    return smooth * inside + special.ndtr(-edge) * ends
