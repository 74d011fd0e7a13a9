"""Several populations that evolve apart, and pass their best round a ring between epochs."""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from spacefill.formats.archive import grouped
from spacefill.model.network import Network
from spacefill.parallel.crews import Crew, crew_for
from spacefill.training.setup import validation_sf
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, next_multiple

from .evolution import Evolution

# dask remakes a lost population from the last one that it was sent, so that must be recent.
LONGEST_REPLAY_SECONDS = 30


@dataclass(frozen=True)
class IslandJob(Job):
    """Each island has its own draws, but the proxy task is one set of pairs for all."""

    index: int = 0

    def key(self, purpose: str) -> int:
        return super().key(purpose if purpose == "pairs" else f"island {self.index} {purpose}")


class _Islands:
    """A run's trainers, each built when a process first needs it."""

    def __init__(self, job: Job) -> None:
        self.job, self._idle = job, dict[int, Evolution]()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Islands, (self.job,)

    def built(self, index: int) -> Evolution:
        shared = {field.name: getattr(self.job, field.name) for field in fields(self.job)}
        return Evolution(IslandJob(**shared, index=index))

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        island = self._idle.pop(index, None) or self.built(index)  # No two threads share one.
        result = getattr(island, method)(*arguments)
        self._idle[index] = island
        return result


def _start(islands: _Islands, index: int) -> Advance:
    return Advance(islands.call(index, "start"), {})


def _evolve(
    islands: _Islands, index: int, own: Advance, source: Advance | None, step: int, count: int
) -> Advance:
    state = _with_migrants(own, source, islands.job.settings.migrants)
    return islands.call(index, "advance", state, step, count)


def _best(islands: _Islands, index: int, own: Advance, source: Advance | None) -> Network:
    return islands.call(index, "best", _with_migrants(own, source, islands.job.settings.migrants))


def _news(migrants: int, own: Advance) -> Advance:
    """The little that the caller and the next island need."""
    return replace(own, state={"elite": own.state["elite"][: max(1, migrants)]})


def _with_migrants(own: Advance, source: Advance | None, count: int) -> Arrays:
    """Migrants replace children spread across the tree, and take over their relatives."""
    if source is None:
        return own.state
    population = own.state["population"].copy()
    places = np.linspace(0, len(population), count, endpoint=False).astype(int)
    population[places] = source.state["elite"][:count]
    return {**own.state, "population": population}


@dataclass(frozen=True, eq=False)
class _Ring:
    """The islands at one step. The crew holds them, and only `states` brings them here."""

    crew: Crew
    migrants: int
    islands: list[Any]  # Handles, as are `notes`.
    notes: list[Any]
    sent: float  # When the crew was last given whole populations.
    migrating: bool = False  # The migrants arrive at the start of the next task.
    news: Sequence[Advance] = ()  # The notes, once they are here.

    def is_stale(self) -> bool:
        return time.monotonic() - self.sent > LONGEST_REPLAY_SECONDS

    def tasks(self, *more: Any) -> list[tuple[Any, ...]]:
        sources = [self.notes[i - 1] if self.migrating else None for i in range(len(self.notes))]
        return [(i, own, sources[i], *more) for i, own in enumerate(self.islands)]

    def states(self) -> list[Arrays]:
        islands = self.crew.fetch(self.islands)
        return [
            _with_migrants(own, islands[i - 1] if self.migrating else None, self.migrants)
            for i, own in enumerate(islands)
        ]


def _state(ring: _Ring) -> dict[str, Any]:
    return {"ring": ring}


class Archipelago(Trainer):
    def __init__(self, job: Job, executor: Executor | None = None) -> None:
        super().__init__(job)
        s, islands = job.settings, _Islands(job)
        if s.migrants >= s.pop:
            raise ValueError(f"migrants must be fewer than pop, got {s.migrants} and {s.pop}")
        self.first, self.crew = islands.built(0), crew_for(islands, executor)
        self.evaluations_per_step = s.islands * self.first.evaluations_per_step
        # A task has a fixed cost, so workers get whole epochs.
        self.least_chunk = s.epoch if executor else 1
        self._queues = self.crew.runs_ahead
        self._ahead: tuple[list[Any], int, int, _Ring] | None = None

    def saved(self, state: Arrays) -> Arrays:
        arrays = {name: array for name, array in state.items() if name != "ring"}
        for index, own in enumerate(self._ring(state).states()):
            arrays |= grouped(str(index), own)
        return arrays

    def _ring(self, state: dict[str, Any]) -> _Ring:
        """The ring in `state`, or one made of a checkpoint's arrays."""
        if "ring" in state:
            return state["ring"]
        s = self.job.settings
        states: dict[str, Arrays] = {str(i): {} for i in range(s.islands)}
        for path, array in state.items():
            island, _, name = path.partition("/")
            states.get(island, {})[name] = array
        islands = [Advance(own, {}) for own in states.values()]
        return _Ring(self.crew, s.migrants, islands, islands, time.monotonic(), news=islands)

    def _started(self, function: Callable[..., Advance], tasks: list[Any], sent: float) -> _Ring:
        migrants, islands = self.job.settings.migrants, self.crew.start(function, tasks)
        notes = self.crew.extract(functools.partial(_news, migrants), islands)
        return _Ring(self.crew, migrants, islands, notes, sent)

    def start(self) -> Arrays:
        tasks = [(index,) for index in range(self.job.settings.islands)]
        ring = self._started(_start, tasks, time.monotonic())
        return _state(replace(ring, news=self.crew.fetch(ring.notes)))

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        after = self._evolving(state, step, count)
        end, epoch = step + count, self.job.settings.epoch
        if self._queues and count == epoch and end < self.steps and not after.is_stale():
            # With the next epoch queued, an island waits for its neighbour alone.
            count = min(epoch, self.steps - end)
            tasks = replace(after, migrating=True).tasks(end, count)
            self._ahead = after.islands, end, count, self._started(_evolve, tasks, after.sent)
        news = self.crew.fetch(after.notes)
        for failure in filter(None, (island.failure for island in news)):
            return Advance(state, {k: rows[:0] for k, rows in news[0].history.items()}, failure)
        return Advance(_state(replace(after, news=news)), _summary([i.history for i in news]))

    def _evolving(self, state: Arrays, step: int, count: int) -> _Ring:
        ring, ahead, self._ahead = self._ring(state), self._ahead, None
        if ahead and ahead[0] is ring.islands and ahead[1:3] == (step, count) and ring.migrating:
            return ahead[3]
        if ahead:  # This run cuts its epochs, so queueing whole ones wastes work.
            self._queues = False
        if self.crew.runs_ahead and ring.is_stale():
            ring = self._ring(self.saved(state))
        return self._started(_evolve, ring.tasks(step, count), ring.sent)

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.job.settings.epoch)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        return _state(replace(self._ring(state), migrating=step < self.steps))

    def check(self, state: Arrays) -> None:
        for own in self._ring(state).states():
            self.first.check(own)

    def close(self) -> None:
        self._ahead = None
        self.crew.close()

    def current(self, state: Arrays) -> Network:
        return self._best_of([self.first.current(own.state) for own in self._ring(state).news], 16)

    def best(self, state: Arrays) -> Network:
        self._ahead = None
        return self._best_of(
            self.crew.fetch(self.crew.start(_best, self._ring(state).tasks())), 1024
        )

    def _best_of(self, networks: list[Network], sets: int) -> Network:
        first = self.first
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
