"""A multilayer perceptron whose parameters are one flat float32 array."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.simd import LANES
from spacefill.spec.activations import default_output, is_bounded
from spacefill.spec.problem import Problem


def parameter_count(layers: Sequence[int]) -> int:
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in zip(layers, layers[1:], strict=False))


class Network:
    """Layers of act(W x + b). `params` holds W0 as (out, in), b0, W1, b1 and so on.

    The last layer applies `output_activation`, which defaults to `activation`, or to identity
    after a rectifier. Without `params`, all are zero. With `bias=False`, training leaves the
    biases at zero.

    `columns` names the inputs. `input_offset` is subtracted from inputs in float64, which keeps
    columns such as timestamps accurate; training on data sets it where it is needed.
    """

    def __init__(
        self,
        layers: Sequence[int],
        params: ArrayLike | None = None,
        activation: str = "tanh",
        output_activation: str | None = None,
        *,
        bias: bool = True,
        columns: Sequence[str] | None = None,
        input_offset: ArrayLike | None = None,
    ) -> None:
        self._layers = checks.widths(layers)
        count = parameter_count(self._layers)
        scratch = LANES * sum(self._layers)
        checks.fits_in_memory(f"a network of {count:,} parameters", 16 * (count + scratch))
        self._topology = read_only(kernels.topology(self._layers, activation, output_activation))
        self._activations = activation, output_activation or default_output(activation)
        self._params = np.zeros(count, np.float32)
        self._rows_per_call = rows_per_call(count + 100 * self.inputs)
        if params is not None:
            self.params = params
        self.bias = bool(bias)
        self.columns = None if columns is None else tuple(map(str, columns))
        self.input_offset = None
        if input_offset is not None:
            offset = checks.finite_array("input_offset", input_offset, np.float64)
            self.input_offset = read_only(offset.copy())
        for name, value in (("columns", self.columns), ("input_offset", self.input_offset)):
            if value is not None and np.shape(value) != (self.inputs,):
                raise ValueError(f"{name} must have an entry for each of {self.inputs} inputs")

    @classmethod
    def random(
        cls,
        layers: Sequence[int],
        activation: str = "tanh",
        output_activation: str | None = None,
        *,
        init: str = "original",
        bias: str | None = None,
        problem: Problem | None = None,
        rng: Any = None,
    ) -> "Network":
        """A network from an initialiser: original, xavier, kaiming, normal, spread or smooth.

        `bias` is "zero", "random" or "none", and defaults to the initialiser's own choice. The
        last two scale their outputs to suit `problem`.
        """
        from .initializers import initialize

        return initialize(
            cls(layers, None, activation, output_activation), init, bias, problem, rng
        )

    @classmethod
    def from_arrays(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike | None] | None = None,
        activation: str = "tanh",
        output_activation: str | None = None,
    ) -> "Network":
        """A network from (out, in) weight matrices and bias vectors. A missing bias is zero."""
        matrices = [checks.finite_array(f"weights[{i}]", w) for i, w in enumerate(weights)]
        vectors = [None] * len(matrices) if biases is None else list(biases)
        if not matrices or len(vectors) != len(matrices):
            raise ValueError(
                f"need one or more weight matrices and as many biases, "
                f"got {len(matrices)} and {len(vectors)}"
            )
        layers, pieces = [np.atleast_1d(matrices[0]).shape[-1]], []
        for i, (matrix, given) in enumerate(zip(matrices, vectors, strict=True)):
            if matrix.ndim != 2 or matrix.shape[1] != layers[-1]:
                raise ValueError(
                    f"weights[{i}] must have shape (out, {layers[-1]}), got {matrix.shape}"
                )
            width = len(matrix)
            vector = (
                np.zeros(width) if given is None else checks.finite_array(f"biases[{i}]", given)
            )
            if vector.shape != (width,):
                raise ValueError(f"biases[{i}] must have shape ({width},), got {vector.shape}")
            layers.append(width)
            pieces += [matrix.ravel(), vector]
        bias = any(vector is not None for vector in vectors)
        return cls(layers, np.concatenate(pieces), activation, output_activation, bias=bias)

    @property
    def layers(self) -> tuple[int, ...]:
        return self._layers

    @property
    def inputs(self) -> int:
        return self._layers[0]

    @property
    def outputs(self) -> int:
        return self._layers[-1]

    @property
    def activation(self) -> str:
        return self._activations[0]

    @property
    def output_activation(self) -> str:
        return self._activations[1]

    @property
    def topology(self) -> np.ndarray:
        """The table that describes this network's shape to `spacefill.kernels`."""
        return self._topology

    @property
    def params(self) -> np.ndarray:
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
        """Each layer's (weights, biases), as views of any array laid out like `params`."""
        views = []
        for fan_in, fan_out, start in self._topology[:, :3].tolist():
            middle = start + fan_in * fan_out
            views.append((flat[start:middle].reshape(fan_out, fan_in), flat[middle:][:fan_out]))
        return views

    @property
    def weights(self) -> list[np.ndarray]:
        return [weights for weights, _ in self.split(self._params)]

    @property
    def biases(self) -> list[np.ndarray]:
        return [biases for _, biases in self.split(self._params)]

    def with_params(self, params: ArrayLike) -> "Network":
        """A network like this one, with a copy of other parameters."""
        twin = self.copy()
        twin.params = params
        return twin

    def copy(self) -> "Network":
        twin = copy.copy(self)
        twin._params = self._params.copy()
        return twin

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Outputs (..., outputs) for inputs (..., inputs).

        A one-input network also takes a flat list of samples. NaN in a row gives NaN out.
        """
        given = checks.real_array("x", x)
        if given.shape[-1:] != self._layers[:1]:
            if self.inputs > 1 or given.ndim > 1:
                raise ValueError(f"x must have shape (..., {self.inputs}), got {given.shape}")
            given = given[..., None]
        rows = given if given.ndim == 2 else given.reshape(-1, self.inputs)
        if len(rows) <= self._rows_per_call:
            out = self._map(rows, np.empty((len(rows), self._layers[-1]), np.float32))
        else:
            checks.fits_in_memory(f"mapping {len(rows):,} rows", 4 * len(rows) * self.outputs)
            out = np.empty((len(rows), self.outputs), np.float32)
            for start in range(0, len(rows), self._rows_per_call):
                part = slice(start, start + self._rows_per_call)
                self._map(rows[part], out[part])
        return out if given.ndim == 2 else out.reshape(*given.shape[:-1], -1)

    def _map(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        if self.input_offset is not None:
            rows = rows - self.input_offset
        rows = checks.as_float32("x", rows)
        if not kernels.forward(self._params, self._topology, rows, out):
            self._redo_overflowed(rows, out)
        return out

    def _redo_overflowed(self, rows: np.ndarray, results: np.ndarray) -> None:
        """Huge rows overflow the first layer, but a bounded activation needs only their sign."""
        if not is_bounded(self.activation if len(self._layers) > 2 else self.output_activation):
            return
        huge = np.isfinite(rows).all(axis=1) & ~np.isfinite(results).all(axis=1)
        reach = np.abs(rows[huge]) @ np.abs(self.weights[0]).max(axis=0).astype(np.float64)
        shrunk = (rows[huge] / np.maximum(reach / 1e30, 1)[:, None]).astype(np.float32)
        redone = np.empty((len(shrunk), self.outputs), np.float32)
        kernels.forward(self._params, self._topology, shrunk, redone)
        results[huge] = redone

    def sample(self, count: int, rng: Any = None) -> np.ndarray:
        """Outputs for `count` inputs drawn from N(0, I)."""
        count = checks.whole("count", count)
        checks.fits_in_memory(f"{count:,} samples", 4 * count * (self.inputs + self.outputs))
        return self(normal_draws(key(seed_from(rng), "sample"), count, self.inputs))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write an .npz file, or a .safetensors file if `path` ends so, atomically."""
        from .storage import save

        save(path, self, overwrite=overwrite)

    def state_dict(self, *, tensors: bool | None = None) -> dict[str, Any]:
        """The parameters under PyTorch's names; see `spacefill.to_state_dict`."""
        from .exchange import to_state_dict

        return to_state_dict(self, tensors=tensors)

    @staticmethod
    def from_state_dict(
        state: Mapping[str, Any],
        activation: str,
        output_activation: str,
        *,
        order: Sequence[str] | None = None,
    ) -> "Network":
        """A network from PyTorch's tensors, or from arrays; see `spacefill.from_state_dict`."""
        from .exchange import from_state_dict

        return from_state_dict(state, activation, output_activation, order=order)

    def __repr__(self) -> str:
        return (
            f"Network({self._layers}, activation={self.activation!r}, "
            f"output_activation={self.output_activation!r})"
        )


def normal_draws(seed: int, *shape: int) -> np.ndarray:
    draws = np.empty(shape, np.float32)
    kernels.fill_normal(seed, 0, draws.reshape(-1))
    return draws


def rows_per_call(work: float, least: int = 4 * LANES) -> int:
    """How many items of `work` multiply-adds make a kernel call short enough for Ctrl-C."""
    return max(least, int(4e9 / (work + 100)) // least * least)
