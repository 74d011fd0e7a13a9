"""The network that a torch module computes, or the reason why there is none."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from spacefill.model.network import Network
from spacefill.spec.activations import ACTIVATIONS

from .flow import FlowLayer
from .layers import CLASSES, InputOffset, OutputScale

# These hooks only work out `weight` or `bias` before each call.
WEIGHT_HOOKS = WeightNorm, SpectralNorm, BasePruningMethod
IDLE_IN_EVAL_MODE = nn.Identity, nn.Dropout, nn.AlphaDropout
PROBES = 256


def read(module: Any) -> Network:
    """The network that `from_torch` returns."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        raise ValueError("a global forward hook could change any layer's outputs; remove it first")
    for name, part in module.named_modules():
        if fault := _hidden_behaviour(part):
            raise ValueError(f"cannot read the {type(part).__name__} {name or 'module'}: {fault}")
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        twin = _exact_copy(module)
        net = _network(twin)
        _check_agreement(net, twin)
    return net


def _hidden_behaviour(part: nn.Module) -> str | None:
    """Probes can miss what such code does, as when it clips rare values, so none is trusted."""
    early = [
        hook for hook in part._forward_pre_hooks.values() if not isinstance(hook, WEIGHT_HOOKS)
    ]
    if early or part._forward_hooks:
        return "it has a forward hook, which could change its outputs; remove the hook first"
    if "forward" in vars(part):
        return "its forward method was replaced"
    if any(getattr(type(part), n) is not getattr(nn.Module, n) for n in ("__call__", "_call_impl")):
        return "its class has a __call__ of its own"
    if isinstance(part, nn.BatchNorm1d) and part.running_mean is None:
        return "it keeps no running statistics, so its outputs depend on the batch"
    if isinstance(part, nn.BatchNorm1d) and part.training:
        return "in training mode its outputs depend on the batch; call module.eval() first"
    return None


def _exact_copy(module: nn.Module) -> nn.Module:
    """In float64 and eval mode, with the weights that its next call would use."""
    # deepcopy refuses the tensors that weight hooks leave behind.
    left = [v for part in module.modules() for v in vars(part).values() if torch.is_tensor(v)]
    twin = copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in left})
    for part in twin.to("cpu", torch.float64).eval().modules():
        for hook in part._forward_pre_hooks.values():
            hook(part, ())
    return twin


def _acts_as(module: nn.Module, *kinds: Any) -> bool:
    """A subclass with another `forward` could compute anything."""
    return any(type(module).forward is kind.forward for kind in kinds)


def _steps(*modules: nn.Module) -> Iterator[nn.Module]:
    for module in modules:
        if _acts_as(module, nn.Sequential):
            yield from _steps(*module)
        elif not _acts_as(module, *IDLE_IN_EVAL_MODE):
            yield module


def _network(module: Any) -> Network:
    """BatchNorm joins the linear layer just before it, or else waits for the next one."""
    steps = list(_steps(module))
    if len(steps) == 1 and _acts_as(steps[0], FlowLayer):
        return Network.from_state_dict(steps[0].state_dict(), "tanh", "identity")
    extras: dict[str, torch.Tensor] = {}
    if steps and _acts_as(steps[0], InputOffset):
        extras |= steps.pop(0).state_dict()
    if steps and _acts_as(steps[-1], OutputScale):
        extras |= steps.pop().state_dict()
    layers: list[list[Any]] = []  # Weights, biases or None, and the activation.
    waiting: tuple[Any, Any] | None = None
    for step in steps:
        is_open = bool(layers) and layers[-1][2] == "identity"
        if _acts_as(step, nn.Linear):
            weight, bias = step.weight, step.bias
            if waiting:
                weight, bias = weight * waiting[0], nn.functional.linear(waiting[1], weight, bias)
            layers.append([weight, bias, "identity"])
            waiting = None
        elif isinstance(step, nn.BatchNorm1d) and _acts_as(step, nn.BatchNorm1d):
            if is_open:
                scale, layers[-1][1] = _normalised(step, 1.0, layers[-1][1])
                layers[-1][0] = scale[:, None] * layers[-1][0]
            else:
                waiting = _normalised(step, *waiting or (1.0, None))
        elif _acts_as(step, FlowLayer):
            raise ValueError("a Gaussianizer's FlowLayer is a whole network; read it on its own")
        elif _acts_as(step, InputOffset, OutputScale):
            raise ValueError(
                f"the {type(step).__name__} stands between other layers, where float32 weights "
                "cannot do its work; read the parts before and after it separately"
            )
        else:
            name = _activation(step)
            if not is_open:
                raise ValueError(f"each activation must follow a linear layer, and {step} does not")
            layers[-1][2] = name
    if not layers:
        raise ValueError("the module has no linear layer")
    if waiting:
        scale, offset = extras.get("output_scale", 1), extras.get("output_offset", 0)
        extras["output_scale"] = waiting[0] * scale
        extras["output_offset"] = waiting[1] * scale + offset
    state = {
        f"{place}.{part}": tensor
        for place, layer in enumerate(layers)
        for part, tensor in zip(("weight", "bias"), layer, strict=False)
        if tensor is not None
    }
    names = [layer[2] for layer in layers]
    return Network.from_state_dict(state | extras, names, names[-1])


def _normalised(norm: Any, scale: Any, shift: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """The scale and shift of x -> norm(scale * x + shift)."""
    factor = (1.0 if norm.weight is None else norm.weight) / (norm.running_var + norm.eps).sqrt()
    moved = factor * ((0.0 if shift is None else shift) - norm.running_mean)
    return factor * scale, moved if norm.bias is None else moved + norm.bias


def _activation(module: Any) -> str:
    for name, row in ACTIVATIONS.items():
        if _acts_as(module, CLASSES[name]) and all(getattr(module, k) == v for k, v in row.options):
            return name if row.slope is None else f"{name}:{float(module.negative_slope)}"
    known = ", ".join(dict.fromkeys(row.torch for row in ACTIVATIONS.values()))
    raise ValueError(
        f"cannot read a {type(module).__name__}: only Sequential, Linear, BatchNorm1d, Dropout, "
        f"{known} are known; if it is a plain MLP, use from_state_dict"
    )


def _check_agreement(net: Network, twin: nn.Module) -> None:
    """A steep network magnifies float32 rounding, so a nudge of that size sets the tolerance."""
    x = torch.randn(PROBES, net.inputs, dtype=torch.float64).numpy()
    x += 0.0 if net.input_offset is None else net.input_offset
    found = net(x)
    gap = np.abs(found - twin(torch.from_numpy(x)).numpy()).max()
    size = np.abs(found - (0.0 if net.output_offset is None else net.output_offset)).max()
    if not gap <= 1e-4 * size + 100 * np.abs(net(x + 1e-6) - found).max() + 1e-6:
        raise ValueError(
            f"the module's outputs differ by {gap:.3g} from those of its layers in float32; "
            "its weights may be random, or too large"
        )
