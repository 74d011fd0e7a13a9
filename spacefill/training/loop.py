"""The one training loop: chunks of steps, progress, checkpoints and the final estimate."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, check_writable, unused_name
from spacefill.formats.archive import check_holds_runs, grouped
from spacefill.measure.estimate import estimate_sf
from spacefill.model import storage
from spacefill.model.network import Network

from .catalog import METHODS
from .result import Result
from .setup import validation_sf
from .trainer import Arrays, Trainer, Verdict, joined, next_multiple

CHUNK_SECONDS = 0.1  # Short enough for Ctrl-C and a progress bar.
WATCHES, FEWEST_STEPS_BETWEEN_WATCHES = 40, 25


@dataclass(frozen=True)
class Progress:
    """What a callback gets. `sf` is the latest rough estimate, and `loss` the training score."""

    step: int
    steps: int
    unit: str
    loss: float
    sf: float | None
    seconds: float
    _network: Callable[[], Network] = dataclasses.field(repr=False)

    @property
    def network(self) -> Network:
        return self._network()


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How a run is watched and saved. None of this changes its result.

    `callback(progress)` runs every `callback_every` steps, or about ten times a second if that is
    None, and stops the run by returning True. With `out`, the run checkpoints there every
    `checkpoint_seconds` and on Ctrl-C, and ends by saving its result there.
    """

    callback: Callable[[Progress], Any] | None = None
    callback_every: int | None = 1
    out: PathLike | None = None
    overwrite: bool = False
    checkpoint_seconds: float = 10.0

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be callable, got {self.callback!r}")
        if self.callback_every is not None:
            checks.whole("callback_every", self.callback_every)
        checks.real("checkpoint_seconds", self.checkpoint_seconds, 0)
        if self.out is not None:
            check_holds_runs(self.out)
            check_writable(self.out, self.overwrite)

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Controls":
        """Remove the controls from a trainer's keyword arguments."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: options.pop(name) for name in names if name in options})


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run whose checkpoint is now at `path`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path


@dataclass(frozen=True)
class Position:
    """How far a run has come. It is replaced whole, so Ctrl-C never finds it half updated."""

    state: Arrays
    step: int = 0
    seconds: float = 0.0
    chunks: int = 0  # How many of the run's chunks of history belong to it.
    watch: tuple[tuple[float, float, float], ...] = ()


def _rounded_up(steps: int, unit: int) -> int:
    return -(-steps // unit) * unit


class Run:
    def __init__(
        self, method: str, trainer: Trainer, controls: Controls, saved: Result | None = None
    ) -> None:
        self.method, self.trainer, self.controls = method, trainer, controls
        self._unit = METHODS[method].unit
        self.path = None if controls.out is None else Path(controls.out)
        self._owns_path = controls.overwrite
        self._history = [saved.history] if saved else []
        self._began = time.perf_counter() - (saved.seconds if saved else 0.0)
        interval = max(-(-trainer.steps // WATCHES), FEWEST_STEPS_BETWEEN_WATCHES)
        self._watch_interval = _rounded_up(interval, trainer.least_chunk)
        self._watch_key = trainer.job.key("watch")

    def go(self, position: Position | None = None) -> Result:
        """Run to the end, from the start or from a checkpoint's position."""
        self.position = position or self._watched(Position(self.trainer.start()))
        try:
            return self._finish(self._train())
        except KeyboardInterrupt:
            if self.path is None:
                raise
            self._checkpoint()
            raise Interrupted(self.path) from None

    def _train(self) -> Verdict | None:
        """Returns why the run ended early, if it failed or the callback asked."""
        trainer, controls = self.trainer, self.controls
        every = controls.callback_every if controls.callback else None
        every = every and _rounded_up(every, trainer.least_chunk)
        chunk, saved_at = trainer.least_chunk, time.perf_counter()
        while not self._is_over(self.position):
            step = self.position.step
            marks = [next_multiple(step, gap) for gap in (self._watch_interval, every) if gap]
            count = min(step + chunk, trainer.steps, *marks) - step
            began = time.perf_counter()
            done = trainer.advance(self.position.state, step, count)
            pace = count / (time.perf_counter() - began + 1e-9)
            chunk = max(trainer.least_chunk, int(min(pace * CHUNK_SECONDS, 16 * chunk)))
            losses = done.history["loss"]
            self._history.append(done.history)
            reached = Position(
                done.state, step + len(losses), time.perf_counter() - self._began,
                len(self._history), self.position.watch,
            )  # fmt: skip
            due = reached.step % self._watch_interval == 0 or self._is_over(reached)
            self.position = self._watched(reached) if due and not done.failure else reached
            if done.failure:
                return Verdict("diverged", done.failure)
            if self.path and time.perf_counter() - saved_at >= controls.checkpoint_seconds:
                self._checkpoint()
                saved_at = time.perf_counter()
            asked = every is None or reached.step % every == 0 or self._is_over(reached)
            if controls.callback and asked and self._stops(controls.callback, float(losses[-1])):
                break
        if self._is_over(self.position):
            return None
        return Verdict("stopped", f"{self._stopped_at()} by the callback")

    def _is_over(self, at: Position) -> bool:
        return at.step >= self.trainer.steps or self.trainer.is_done(at.state)

    def _stopped_at(self) -> str:
        return f"stopped at {self._unit} {self.position.step} of {self.trainer.steps}"

    def _stops(self, callback: Callable[[Progress], Any], loss: float) -> bool:
        at, trainer = self.position, self.trainer
        sf = at.watch[-1][2] if at.watch else None
        network = functools.partial(trainer.current, at.state)
        answer = callback(
            Progress(at.step, trainer.steps, self._unit, loss, sf, at.seconds, network)
        )
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _watched(self, at: Position) -> Position:
        problem = self.trainer.job.problem
        if problem is None:
            return at
        sf = validation_sf(self.trainer.current(at.state), problem, self._watch_key, 32)
        return dataclasses.replace(at, watch=(*at.watch, (at.step, at.seconds, sf)))

    def _unfinished(self, network: Network) -> Result:
        at, job = self.position, self.trainer.job
        history = joined(self._history[: at.chunks])
        watch = dict(zip(("step", "seconds", "sf"), np.array(at.watch).T, strict=False))
        return Result(
            network=network, sf=None, seed=job.seed,
            nit=at.step, nfev=at.step * self.trainer.evaluations_per_step, status="stopped",
            message=self._stopped_at(), method=self.method, seconds=time.perf_counter() - self._began,
            problem=job.problem, settings=dataclasses.asdict(job.settings),
            history=history, watch=watch, held_out=self.trainer.held_out(),
        )  # fmt: skip

    def _finish(self, early: Verdict | None) -> Result:
        trainer, job = self.trainer, self.trainer.job
        result = self._unfinished(trainer.best(self.position.state))
        sf = estimate_sf(result.network, job.problem, rng=job.key("final")) if job.problem else None
        verdict = trainer.review(self.position.state)
        if sf and not math.isfinite(sf.value):
            verdict = Verdict("diverged", "the outputs overflow; lower the rate or the weights")
        status, message, _ = early or verdict
        result = dataclasses.replace(
            result, sf=sf, report=verdict.report, status=status,
            message=message or f"finished {result.nit} {self._unit}s",
            seconds=time.perf_counter() - self._began,
        )  # fmt: skip
        if self.path:
            self._save(result, resumable=status == "stopped")
        return dataclasses.replace(result, path=self.path)

    def _checkpoint(self) -> None:
        self._save(self._unfinished(self.trainer.current(self.position.state)), resumable=True)

    def _save(self, result: Result, resumable: bool) -> None:
        assert self.path is not None
        meta, arrays = result.contents()
        meta["resumable"], job = resumable, self.trainer.job
        if resumable:
            arrays |= grouped("state", self.position.state)
            arrays |= grouped("job", job.arrays) | {"start": job.network.params}
        while True:
            try:
                storage.save(self.path, result.network, meta, arrays, overwrite=self._owns_path)
                break
            except FileExistsError:  # Someone took the name during the run: keep both files.
                self.path = unused_name(self.path)
        self._owns_path = True
