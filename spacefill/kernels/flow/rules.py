"""A table's rules, as they bear on one drawn row."""

import math

import numpy as np

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES

from . import layout
from .curves import LOG_ROOT_TAU, explained, from_normal, normal_cdf, normal_quantile, to_normal
from .layout import Model, Record, column_of

BROKEN = 1e6  # What each broken rule takes from the log of a row's weight.


@inline
def to_decimals(column: Record, value: float) -> float:
    """Round a sum of decimals, which float64 leaves slightly off, to the column's own decimals."""
    if column.raw_scale == 0:
        return value
    nearest = np.rint(value * column.raw_scale)
    is_near = abs(value * column.raw_scale - nearest) < 1e-3
    return nearest / column.raw_scale + 0.0 if is_near else value


@worker
def _draw_residual(model: Model, column: Record, z: float) -> tuple[float, float]:
    """A residual from the column's marginal law, for a normal draw, and the log of its density."""
    other = 1.0
    if column.atoms:
        levels = layout.levels_of(model, column)
        other = whole = 0.0 if column.all_levels else levels[column.atoms].share
        for level in range(column.atoms):
            whole += levels[level].share
        left = normal_cdf(z) * whole
        for level in range(column.atoms):
            share = levels[level].share
            if left < share or (other == 0 and level == column.atoms - 1):
                value = layout.atom_of(model, column, level).value + column.origin
                return value, math.log(share / whole) + column.log_units
            left -= share
        z, other = normal_quantile(min(left / other, 1.0)), other / whole
    residual = from_normal(model, column, z, True)
    u, slope, log_size, _ = to_normal(model, column, residual, 0.5, True)
    return residual, log_size + math.log(other * (slope or 1.0)) - u * u / 2 - LOG_ROOT_TAU


@worker
def solve_relation(model: Model, j: int, relation: int, z: float, row: Ptr, levels: Ptr) -> float:
    """Give column j the value that makes the known column `relation` what it is.

    That column's residual is drawn, unless it is exact. Returns the log of the draw's density.
    """
    column, derived, coefficient = column_of(model, j), column_of(model, relation), 1.0
    for i in range(derived.first_source, derived.stop_source):
        if layout.sources_of(model)[i].column == j:
            coefficient = layout.sources_of(model)[i].coefficient
    residual, log_density = derived.origin, 0.0
    if derived.is_fixed:
        residual = from_normal(model, derived, 0.0, True)
    elif not derived.is_exact:
        residual, log_density = _draw_residual(model, derived, z)
    row[column.index] = 0.0
    others = explained(model, derived, row, levels) + residual
    left = row[derived.index] - others
    is_rounding = abs(left) < 1e-14 * (abs(others) + abs(residual))
    row[column.index] = 0.0 if is_rounding else to_decimals(column, left / coefficient)
    return log_density


@worker
def breaks_relation(model: Model, column: Record, residual: float, row: Ptr, levels: Ptr) -> bool:
    """Whether an exact column's residual is not the usual one, with no source or key missing."""
    for i in range(column.first_source, column.stop_source):
        if math.isnan(row[layout.sources_of(model)[i].index]):
            return False
    if column.key >= 0 and levels[column.key * LANES] >= column_of(model, column.key).atoms:
        return False
    return abs(residual - column.origin) > 0


@worker
def broken_rules(model: Model, row: Ptr, levels: Ptr, given: Ptr, has_given: bool) -> int:
    """How many bounds, orders and ranges a row breaks. Cells that were given may break any."""
    header, count = model.header, 0
    for j in range(header.width):
        column = column_of(model, j)
        if row[column.index] < column.raw_least or row[column.index] > column.raw_most:
            count += not has_given or math.isnan(given[column.index])
    for i in range(header.order_count):
        order = layout.orders_of(model)[i]
        if row[order.larger] - row[order.smaller] < order.margin:
            count += not has_given or math.isnan(given[order.larger] + given[order.smaller])
    for i in range(header.range_count):
        rule = layout.ranges_of(model)[i]
        level = levels[rule.code * LANES]
        limits = layout.numbers_at(model, header.limits) + 2 * (rule.limits_at + level)
        if level >= 0 and (row[rule.index] < limits[0] or row[rule.index] > limits[1]):
            count += not has_given or math.isnan(given[rule.index])
    return count
