"""Two yardsticks for SF: what no network can beat, and what a collapsed network scores.

The private functions work in units of the target's scale, where the clip is called `edge`.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import special

from spacefill.base import checks
from spacefill.spec.problem import Problem, as_problem

from .radial_bound import RadialBound, radial_bound
from .radial_grid import Array, chi_moment

MAX_DIM = 10**6
# A clip this many standard deviations out changes nothing that float64 can hold.
NO_CLIP = 30.0

Winner = Literal["iid", "covering", "ball", "exact"]


@dataclass(frozen=True)
class Certificate:
    """A lower bound on SF and its parts, all in the problem's own units."""

    value: float
    """The bound: no network's SF is below it."""
    winner: Winner
    """Where `value` comes from: "iid" is `iid - clip_correction`, "covering" is `covering`,
    "ball" counts only targets in a ball inside the clip, and "exact" is for n = 1 or infinity."""
    iid: float
    """The bound for independent outputs and an unclipped target."""
    clip_correction: float
    """What the clip takes off `iid`."""
    covering: float
    """The bound for any n points, even chosen ones, with the clip allowed for."""
    gap: float
    """The duality gap: how far the SF of the best distribution found is above `iid`."""
    radii: tuple[float, ...] = field(repr=False)
    """The best distribution found for the unclipped target is uniform on spheres of these radii."""
    weights: tuple[float, ...] = field(repr=False)
    """The probability of each radius."""


def lower_bound(dim: int, problem: Problem | None = None) -> float:
    """A value that no network's SF can go below, whatever its size.

    Parameters
    ----------
    dim : int
        The number of outputs.
    problem : Problem, optional
        It must have Gaussian targets, not data. By default, `Problem()`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sf.lower_bound(25, sf.Problem(power=2)), 2)
    1.73
    """
    return bound_certificate(dim, problem).value


def bound_certificate(dim: int, problem: Problem | None = None) -> Certificate:
    """`lower_bound`, with its parts and the distribution of outputs that comes closest to it.

    Parameters
    ----------
    dim, problem
        As for `lower_bound`.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> certificate = sf.bound_certificate(2)
    >>> certificate.winner, round(certificate.value, 3)
    ('iid', 0.066)
    """
    dim = checks.whole("dim", dim, 1, MAX_DIM)
    if getattr(problem, "units", None) is not None:
        raise ValueError("the lower bound is for Gaussian targets, and this problem has data")
    return _certificate(dim, as_problem(problem))


def collapsed_sf(dim: int, problem: Problem | None = None) -> float:
    """The SF of a collapsed network, which always outputs the targets' mean.

    Parameters
    ----------
    dim : int
        The number of outputs.
    problem : Problem, optional
        Its targets may be Gaussian, or rows of data. By default, `Problem()`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sf.collapsed_sf(3, sf.Problem(power=2, scale=1, clip=None)), 6)
    3.0
    """
    dim, problem = checks.whole("dim", dim, 1, MAX_DIM), as_problem(problem)
    if problem.data is None:
        return problem.scale**problem.power * _collapsed(dim, problem.power, _edge(problem))
    if problem.data.shape[1] != dim:
        raise ValueError(f"dim is {dim}, but the data has {problem.data.shape[1]} columns")
    rows = problem.standard.data
    offsets = rows - rows.mean(axis=0, dtype=np.float64)
    return float(np.mean(np.einsum("ij,ij->i", offsets, offsets) ** (problem.power / 2)))


def _edge(problem: Problem) -> float:
    return min((problem.clip or math.inf) / problem.scale, NO_CLIP)


@lru_cache(maxsize=256)
def _certificate(dim: int, problem: Problem) -> Certificate:
    n, power, edge = problem.n, problem.power, _edge(problem)
    unit = problem.scale**power
    if n == math.inf:
        return Certificate(0.0, "exact", 0.0, 0.0, 0.0, 0.0, (), ())
    if n == 1:  # the best single output is 0, by convexity and symmetry
        best, free = collapsed_sf(dim, problem), unit * chi_moment(dim, power)
        return Certificate(best, "exact", free, max(free - best, 0.0), best, 0.0, (0.0,), (1.0,))

    radial = radial_bound(dim, n, power)
    bounds: dict[Winner, float] = {
        "iid": _clipped(radial, dim, power, edge),
        "covering": _covering(dim, n, power, edge),
    }
    # A second solve pays only if the clip costs much and leaves a fair share of targets alone.
    if max(bounds.values()) < 0.9 * radial.value and special.chdtr(dim, edge**2) > 1e-3:
        bounds["ball"] = radial_bound(dim, n, power, edge).value
    winner = max(bounds, key=bounds.__getitem__)
    return Certificate(
        value=unit * bounds[winner],
        winner=winner,
        iid=unit * radial.value,
        clip_correction=unit * max(radial.value - bounds["iid"], 0.0),
        covering=unit * bounds["covering"],
        gap=unit * max(radial.attained - radial.value, 0.0),
        radii=tuple((problem.scale * radial.radii).tolist()),
        weights=tuple(radial.weights.tolist()),
    )


