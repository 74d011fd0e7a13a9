"""The least SF that n i.i.d. outputs can have against N(0, I), with a certificate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spacefill.base.machine import serial_blas

from .radial_grid import Array, radial_grid

# Every step gives a valid bound, so these decide only how tight it is. The tolerance is relative.
MAX_STEPS, TOLERANCE = 60, 1e-5


@dataclass(frozen=True)
class RadialBound:
    """For every law of the outputs, SF >= mass @ credit - debit."""

    edges: Array  # the shells of targets, as in `Grid`
    norms: Array
    mass: Array
    credit: Array  # the tangent's intercept, for a target in each shell
    debit: float  # the most that outputs at any one radius can take off it
    radii: Array  # the law at which the tangent was taken
    weights: Array
    attained: float  # SF of that law, on the grid

    @property
    def value(self) -> float:
        return float(self.mass @ self.credit) - self.debit


@lru_cache(maxsize=256)
def radial_bound(
    dim: int, n: int, power: int, limit: float = math.inf, unreached: int = 0
) -> RadialBound:
    """The bound for n >= 2. The arguments are those of `radial_grid`."""
    grid = radial_grid(dim, n, power, limit, unreached)
    cover = grid.cover.reshape(len(grid.radii), -1)
    cost = (grid.mass[:, None] * grid.width).ravel()
    # The search uses every other radius, and the certificate then checks all of them.
    radii, searched, guess = grid.radii[::2], cover[::2].copy(), grid.guess[::2]
    start = np.exp(guess - guess.max()) + 1e-3

    def certify(law: Array) -> RadialBound:
        hit = law @ searched
        slope = _all_miss(hit, n - 1)
        intercept = (slope * (1 + (n - 1) * hit)).reshape(grid.width.shape)
        credit = (grid.width * intercept).sum(axis=1)
        debit = float(n * (cover @ (cost * slope)).max())
        attained = float(cost @ _all_miss(hit, n))
        return RadialBound(grid.edges, grid.norms, grid.mass, credit, debit, radii, law, attained)

    laws = _improving_laws(searched, cost, n, start / start.sum())
    with serial_blas():  # On a busy machine, its threads make these small products far slower.
        return max(map(certify, laws), key=lambda bound: bound.value)


def _all_miss(hit: Array, n: int) -> Array:
    """(1 - hit)^n, kept above the subnormal range, where arithmetic is slow."""
    return np.exp(np.maximum(n * np.log1p(-np.minimum(hit, 1 - 1e-15)), -200))


def _improving_laws(cover: Array, cost: Array, n: int, law: Array) -> Iterator[Array]:
    """Minimise cost @ (1 - law @ cover)^n on the simplex by primal-dual interior-point steps."""

    def merit(law: Array, barrier: float) -> float:
        return float(cost @ _all_miss(law @ cover, n) - barrier * np.log(law).sum())

    slack = merit(law, 0) / (len(law) * law)
    for _ in range(MAX_STEPS):
        yield law
        hit = law @ cover
        curvature = cost * _all_miss(hit, n - 2)
        value = float(curvature @ (1 - hit) ** 2)
        gain = n * cover @ (curvature * (1 - hit))
        gap = float(gain.max() - law @ gain)
        if gap < TOLERANCE * value:
            return
        barrier = max(0.2 * float(law @ slack), 0.02 * min(gap, value)) / len(law)
        scaled = cover * np.sqrt(n * (n - 1) * curvature)
        hessian = scaled @ scaled.T + np.diag(slack / law)
        downhill = gain + barrier / law
        free, normal = np.linalg.solve(hessian, np.stack([downhill, np.ones_like(law)], 1)).T
        move = free - normal * free.sum() / normal.sum()  # keeps the total at 1
        slack_move = (barrier - slack * move) / law - slack

        length, before = _feasible_length(law, move), merit(law, barrier)
        while merit(law + length * move, barrier) > before:
            length /= 2
            if length < 1e-8:
                return
        law = law + length * move
        slack = slack + _feasible_length(slack, slack_move) * slack_move


def _feasible_length(point: Array, move: Array) -> float:
    """The longest step, up to 1, that keeps `point` clear of zero."""
    return 0.99 / max(0.99, float((-move / point).max()))
