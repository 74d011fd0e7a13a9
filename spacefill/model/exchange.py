"""Networks to and from PyTorch. State dicts of arrays need no torch, and nothing is unpickled."""

import importlib
import importlib.util
import itertools
import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from spacefill.base import checks

from .network import Network

OFFSET = "input_offset"
MOST_FAMILIES = 7  # Every order of them is tried.


def layer_arrays(net: Network) -> dict[str, np.ndarray]:
    """The parameters under the names that a PyTorch `nn.Sequential` gives them."""
    arrays = {}
    for layer, (weights, biases) in enumerate(net.split(net.params)):
        arrays[f"{2 * layer}.weight"], arrays[f"{2 * layer}.bias"] = weights, biases
    if net.input_offset is not None:
        arrays[OFFSET] = net.input_offset
    return arrays


def to_state_dict(net: Network, *, tensors: bool | None = None) -> dict[str, Any]:
    """A copy of the parameters, which `to_torch(net)` or a like `nn.Sequential` can load.

    The values are tensors if torch is installed, and else arrays; `tensors` forces either.
    A network without biases has no entries for them.
    """
    biased = net.bias or any(biases.any() for biases in net.biases)
    arrays = {
        name: array.copy()
        for name, array in layer_arrays(net).items()
        if biased or not name.endswith(".bias")
    }
    if tensors is None:
        tensors = importlib.util.find_spec("torch") is not None
    if not tensors:
        return arrays
    torch = checks.extra("torch", "torch")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def from_state_dict(
    state: Mapping[str, Any],
    activation: str,
    output_activation: str,
    *,
    order: Sequence[str] | None = None,
) -> Network:
    """A network from the tensors or arrays of a chain of linear layers, under any names.

    A state dict does not record activations, so both are required. A model that ends in a linear
    layer has output_activation="identity". `order` lists the layers' names from input to output,
    for when neither their numbers, their places nor their shapes tell it.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"state must map names to tensors or arrays, got {type(state).__name__}")
    found: dict[str, dict[str, np.ndarray]] = {"weight": {}, "bias": {}, OFFSET: {}}
    for key, value in state.items():
        layer, _, part = str(key).rpartition(".")
        if isinstance(value, Mapping):
            raise ValueError(f"{key!r} holds another dict; pass the model's own state dict")
        if part not in found:
            raise ValueError(
                f"{key!r} is not the weight or bias of a linear layer; "
                "layers such as BatchNorm have no counterpart here"
            )
        found[part][layer] = _array(key, value, part)
    weights, biases, offsets = found.values()
    for layer in biases.keys() - weights.keys():
        raise ValueError(f"layer {layer!r} has a bias but no weight")
    if not weights or len(offsets) > 1:
        raise ValueError(f"a state dict needs one or more weights, and at most one {OFFSET}")
    if order is None:
        order = _layer_order(weights, in_given_order=list(state) != sorted(state))
    elif sorted(order) != sorted(weights):
        raise ValueError(f"order must list each of {', '.join(weights)} once; got {list(order)}")
    if fault := _break_in(order, weights):
        raise ValueError(f"the layers do not chain: {fault}; if they are out of turn, give order")
    for layer, bias in biases.items():
        if len(bias) != len(weights[layer]):
            raise ValueError(
                f"layer {layer!r} has {len(weights[layer])} outputs, but {len(bias)} biases"
            )
    net = Network.from_arrays([weights[n] for n in order], [biases.get(n) for n in order])
    return Network(
        net.layers, net.params, activation, output_activation,
        bias=net.bias, input_offset=next(iter(offsets.values()), None),
    )  # fmt: skip


def _array(key: str, value: Any, part: str) -> np.ndarray:
    if hasattr(value, "detach"):  # NumPy has no bfloat16, and float64 holds every torch float.
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    elif str(getattr(value, "dtype", "")) == "bfloat16":
        value = np.asarray(value).astype(np.float32)
    array = checks.finite_array(key, value, np.float64 if part == OFFSET else np.float32)
    if array.ndim != (2 if part == "weight" else 1):
        raise ValueError(
            f"{key!r} has shape {array.shape}, which is not that of a linear layer's {part}; "
            "normalisation and convolution have no counterpart here"
        )
    return array


def _layer_order(weights: Mapping[str, np.ndarray], in_given_order: bool) -> list[str]:
    """Names that differ only in their numbers are a family, and follow those numbers.

    A state dict lists families in turn. Once its keys have been sorted, as they are in a
    .safetensors file, only the shapes can tell.
    """
    families: dict[str, list[str]] = {}
    for name in sorted(weights, key=lambda name: [int(n) for n in re.findall(r"\d+", name)]):
        # Nested Sequentials give paths such as 2.0, which count as one number.
        families.setdefault(re.sub(r"\d+(\.\d+)*", "0", name), []).append(name)
    if len(families) == 1:
        return next(iter(families.values()))
    if in_given_order:
        return list(weights)
    turns = itertools.permutations(families.values()) if len(families) <= MOST_FAMILIES else ()
    orders = (list(itertools.chain(*turn)) for turn in turns)
    chains = [order for order in orders if not _break_in(order, weights)]
    if len(chains) != 1:
        shapes = ", ".join(f"{name} ({w.shape[1]} to {len(w)})" for name, w in weights.items())
        raise ValueError(
            f"names and shapes do not give one chain of the layers {shapes}; "
            "list them from input to output as order (--order)"
        )
    return chains[0]


def _break_in(order: Sequence[str], weights: Mapping[str, np.ndarray]) -> str | None:
    for before, after in itertools.pairwise(order):
        gives, takes = len(weights[before]), weights[after].shape[1]
        if gives != takes:
            return f"{before!r} gives {gives} values, and {after!r} takes {takes}"
    return None


def to_torch(net: Network) -> Any:
    """An `nn.Sequential` with a copy of the parameters, and the same outputs."""
    return _torch_modules().build(net, to_state_dict(net, tensors=True))


def from_torch(module: Any) -> Network:
    """The network that an `nn.Sequential` of linear layers and activations computes in eval mode.

    For a module with a `forward` of its own, use `from_state_dict`.
    """
    return from_state_dict(*_torch_modules().describe(module))


def _torch_modules() -> ModuleType:
    checks.extra("torch", "torch")
    return importlib.import_module("spacefill.torch_modules")
