"""Any function or PyTorch module, seen as a map from rows of N(0, I) to rows of outputs."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.model.network import Network, normal_draws

Generator = Network | Callable[[Any], Any]


class Function:
    """The part of a `Network`'s interface that measuring and drawing need."""

    def __init__(self, function: Callable[[Any], Any], inputs: int) -> None:
        self._function, self.inputs, self.outputs = function, inputs, 0
        self.outputs = self.sample(2, 0).shape[1]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = _evaluate(self._function, x.astype(np.float32, copy=False).reshape(-1, self.inputs))
        z = checks.real_array("the generator's output", z)
        z = z.reshape(len(z), -1) if z.ndim > 2 else z  # Images, say.
        exact = np.float64 if z.dtype == np.float64 else np.float32
        z = checks.finite_rows("the generator's output", z, self.outputs or None, exact)
        if len(z) != len(x):
            raise ValueError(f"the generator returned {len(z)} rows for {len(x)} inputs")
        return z

    def sample(self, count: int, rng: Any) -> np.ndarray:
        return self(normal_draws(key(seed_from(rng), "sample"), count, self.inputs))


def as_generator(net: Generator, inputs: int | None) -> Network | Function:
    if isinstance(net, Network | Function):
        if inputs not in (None, net.inputs):
            raise ValueError(f"inputs is {inputs}, but the network takes {net.inputs}")
        return net
    if not callable(net):
        raise ValueError(f"net must be a Network, a module or a function, got {type(net).__name__}")
    if inputs is None:
        raise ValueError("a module or a function needs its number of inputs, as in inputs=2")
    return Function(net, checks.whole("inputs", inputs))


def _evaluate(function: Callable[[Any], Any], x: np.ndarray) -> Any:
    torch = sys.modules.get("torch")  # Whoever has a module has imported it already.
    if torch is None:
        return function(x)
    module = getattr(function, "__self__", function)  # A method such as `model.decode` counts.
    with torch.no_grad():
        is_module = isinstance(module, torch.nn.Module)
        z = _in_eval_mode(torch, module, function, x) if is_module else function(x)
    if not isinstance(z, torch.Tensor):
        return z
    return (z if z.dtype == torch.float64 else z.float()).numpy(force=True)


def _in_eval_mode(torch: Any, module: Any, function: Callable[[Any], Any], x: np.ndarray) -> Any:
    """In training mode, BatchNorm would tie a set's outputs together, and learn from them."""
    tensor = torch.from_numpy(x)
    held = itertools.chain(module.parameters(), module.buffers())
    like = next((each for each in held if each.is_floating_point()), tensor)
    modes = [(each, each.training) for each in module.modules()]
    try:
        module.eval()
        return function(tensor.to(like))
    finally:
        module.train(modes[0][1])
        for each, mode in modes:
            each.training = mode
