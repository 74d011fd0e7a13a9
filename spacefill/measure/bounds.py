"""Two yardsticks for SF: what no network can beat, and what a collapsed network scores."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import special

from spacefill.base import checks
from spacefill.spec.problem import Problem, as_problem

from .clipping import NO_CLIP, clipped_bound, covering_bound, mean_norm
from .radial_bound import radial_bound
from .radial_grid import chi_moment

MAX_DIM = 10**6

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
        return problem.scale**problem.power * mean_norm(dim, problem.power, edge_of(problem))
    if problem.data.shape[1] != dim:
        raise ValueError(f"dim is {dim}, but the data has {problem.data.shape[1]} columns")
    rows = problem.standard.data
    offsets = rows - rows.mean(axis=0, dtype=np.float64)
    return float(np.mean(np.einsum("ij,ij->i", offsets, offsets) ** (problem.power / 2)))


def edge_of(problem: Problem) -> float:
    """The clip, in units of the scale."""
    return min((problem.clip or math.inf) / problem.scale, NO_CLIP)


@lru_cache(maxsize=256)
def _certificate(dim: int, problem: Problem) -> Certificate:
    n, power, edge = problem.n, problem.power, edge_of(problem)
    unit = problem.scale**power
    if n == math.inf:
        return Certificate(0.0, "exact", 0.0, 0.0, 0.0, 0.0, (), ())
    if n == 1:  # the best single output is 0, by convexity and symmetry
        best, free = collapsed_sf(dim, problem), unit * chi_moment(dim, power)
        return Certificate(best, "exact", free, max(free - best, 0.0), best, 0.0, (0.0,), (1.0,))

    radial = radial_bound(dim, n, power)
    bounds: dict[Winner, float] = {
        "iid": clipped_bound(radial, dim, n, power, edge),
        "covering": covering_bound(dim, n, power, edge),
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
