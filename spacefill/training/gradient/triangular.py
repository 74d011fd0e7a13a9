"""A triangular network's free parameters: their masks, their start, and the weights they give."""

import numpy as np

from spacefill.kernels.flow.blocks import PATH_SCALE, group_edges
from spacefill.model.flow import Flow

K = dict(own=1.0, cross=0.5, bias=1.0, mid=1.0, midcross=0.5, midbias=0.3, out=0.1)


def positive(free: np.ndarray) -> np.ndarray:
    return np.exp(4 * np.arcsinh(free / 4))


def free_for(weights: np.ndarray) -> np.ndarray:
    return 4 * np.sinh(np.log(weights) / 4)


class Triangular:
    """Arrays laid out like a flow's parameters.

    `factors` is 0 for the weights that stay zero, and otherwise scales the linear paths. `own`
    marks the weights within a group, and `paths` those from path to path among them.
    """

    def __init__(self, shape: Flow, whitening: np.ndarray) -> None:
        self.shape, self.whitening = shape, whitening
        count, width, fixed = len(shape.params), shape.inputs, shape.maps.fixed
        self.factors, self.own, self.paths = np.zeros((3, count), np.float32)
        self.trained = np.zeros(count, np.float32)
        last, side = len(shape.layers) - 1, 1
        for layer in range(last):
            (ins, from_path), (outs, to_path) = (self._groups(layer + i) for i in (0, 1))
            own = outs[:, None] == ins
            paths = own & to_path[:, None] & from_path
            used = (side * (outs[:, None] - ins) >= 0) & ~fixed[outs, None] & ~fixed[ins]
            # So that far rows keep their order, no path is fed by another column's.
            if side < 0:
                used &= own | ~(to_path[:, None] & from_path)
            scale = np.where(to_path & (layer + 1 < last), PATH_SCALE, 1.0)
            unscale = np.where(from_path & (layer > 0), 1 / PATH_SCALE, 1.0)
            self._set(self.factors, layer, (used | paths) * scale[:, None] * unscale, scale)
            self._set(self.trained, layer, used, ~fixed[outs])
            self._set(self.own, layer, own, 0)
            self._set(self.paths, layer, paths, 0)
            side = -side if len(outs) == width else side

    def _groups(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's group, and whether it is that group's path."""
        edges = group_edges(self.shape.layers[layer], self.shape.inputs)
        groups = np.repeat(np.arange(self.shape.inputs), np.diff(edges))
        return groups, np.isin(np.arange(len(groups)), edges)

    def _set(self, flat: np.ndarray, layer: int, weights: np.ndarray, biases: object) -> None:
        matrix, vector = self.shape.split(flat)[layer]
        matrix[:], vector[:] = weights, biases

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Free parameters that are near the identity, with tanh units spread over the data."""
        free, width = np.zeros_like(self.factors), self.shape.inputs
        for layer, (matrix, biases) in enumerate(self.shape.split(free)):
            own, paths = (self.shape.split(mask)[layer][0] > 0 for mask in (self.own, self.paths))
            used = self.shape.split(self.trained)[layer][0]
            bends = ~self._groups(layer + 1)[1]
            first = matrix.shape[1] == width
            gain, cross, bias = (K["own"], K["cross"], K["bias"]) if first else (K["mid"], K["midcross"], K["midbias"])
            sizes = np.where(bends, gain, K["out"]) / own.sum(axis=1)
            within = sizes[:, None] * np.exp(0.5 * rng.standard_normal(matrix.shape))
            across = rng.standard_normal(matrix.shape) * used / np.sqrt(used.sum(axis=1, keepdims=True) + 1)
            matrix[:] = np.where(own, free_for(within), cross * across * bends[:, None])
            matrix[paths & ~bends[:, None]] = 0
            biases[:] = bias * rng.standard_normal(len(biases)) * bends
        return free

    def weights(self, free: np.ndarray) -> np.ndarray:
        return self._folded(self.factors * np.where(self.own > 0, positive(free), free))

    def copula(self) -> np.ndarray:
        """The weights of the whitening alone."""
        return self._folded(self.factors * self.paths)

    def _folded(self, params: np.ndarray) -> np.ndarray:
        first = self.shape.split(params)[0][0]
        first[:] = np.einsum("oj,ji->oi", first, self.whitening)
        return params
