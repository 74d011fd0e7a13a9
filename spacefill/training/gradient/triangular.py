"""A triangular network's free parameters: their masks, their start, and the weights they give.

The first unit of each hidden group is its *path*. Weights into it are multiplied by PATH_SCALE,
and those out of it divided. tanh leaves so small a number as it is, so a plain tanh network gets
a linear path for every column, and its outputs have no bound.
"""

from typing import NamedTuple

import numpy as np

from spacefill.kernels.flow.blocks import group_edges
from spacefill.model.flow import Flow

PATH_SCALE = 2.0**-30
# Starting sizes. A tanh unit gets about 1 from its own group, and ACROSS from the others. A path
# gets BEND from its group's tanh units, so the network starts near the identity.
ACROSS, BEND, FIRST_BIAS, LATER_BIAS, JITTER = 0.5, 0.1, 1.0, 0.3, 0.5


class Masks(NamedTuple):
    """Arrays laid out like a flow's parameters."""

    factors: np.ndarray  # The paths' scales, and 0 for the weights that stay zero.
    trained: np.ndarray
    own: np.ndarray  # Weights within a group, which are positive,
    paths: np.ndarray  # and those of them from path to path.


def _groups(shape: Flow, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's group, and whether it is that group's path."""
    edges = group_edges(shape.layers[layer], shape.inputs)
    groups = np.repeat(np.arange(shape.inputs), np.diff(edges))
    return groups, np.isin(np.arange(len(groups)), edges)


def masks_for(shape: Flow) -> Masks:
    """Constant and derived columns keep to their paths, and touch no other column."""
    masks, free = Masks(*np.zeros((4, len(shape.params)), np.float32)), ~shape.maps.fixed
    for layer, views in enumerate(zip(*map(shape.split, masks), strict=True)):
        (ins, from_path), (outs, to_path) = _groups(shape, layer), _groups(shape, layer + 1)
        own = outs[:, None] == ins
        paths = own & to_path[:, None] & from_path
        used = (outs[:, None] >= ins) & free[outs, None] & free[ins]
        scale = np.where(to_path & (layer + 2 < len(shape.layers)), PATH_SCALE, 1.0)
        factors = (used | paths) * scale[:, None] / np.where(from_path & (layer > 0), PATH_SCALE, 1)
        values = (factors, scale * free[outs]), (used, free[outs]), (own, 0), (paths, 0)
        for (weights, biases), value in zip(views, values, strict=True):
            weights[:], biases[:] = value
    return masks


def starting_free(shape: Flow, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    free = np.zeros_like(masks.factors)
    for layer, (weights, biases) in enumerate(shape.split(free)):
        _, used, own, paths = (shape.split(mask)[layer][0] > 0 for mask in masks)
        is_tanh = ~_groups(shape, layer + 1)[1][:, None]
        noise = rng.standard_normal(weights.shape)
        logs = np.log(np.where(is_tanh, 1, BEND) / own.sum(axis=1, keepdims=True)) + JITTER * noise
        across = ACROSS * is_tanh * noise / np.sqrt(used.sum(axis=1, keepdims=True) + 1)
        weights[:] = np.where(own, 4 * np.sinh(logs / 4), across) * used * ~paths
        biases[:] = rng.normal(0, LATER_BIAS if layer else FIRST_BIAS, len(biases)) * is_tanh[:, 0]
    return free


def with_free(shape: Flow, masks: Masks, free: np.ndarray, whitening: np.ndarray) -> Flow:
    """The network that free parameters stand for, with the whitening in its first layer."""
    weights = np.where(masks.own > 0, np.exp(4 * np.arcsinh(free / 4)), free)
    return _whitened(shape.with_params(masks.factors * weights), whitening)


def copula(shape: Flow, masks: Masks, whitening: np.ndarray) -> Flow:
    """The network that only whitens the column maps' outputs: a Gaussian copula."""
    return _whitened(shape.with_params(masks.factors * masks.paths), whitening)


def _whitened(net: Flow, whitening: np.ndarray) -> Flow:
    first = net.weights[0]
    first[:] = first.astype(np.float64) @ whitening
    return net
