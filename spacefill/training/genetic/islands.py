"""Several populations that evolve apart, and pass their best round a ring between epochs."""

from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from spacefill.formats.archive import grouped
from spacefill.model.network import Network
from spacefill.parallel.executors import map_tasks
from spacefill.training.setup import validation_sf
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, next_multiple

from .evolution import Evolution


@dataclass(frozen=True)
class IslandJob(Job):
    """Each island has its own draws, but the proxy task is one set of pairs for all."""

    index: int = 0

    def key(self, purpose: str) -> int:
        return super().key(purpose if purpose == "pairs" else f"island {self.index} {purpose}")


def _on_worker(job: Job, method: str, *arguments: Any) -> Any:
    """Workers keep nothing between tasks, so any of them can redo a lost one."""
    return getattr(Evolution(job), method)(*arguments)


class Archipelago(Trainer):
    def __init__(self, job: Job, executor: Executor | None = None) -> None:
        super().__init__(job)
        s, self.executor = job.settings, executor
        if s.migrants >= s.pop:
            raise ValueError(f"migrants must be fewer than pop, got {s.migrants} and {s.pop}")
        shared = {field.name: getattr(job, field.name) for field in fields(job)}
        self.islands = [Evolution(IslandJob(**shared, index=i)) for i in range(s.islands)]
        self.evaluations_per_step = s.islands * self.islands[0].evaluations_per_step
        # A task has a fixed cost, so workers get whole epochs.
        self.least_chunk = s.epoch if executor else 1

    def _split(self, state: Arrays) -> list[Arrays]:
        states: dict[str, Arrays] = {str(i): {} for i in range(len(self.islands))}
        for path, array in state.items():
            island, _, name = path.partition("/")
            states.get(island, {})[name] = array
        return list(states.values())

    @staticmethod
    def _merged(states: list[Arrays]) -> Arrays:
        return {k: v for i, state in enumerate(states) for k, v in grouped(str(i), state).items()}

    def start(self) -> Arrays:
        return self._merged(self._on_each("start", [()] * len(self.islands)))

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        done = self._on_each("advance", [(own, step, count) for own in self._split(state)])
        for failure in filter(None, (island.failure for island in done)):
            return Advance(
                state, {name: rows[:0] for name, rows in done[0].history.items()}, failure
            )
        return Advance(self._merged([i.state for i in done]), _summary([i.history for i in done]))

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.job.settings.epoch)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        return self._merged(self._migrated(self._split(state))) if step < self.steps else state

    def _on_each(self, method: str, arguments: list[tuple[Any, ...]]) -> list[Any]:
        """Call a method of every island, each with its own arguments."""
        calls = zip(self.islands, arguments, strict=True)
        if self.executor is None:
            return [getattr(island, method)(*own) for island, own in calls]
        tasks = [(island.job, method, *own) for island, own in calls]
        return map_tasks(_on_worker, tasks, self.executor)

    def _migrated(self, states: list[Arrays]) -> list[Arrays]:
        """Migrants replace children spread across the tree, and take over their relatives."""
        s, arrived = self.job.settings, []
        places = np.linspace(0, s.pop, s.migrants, endpoint=False).astype(int)
        for source, state in zip([states[-1], *states], states, strict=False):
            population = state["population"].copy()
            population[places] = source["elite"][: s.migrants]
            arrived.append({**state, "population": population})
        return arrived

    def check(self, state: Arrays) -> None:
        for island, own in zip(self.islands, self._split(state), strict=True):
            island.check(own)

    def current(self, state: Arrays) -> Network:
        states = self._split(state)
        return self._best_of([i.current(s) for i, s in zip(self.islands, states, strict=True)], 16)

    def best(self, state: Arrays) -> Network:
        return self._best_of(self._on_each("best", [(own,) for own in self._split(state)]), 1024)

    def _best_of(self, networks: list[Network], sets: int) -> Network:
        first = self.islands[0]
        if self.job.settings.objective == "proxy":
            losses = first.objective.losses(np.array([net.params for net in networks]), 0)
            return networks[losses.argsort()[0]]
        seed = self.job.key("validation")
        return min(networks, key=lambda net: validation_sf(net, first.problem, seed, sets))


def _summary(histories: list[Arrays]) -> Arrays:
    """The best loss on any island, and the median over islands of the rest."""
    return {
        name: (np.min if name == "loss" else np.median)([h[name] for h in histories], axis=0)
        for name in histories[0]
    }
