"""What the loop needs from a training method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.model.network import Network
from spacefill.spec.problem import Problem

from .task import Task, Verdict

Arrays = dict[str, np.ndarray]
T = TypeVar("T", bound=Task, covariant=True)
R = TypeVar("R")


@dataclass(frozen=True)
class Job(Generic[T]):
    """Everything that decides a run's result. It can be saved, and sent to a worker.

    `network` is the start, in the task's units, unless `settings.init` says to draw networks of
    its shape. A stage of a run `inherits` its last start from the stage before, and takes steps
    `pace` times the usual size.
    """

    network: Network
    task: T
    settings: Any
    seed: int
    from_widths: bool = True
    inherits: bool = False
    pace: float = 1.0
    made: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def targets(self) -> Problem:
        """The problem in the task's units. Only the tasks of the GA and of descent have one."""
        return self.task.targets  # type: ignore[attr-defined]

    def with_settings(self, settings: Any = None, /, **changes: Any) -> "Job[T]":
        """This job with other settings, or with some of its own changed."""
        return replace(self, settings=replace(settings or self.settings, **changes))

    def key(self, purpose: str) -> int:
        return key(self.seed, purpose)

    def once(self, make: Callable[..., R], *arguments: Any) -> R:
        """`make(self, *arguments)`, cached. Copies of the job of any length share the cache."""
        name = make, self.key("start"), self.settings.init, self.settings.objective, *arguments
        if name not in self.made:
            self.made[name] = make(self, *arguments)
        return self.made[name]


@dataclass(frozen=True)
class Advance:
    """The state after some steps, and a row of history for each. `failure` ends the run."""

    state: Arrays
    history: Arrays
    failure: str | None = None


class Trainer(ABC):
    """A method is a state and a step. The same steps in any chunks give the same state."""

    # The fewest steps worth one call of `advance`.
    least_chunk = 1
    evaluations_per_step: int
    # Whether to compare the result with the start by the task's losses, and keep the better.
    may_keep_start = True
    # The first step of each stretch whose steps all take about as long.
    stage_starts: Sequence[int] = (0,)

    def __init__(self, job: Job) -> None:
        self.job, unit = job, job.settings.LENGTH
        self.steps: int = getattr(job.settings, unit)
        checks.fits_in_memory(f"the history of {self.steps:,} {unit}", 64 * self.steps)

    @abstractmethod
    def start(self) -> Arrays: ...

    @abstractmethod
    def run(self, state: Arrays, step: int, count: int) -> Advance:
        """Take `count` steps that cross no boundary. Leave `state` as it is, so Ctrl-C is safe."""

    def boundary(self, step: int) -> int:
        """The first step after `step` at which `at_boundary` is due. The end always counts."""
        return self.steps

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """The state after whatever happens between steps, such as validation or migration."""
        return state

    def is_done(self, state: Arrays) -> bool:
        """Whether the last boundary found that more steps would gain nothing."""
        return False

    def advance(self, state: Arrays, step: int, count: int) -> Advance:
        """Take steps step .. step + count - 1, or fewer if the run fails or is done."""
        stop, chunks, failure = min(step + count, self.steps), [], None
        while step < stop and not failure and not self.is_done(state):
            boundary = min(self.boundary(step), self.steps)
            done = self.run(state, step, min(stop, boundary) - step)
            state, step, failure = done.state, min(stop, boundary), done.failure
            chunks.append(done.history)
            if step == boundary and not failure:
                state = self.at_boundary(state, step)
        return Advance(state, joined(chunks), failure)

    @abstractmethod
    def current(self, state: Arrays) -> Network:
        """The network to show for a run in progress."""

    def best(self, state: Arrays) -> Network:
        """The network to return."""
        return self.current(state)

    def watch(self, state: Arrays) -> float | None:
        """A rough score of the current network, for progress."""
        return self.job.task.watch(self.current(state), self.job.seed)

    def standing(self, state: Arrays) -> float | None:
        """A loss by which to rank this island among others, or None to rank it by its SF."""
        return None

    def skip(self, state: Arrays, step: int, stop: int) -> Arrays:
        """Move on to step `stop` without training, but through every boundary on the way."""
        while step < stop:
            boundary = self.boundary(step)
            state = self.idle(state, step, min(boundary, stop))
            if boundary <= stop:
                state = self.at_boundary(state, boundary)
            step = boundary
        return state

    def idle(self, state: Arrays, step: int, stop: int) -> Arrays:
        """`skip` calls this in place of `run`, so that a wrapper can skip its inner trainer."""
        return state

    def check(self, state: Arrays) -> None:  # noqa: B027
        """Raise ValueError if a loaded state holds indices that kernels must not follow."""

    def close(self) -> None:  # noqa: B027
        """Release the data that workers hold for this run."""

    def review(self, state: Arrays) -> Verdict:
        """Whether the steps that led to this state went wrong."""
        return Verdict()


def next_multiple(step: int, interval: int) -> int:
    return (step // interval + 1) * interval


def joined(chunks: list[Arrays]) -> Arrays:
    chunks = [chunk for chunk in chunks if chunk]
    return {name: np.concatenate([c[name] for c in chunks]) for name in next(iter(chunks), ())}