def _clipped(radial: RadialBound, dim: int, power: int, edge: float) -> float:
    """The i.i.d. bound for a clipped target, by the better of two corrections in each shell."""
    if edge == NO_CLIP:
        return radial.value
    # Either charge each target for how far the clip moves it, or drop those that it moves.
    shift = _mean_shift(dim, radial.norms, edge)
    charged = np.maximum(radial.credit ** (1 / power) - shift, 0) ** power
    kept = radial.credit * (1 - dim * _coordinate_beyond(dim, radial.edges[1:], edge))
    by_shell = float(radial.mass @ np.maximum(charged, kept)) - radial.debit
    return max(by_shell, _minkowski(radial.value, dim, power, edge))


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


def _minkowski(unclipped: float, dim: int, power: int, edge: float) -> float:
    """What is left of a bound after allowing for the root mean square shift of the clip."""
    density = math.exp(-(edge**2) / 2) / math.sqrt(2 * math.pi)
    shift = math.sqrt(2 * dim * ((1 + edge**2) * special.ndtr(-edge) - edge * density))
    return max(max(unclipped, 0) ** (1 / power) - shift, 0.0) ** power


def _covering(dim: int, n: int, power: int, edge: float) -> float:
    """A bound for any n points, from how much of the targets one point can be close to."""
    by_volume = _minkowski(chi_moment(dim, power) * n ** (-power / dim), dim, power, edge)
    if edge == NO_CLIP:
        return by_volume
    # For the nearest distance D and any rate, E exp(-rate D^2) <= n max_z E exp(-rate |Y - z|^2).
    rates = np.geomspace(1e-3, 1e3, 128) / _variance(edge)
    centres, step = np.linspace(0, edge, 257, retstep=True)
    peaks = _closeness(rates[:, None], centres, edge).max(axis=1)
    # log(closeness) + rate z^2 is convex in z, which limits a peak between two centres.
    log_limit = math.log(n) + dim * (np.log(peaks) + rates * step**2 / 4)
    square = float((-log_limit / rates).max())  # by Jensen's inequality
    if square <= 0 or power == 2:
        return max(by_volume, square)
    distances, step = np.linspace(0, math.sqrt(square), 513, retstep=True)
    log_within = (log_limit + rates * distances[1:, None] ** 2).min(axis=1)  # by Markov's
    return max(by_volume, float(-step * np.expm1(np.minimum(log_within, 0)).sum()))


def _variance(edge: float) -> float:
    """The variance of one clipped coordinate."""
    return float(special.chdtr(3, edge**2) + edge**2 * special.chdtrc(1, edge**2))


def _closeness(rate: Array, centre: Array | float, edge: float) -> Array:
    """E exp(-rate (y - centre)^2) for one clipped coordinate y."""
    precision = 1 + 2 * rate
    mean, root = 2 * rate * centre / precision, np.sqrt(precision / 2)
    inside = (special.erf((edge - mean) * root) + special.erf((edge + mean) * root)) / 2
    ends = np.exp(-rate * (edge - centre) ** 2) + np.exp(-rate * (edge + centre) ** 2)
    smooth = np.exp(-rate * centre**2 / precision) / np.sqrt(precision)
    return smooth * inside + special.ndtr(-edge) * ends


def _collapsed(dim: int, power: int, edge: float) -> float:
    if edge == NO_CLIP:
        return chi_moment(dim, power)
    square = dim * _variance(edge)
    if power == 2:
        return square
    # sqrt(w) is the integral of (1 - exp(-u w)) u^-1.5 / sqrt(4 pi) over u > 0. Taking away the
    # same integral at the mean of w = |Y|^2 leaves one that dies out quickly at both ends.
    logs, step = np.linspace(-15, 45, 241, retstep=True)
    rates = np.exp(logs)
    difference = np.exp(-rates) - _closeness(rates / square, 0.0, edge) ** dim
    return math.sqrt(square) * float(1 + step * difference @ rates**-0.5 / math.sqrt(4 * math.pi))
