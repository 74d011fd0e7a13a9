"""The one-to-one Gaussianizer as a torch layer. It mirrors `flow_forward` of `kernels.flow`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.validation import loaded_maps
from spacefill.flow.wiring import Wiring, group_edges, views, wire
from spacefill.formats.state_dicts import FLOW
from spacefill.kernels.flow import layout
from spacefill.kernels.flow.levels import UNSEEN_GAP_OUTPUT
from spacefill.kernels.flow.network import MOST_LOG_SCALE
from spacefill.model.mlp import parameter_count

from .column_maps import Tables, column_tables, level_outputs, read_cells
from .float64 import Float64Layer
from .start import forecasts, start_tables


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
        for index, linear in enumerate(linears):
            self.add_module(str(2 * index), linear)  # As files number them.
        _arrange(self)
        self.register_load_state_dict_post_hook(_arrange)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_tracing() and x.shape[-1:] != (self.widths[0],):
            raise ValueError(f"x must have shape (..., {self.widths[0]}), got {tuple(x.shape)}")
        if torch.is_autocast_enabled(x.device.type):  # Some units work at a scale of 2^-30.
            with torch.autocast(x.device.type, enabled=False):
                return self.forward(x)
        tables = {name: table.to(x.device) for name, table in self.tables.items()}
        x, dtype = x.double()[..., tables["order"]], self.column_heads.dtype
        cells = read_cells(tables, x, self.lookup_depth)
        means, factors, logits = forecasts(tables, cells, self.regressors)
        # Later columns read the held score, but a column's own output needs the true one.
        inputs, whitened = (
            ((score - means) * factors).where(~cells.is_gap, 0)
            for score in (cells.held_score, cells.score)
        )
        features = self._features(tables, cells.held_level)
        shifts = (whitened - inputs).to(dtype)
        values, outputs = self._units(tables, inputs.to(dtype), shifts, features)
        is_trained = [*self.children()][-1].weight.flatten()[tables["paths"]] != 0
        probabilities, scales = self._heads(torch.cat([*values, features], -1), logits)
        t = outputs.double().where(is_trained, whitened) * scales.double()
        z = level_outputs(tables, cells, probabilities, cells.score.where(tables["all_levels"], t))
        z = z.where(~cells.is_gap, UNSEEN_GAP_OUTPUT * (~tables["has_gap"]).double())
        is_refused = ~x.isfinite() & ~(cells.is_gap & tables["takes_gaps"])
        z = z.where(~is_refused.any(-1, keepdim=True), torch.nan)
        return z[..., tables["positions"]].to(dtype)

    def _features(self, tables: Tables, levels: torch.Tensor) -> torch.Tensor:
        """The embedding of each cell's level. The level of all other values has none."""
        owners = tables["feature_owners"]
        cells = levels[..., owners]
        features = self.column_heads[tables["embeddings"] + cells * tables["embedding_steps"]]
        return features.where(cells != tables["atoms"][owners], 0)

    def _units(
        self, tables: Tables, values: torch.Tensor, shifts: torch.Tensor, features: torch.Tensor
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Every layer's values, and what each column would give with its own input shifted and
        without its own features. That is where an atom lies among the column's other values."""
        owners, layers = tables["unit_owners"].split(self.widths), [values]
        for index, linear in enumerate(self.children()):
            outs, is_last = owners[index + 1][:, None], index == len(owners) - 2
            sums = linear(layers[-1])
            shifted = sums + shifts @ linear.weight.where(outs == owners[index], 0).T
            if index == 0 and self.has_features:
                weights, ins = self.column_heads[tables["on_features"]], tables["feature_owners"]
                sums = sums + features @ weights.where(outs >= ins, 0).T
                shifted = shifted + features @ weights.where(outs > ins, 0).T
            layers.append(sums if is_last else sums.tanh())
            shifts = shifted.tanh() - layers[-1]
        return layers, shifted

    def _heads(
        self, values: torch.Tensor, logits: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The probabilities of all columns' levels, end to end, and the scales of their outputs."""
        probabilities, logs, zero = [], [], torch.zeros_like(values[..., :1])
        for terms, levels, has_scale in self.heads:
            heads = zero + views(terms[layout.HEADS_ON_UNITS], self.column_heads)[1]
            for term in terms:
                if term["inputs"]:
                    read = values[..., term["first_input"] : term["first_input"] + term["inputs"]]
                    heads = heads + read @ views(term, self.column_heads)[0].T
            count = levels.stop - levels.start
            summed = heads[..., :count].double() + logits[..., levels] if count else zero.double()
            probabilities.append(summed.softmax(-1))
            logs.append(heads[..., count:] if has_scale else zero)
        log_scales = (torch.cat(logs, -1) / MOST_LOG_SCALE).tanh() * MOST_LOG_SCALE
        return torch.cat(probabilities, -1), log_scales.exp()


def _arrange(layer: Any, *_: Any) -> None:
    """Work out what follows from a layer's column maps. Loading a state dict may change them."""
    tensors = layer.tensors("cpu")
    maps = loaded_maps({name.removeprefix(FLOW): tensors[name].numpy() for name in tensors})
    wiring, skipped = wire(maps, layer.widths), parameter_count(layer.widths)
    terms = wiring.terms[:, : layout.FIRST_ON_FEATURES].copy()
    terms["weights"], terms["biases"] = terms["weights"] - skipped, terms["biases"] - skipped
    # Tracing needs plain Python integers.
    records = [
        [dict(zip(layout.TERM.names or (), term, strict=True)) for term in pair]
        for pair in terms.tolist()
    ]
    starts = maps.curves.level_starts.tolist()
    layer.heads = list(
        zip(records, map(slice, starts, starts[1:]), maps.has_scale.tolist(), strict=True)
    )
    layer.has_features, layer.lookup_depth, keys = bool(maps.features.any()), 0, maps.rules.keys
    while (keys >= 0).any():
        layer.lookup_depth, keys = layer.lookup_depth + 1, maps.rules.keys[keys[keys >= 0]]
    tables, layer.regressors = start_tables(maps)
    tables |= column_tables(maps) | _network_tables(maps, wiring, layer.widths)
    layer.tables = {name: torch.tensor(table.copy()) for name, table in tables.items()}


def _network_tables(
    maps: ColumnMaps, wiring: Wiring, widths: Sequence[int]
) -> dict[str, np.ndarray]:
    """Each unit's and feature's column, and the indices of weights within `column_heads`."""
    columns, indices = np.arange(maps.width), np.arange(wiring.size) - parameter_count(widths)
    units = [columns.repeat(np.diff(group_edges(width, maps.width))) for width in widths]
    features = columns.repeat(maps.features)
    within = wiring.features[0] + np.arange(len(features)) - wiring.features[features]
    on_features = np.zeros((widths[1], len(features)), np.int64)
    on_features[units[1][:, None] >= features] = np.concatenate(
        [views(term, indices)[0].ravel() for term in wiring.terms[:, layout.FIRST_ON_FEATURES]]
    )
    return {
        "order": maps.order,
        "positions": maps.positions,
        "takes_gaps": maps.takes_gaps,
        "paths": columns * widths[-2] + group_edges(widths[-2], maps.width)[:-1],
        "unit_owners": np.concatenate(units),
        "feature_owners": features,
        "embeddings": indices[wiring.embeddings[features] + within],
        "embedding_steps": maps.features[features],
        "on_features": on_features,
    }
