"""A one-to-one map's start in torch. It mirrors `forecast` and `enter_column` of `kernels.flow`."""

import numpy as np
import torch

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.wiring import views, wire_start
from spacefill.kernels.flow import layout
from spacefill.kernels.flow.network import MOST_SURPRISE

from .column_maps import Cells, Tables

# For each column: its first regressor, its number of bends, and whether it has indicators.
Regressors = list[tuple[int, int, bool]]


def start_tables(maps: ColumnMaps) -> tuple[dict[str, np.ndarray], Regressors]:
    """The outputs are all means, then all variances, then all logits."""
    wiring, width, curves = wire_start(maps), maps.width, maps.curves
    # The last row stays 0, for a level that has no indicator.
    slopes = np.zeros((wiring.regressors[-1] + 1, 2 * width + curves.level_starts[-1]))
    biases, bends = np.zeros(slopes.shape[1]), maps.start.has_bends * len(layout.BENDS)
    rows, spread_slopes, spread_biases = [], np.zeros((width, width)), np.zeros(width)
    for j, terms in enumerate(wiring.terms):
        logits = 2 * width + np.arange(*curves.level_starts[j : j + 2])
        for term, outputs in zip(terms, (np.array([j, width + j]), logits), strict=False):
            weights, biases[outputs] = views(term, maps.start.coefficients)
            slopes[: term["inputs"], outputs] = weights.T
        weights, spread_biases[j : j + 1] = views(terms[layout.SPREAD], maps.start.coefficients)
        spread_slopes[: weights.shape[1], j] = weights[0]
        indicators = (
            maps.start.indicators[curves.levels_of(j)] if curves.levels[j] else -np.ones(1, int)
        )
        first = wiring.regressors[j] + 1 + bends[j]
        rows.append(np.where(indicators < 0, len(slopes) - 1, first + indicators))
    tables = {"start_slopes": slopes, "start_biases": biases, "bends": np.array(layout.BENDS)}
    tables |= {"spread_slopes": spread_slopes, "spread_biases": spread_biases}
    parts = wiring.regressors.tolist(), bends.tolist(), (wiring.indicators > 0).tolist()
    return tables | {"indicator_rows": np.concatenate(rows)}, list(zip(*parts, strict=False))


def forecasts(
    tables: Tables, cells: Cells, regressors: Regressors
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each score's mean and 1 / its deviation, and all logits. A missing cell gets its mean."""
    slopes, width = tables["start_slopes"], len(regressors)
    rows = tables["indicator_rows"][tables["first_level"] + cells.held_level]
    sums = tables["start_biases"] + torch.zeros_like(cells.score[..., :1])
    for j, (first, bends, has_indicators) in enumerate(regressors[:-1]):
        score = sums[..., j : j + 1].where(
            cells.is_gap[..., j : j + 1], cells.held_score[..., j : j + 1]
        )
        sums = sums + score * slopes[first]
        if bends:
            squares = (score - tables["bends"]).square() + layout.ROUNDNESS
            sums = sums + squares.sqrt() @ slopes[first + 1 : first + 1 + bends]
        if has_indicators:
            sums = sums + slopes[rows[..., j]]
    means, usual = sums[..., :width], sums[..., width : 2 * width]
    surprises = ((cells.held_score - means).square() / usual).clamp(max=MOST_SURPRISE)
    surprises = surprises.where((cells.held_level == tables["atoms"]) & ~cells.is_gap, 1)
    spreads = surprises @ tables["spread_slopes"] + tables["spread_biases"]
    return means, (usual * spreads).rsqrt(), sums[..., 2 * width :]
