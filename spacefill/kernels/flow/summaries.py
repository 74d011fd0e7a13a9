"""From a pool of weighted particles to draws of equal weight, or to a statistic of each cell."""

import math

from spacefill.kernels.runtime.workers import worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES

from .inverse import Known
from .layout import Model
from .particles import Pool, uniform
from .tile import Tile

MEAN, MODE = -1.0, -2.0  # Any other statistic is a quantile.
PARTICLES_PER_DRAW = 4  # With so many that count for each draw, few would be drawn twice.


@worker
def first_reaching(pool: Pool, share: float) -> int:
    """The particle at which the running sum of the weights passes `share`."""
    for particle in range(pool.status[0].tiles * LANES):
        share -= pool.weights[particle]
        if share < 0:
            return particle
    return pool.status[0].heaviest


@worker
def pick_draws(pool: Pool, most: int, out: Ptr) -> int:
    """Resample systematically, in random order and with no copies. Returns the number of rows.

    A particle that is due twice passes its second turn to the next one that has any weight.
    """
    width, count = pool.sizes.width, min(most, int(pool.status[0].effective / PARTICLES_PER_DRAW))
    count, taken = max(count, 1), 0
    due = uniform(pool)
    for particle in range(pool.status[0].tiles * LANES):
        due += count * pool.weights[particle]
        if taken < count and due >= taken + 1 - 1e-9 and pool.weights[particle] > 0:
            other = int(uniform(pool) * (taken + 1))
            for k in range(width):
                out[taken * width + k] = out[other * width + k]
                out[other * width + k] = pool.rows[particle * width + k]
            taken += 1
    return taken


@worker
def _quantile(values: Ptr, weights: Ptr, count: int, share: float) -> float:
    """The least value with `share` of the weight at or below it, by selection. Both are changed."""
    while True:
        pivot, lower, equal = values[count // 2], 0.0, 0.0
        for i in range(count):
            lower += weights[i] if values[i] < pivot else 0.0
            equal += weights[i] if values[i] == pivot else 0.0
        if lower < share <= lower + equal:
            return pivot
        side, kept = -1.0 if share <= lower else 1.0, 0
        for i in range(count):
            values[kept], weights[kept] = values[i], weights[i]
            kept += side * (values[i] - pivot) > 0
        if kept == 0:
            return pivot
        count, share = kept, share if side < 0 else share - lower - equal


@worker
def _mode(values: Ptr, weights: Ptr, count: int, sums: Ptr, most_codes: int) -> float:
    """The code with the most weight."""
    best = 0
    for code in range(most_codes):
        sums[code] = 0.0
    for i in range(count):
        if 0 <= values[i] < most_codes:
            code = int(values[i])
            sums[code] += weights[i]
            if sums[code] > sums[best]:
                best = code
    return best


@worker
def summarise(
    model: Model, known: Known, pool: Pool, statistics: Ptr, tile: Tile, out: Ptr
) -> None:
    """Give each of the context's missing cells its statistic."""
    width, particles = pool.sizes.width, pool.status[0].tiles * LANES
    # The quantiles of n independent draws lie (share - 1/2) / n too far in. Those of stratified
    # draws do not, so only the part of 1 / n that comes from uneven weights counts.
    unevenness = 1 / pool.status[0].effective - 1 / particles
    for k in range(width):
        out[k] = known.cells[k]
        if not math.isnan(out[k]):
            continue
        values, weights, count, mean = pool.fits, pool.fits + particles, 0, 0.0
        for particle in range(particles):
            if pool.weights[particle] > 0:
                values[count] = pool.rows[particle * width + k]
                weights[count] = pool.weights[particle]
                mean, count = mean + values[count] * weights[count], count + 1
        statistic = statistics[k]
        if statistic == MEAN:
            out[k] = mean
        elif statistic == MODE:
            out[k] = _mode(values, weights, count, tile.masses, model.header.most_atoms + 3)
        else:
            out[k] = _quantile(values, weights, count, statistic + (statistic - 0.5) * unevenness)
