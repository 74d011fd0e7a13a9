"""Reduce SF for an unclipped N(0, I) target to a finite sum over a law of output radii.

A grid has one cell for each shell of targets and each band of distances. With a fraction
`law[j]` of the outputs on the sphere of radius `radii[j]`, the sum is

    sum over cells of  mass[shell] * width[shell, band] * (1 - law @ cover)^n.

Averaging within a cell can only lower it. docs/research/bound.md has the argument.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]

# A finer grid gives a tighter bound, and takes longer. Any grid gives a valid one.
SHELLS = 96
BANDS = 56
FAR_BANDS = 8
TABLE_SIZE = 2048
QUANTILES = 64  # These stand for the squared norm of a target's unreached coordinates.
# Beyond this many outputs along one axis, they lie closer together than the shells do.
CROWDED = 12


@dataclass(frozen=True)
class Grid:
    edges: Array  # (shells + 1,) norms of the targets that bound the shells
    norms: Array  # (shells,) mean norm in each shell
    mass: Array  # (shells,) weight of each shell: its probability, or a little less
    width: Array  # (shells, bands) increase of distance^power across each band
    radii: Array  # (radii,) where outputs may lie
    cover: Array  # (radii, shells, bands) probability that one output is within the distance
    guess: Array  # (radii,) logarithm of a rough radial density, to start a search from


def radial_grid(dim: int, n: int, power: int, limit: float = math.inf, unreached: int = 0) -> Grid:
    """The grid for n >= 2 outputs, leaving out the targets whose norm is above `limit`.

    Targets may have `unreached` more coordinates, in which every output is 0. The sum then gives SF
    less what those coordinates cost by themselves.
    """
    per_axis = n ** (1 / dim)
    crowded = per_axis > CROWDED
    # The smaller SF is, the more of it comes from rare targets.
    rare = max(1e-6 / per_axis**power, 1e-14)
    top = min(limit, math.sqrt(special.chdtri(dim, rare)))
    bottom = math.sqrt(2 * special.gammaincinv(dim / 2, 1e-7)) if dim > 8 else 0.0
    edges = np.linspace(bottom, top, SHELLS + 1)
    mass = _chi_masses(dim, edges)
    norms = chi_moment(dim, 1) * _chi_masses(dim + 1, edges) / mass

    # Guess that the best outputs are Gaussian, which is right for huge dim and for huge n. The
    # guess only positions the grid, so a poor one weakens the bound and never invalidates it.
    variance = min((1 + power / dim) * (1 - per_axis**-2), top**2 / dim)
    distances = _band_edges(dim, n, norms, variance, top)
    likely = top if crowded else min(top, 2 * math.sqrt(dim * variance) + 3)
    # In these two cases the cover has corners in the radius, which take more radii to follow.
    radii = _radii(likely, top, SHELLS * (4 if crowded or dim == 1 else 2))
    if crowded:
        mass = _even_masses(dim, n, edges)
        cover = _shell_cover(dim, 2 if unreached else power, edges, distances, radii)
    else:
        cover = _point_cover(dim, norms, distances, radii)
    guess = (dim - 1) * np.log(radii) - radii**2 / (2 * variance)
    squares = (
        special.chdtri(unreached, (np.arange(QUANTILES) + 0.5) / QUANTILES) if unreached else 0.0
    )
    width = np.diff(np.mean((distances[..., None] ** 2 + squares) ** (power / 2), axis=-1))
    return Grid(edges, norms, mass, width, radii, np.clip(cover, 0, 1, out=cover), guess)


def chi_moment(dim: int, power: int) -> float:
    """E |Y|^power for Y ~ N(0, I)."""
    return float(2 ** (power / 2) * special.poch(dim / 2, power / 2))


def _chi_masses(dim: int, edges: Array) -> Array:
    below, above = special.chdtr(dim, edges**2), special.chdtrc(dim, edges**2)
    return np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))


def _even_masses(dim: int, n: int, edges: Array) -> Array:
    """Volume of each shell times the power mean of its density that Hölder's inequality gives."""
    nodes, weights = np.polynomial.legendre.leggauss(6)
    half = np.diff(edges)[:, None] / 2
    norms = edges[:-1, None] + half * (1 + nodes)
    volumes = half * weights * norms ** (dim - 1)
    excess = np.average(np.expm1(norms**2 / (2 * (n - 1))), axis=1, weights=volumes)
    constant = 2 ** (1 - dim / 2) / math.gamma(dim / 2)
    return constant * volumes.sum(axis=1) * np.exp(-(n - 1) * np.log1p(excess))


def _radii(likely: float, top: float, steps: int) -> Array:
    """Even steps from 0 to `likely`, and a few more from there to `top`."""
    radii = np.linspace(0, likely, steps + 1)
    radii[0] = 1e-6 * radii[1]  # stands for 0, by which the cover formulas would divide
    return np.append(radii, np.geomspace(likely, top, 13)[1:]) if likely < top else radii


