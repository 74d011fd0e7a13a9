"""How odd rows are, in a way that units, ties and missing cells do not change."""

import functools

import numpy as np

from spacefill.tables import Schema

from .draws.imputing import imputed
from .maps import ColumnMaps
from .passes import Passes
from .wiring import with_independent_columns

# A cell that the others make less likely counts more than one that they make likelier, or many
# cells that agree would hide one that does not.
CLASH_WEIGHT = 3


@functools.lru_cache(maxsize=2)
def _marginals(maps: ColumnMaps) -> Passes:
    return Passes.at_start(with_independent_columns(maps))


def outlier_scores(passes: Passes, rows: np.ndarray, schema: Schema) -> np.ndarray:
    """The sum over a row's known numbers of u^2 + z^2 / 2, less the log of the copula's density.

    u is a cell's normal score within its column, and z is its output. A label adds its surprisal.
    """
    maps, marginals, is_gap = passes.maps, _marginals(passes.maps), np.isnan(rows)
    if is_gap.any():  # Later cells are then judged beside the values that suit them.
        rows = imputed(passes, schema, rows, 0.5, 0)
    u, z = (np.float64(one.outputs(rows)) for one in (marginals, passes))
    alone, together = (np.float64(one.cell_densities(rows)) for one in (marginals, passes))
    clash = alone - together
    numbers = (u**2 - 1) + (z**2 - 1) / 2 + np.maximum(clash, CLASH_WEIGHT * clash)
    terms = np.where(maps.start.is_ordered[maps.positions], numbers, -together)
    return np.where(is_gap, 0.0, terms).sum(axis=1)
