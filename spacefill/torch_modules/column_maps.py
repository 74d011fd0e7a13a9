"""The one-to-one Gaussianizer's first step, as a torch layer."""

import torch

from spacefill.model.column_maps import ATOM_MARGIN, TAIL

from .float64 import Float64Layer
from .portable import asinh, find_pieces, normal_cdf, normal_quantile


class ColumnMap(Float64Layer):
    """Maps each raw column to N(0, 1) in float64, and returns the type of the model's weights.

    As in `net(rows)`, a tied value maps to the middle of its interval.

    Parameters
    ----------
    tensors : mapping of str to Tensor
        The `column_*` entries of a Gaussianizer's state dict.
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        maps = self.tensors(x.device)
        x = x.double()
        x = x.where(x.isfinite(), torch.nan)
        is_derived = maps["column_derived"][:, None] == torch.arange(x.shape[-1], device=x.device)
        x = x - x @ maps["column_relations"].T @ is_derived.double()
        return _mapped(maps, x).to(self.like_weights.dtype)


def _mapped(maps: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """Mirrors `ColumnMaps.places`."""
    knots, heights, slopes = maps["column_x"], maps["column_u"], maps["column_slope"]
    first, last = maps["column_starts"][:-1], maps["column_starts"][1:] - 1
    k = find_pieces(knots, first, last, x)
    inside = x.clamp(knots[first], knots[last])
    low, high, left, right = heights[k], heights[k + 1], slopes[k], slopes[k + 1]
    width = knots[k + 1] - knots[k]
    t, secant = (inside - knots[k]) / width, (high - low) / width
    both = t * (1 - t)
    share = (secant * t * t + left * both) / (secant + (left + right - 2 * secant) * both)
    beyond = (x - inside) * left.where(x < inside, right) / TAIL
    smooth = low + (high - low) * share + TAIL * asinh(beyond)
    is_tied = maps["column_is_atom"][k] & (x == inside)
    return _middles(heights)[k].where(is_tied, smooth)


def _middles(heights: torch.Tensor) -> torch.Tensor:
    """The point that halves each piece's probability."""
    low, high, below = heights[:-1], heights[1:], normal_cdf(heights)
    margin = ((high - low) / 2).clamp(max=ATOM_MARGIN)
    return normal_quantile((below[:-1] + below[1:]) / 2).clamp(low + margin, high - margin)
