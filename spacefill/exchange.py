"""Networks to and from PyTorch. Only the functions that need torch import it."""

from typing import Any

from .base import checks
from .model.network import Network

from_state_dict = Network.from_state_dict


def to_state_dict(net: Network, *, tensors: bool | None = None) -> dict[str, Any]:
    """A copy of a network's numbers, under the keys that `to_torch(net)` has.

    Parameters
    ----------
    net : Network
        The network.
    tensors : bool, optional
        Whether the values are tensors or arrays. By default they are tensors if torch is installed.

    Returns
    -------
    dict of str to Tensor or ndarray
        The same as `net.state_dict()`.
    """
    return net.state_dict(tensors=tensors)


def to_torch(net: Network) -> Any:
    """A PyTorch module with a copy of a network's parameters, and the same outputs.

    Parameters
    ----------
    net : Network
        The network.

    Returns
    -------
    torch.nn.Sequential
        Each linear layer and its activation. Offsets and scales are in a first or last layer of
        their own, which works in float64 whatever type the module is cast to. A one-to-one
        Gaussianizer is a single `FlowLayer`.

    Examples
    --------
    >>> module = to_torch(Network.random((2, 16, 3)))
    >>> [type(layer).__name__ for layer in module]
    ['Linear', 'Tanh', 'Linear', 'Tanh']
    """
    checks.extra("torch", "torch")
    from .torch_modules.layers import build

    return build(net)


def from_torch(module: Any) -> Network:
    """The network that an `nn.Sequential` of linear layers and activations computes in eval mode.

    Parameters
    ----------
    module : torch.nn.Module
        It is left as it was. For one with a `forward` of its own, use `from_state_dict`.

    Returns
    -------
    Network
        Checked against the module on probe inputs. BatchNorm is folded into its layers.

    Raises
    ------
    ValueError
        If no network computes what the module does. The message names the cause.
    """
    checks.extra("torch", "torch")
    from .torch_modules.reading import read

    return read(module)
