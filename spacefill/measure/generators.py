"""Any function or PyTorch module, seen as a map from rows of N(0, I) to rows of outputs."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key, seed_from
from spacefill.model.network import Network, normal_draws

Generator = Network | Callable[[Any], Any]


class Function:
    """The part of a `Network`'s interface that measuring and drawing need.

    Parameters
    ----------
    function : callable
        Takes float32 rows, and returns an array or a tensor with one entry for each row.
    inputs : int
        The width of those rows.
    """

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
        """Outputs for `count` inputs drawn from N(0, I)."""
        return self(normal_draws(key(seed_from(rng), "sample"), count, self.inputs))


def as_generator(net: Generator, inputs: int | None) -> Network | Function:
    """Whatever a user gives as a generator, with the interface of a `Network`.

    Parameters
    ----------
    net : Network, torch module or callable
        A module may also be exported, traced or frozen. It is called in eval mode.
    inputs : int or None
        The number of inputs, which only a `Network` knows by itself.

    Returns
    -------
    Network or Function
    """
    if isinstance(net, Network | Function):
        if inputs not in (None, net.inputs):
            raise ValueError(f"inputs is {inputs}, but the network takes {net.inputs}")
        return net
    if not callable(net):
        raise ValueError(f"net must be a Network, a module or a function, got {type(net).__name__}")
    if inputs is None:
        raise ValueError("a module or a function needs its number of inputs, as in inputs=2")
    if sys.modules.get("torch"):  # A caller who has a torch module has imported torch already.
        from .modules import on_arrays

        net = on_arrays(net)
    return Function(net, checks.whole("inputs", inputs))


def _evaluate(function: Callable[[Any], Any], x: np.ndarray) -> Any:
    torch = sys.modules.get("torch")
    if torch is None:
        return function(x)
    with torch.no_grad():
        z = function(x)
    if not isinstance(z, torch.Tensor):
        return z
    return (z if z.dtype == torch.float64 else z.float()).numpy(force=True)
