"""The one-to-one Gaussianizer as a torch module."""

import torch
from torch import nn

from spacefill.model.column_maps import ATOM_MARGIN, TAIL


class ColumnMapSequential(nn.Sequential):
    """Takes raw rows through the maps in its `column_*` buffers, in float64, then its layers.

    It mirrors `ColumnMaps.places`, so a tied value maps to the middle of its interval.
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.double().where(x.isfinite(), torch.nan)
        x = x.index_add(-1, self.column_derived, x @ self.column_relations.T, alpha=-1)
        return super().forward(self._mapped(x).to(next(self.parameters()).dtype))

    def _mapped(self, x: torch.Tensor) -> torch.Tensor:
        knots, heights, slopes = self.column_x, self.column_u, self.column_slope
        first, last = self.column_starts[:-1], self.column_starts[1:] - 1
        pieces = [
            torch.searchsorted(knots[start + 1 : stop], column.contiguous(), right=True)
            for start, stop, column in zip(first, last, x.detach().unbind(-1), strict=True)
        ]
        k = first + torch.stack(pieces, -1)
        inside = x.clamp(knots[first], knots[last])
        low, high, left, right = heights[k], heights[k + 1], slopes[k], slopes[k + 1]
        width = knots[k + 1] - knots[k]
        t, secant = (inside - knots[k]) / width, (high - low) / width
        both = t * (1 - t)
        share = (secant * t * t + left * both) / (secant + (left + right - 2 * secant) * both)
        beyond = ((x - inside) * left.where(x < inside, right) / TAIL).clamp(-1e300, 1e300)
        smooth = low + (high - low) * share + TAIL * beyond.asinh()
        margin = ((high - low) / 2).clamp(max=ATOM_MARGIN)
        middle = torch.special.ndtri((torch.special.ndtr(low) + torch.special.ndtr(high)) / 2)
        is_tied = self.column_is_atom[k] & (x == inside)
        return middle.clamp(low + margin, high - margin).where(is_tied, smooth)