def _band_edges(dim: int, n: int, norms: Array, variance: float, top: float) -> Array:
    """Distances from 0 up, close together where the nearest output is likely to be."""
    near = _distance_quantile(dim, norms, variance, 1e-4 / n)
    far = _distance_quantile(dim, norms, variance, -math.expm1(-10 / n))
    likely = np.linspace(near, far, BANDS - FAR_BANDS, axis=1)
    step = likely[:, -1] - likely[:, -2]
    # The guess overrates how far out the best outputs go, so rare targets need longer bands.
    span = np.minimum(far * 7, norms + top)
    beyond = far[:, None] + np.geomspace(2 * step, np.maximum(span, 4 * step), FAR_BANDS, axis=1)
    return np.hstack([np.zeros((len(norms), 1)), likely, beyond])


def _distance_quantile(dim: int, norms: Array, variance: float, level: float) -> Array:
    """A saddle-point quantile of the distance from N(0, variance I) to points of these norms."""
    score = special.ndtri(level)
    low, high = np.full_like(norms, -80.0), np.full_like(norms, 8.0)
    for _ in range(32):
        tilt = (low + high) / 2
        change = np.expm1(tilt)
        root = np.sign(tilt) * np.sqrt(dim * (change - tilt) + (norms * change) ** 2 / variance)
        wald = change * np.sqrt(dim / 2 + norms**2 * np.exp(tilt) / variance)
        short = root + np.log(wald / root) / root < score  # Barndorff-Nielsen's formula
        low, high = np.where(short, tilt, low), np.where(short, high, tilt)
    return np.sqrt(dim * variance * np.exp(high) + (norms * np.exp(high)) ** 2)


def _point_cover(dim: int, norms: Array, distances: Array, radii: Array) -> Array:
    """The cover of one target per shell, averaged over each band in the squared distance."""
    # The squared distance is (norm - radius)^2 + 4 norm radius B, where B ~ Beta(shape, shape).
    # So the average is a difference quotient of the integral of B's cdf, which is tabulated
    # against sqrt(B) to resolve the tiny probabilities that matter at large n.
    shape = max((dim - 1) / 2, 1e-12)
    spread = min(0.5, 5 / math.sqrt(dim))
    first, last = 0.5 - spread, 0.5 + spread
    roots, step = np.linspace(math.sqrt(first), math.sqrt(last), TABLE_SIZE, retstep=True)
    x = np.minimum(roots**2, 1)
    table = x * special.betainc(shape, shape, x) - special.betainc(shape + 1, shape, x) / 2
    slopes = np.append(np.diff(table) / np.diff(x), 1)
    intercepts = table - slopes * x

    cover = np.empty((len(radii), len(norms), BANDS))
    for shell, (norm, squares) in enumerate(zip(norms, distances**2, strict=True)):
        extent = 4 * norm * radii[:, None]
        beta = np.maximum((squares - (norm - radii[:, None]) ** 2) / extent, first)
        entry = np.minimum((np.sqrt(beta) - roots[0]) / step, TABLE_SIZE - 1).astype(np.intp)
        integral = extent * (intercepts.take(entry) + slopes.take(entry) * beta)
        cover[:, shell] = np.diff(integral) / np.diff(squares)
    return cover


def _shell_cover(dim: int, power: int, edges: Array, distances: Array, radii: Array) -> Array:
    """The cover averaged over each shell's volume, which needs no finer grid as n grows."""
    costs = distances**power
    nodes = 0.5 + np.array([-1, 1]) / math.sqrt(12)  # two-point Gauss rule across a band
    reaches = (costs[:, :-1, None] + np.diff(costs)[:, :, None] * nodes) ** (1 / power)
    cover = np.zeros((len(radii), SHELLS, BANDS))
    for shell, reach in enumerate(reaches):
        inner, outer = edges[shell : shell + 2]
        gaps = np.maximum(inner - radii, radii - outer)
        radius, band = np.nonzero(gaps[:, None] < reach[:, 1])
        centres, sizes = radii[radius, None], reach[band]
        volume = _overlap(dim, outer, centres, sizes) - _overlap(dim, inner, centres, sizes)
        cover[radius, shell, band] = volume.mean(axis=1) / (outer**dim - inner**dim)
    return cover


def _overlap(dim: int, size: float, centres: Array, sizes: Array) -> Array:
    """The volume, in unit balls, that a ball around 0 shares with each of some other balls."""
    if size == 0:
        return np.zeros_like(sizes)
    depth = (size - centres + sizes) / (4 * centres)
    first = _cap(dim, depth * (centres - size + sizes) / size)
    second = _cap(dim, depth * (centres + size - sizes) / sizes)
    return size**dim * first + sizes**dim * second


def _cap(dim: int, height: Array) -> Array:
    """The share of a ball's volume in a cap whose height is this share of the diameter."""
    share = np.clip(height, 0, 1)
    partial = (share > 0) & (share < 1)
    share[partial] = special.betainc((dim + 1) / 2, (dim + 1) / 2, share[partial])
    return share
