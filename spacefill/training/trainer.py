"""What the loop needs from a training method."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from spacefill.base.seeds import key
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.spec.settings import Settings

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Job:
    """Everything that decides a run's result. It can be saved, and sent to a worker.

    `network` is the start, unless `settings.init` says to draw networks of its shape.
    `problem` is None where SF does not apply.
    """

    network: Network
    problem: Problem | None
    settings: Any
    seed: int
    arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def key(self, purpose: str) -> int:
        return key(self.seed, purpose)


@dataclass(frozen=True)
class Advance:
    """The state after some steps, and a row of history for each. `failure` ends the run."""

    state: Arrays
    history: Arrays
    failure: str | None = None


class Trainer(ABC):
    """A method is a state and a step. The same steps in any chunks give the same state."""

    method: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    unit: ClassVar[str] = "step"
    # The fewest steps worth one call of `advance`.
    least_chunk = 1
    steps: int
    evaluations_per_step: int

    def __init__(self, job: Job, executor: Executor | None = None) -> None:
        self.job, self.executor = job, executor

    @abstractmethod
    def start(self) -> Arrays: ...

    @abstractmethod
    def advance(self, state: Arrays, step: int, count: int) -> Advance:
        """Take steps step .. step + count - 1. `state` is left as it was, so Ctrl-C is safe."""

    @abstractmethod
    def current(self, state: Arrays) -> Network:
        """The network to show for a run in progress."""

    def best(self, state: Arrays) -> Network:
        """The network to return."""
        return self.current(state)

    def held_out(self) -> np.ndarray | None:
        """Inputs for the result to keep, if the network's inputs are not Gaussian."""
        return None

    def check(self, state: Arrays) -> None:  # noqa: B027
        """Raise ValueError if a loaded state holds indices that kernels must not follow."""

    def review(self, state: Arrays) -> tuple[str | None, Any]:
        """What went wrong in a run that reached its end, if anything, and a report on it."""
        return None, None


def joined(chunks: list[Arrays]) -> Arrays:
    chunks = [chunk for chunk in chunks if chunk]
    return {name: np.concatenate([c[name] for c in chunks]) for name in next(iter(chunks), ())}
