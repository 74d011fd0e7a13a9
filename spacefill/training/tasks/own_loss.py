"""A loss that the caller works out, such as the cost of a controller's episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.fields import refuse_given
from spacefill.spec.problem import Problem
from spacefill.training.task import Outcome, Task
from spacefill.training.trainer import Job

from .shapes import Start

Loss = Callable[[np.ndarray, int], ArrayLike]


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnLoss(Task):
    """The caller's function is called once in each generation, and never to score a result."""

    loss: Loss

    @property
    def targets(self) -> Problem:
        """The initialisers that scale a start's outputs take their size from this."""
        return Problem()

    def losses(self, net: Network, seed: int) -> np.ndarray:
        return np.empty(0)

    def outcome(self, net: Network, seed: int) -> Outcome:
        return Outcome()

    def arrays(self) -> dict[str, np.ndarray]:
        return {}


def checked_losses(losses: ArrayLike, count: int) -> np.ndarray:
    """A float64 copy of the losses of `count` specimens."""
    losses = checks.real_array("losses", losses)
    if losses.shape != (count,):
        raise ValueError(f"losses must have shape ({count},), one a specimen, got {losses.shape}")
    return np.array(losses, np.float64)


def own_loss_job(start: Start, settings: Any, seed: int, loss: Loss) -> Job:
    """A job on the caller's loss. A Network to start from keeps any scales and offsets."""
    if not callable(loss):
        raise TypeError(f"loss must be a function of (specimens, seed), got {loss!r}")
    refuse_given(settings, "data as targets", "holdout", "validation", "keep_wild")
    if isinstance(start, Network):
        net = start.with_params(start.params)  # This copy refuses NaN.
    else:
        activations = settings.activation or "tanh", settings.output_activation
        net = Network(start, None, *activations, bias=settings.bias != "none")
    settings = settings.filled(activation=net.activation, output_activation=net.output_activation)
    return Job(net, OwnLoss(loss=loss), settings, seed, not isinstance(start, Network))
