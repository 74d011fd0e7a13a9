"""The least SF that a topology allows, and how near a network has come to it."""

import dataclasses
import math
from collections.abc import Sequence

from spacefill.base import checks
from spacefill.spec.problem import Problem, as_problem

from .bounds import collapsed_sf, edge_of, lower_bound
from .clipping import clipped_variance
from .radial_bound import radial_bound
from .radial_grid import chi_moment

# `efficiency` brackets the n that matches an SF, and interpolates once the ends are within the
# first ratio. Each trial overshoots the secant's answer by the second.
NEAR_ENOUGH, OVERSHOOT = 1.7, 1.12


def spanned_dimensions(layers: Sequence[int]) -> int:
    """The dimensions that the last layer's sums can span."""
    return min(layers[-2:])


def ideal_sf(layers: Sequence[int], problem: Problem | None = None) -> float:
    """The least SF that a network with these widths can hope for.

    Where the last hidden layer is as wide as the output, this is `lower_bound`, which is proved.
    A narrower one confines the outputs to a subspace, and the ideal is the SF of the best
    distribution there. That is proved for a linear last layer without a clip, and is otherwise an
    estimate. It does not count what few inputs or few weights cost.

    Parameters
    ----------
    layers : sequence of int
        The widths, from inputs to outputs.
    problem : Problem, optional
        It must have Gaussian targets, not data. By default, `Problem()`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sf.ideal_sf((5, 10, 25), sf.Problem(power=2)), 2)
    1.81
    """
    layers = checks.widths(layers)
    bound = lower_bound(layers[-1], problem)  # This also refuses a problem with data.
    return max(bound, _ideal(layers, as_problem(problem)))


def _ideal(layers: Sequence[int], problem: Problem) -> float:
    dim, spanned, power = layers[-1], spanned_dimensions(layers), problem.power
    if spanned == dim or problem.n == 1:
        return lower_bound(dim, problem)
    unclipped = chi_moment(dim - spanned, power)
    if problem.n < math.inf:
        unclipped += radial_bound(spanned, problem.n, power, unreached=dim - spanned).value
    # A subspace that spreads over all outputs sees sums of clipped coordinates, which are nearly
    # Gaussian. So the clip only narrows them.
    deviation = problem.scale * math.sqrt(clipped_variance(edge_of(problem)))
    return collapsed_sf(dim, problem) - deviation**power * (chi_moment(dim, power) - unclipped)


def efficiency(layers: Sequence[int], problem: Problem, sf: float) -> float:
    """The share of the n draws with which the ideal for these widths would score `sf`.

    It is at most 1, and is 0 for an SF that a single ideal draw beats.
    """
    floor = _ideal(layers, dataclasses.replace(problem, n=math.inf))

    def log_gap(n: int) -> float:
        """The log of the ideal's height above its floor, which is nearly linear in log(n)."""
        return math.log(max(_ideal(layers, dataclasses.replace(problem, n=n)) - floor, 1e-300))

    if not sf <= collapsed_sf(layers[-1], problem):
        return 0.0
    if sf <= _ideal(layers, problem):
        return 1.0
    wanted, few, many = math.log(sf - floor), 1, problem.n
    while True:
        share = (log_gap(few) - wanted) / (log_gap(few) - log_gap(many))
        draws = few * (many / few) ** share
        if many - few <= 1 or (few > 1 and many < NEAR_ENOUGH * few):
            return draws / problem.n
        # A trial just past the secant's answer, away from the nearer end, closes the bracket.
        trial = draws * OVERSHOOT if share < 0.5 else draws / OVERSHOOT
        trial = min(max(round(trial), few + 1), many - 1)
        few, many = (trial, many) if log_gap(trial) >= wanted else (few, trial)
