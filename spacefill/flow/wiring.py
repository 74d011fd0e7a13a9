"""Where each of a one-to-one map's weights lies, as terms of `kernels.flow.layout`.

A network's layers are dense, as any other's are, and the weights of its heads and features follow
them. Training uses a *packed* layout instead, without the zeros above the diagonal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spacefill.kernels.flow import layout
from spacefill.kernels.flow.layout import FIRST_LAYER
from spacefill.model.mlp import parameter_count

from .maps import ColumnMaps, offsets


class Wiring(NamedTuple):
    """The network's layout.

    Attributes
    ----------
    terms
        A record for each column and each of its terms.
    heads, features, embeddings
        Where each column's start: the first two in a trace, and the last among the weights.
    units, values, size
        The numbers of units, of units, features and heads together, and of weights.
    """

    terms: np.ndarray
    heads: np.ndarray
    features: np.ndarray
    embeddings: np.ndarray
    units: int
    values: int
    size: int


class StartWiring(NamedTuple):
    """The start's terms, each column's first regressor and number of indicators, and the number of
    coefficients."""

    terms: np.ndarray
    regressors: np.ndarray
    indicators: np.ndarray
    size: int


def group_edges(width: int, groups: int) -> np.ndarray:
    """Where each group of a layer starts, and where the last one stops."""
    return np.arange(groups + 1) * width // groups


def wire(maps: ColumnMaps, layers: Sequence[int], packed: bool = False) -> Wiring:
    width, units, levels = maps.width, sum(layers), maps.curves.levels
    edges = [sum(layers[:i]) + group_edges(size, width) for i, size in enumerate(layers)]
    features = units + offsets(maps.features)
    heads = features[-1] + offsets(levels + maps.has_scale)
    terms = np.zeros((width, FIRST_LAYER + len(layers) - 1), layout.TERM)

    def connect(index: int, outputs: np.ndarray, first: np.ndarray, stop: np.ndarray) -> None:
        term = terms[:, index]
        term["first_output"], term["outputs"] = outputs[:-1], np.diff(outputs)
        term["first_input"], term["inputs"] = first, (stop - first) * (term["outputs"] > 0)

    for index, read in (layout.HEADS_ON_UNITS, edges[-2]), (layout.HEADS_ON_FEATURES, features):
        connect(index, heads, np.maximum(read[0], read[:-1] - maps.reach), read[:-1])
    connect(layout.FIRST_ON_FEATURES, edges[1], features[:1], features[1:])
    for layer, inputs in enumerate(edges[:-1]):
        connect(FIRST_LAYER + layer, edges[layer + 1], inputs[:1], inputs[1:])
        terms["diagonal"][:, FIRST_LAYER + layer] = np.diff(inputs)
    size = _pack(terms[:, FIRST_LAYER:], 0) if packed else _point_into_layers(terms, layers)
    embeddings = _pack(terms[:, :FIRST_LAYER], size) + offsets(maps.features * levels)
    return Wiring(terms, heads, features, embeddings, units, int(heads[-1]), int(embeddings[-1]))


def wire_start(maps: ColumnMaps) -> StartWiring:
    start, levels = maps.start, maps.curves.levels
    indicators = np.diff(offsets(start.indicators >= 0)[maps.curves.level_starts])
    regressors = offsets(1 + start.has_bends * len(layout.BENDS) + indicators)
    terms = np.zeros((maps.width, 3), layout.TERM)
    moments, logits, spread = terms.T
    spread["outputs"], spread["first_input"] = 1, regressors[-1]
    spread["inputs"] = np.arange(maps.width) * start.has_spread
    moments["outputs"], moments["inputs"] = 2, regressors[:-1]
    logits["outputs"], logits["inputs"] = levels, regressors[:-1] * start.has_logits
    return StartWiring(terms, regressors, indicators, _pack(terms, 0))


def with_independent_columns(maps: ColumnMaps) -> ColumnMaps:
    """The maps with a start in which each score is N(0, 1), and each level has its share."""
    wiring = wire_start(maps)
    coefficients = np.zeros(wiring.size, np.float32)
    coefficients[wiring.terms["biases"][:, layout.MOMENTS] + 1] = 1
    coefficients[wiring.terms["biases"][:, layout.SPREAD]] = 1
    return maps.with_start(coefficients=coefficients)


def _pack(terms: np.ndarray, start: int) -> int:
    """Lay terms end to end, each with its biases after its weights. Returns where they stop."""
    sizes = terms["outputs"] * (terms["inputs"] + 1)
    stops = start + np.cumsum(sizes).reshape(sizes.shape)
    terms["weights"], terms["biases"] = stops - sizes, stops - terms["outputs"]
    terms["row"] = terms["inputs"]
    return int(stops[-1, -1])


def _point_into_layers(terms: np.ndarray, layers: Sequence[int]) -> int:
    for layer, (fan_in, fan_out) in enumerate(zip(layers, layers[1:], strict=False)):
        term, start = terms[:, FIRST_LAYER + layer], parameter_count(layers[: layer + 1])
        rows = term["first_output"] - term["first_output"][0]
        term["weights"], term["row"] = start + rows * fan_in, fan_in
        term["biases"] = start + fan_in * fan_out + rows
    return parameter_count(layers)


def views(term: Any, flat: Any) -> tuple[Any, Any]:
    """A term's weights and its biases, in any array that is laid out like the weights."""
    outputs, row, first, biases = (term[name] for name in ("outputs", "row", "weights", "biases"))
    weights = flat[first : first + outputs * row].reshape(outputs, row)
    return weights[:, : term["inputs"]], flat[biases : biases + outputs]
