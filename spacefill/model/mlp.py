"""A multilayer perceptron on one flat float32 array: W0 as (out, in), b0, W1, b1 and so on."""

import copy
import itertools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.simd import LANES
from spacefill.spec.activations import Names, is_bounded, joined, layer_activations, listed

Self = TypeVar("Self", bound="MLP")
SAFE_SUM = 1e30  # It saturates any bounded activation, and is well inside float32.


def parameter_count(layers: Sequence[int]) -> int:
    """The number of weights and biases in a network of these widths."""
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(layers))


def split(layers: Sequence[int], flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's (weights, biases), as views."""
    views = []
    for fan_in, fan_out in itertools.pairwise(layers):
        size = fan_in * fan_out
        views.append((flat[:size].reshape(fan_out, fan_in), flat[size : size + fan_out]))
        flat = flat[size + fan_out :]
    return views


def flatten(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike | None]
) -> tuple[list[int], np.ndarray]:
    """Undo `split`. Returns the layers' widths too. A missing bias is zero."""
    matrices = [checks.finite_array(f"weights[{i}]", w) for i, w in enumerate(weights)]
    if not matrices or len(biases) != len(matrices):
        raise ValueError(
            f"need one or more weight matrices and as many biases, "
            f"got {len(matrices)} and {len(biases)}"
        )
    layers, pieces = [np.atleast_1d(matrices[0]).shape[-1]], []
    for i, (matrix, given) in enumerate(zip(matrices, biases, strict=True)):
        if matrix.ndim != 2 or matrix.shape[1] != layers[-1]:
            raise ValueError(
                f"weights[{i}] must have shape (out, {layers[-1]}), got {matrix.shape}"
            )
        width = len(matrix)
        vector = checks.finite_array(f"biases[{i}]", np.zeros(width) if given is None else given)
        if vector.shape != (width,):
            raise ValueError(f"biases[{i}] must have shape ({width},), got {vector.shape}")
        layers.append(width)
        pieces += [matrix.ravel(), vector]
    return layers, np.concatenate(pieces)


class MLP:
    """The part of a `Network` that the kernels see: its layers, activations and parameters."""

    def __init__(
        self, layers: Sequence[int], params: ArrayLike | None, activation: Names,
        output_activation: str | None,
    ) -> None:  # fmt: skip
        self._layers = checks.widths(layers)
        count = parameter_count(self._layers)
        scratch = LANES * sum(self._layers)
        checks.fits_in_memory(f"a network of {count:,} parameters", 16 * (count + scratch))
        self._activations = layer_activations(len(self._layers) - 1, activation, output_activation)
        self._hidden = joined(self._activations[:-1] or listed(activation))
        self._topology = read_only(kernels.topology(self._layers, self._activations))
        self._params = np.zeros(count, np.float32)
        if params is not None:
            self.params = params

    @property
    def layers(self) -> tuple[int, ...]:
        """The widths, from inputs to outputs."""
        return self._layers

    @property
    def inputs(self) -> int:
        """The width of an input row."""
        return self._layers[0]

    @property
    def outputs(self) -> int:
        """The width of an output row."""
        return self._layers[-1]

    @property
    def activations(self) -> tuple[str, ...]:
        """Each layer's activation, the last layer's included."""
        return self._activations

    @property
    def activation(self) -> str:
        """The hidden layers' activation. If they differ, their names joined by commas."""
        return self._hidden

    @property
    def output_activation(self) -> str:
        """The last layer's activation."""
        return self._activations[-1]

    @property
    def topology(self) -> np.ndarray:
        """The table that describes this network's shape to `spacefill.kernels`."""
        return self._topology

    @property
    def params(self) -> np.ndarray:
        """All parameters, as one flat float32 array. Assigning to it checks and copies."""
        return self._params

    @params.setter
    def params(self, values: ArrayLike) -> None:
        values = checks.finite_array("params", values)
        if values.shape != self._params.shape:
            raise ValueError(
                f"params must have shape {self._params.shape} for layers {self._layers}, "
                f"got {values.shape}"
            )
        self._params[:] = values

    def split(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Cut an array that is laid out like `params`, such as a gradient, into layers.

        Parameters
        ----------
        flat : ndarray, shape (parameters,)

        Returns
        -------
        list of (ndarray, ndarray)
            Each layer's weights, as (out, in), and its biases. They are views of `flat`.
        """
        return split(self._layers, flat)

    @property
    def weights(self) -> list[np.ndarray]:
        """Each layer's (out, in) matrix, as a view of `params`."""
        return [weights for weights, _ in self.split(self._params)]

    @property
    def biases(self) -> list[np.ndarray]:
        """Each layer's vector, as a view of `params`."""
        return [biases for _, biases in self.split(self._params)]

    def with_params(self: Self, params: ArrayLike) -> Self:
        """A network like this one, with other parameters.

        Parameters
        ----------
        params : array_like, shape (parameters,)
            They are checked and copied.

        Returns
        -------
        Network

        Examples
        --------
        >>> net = sf.Network((1, 1), [2, 0], "identity")
        >>> net.with_params(net.params + 1)([10]).tolist()
        [31.0]
        """
        twin = self.copy()
        twin.params = params
        return twin

    @property
    def flat(self) -> np.ndarray:
        """All that training changes: `params`, and after them any more that a subclass has."""
        return self._params

    def with_flat(self: Self, flat: ArrayLike) -> Self:
        """A network like this one, with a copy of another `flat`."""
        return self.with_params(flat)

    def copy(self: Self) -> Self:
        """A network like this one, whose parameters are its own."""
        twin = copy.copy(self)
        twin._params = self._params.copy()
        return twin

    def _run(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        if not kernels.forward(self._params, self._topology, rows, out):
            self._redo_overflowed(rows, out)
        return out

    def _redo_overflowed(self, rows: np.ndarray, results: np.ndarray) -> None:
        """Huge rows overflow the first layer, but a bounded activation needs only their sign."""
        if not is_bounded(self._activations[0]):
            return
        huge = np.isfinite(rows).all(axis=1) & ~np.isfinite(results).all(axis=1)
        largest_weights = np.abs(self.weights[0]).max(axis=0).astype(np.float64)
        largest_sums = np.abs(rows[huge]) @ largest_weights
        shrinkage = np.maximum(largest_sums / SAFE_SUM, 1)
        shrunk = (rows[huge] / shrinkage[:, None]).astype(np.float32)
        redone = np.empty((len(shrunk), self.outputs), np.float32)
        kernels.forward(self._params, self._topology, shrunk, redone)
        results[huge] = redone

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._layers}, activation={self.activation!r}, "
            f"output_activation={self.output_activation!r})"
        )
