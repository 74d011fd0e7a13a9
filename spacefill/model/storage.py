"""The saved format: an .npz of plain arrays, with its metadata in one JSON string.

A name that ends in .safetensors holds a network alone, with the same string in its metadata.
"""

import contextlib
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, atomic_write
from spacefill.formats import tensor_file

from .exchange import from_state_dict, layer_arrays, to_state_dict
from .network import Network

FORMAT = 1
_META_KEY = "spacefill"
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


def check_holds_runs(path: PathLike) -> None:
    """PyTorch would refuse a state dict that also held a history."""
    if tensor_file.is_named(path):
        raise ValueError(
            f"{path} can hold a network but not a training run; save the run as .npz, "
            "then use `spacefill convert` or result.network.save"
        )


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
    if meta or arrays:
        check_holds_runs(path)
    if tensor_file.is_named(path):
        encoded = tensor_file.encode(to_state_dict(net, tensors=False), {_META_KEY: text})
        with atomic_write(path, overwrite) as file:
            file.write(encoded)
        return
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


def _contents(path: PathLike) -> tuple[dict[str, np.ndarray], str | None]:
    """A file's arrays and its JSON string, which another program's .safetensors lacks."""
    if tensor_file.is_named(path):
        with blaming(path):
            arrays, metadata = tensor_file.decode(Path(path).read_bytes())
        return arrays, metadata.get(_META_KEY)
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        except _UNREADABLE as error:
            raise ValueError(f"{path} is damaged or not a spacefill file: {error}") from None
    with blaming(path):
        return arrays, str(arrays.pop("meta").item())


def read(
    path: PathLike,
    activation: str | None = None,
    output_activation: str | None = None,
    order: Sequence[str] | None = None,
) -> Saved:
    arrays, text = _contents(path)
    if text is None:
        if activation is None or output_activation is None:
            raise ValueError(
                f"{path} does not record its activations; give activation and output_activation "
                "to spacefill.load, or --activation and --output-activation to `spacefill convert`"
            )
        return Saved(from_state_dict(arrays, activation, output_activation, order=order), {}, {})
    saved = _own(path, arrays, text)
    for name, given in (("activation", activation), ("output_activation", output_activation)):
        if given not in (None, recorded := getattr(saved.network, name)):
            raise ValueError(f"{path} records its {name} as {recorded}, but {given} was given")
    return saved


def _own(path: PathLike, arrays: dict[str, np.ndarray], text: str) -> Saved:
    with blaming(path):
        meta = json.loads(text)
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
    bias_named = arrays.__getitem__ if meta.get("bias", True) else arrays.get
    found = Network.from_arrays(
        [arrays[f"{i}.weight"] for i in places], [bias_named(f"{i}.bias") for i in places]
    )
    if tuple(meta.get("layers", found.layers)) != found.layers:
        raise ValueError(f"its arrays have layers {found.layers}, its metadata {meta['layers']}")
    return Network(
        found.layers, found.params, meta["activation"], meta["output_activation"],
        bias=meta.get("bias", True), columns=meta.get("columns"),
        input_offset=arrays["input_offset"] if meta.get("has_input_offset") else None,
    )  # fmt: skip


def load(
    path: PathLike,
    *,
    activation: str | None = None,
    output_activation: str | None = None,
    order: Sequence[str] | None = None,
) -> Network:
    """The network in a saved file: a plain one, a result or a checkpoint.

    The other arguments are those of `from_state_dict`, for another program's .safetensors file.
    """
    return read(path, activation, output_activation, order).network
