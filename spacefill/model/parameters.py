"""A network's parameters as one flat array: W0 as (out, in), b0, W1, b1 and so on."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks


def parameter_count(layers: Sequence[int]) -> int:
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
