"""Linear changes of units for a network's inputs and outputs, and the tables that defeat them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .network import Network

# Directions with less than this share of a standardised column's variance hold only rounding.
LEAST_VARIANCE = 1e-9
# Beyond this ratio of a column's offset to the detail in it, float32 inputs would lose the detail.
LARGEST_FOLDED_OFFSET = 2000
# Outputs lose more, since every term of their sums is rounded at the size of the bias.
LARGEST_FOLDED_CENTRE = 200
# Weights as large as the inverse of these still fit in float32.
SMALLEST_SPREAD, LARGEST_SPREAD = 1e-30, 1e30
# A column with less of a unit vector than this is not named as part of a dependence.
LEAST_LOADING = 0.01


def column_label(names: Sequence[str] | None, index: Any) -> str:
    return f"column {names[index]!r}" if names else f"column {index + 1}"


def check_spans(rows: np.ndarray, names: Sequence[str] | None) -> None:
    for index, column in enumerate(rows.T):
        label, span = column_label(names, index), float(column.max()) - float(column.min())
        if not SMALLEST_SPREAD < span < LARGEST_SPREAD:
            raise ValueError(f"{label} spans {span:.3g}, beyond what float32 weights can rescale")


def fit_whitening(
    rows: np.ndarray, rank: int, names: Sequence[str] | None
) -> tuple[np.ndarray, np.ndarray]:
    """(mean, matrix) such that (rows - mean) @ matrix is white, in `rank` or more directions."""
    mean = rows[0] + (rows - rows[0]).mean(axis=0)  # A plain sum would round large offsets.
    centred = rows - mean
    spread = np.sqrt(np.mean(centred**2, axis=0))
    if not spread.all():
        label = column_label(names, spread.argmin())
        raise ValueError(f"{label} is constant but for a few rows; leave it out")
    centred /= spread
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    kept = variances > LEAST_VARIANCE
    if kept.sum() < rank:
        involved = np.flatnonzero(np.abs(axes[:, ~kept]).max(axis=1) > LEAST_LOADING)
        raise ValueError(
            f"{', '.join(column_label(names, i) for i in involved)} are linearly dependent, so "
            f"the data has {kept.sum()} dimensions and cannot fill {rank}; leave one out"
        )
    # The symmetric root moves each column least, so the network still sees its own shape.
    root = (axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T
    return mean, root / spread[:, None]


def fold_whitening(net: Network, mean: np.ndarray, matrix: np.ndarray) -> Network:
    """A network that takes raw rows, from one that takes whitened rows."""
    folded = net.copy()
    distant = np.abs(mean) * np.abs(matrix).max(axis=1) > LARGEST_FOLDED_OFFSET
    folded.input_offset = np.where(distant, mean, 0.0) if distant.any() else None
    weights, biases = folded.split(folded.params)[0]
    weights[:] = np.einsum("oj,ij->oi", weights.astype(np.float64), matrix)
    biases[:] = biases - (weights * np.where(distant, 0.0, mean)).sum(axis=1)
    return folded


def raw_outputs(net: Network, centre: ArrayLike, scale: ArrayLike) -> Network:
    """A network that gives centre + scale * net(x)."""
    return _rescaled(net, np.asarray(scale, np.float64), 0.0, centre, detail=scale)


def standard_outputs(net: Network, centre: ArrayLike, scale: ArrayLike) -> Network:
    """A network that gives (net(x) - centre) / scale, which undoes `raw_outputs`."""
    return _rescaled(net, 1 / np.asarray(scale, np.float64), centre, 0.0, detail=np.inf)


def _rescaled(net: Network, factor: np.ndarray, before: Any, after: Any, detail: Any) -> Network:
    """(net(x) - before) * factor + after, in the last layer as far as float32 keeps `detail`."""
    result = net.copy()
    scale, offset = _output_map(net)
    scale, offset = scale * factor, (offset - before) * factor + after
    if net.output_activation == "identity":
        weights, biases = result.split(result.params)[-1]
        weights[:] = weights * scale[:, None]
        kept = (np.abs(offset) > LARGEST_FOLDED_CENTRE * np.abs(detail)) | (not net.bias)
        biases[:] = biases * scale + np.where(kept, 0.0, offset)
        scale, offset = np.ones_like(scale), np.where(kept, offset, 0.0)
    result.output_scale = None if np.allclose(scale, 1, rtol=1e-12, atol=0) else scale
    result.output_offset = offset if offset.any() else None
    return result


def _output_map(net: Network) -> tuple[np.ndarray, np.ndarray]:
    scale = np.ones(net.outputs) if net.output_scale is None else net.output_scale
    return scale, np.zeros(net.outputs) if net.output_offset is None else net.output_offset


def for_kernels(net: Network) -> Network:
    """The same map in `params` and `topology` alone: an output scale or offset becomes a layer."""
    if net.output_scale is None and net.output_offset is None:
        return net
    scale, offset = _output_map(net)
    weights, biases = [*net.weights, np.diag(scale)], [*net.biases, offset]
    return Network.from_arrays(weights, biases, [*net.activations, "identity"])
