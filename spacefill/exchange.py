"""Networks to and from PyTorch. Only the functions that need torch import it."""

from typing import Any

from .base import checks
from .model.network import Network

from_state_dict = Network.from_state_dict


def to_state_dict(net: Network, *, tensors: bool | None = None) -> dict[str, Any]:
    """A copy of the parameters under PyTorch's names; see `Network.state_dict`."""
    return net.state_dict(tensors=tensors)


def to_torch(net: Network) -> Any:
    """An `nn.Sequential` with a copy of the parameters, and the same outputs."""
    checks.extra("torch", "torch")
    from .torch_modules.layers import build

    return build(net)


def from_torch(module: Any) -> Network:
    """The network that an `nn.Sequential` of linear layers and activations computes in eval mode.

    BatchNorm is folded into the layers. The result is checked against the module, which is left
    as it was. For a module with a `forward` of its own, use `from_state_dict`.
    """
    checks.extra("torch", "torch")
    from .torch_modules.reading import read

    return read(module)
