"""A PyTorch module as a function of arrays, whether it is eager, exported, traced or frozen."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

# What torch's operators call the flag that makes BatchNorm learn, and Dropout drop.
TRAINING_FLAGS = "training", "train"


def on_arrays(function: Any) -> Callable[[np.ndarray], Any]:
    """A module, or a method of one, as a function of rows. Anything else is returned as it is."""
    if isinstance(function, torch.export.ExportedProgram):
        function = function.module()
    module = getattr(function, "__self__", function)  # A method such as `model.decode` counts.
    if not isinstance(module, torch.nn.Module):
        return function
    if _is_fixed_in_training_mode(module):
        raise ValueError("the module was exported or traced in training mode; call eval() before")
    like, (fewest, most) = _input_type(module), _batch_limits(module)

    def evaluate(x: np.ndarray) -> Any:
        rows, size = torch.from_numpy(x).to(like), min(max(len(x), fewest), most)
        with _eval_mode(module):
            if size == len(x):
                return function(rows)
            padded = torch.cat([rows, rows.new_zeros(-len(x) % size, x.shape[1])])
            return torch.cat([function(batch) for batch in padded.split(size)])[: len(x)]

    return evaluate


@contextlib.contextmanager
def _eval_mode(module: Any) -> Iterator[None]:
    """In training mode, BatchNorm would tie a set's outputs together, and learn from them."""
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    try:
        _set_mode(module, False)
        for part in modes:
            part.training = False
        yield
    finally:
        _set_mode(module, modes.get(module, False))
        for part, mode in modes.items():
            part.training = mode


def _set_mode(module: Any, training: bool) -> None:
    with contextlib.suppress(NotImplementedError):  # An exported module has no modes.
        module.train(training)


def _is_exported(module: Any) -> bool:
    return hasattr(module, "range_constraints")


def _is_torchscript(module: Any) -> bool:
    return isinstance(module, torch.jit.ScriptModule)


def _is_fixed_in_training_mode(module: Any) -> bool:
    if _is_exported(module):
        nodes = [node for node in module.graph.nodes if node.op == "call_function"]
        calls = [n.normalized_arguments(module, normalize_to_only_use_kwargs=True) for n in nodes]
        return any(call.kwargs.get(flag) for call in calls if call for flag in TRAINING_FLAGS)
    if _is_torchscript(module):
        graph = module.inlined_graph
        flags = [node.namedInput("training") for node in graph.findAllNodes("aten::batch_norm")]
        flags += [node.namedInput("train") for node in graph.findAllNodes("aten::dropout")]
        return any(flag.toIValue() for flag in flags)
    return False


def _example_input(exported: Any) -> torch.Tensor:
    return exported.graph.find_nodes(op="placeholder")[0].meta["val"]


def _input_type(module: Any) -> torch.Tensor:
    """A tensor of the type and on the device that the module's inputs should have."""
    if _is_exported(module):
        example = _example_input(module)
        return torch.empty(0, dtype=example.dtype, device=example.device)
    held = [*module.parameters(), *module.buffers()]
    if _is_torchscript(module) and not held:  # Freezing turns weights into constants.
        constants = module.code_with_constants[1].const_mapping.values()
        held = [each for each in constants if torch.is_tensor(each) and each.ndim > 1]
    floats = (each for each in held if each.is_floating_point())
    return next(floats, torch.empty(0, dtype=torch.float32))


def _batch_limits(module: Any) -> tuple[int, int]:
    """The fewest and the most rows in a call. By default an export takes just one size."""
    if not _is_exported(module):
        return 1, sys.maxsize
    size = _example_input(module).shape[0]
    if isinstance(size, int):
        return size, size
    allowed = module.range_constraints[size.node.expr]
    return int(allowed.lower), int(min(allowed.upper, sys.maxsize))
