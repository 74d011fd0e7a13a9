"""The one-to-one Gaussianizer as a torch layer. It mirrors `flow_forward` of `kernels.flow`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from spacefill.formats.state_dicts import FLOW
from spacefill.kernels.flow import layout as at
from spacefill.kernels.flow.levels import UNSEEN_GAP_OUTPUT
from spacefill.kernels.flow.passes import FARTHEST_LEVEL
from spacefill.kernels.flow.units import MOST_LOG_SCALE
from spacefill.model.flow.maps import ColumnMaps
from spacefill.model.flow.wiring import Wiring, group_edges, views, wire
from spacefill.model.mlp import parameter_count

from .column_maps import Tables, column_tables, level_outputs, read_cells, whitened
from .float64 import Float64Layer


class FlowLayer(Float64Layer):
    """A whole one-to-one Gaussianizer, which gives `net(rows)`. `to_torch` makes it.

    It takes raw rows, in which a category is its code and a gap is NaN. Its parameters are its
    linear layers and `column_heads`, which has all the other weights. The steps before and after
    those work in float64, and it returns the type of the weights.

    Parameters
    ----------
    tensors : mapping of str to Tensor
        The `column_*` entries of the Gaussianizer's state dict.
    linears : sequence of torch.nn.Linear
        Its layers, from input to output.
    """

    def __init__(self, tensors: Mapping[str, torch.Tensor], linears: Sequence[nn.Linear]) -> None:
        super().__init__({name: t for name, t in tensors.items() if name != "column_heads"})
        self.column_heads = nn.Parameter(tensors["column_heads"])
        self.widths = [linears[0].in_features, *(linear.out_features for linear in linears)]
        for place, linear in enumerate(linears):
            self.add_module(str(2 * place), linear)  # As files number them.
        _arrange(self)
        self.register_load_state_dict_post_hook(_arrange)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_tracing() and x.shape[-1:] != (self.widths[0],):
            raise ValueError(f"x must have shape (..., {self.widths[0]}), got {tuple(x.shape)}")
        tables = {name: table.to(x.device) for name, table in self.tables.items()}
        x, dtype = x.double()[..., tables["order"]], self.column_heads.dtype
        cells = read_cells(tables, x, self.lookup_depth)
        # Later columns see an atom's score held in, but its own place needs the true one.
        is_atom = cells.level < tables["atoms"]
        held = cells.score.clamp(-FARTHEST_LEVEL, FARTHEST_LEVEL).where(is_atom, cells.score)
        inputs = whitened(tables, held, cells.is_gap).to(dtype)
        shifts = ((cells.score - held) * tables["diagonal"]).to(dtype)
        features = self._features(tables, cells.level)
        record, outputs = self._units(tables, inputs, shifts, features)
        chances, scales = self._heads(torch.cat([*record, features], -1))
        t = cells.score.where(tables["all_levels"], (outputs * scales).double())
        z = level_outputs(tables, cells, chances.double(), t)
        z = z.where(~cells.is_gap, UNSEEN_GAP_OUTPUT * (~tables["has_gap"]).double())
        is_refused = ~x.isfinite() & ~(cells.is_gap & tables["takes_gaps"])
        z = z.where(~is_refused.any(-1, keepdim=True), torch.nan)
        return z[..., tables["places"]].to(dtype)

    def _features(self, tables: Tables, levels: torch.Tensor) -> torch.Tensor:
        """The embedding of each cell's level. The level of all other values has none."""
        owners = tables["feature_owners"]
        own = levels[..., owners]
        features = self.column_heads[tables["embeddings"] + own * tables["embedding_steps"]]
        return features.where(own != tables["atoms"][owners], 0)

    def _units(
        self, tables: Tables, values: torch.Tensor, shifts: torch.Tensor, features: torch.Tensor
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Every layer's values, and what each column would give with its own input shifted and
        without its own features. That is where an atom lies among the column's other values."""
        owners, record = tables["unit_owners"].split(self.widths), [values]
        for place, linear in enumerate(self.children()):
            outs, is_last = owners[place + 1][:, None], place == len(owners) - 2
            sums = linear(record[-1])
            shifted = sums + shifts @ linear.weight.where(outs == owners[place], 0).T
            if place == 0 and self.has_features:
                weights, ins = self.column_heads[tables["on_features"]], tables["feature_owners"]
                sums = sums + features @ weights.where(outs >= ins, 0).T
                shifted = shifted + features @ weights.where(outs > ins, 0).T
            record.append(sums if is_last else sums.tanh())
            shifts = shifted.tanh() - record[-1]
        return record, shifted

    def _heads(self, record: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The chances of all columns' levels, end to end, and the scales of their outputs."""
        chances, logs, zero = [], [], torch.zeros_like(record[..., :1])
        for terms, levels, has_scale in self.heads:
            heads = zero + views(terms[at.HEADS_ON_UNITS], self.column_heads)[1]
            for term in terms:
                if term[at.INS]:
                    read = record[..., term[at.IN] : term[at.IN] + term[at.INS]]
                    heads = heads + read @ views(term, self.column_heads)[0].T
            chances.append(heads[..., :levels].softmax(-1) if levels else zero + 1)
            logs.append(heads[..., levels:] if has_scale else zero)
        log_scales = (torch.cat(logs, -1) / MOST_LOG_SCALE).tanh() * MOST_LOG_SCALE
        return torch.cat(chances, -1), log_scales.exp()


def _arrange(layer: Any, *_: Any) -> None:
    """Work out what follows from a layer's column maps. Loading a state dict may change them."""
    own = layer.tensors("cpu")
    maps = ColumnMaps.from_arrays({name.removeprefix(FLOW): own[name].numpy() for name in own})
    wiring, skipped = wire(maps, layer.widths), parameter_count(layer.widths)
    terms = wiring.terms[:, : at.FIRST_LAYER].copy()
    terms[..., [at.AT, at.BIASES]] -= skipped
    heads = terms[:, : at.FIRST_ON_FEATURES], maps.levels, maps.has_scale
    layer.heads = list(zip(*(part.tolist() for part in heads), strict=True))
    layer.has_features, layer.lookup_depth, keys = bool(maps.features.any()), 0, maps.keys
    while (keys >= 0).any():
        layer.lookup_depth, keys = layer.lookup_depth + 1, maps.keys[keys[keys >= 0]]
    tables = column_tables(maps, wiring) | _network_tables(maps, wiring, layer.widths)
    layer.tables = {name: torch.tensor(table.copy()) for name, table in tables.items()}


def _network_tables(
    maps: ColumnMaps, wiring: Wiring, widths: Sequence[int]
) -> dict[str, np.ndarray]:
    """Each unit's and feature's column, and the places of weights within `column_heads`."""
    columns, places = np.arange(maps.width), np.arange(wiring.size) - parameter_count(widths)
    units = [columns.repeat(np.diff(group_edges(width, maps.width))) for width in widths]
    features = columns.repeat(maps.features)
    within = wiring.features[0] + np.arange(len(features)) - wiring.features[features]
    on_features = np.zeros((widths[1], len(features)), np.int64)
    on_features[units[1][:, None] >= features] = np.concatenate(
        [views(term, places)[0].ravel() for term in wiring.terms[:, at.FIRST_ON_FEATURES]]
    )
    return {
        "order": maps.order, "places": maps.places, "takes_gaps": maps.takes_gaps,
        "diagonal": np.diag(maps.whitening), "unit_owners": np.concatenate(units),
        "feature_owners": features, "embeddings": places[wiring.embeddings[features] + within],
        "embedding_steps": maps.features[features], "on_features": on_features,
    }  # fmt: skip
