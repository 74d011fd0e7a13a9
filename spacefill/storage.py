"""The saved format: an .npz of plain arrays, with its metadata in one JSON string."""

import contextlib
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import checks
from .files import PathLike, atomic_write
from .network import Network

FORMAT = 1
# What zipfile and NumPy's header parser raise on damaged bytes.
_UNREADABLE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
    ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, TypeError,
)  # fmt: skip


@dataclass(frozen=True)
class Saved:
    """Everything in a file."""

    network: Network
    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]


def grouped(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def group(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `grouped`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def layer_arrays(net: Network) -> dict[str, np.ndarray]:
    """The parameters under the names that a PyTorch `nn.Sequential` gives them."""
    arrays = {}
    for layer, (weights, biases) in enumerate(net.split(net.params)):
        arrays[f"{2 * layer}.weight"], arrays[f"{2 * layer}.bias"] = weights, biases
    if net.input_offset is not None:
        arrays["input_offset"] = net.input_offset
    return arrays


def description(net: Network) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "layers": net.layers,
        "activation": net.activation,
        "output_activation": net.output_activation,
        "bias": net.bias,
        "columns": net.columns,
        "has_input_offset": net.input_offset is not None,
    }


def save(
    path: PathLike,
    net: Network,
    meta: Mapping[str, Any] | None = None,
    arrays: Mapping[str, np.ndarray] | None = None,
    *,
    overwrite: bool,
) -> None:
    text = json.dumps({**description(net), "settings": None, "seed": None, **(meta or {})})
    checks.finite_array("params", net.params)  # Or the file could not be loaded again.
    content: dict[str, Any] = {**layer_arrays(net), **(arrays or {}), "meta": np.array(text)}
    with atomic_write(path, overwrite) as file:
        np.savez(file, **content)


@contextlib.contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Report contents that make no sense as a fault of the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged or not a spacefill file: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is damaged or not a spacefill file: {error}") from None


def read(path: PathLike) -> Saved:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        except _UNREADABLE as error:
            raise ValueError(f"{path} is damaged or not a spacefill file: {error}") from None
    with blaming(path):
        meta = json.loads(arrays.pop("meta").item())
        newer = meta["format"] > FORMAT
    if newer:
        raise ValueError(
            f"{path} has the newer format {meta['format']}, and this spacefill reads up to "
            f"{FORMAT}; upgrade spacefill"
        )
    with blaming(path):
        return Saved(network_from(arrays, meta), meta, arrays)


def network_from(arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> Network:
    places = range(0, 2 * sum(name.endswith(".weight") for name in arrays), 2)
    found = Network.from_arrays(
        [arrays[f"{i}.weight"] for i in places], [arrays[f"{i}.bias"] for i in places]
    )
    if tuple(meta.get("layers", found.layers)) != found.layers:
        raise ValueError(f"its arrays have layers {found.layers}, its metadata {meta['layers']}")
    return Network(
        found.layers, found.params, meta["activation"], meta["output_activation"],
        bias=meta.get("bias", True), columns=meta.get("columns"),
        input_offset=arrays["input_offset"] if meta.get("has_input_offset") else None,
    )  # fmt: skip


def load(path: PathLike) -> Network:
    """The network in a saved file: a plain one, a result or a checkpoint."""
    return read(path).network
