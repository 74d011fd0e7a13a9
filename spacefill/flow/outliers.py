"""How odd rows are, in a way that units, ties and missing cells do not change."""

import functools

import numpy as np

from .maps import ColumnMaps
from .passes import Passes
from .wiring import with_independent_columns


@functools.lru_cache(maxsize=2)
def _marginals(maps: ColumnMaps) -> Passes:
    return Passes.at_start(with_independent_columns(maps))


def outlier_scores(passes: Passes, rows: np.ndarray) -> np.ndarray:
    """The sum over a row's known cells of u^2 + z^2 / 2, less the log of the copula's density.

    u is a cell's normal score within its column, and z is its output.
    """
    maps, marginals = passes.maps, _marginals(passes.maps)
    u, z = (np.float64(one.outputs(rows)) for one in (marginals, passes))
    alone, together = (np.float64(one.cell_densities(rows)) for one in (marginals, passes))
    numbers = (u**2 - 1) + (z**2 - 1) / 2 + alone - together
    terms = np.where(maps.start.is_ordered[maps.positions], numbers, -together)
    return np.where(np.isnan(rows), 0.0, terms).sum(axis=1)
