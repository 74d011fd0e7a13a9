"""Layers under PyTorch's names, and their order. Nothing here needs torch or unpickles."""

import importlib.util
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spacefill.base import checks

Arrays = dict[str, np.ndarray]
OUTPUT_UNITS = "output_scale", "output_offset"
FLOW = "column_"  # The prefix of the entries that only a one-to-one map has.
MOST_FAMILIES = 7  # `_layer_order` tries every permutation of up to this many families of names.


def named(layers: Iterable[tuple[np.ndarray, np.ndarray]]) -> Arrays:
    """(weights, biases) under the names that an `nn.Sequential` with activations gives them."""
    return {
        f"{2 * index}.{part}": array
        for index, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def in_sequence(names: Collection[str]) -> list[str]:
    """The keys that `to_torch(net)` gives the entries which an .npz file calls `names`.

    Input and output offsets are separate layers, so an input offset adds 1 to every later index. A
    one-to-one map is a single layer.
    """
    if any(name.startswith(FLOW) for name in names):
        return [f"0.{name}" for name in names]
    before, _ = end_layers(dict.fromkeys(names))
    start = 1 if before else 0
    end = start + 2 * sum(name.endswith(".weight") for name in names)

    def key(name: str) -> str:
        layer, _, part = name.rpartition(".")
        if layer:
            return f"{start + int(layer)}.{part}"
        return f"{0 if name in before else end}.{name}"

    return [key(name) for name in names]


def end_layers(state: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries that act before the linear layers, and those after, without their prefixes."""
    parts = {key.rpartition(".")[2]: value for key, value in state.items()}
    after = {part: parts.pop(part) for part in OUTPUT_UNITS if part in parts}
    return {part: parts[part] for part in parts if part not in ("weight", "bias")}, after


def copied(arrays: Arrays, tensors: bool | None) -> dict[str, Any]:
    """Copies, as tensors if asked, or by default if torch is installed."""
    if tensors is None:
        tensors = importlib.util.find_spec("torch") is not None
    convert = checks.extra("torch", "torch").from_numpy if tensors else np.asarray
    return {name: convert(array.copy()) for name, array in arrays.items()}


def chain(
    state: Mapping[str, Any], order: Sequence[str] | None, is_extra: Callable[[str], bool]
) -> tuple[list[np.ndarray], list[np.ndarray | None], Arrays]:
    """The layers of a state dict, under any names.

    Parameters
    ----------
    state : mapping of str to tensor or array
        The state dict.
    order : sequence of str or None
        The linear layers from input to output, if their names and shapes do not tell.
    is_extra : callable
        Whether the last part of a key names an entry such as an offset.

    Returns
    -------
    weights, biases : list
        Those of the linear layers, from input to output.
    extras : dict
        The entries that belong to none of them.
    """
    if not isinstance(state, Mapping):
        raise TypeError(f"state must map names to tensors or arrays, got {type(state).__name__}")
    weights: Arrays = {}
    biases: Arrays = {}
    extras: Arrays = {}
    for key, value in state.items():
        layer, _, part = str(key).rpartition(".")
        if isinstance(value, Mapping):
            raise ValueError(f"{key!r} holds another dict; pass the model's own state dict")
        if part == "weight":
            weights[layer] = _parameter(key, value, 2)
        elif part == "bias":
            biases[layer] = _parameter(key, value, 1)
        elif is_extra(part):
            extras[key] = _array(value)
        else:
            raise ValueError(
                f"{key!r} is not the weight or bias of a linear layer; a state dict does not say "
                "what BatchNorm, weight_norm and the like compute, so give the module to from_torch"
            )
    if not weights:
        raise ValueError("a state dict needs one or more weights")
    for layer, bias in biases.items():
        if layer not in weights:
            raise ValueError(f"layer {layer!r} has a bias but no weight")
        if len(bias) != len(weights[layer]):
            raise ValueError(
                f"layer {layer!r} has {len(weights[layer])} outputs, but {len(bias)} biases"
            )
    if order is None:
        order = _layer_order(weights, modules=list(getattr(state, "_metadata", ())))
    elif sorted(order) != sorted(weights):
        raise ValueError(f"`order` must list each of {', '.join(weights)} once; got {list(order)}")
    if fault := _break_in(order, weights):
        raise ValueError(f"the layers do not chain: {fault}; if they are out of turn, give `order`")
    return [weights[n] for n in order], [biases.get(n) for n in order], _at_the_ends(extras, order)


def _at_the_ends(extras: Arrays, order: Sequence[str]) -> Arrays:
    """The extras without their prefixes. Each must act before all the linear layers, or after."""
    found: Arrays = {}
    for key, array in extras.items():
        layer, _, part = key.rpartition(".")
        is_output = part in OUTPUT_UNITS
        end = order[-1] if is_output else order[0]
        holds_end = not layer or end.startswith(f"{layer}.")  # A FlowLayer, or 0.2's keys.
        in_one_sequence = end.startswith(layer.rstrip("0123456789."))
        is_outside = in_one_sequence and (_numbers(layer) > _numbers(end)) == is_output
        if part.startswith(FLOW):  # A FlowLayer must contain every linear layer.
            holds_end, is_outside = holds_end and order[-1].startswith(layer and f"{layer}."), False
        if part in found or not (holds_end or is_outside):
            raise ValueError(
                f"{key!r} stands between other layers, where float32 weights cannot do its work; "
                "read the parts before and after it separately"
            )
        found[part] = array
    return found


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # NumPy has no bfloat16.
        value = value.detach().cpu()
        return (value.float() if "bfloat16" in str(value.dtype) else value).numpy().copy()
    array = np.array(value)
    return array.astype(np.float32) if str(array.dtype) == "bfloat16" else array


def _parameter(key: str, value: Any, dimensions: int) -> np.ndarray:
    array = checks.finite_array(key, _array(value))
    if array.ndim != dimensions:
        raise ValueError(
            f"{key!r} has shape {array.shape}, which is not that of a linear layer; "
            "normalisation and convolution have no counterpart here"
        )
    return array


def _layer_order(weights: Arrays, modules: list[str]) -> list[str]:
    """Names that differ only in their numbers are a family, and follow those numbers.

    Loaders sort or shuffle keys, so their order says nothing. Families follow `modules`, the list
    that PyTorch attaches to a module's own state dict, or else the one order that chains.
    """
    families: dict[str, list[str]] = {}
    for name in sorted(weights, key=_numbers):
        # Nested Sequentials give paths such as 2.0, which count as one number.
        families.setdefault(re.sub(r"\d+(\.\d+)*", "0", name), []).append(name)
    declared = [name for name in modules if name in weights]
    if len(families) == 1:
        return next(iter(families.values()))
    if len(declared) == len(weights) and not _break_in(declared, weights):
        return declared
    turns = itertools.permutations(families.values()) if len(families) <= MOST_FAMILIES else ()
    orders = (list(itertools.chain(*turn)) for turn in turns)
    chains = [order for order in orders if not _break_in(order, weights)]
    if len(chains) != 1:
        shapes = ", ".join(f"{name} ({w.shape[1]} to {len(w)})" for name, w in weights.items())
        raise ValueError(
            f"names and shapes do not give one chain of the layers {shapes}, and loaders do not "
            "keep the order of keys; list the layers from input to output as `order`"
        )
    return chains[0]


def _break_in(order: Sequence[str], weights: Arrays) -> str | None:
    for before, after in itertools.pairwise(order):
        gives, takes = len(weights[before]), weights[after].shape[1]
        if gives != takes:
            return f"{before!r} gives {gives} values, and {after!r} takes {takes}"
    return None
