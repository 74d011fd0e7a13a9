"""A triangular network's free parameters: their masks, their start, and the weights they give.

The first unit of each hidden group is its *path*. Weights into it are multiplied by PATH_SCALE,
and those out of it divided. tanh leaves so small a number as it is, so a plain tanh network gets
a linear path for every column, and its outputs have no bound.
"""

from typing import NamedTuple

import numpy as np

from spacefill.kernels.flow.blocks import group_edges
from spacefill.model.flow import Flow

from .copula import whitening

PATH_SCALE = 2.0**-30
# Starting sizes. A tanh unit gets about 1 from its own group, and ACROSS from the others. A path
# gets BEND from its group's tanh units, so the network starts near the identity.
ACROSS, BEND, FIRST_BIAS, LATER_BIAS = 0.5, 0.1, 1.5, 0.3
# Units that see many inputs overfit first, so they step less and their weights are held more.
# These are for one that sees USUAL_INPUTS. Positive weights move on a log scale, and faster.
USUAL_INPUTS, PRECISION, OWN_RATE = 32, 5.0, 2.0
# Paths are held near a slope of 1, or the density would have heavy tails where no row objects.
PATH_PRECISION = 100.0


class Masks(NamedTuple):
    """Arrays laid out like a flow's parameters."""

    factors: np.ndarray  # The paths' scales, and 0 for the weights that stay zero.
    own: np.ndarray  # Weights within a group, which are positive,
    paths: np.ndarray  # and those of them from path to path.
    rates: np.ndarray  # What multiplies each step. 0 where a parameter is not trained.
    precisions: np.ndarray  # Of a normal prior, on the paths and the weights between groups.


def _groups(shape: Flow, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's group, and whether it is that group's path."""
    edges = group_edges(shape.layers[layer], shape.inputs)
    groups = np.repeat(np.arange(shape.inputs), np.diff(edges))
    return groups, np.isin(np.arange(len(groups)), edges)


def masks_for(shape: Flow) -> Masks:
    """Constant and derived columns keep to their paths, and touch no other column."""
    masks, free = Masks(*np.zeros((5, len(shape.params)), np.float32)), ~shape.maps.fixed
    for layer, views in enumerate(zip(*map(shape.split, masks), strict=True)):
        (ins, from_path), (outs, to_path) = _groups(shape, layer), _groups(shape, layer + 1)
        own = outs[:, None] == ins
        paths = own & to_path[:, None] & from_path
        used = (outs[:, None] >= ins) & free[outs, None] & free[ins]
        scale = np.where(to_path & (layer + 2 < len(shape.layers)), PATH_SCALE, 1.0)
        factors = (used | paths) * scale[:, None] / np.where(from_path & (layer > 0), PATH_SCALE, 1)
        load = (used.sum(axis=1) + 1) / USUAL_INPUTS
        rate = free[outs] / np.sqrt(load)
        values = (
            (factors, scale * free[outs]), (own, 0), (paths, 0),
            (used * rate[:, None] * np.where(own, OWN_RATE, 1), rate),
            (used * (~own * PRECISION * load[:, None] ** 2 + paths * PATH_PRECISION), 0),
        )  # fmt: skip
        for (weights, biases), value in zip(views, values, strict=True):
            weights[:], biases[:] = value
    return masks


def starting_free(shape: Flow, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    free = np.zeros_like(masks.factors)
    for layer, (weights, biases) in enumerate(shape.split(free)):
        _, own, paths, used, _ = (shape.split(mask)[layer][0] > 0 for mask in masks)
        is_tanh = ~_groups(shape, layer + 1)[1][:, None]
        noise = rng.standard_normal(weights.shape)
        logs = np.log(np.where(is_tanh, 1, BEND) / own.sum(axis=1, keepdims=True)) + noise
        across = ACROSS * is_tanh * noise / np.sqrt(used.sum(axis=1, keepdims=True) + 1)
        weights[:] = np.where(own, 4 * np.sinh(logs / 4), across) * used * ~paths
        biases[:] = rng.normal(0, LATER_BIAS if layer else FIRST_BIAS, len(biases)) * is_tanh[:, 0]
    return free


def with_free(shape: Flow, masks: Masks, free: np.ndarray, matrix: np.ndarray) -> Flow:
    """The network that free parameters stand for, with a whitening matrix in its first layer."""
    weights = np.where(masks.own > 0, np.exp(4 * np.arcsinh(free / 4)), free)
    return _after(matrix, shape.with_params(masks.factors * weights))


def copula(shape: Flow, masks: Masks, matrix: np.ndarray) -> Flow:
    """The network that only whitens the column maps' outputs: a Gaussian copula."""
    return _after(matrix, shape.with_params(masks.factors * masks.paths))


def _after(matrix: np.ndarray, net: Flow) -> Flow:
    first = net.weights[0]
    first[:] = first.astype(np.float64) @ matrix
    return net


def with_white_outputs(net: Flow, training: np.ndarray, validation: np.ndarray) -> Flow:
    """`net` with a last layer that centres and whitens its outputs, given mapped columns.

    Outputs spread wider on unseen rows, so each is narrowed by as much as validation rows show.
    """
    z, unseen = (net.from_normal(u)[0].T.astype(np.float64) for u in (training, validation))
    mean, twin = z.mean(axis=1) * ~net.maps.fixed, net.copy()
    matrix = whitening(z - mean[:, None], net.maps.fixed)
    squares = np.square(matrix @ (unseen - mean[:, None]))
    excess, noise = np.maximum(squares.mean(axis=1) - 1, 1e-9), squares.var(axis=1) / len(unseen.T)
    matrix /= np.sqrt(1 + np.maximum(excess - noise / excess, 0) * ~net.maps.fixed)[:, None]
    weights, biases = twin.split(twin.params)[-1]
    weights[:], biases[:] = matrix @ weights, matrix @ (biases - mean)
    return twin
