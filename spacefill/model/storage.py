"""Networks from files, and files that hold a run beside its network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.base.files import PathLike
from spacefill.formats import archive, state_dicts
from spacefill.spec.activations import Names, layer_activations

from .network import Network


@dataclass(frozen=True)
class Saved:
    """Everything in a file. A run's own metadata is as format meta["format"] wrote it."""

    network: Network
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]


def save(
    path: PathLike,
    net: Network,
    meta: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    overwrite: bool,
    private: bool = False,
) -> None:
    """Save a run's metadata and arrays beside its network."""
    archive.check_holds_runs(path)
    archive.write(
        path, {**net.description(), **meta}, {**net.arrays(), **arrays}, overwrite, private
    )


def read(
    path: PathLike,
    activation: Names | None = None,
    output_activation: str | None = None,
    order: Sequence[str] | None = None,
) -> Saved:
    """All that a file holds. The arguments are those of `load`."""
    meta, arrays = archive.read(path)
    if not meta:
        if activation is None or output_activation is None:
            raise ValueError(
                f"{path} does not record its activations; give `activation` and "
                "`output_activation` to spacefill.load or to `spacefill convert`"
            )
        net = Network.from_state_dict(arrays, activation, output_activation, order=order)
        return Saved(net, {}, {})
    with archive.blaming(path):
        net = network_from(meta, arrays)
    given = activation or net.activation, output_activation or net.output_activation
    if layer_activations(len(net.activations), *given) != net.activations:
        raise ValueError(
            f"{path} records its activation as {net.activation} and its output_activation as "
            f"{net.output_activation}, but {given[0]} and {given[1]} were given"
        )
    return Saved(net, meta, arrays)


def network_from(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Network:
    """Undo `Network.description` and `Network.arrays`. Other entries are ignored."""
    places = range(0, 2 * len(meta["layers"]) - 2, 2)
    names = [*(f"{i}.weight" for i in places), *(f"{i}.bias" for i in places), *meta["extras"]]
    if arrays.keys().isdisjoint(meta["extras"]):  # A .safetensors file has them in layers.
        names = state_dicts.in_sequence(names)
    optional = () if meta["bias"] else (".bias",)
    state = {name: arrays[name] for name in names if name in arrays or not name.endswith(optional)}
    net = Network.from_state_dict(state, meta["activation"], meta["output_activation"])
    if tuple(meta["layers"]) != net.layers:
        raise ValueError(f"its arrays have layers {net.layers}, its metadata {meta['layers']}")
    for name in ("bias", "columns", "output_columns"):
        setattr(net, name, meta[name])
    return net


def load(
    path: PathLike,
    *,
    activation: Names | None = None,
    output_activation: str | None = None,
    order: Sequence[str] | None = None,
) -> Network:
    """Read the network in a file: a saved network, a result or a checkpoint.

    Parameters
    ----------
    path : path-like
        An .npz or .safetensors file. Nothing in it is run as code.
    activation, output_activation, order : optional
        As for `from_state_dict`. Only another program's .safetensors file needs them.

    Returns
    -------
    Network
        A `Flow`, if the file holds a one-to-one map. `load_result` gives the whole run.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format, or records other activations than those given.

    Examples
    --------
    >>> sf.Network.random((1, 10, 2)).save("net.npz")
    >>> sf.load("net.npz").layers
    (1, 10, 2)
    """
    return read(path, activation, output_activation, order).network
