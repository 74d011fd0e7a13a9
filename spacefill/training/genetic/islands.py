"""Several populations that evolve apart, and pass their best round a ring between epochs."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from spacefill.formats.archive import group, numbered
from spacefill.model.network import Network
from spacefill.parallel.clusters import AnyExecutor
from spacefill.parallel.executors import map_tasks
from spacefill.parallel.sharing import sharing
from spacefill.training.task import Verdict
from spacefill.training.tasks.gaussian import validation_sf
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, next_multiple

Island = Any  # A trainer that also has `with_migrants`.


@dataclass(frozen=True)
class IslandJob(Job):
    """An island's job. Islands draw apart, but share the proxy's pairs and a loss's seeds."""

    index: int = 0

    def key(self, purpose: str) -> int:
        is_shared = purpose == "pairs" or purpose.startswith("shared")
        return super().key(purpose if is_shared else f"island {self.index} {purpose}")


class _Islands:
    """A run's trainers, each built when a process first needs it."""

    def __init__(self, job: Job, kind: Callable[[Job], Island]) -> None:
        self.job, self.kind, self._idle = job, kind, dict[int, Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Islands, (replace(self.job, made={}), self.kind)

    def built(self, index: int) -> Island:
        shared = {field.name: getattr(self.job, field.name) for field in fields(self.job)}
        return self.kind(IslandJob(**shared, index=index))

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        island = self._idle.pop(index, None) or self.built(index)  # No two threads share one.
        result = getattr(island, method)(*arguments)
        self._idle[index] = island
        return result


class Archipelago(Trainer):
    """A trainer of several islands. Its state holds each one's arrays under the island's number."""

    def __init__(
        self, job: Job, kind: Callable[[Job], Island], executor: AnyExecutor | None = None
    ) -> None:
        super().__init__(job)
        s = job.settings
        if s.algorithm == "classic" and s.migrants >= s.pop:
            raise ValueError(f"migrants must be fewer than pop, got {s.migrants} and {s.pop}")
        self._islands, self._executor = _Islands(job, kind), executor
        self._stack = contextlib.ExitStack()
        self.first = self._islands.built(0)
        self.evaluations_per_step = s.islands * self.first.evaluations_per_step
        self.may_keep_start, self.stage_starts = self.first.may_keep_start, self.first.stage_starts
        # A task has a fixed cost, so workers get whole epochs.
        self.least_chunk = s.epoch if executor else 1

    @functools.cached_property
    def _shared(self) -> Any:
        return self._stack.enter_context(sharing(self._islands, self._executor))

    def _on_each(self, method: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
        """Call a method of every island's trainer, with that island's arguments."""
        tasks = [(self._shared, index, method, *given) for index, given in enumerate(arguments)]
        return map_tasks(_Islands.call, tasks, self._executor)

    def _split(self, state: Arrays) -> list[Arrays]:
        return [group(str(index), state) for index in range(self.job.settings.islands)]

    def start(self) -> Arrays:
        return numbered(self._on_each("start", [()] * self.job.settings.islands))

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        done = self._on_each("advance", [(part, step, count) for part in self._split(state)])
        for island in done:
            if island.failure:
                no_rows = {name: rows[:0] for name, rows in island.history.items()}
                return Advance(state, no_rows, island.failure)
        following = numbered([island.state for island in done])
        return Advance(following, _summary([island.history for island in done]))

    def idle(self, state: Arrays, step: int, stop: int) -> Arrays:
        return numbered(self._on_each("skip", [(part, step, stop) for part in self._split(state)]))

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.job.settings.epoch)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        if step >= self.steps or self.job.settings.migrants == 0:
            return state
        states, migrate = self._split(state), self.first.with_migrants
        return numbered([migrate(part, states[i - 1]) for i, part in enumerate(states)])

    def check(self, state: Arrays) -> None:
        for part in self._split(state):
            self.first.check(part)

    def close(self) -> None:
        self._stack.close()

    def current(self, state: Arrays) -> Network:
        return self._best_of(state, [self.first.current(part) for part in self._split(state)], 16)

    def best(self, state: Arrays) -> Network:
        networks = self._on_each("best", [(part,) for part in self._split(state)])
        return self._best_of(state, networks, 1024)

    def _best_of(self, state: Arrays, networks: list[Network], sets: int) -> Network:
        losses = [self.first.standing(part) for part in self._split(state)]
        if None in losses:
            losses = [validation_sf(self.job, net.params, sets) for net in networks]
        return networks[np.argsort(losses, kind="stable")[0]]

    def review(self, state: Arrays) -> Verdict:
        """The run has failed only if every island's has."""
        verdicts = [self.first.review(part) for part in self._split(state)]
        return Verdict() if Verdict() in verdicts else verdicts[0]


def _summary(histories: list[Arrays]) -> Arrays:
    """The best loss on any island, and the median over islands of the rest."""
    return {
        name: (np.min if name == "loss" else np.median)([h[name] for h in histories], axis=0)
        for name in histories[0]
    }
