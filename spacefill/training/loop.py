"""The one training loop: chunks of steps, progress, checkpoints and the final estimate."""

import contextlib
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
from spacefill.base.files import unused_name
from spacefill.formats.archive import grouped
from spacefill.kernels.runtime.clock import working_time
from spacefill.model import storage
from spacefill.model.network import Network

from .budget import FEWEST_STEPS_BETWEEN_WATCHES, WATCHES, Budget, parse_skips, skips_text
from .catalog import METHODS
from .controls import Controls, Interrupted, Progress
from .result import Result
from .stopping import exceeds
from .task import Verdict
from .trainer import Arrays, Trainer, joined, next_multiple

CHUNK_SECONDS = 0.1  # Short enough for Ctrl-C and a progress bar.
GAIN_ERRORS = 2  # A run must beat its start by this many standard errors, to count as a gain.
WATCHED = ("step", "seconds", "sf")


@dataclass(frozen=True)
class Position:
    """How far a run has come. It is replaced whole, so Ctrl-C never finds it half updated."""

    state: Arrays
    step: int = 0  # The index in the schedule, which is ahead of `taken` after a skip.
    taken: int = 0
    seconds: float = 0.0
    chunks: int = 0  # How many of the run's chunks of history belong to it.
    watch: tuple[tuple[float, float, float], ...] = ()


def first_state(trainer: Trainer) -> Arrays:
    """The trainer's first state, plus the network that the run's gain is measured from."""
    state = trainer.start()
    return state | {"first": trainer.current(state).flat}


def _comparison(before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    """A result's fields that compare it with its start, if the task gives losses to compare."""
    if len(before) == 0:
        return {}
    with np.errstate(all="ignore"):
        ratio = float(before.mean() / after.mean())
    gained = exceeds(before, after, GAIN_ERRORS)
    return {"gained": gained, "start_ratio": ratio if math.isfinite(ratio) else None}


def _rounded_up(steps: int, unit: int) -> int:
    return -(-steps // unit) * unit


class Run:
    def __init__(
        self,
        method: str,
        trainer: Trainer,
        controls: Controls,
        saved: Result | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.method, self.trainer, self.controls = method, trainer, controls
        self._unit = METHODS[method].unit
        self.path = None if controls.out is None else Path(controls.out)
        self._owns_path, self._saved_step = controls.overwrite, 0
        self._history = [saved.history] if saved else []
        self._earlier = saved.seconds if saved else 0.0  # The time used before this object ran.
        if budget:
            self._earlier = budget.clock()
        self._budget, self._skips = budget, parse_skips(trainer.job.settings.skips)
        interval = max(math.ceil(trainer.steps / WATCHES), FEWEST_STEPS_BETWEEN_WATCHES)
        self._watch_interval = _rounded_up(interval, trainer.least_chunk)

    def go(self, position: Position | None = None) -> Result:
        """Run to the end, from the start or from a checkpoint's position."""
        with contextlib.closing(self.trainer), working_time() as self._clock:
            self.position = position or self._watched(Position(first_state(self.trainer)))
            try:
                return self._finish(self._train())
            except KeyboardInterrupt:
                if self.path is None or not self._checkpoint():
                    raise
                raise Interrupted(self.path) from None
            except Exception:  # A fault in the caller's loss or callback must not lose the run.
                if self.path and self.position.step > self._saved_step:
                    self._checkpoint()
                raise

    def _train(self) -> Verdict | None:
        """Returns why the run ended early, if it failed or the callback asked."""
        trainer, controls = self.trainer, self.controls
        every = controls.callback_every if controls.callback else None
        every = every and _rounded_up(every, trainer.least_chunk)
        # A timed run must see the clock often, to skip in time.
        span = min(CHUNK_SECONDS, self._budget.seconds / 100) if self._budget else CHUNK_SECONDS
        chunk, saved_at = trainer.least_chunk, time.perf_counter()
        while not self._is_over(self.position):
            if self._skipped():
                continue
            step, taken = self.position.step, self.position.taken
            watched = self._watch_interval if self.position.watch else None
            marks = [next_multiple(step, interval) for interval in (watched, every) if interval]
            marks += [first for first, _ in self._skips if first > step]
            stop = min(_rounded_up(step + chunk, trainer.least_chunk), trainer.steps, *marks)
            count = stop - step
            began = time.perf_counter()
            done = trainer.advance(self.position.state, step, count)
            pace = count / (time.perf_counter() - began + 1e-9)
            chunk = max(trainer.least_chunk, int(min(pace * span, 16 * chunk)))
            losses = done.history["loss"]
            self._history.append(done.history)
            reached = Position(
                self.position.state | done.state, step + len(losses),
                taken + len(losses), self._earlier + self._clock(), len(self._history),
                self.position.watch,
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

    def _skipped(self) -> bool:
        """Leave out the steps that the settings list, or that the budget has no time for."""
        at, steps = self.position, self.trainer.steps
        if self._budget and (surplus := self._budget.surplus(at.step, steps)):
            self._skips += ((at.step, at.step + surplus),)
        stop = min(dict(self._skips).get(at.step, 0), steps - 1)
        if stop > at.step:
            state = self.trainer.skip(at.state, at.step, stop)
            self.position = dataclasses.replace(at, state=at.state | state, step=stop)
        return stop > at.step

    def _current(self, state: Arrays) -> Network:
        return self.trainer.job.task.restored(self.trainer.current(state))

    def _is_over(self, at: Position) -> bool:
        return at.step >= self.trainer.steps or self.trainer.is_done(at.state)

    def _stopped_at(self) -> str:
        return f"stopped at {self._unit} {self.position.step} of {self.trainer.steps}"

    def _finished(self, kept_start: bool) -> str:
        text = f"finished {self.position.taken} {self._unit}s"
        if self.position.step < self.trainer.steps:
            text += ", when validation rows stopped gaining"
        return f"{text}; kept the start, as training gained nothing" if kept_start else text

    def _stops(self, callback: Callable[[Progress], Any], loss: float) -> bool:
        at, trainer = self.position, self.trainer
        sf = at.watch[-1][2] if at.watch else None
        network = functools.partial(self._current, at.state)
        answer = callback(
            Progress(at.step, trainer.steps, self._unit, loss, sf, at.seconds, network)
        )
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _watched(self, at: Position) -> Position:
        if (score := self.trainer.watch(at.state)) is None:
            return at
        return dataclasses.replace(at, watch=(*at.watch, (at.taken, at.seconds, score)))

    def _unfinished(self, network: Network) -> Result:
        at, job = self.position, self.trainer.job
        watch = dict(zip(WATCHED, np.array(at.watch).T, strict=False))
        return Result(
            network=network, sf=None, seed=job.seed, method=self.method,
            problem=job.task.problem,
            nit=at.taken, nfev=at.taken * self.trainer.evaluations_per_step, status="stopped",
            message=self._stopped_at(), seconds=self._earlier + self._clock(),
            settings=job.settings.as_keywords() | {"skips": skips_text(self._skips)},
            history=joined(self._history[: at.chunks]), watch=watch,
            **job.task.result_fields(),
        )  # fmt: skip

    def _finish(self, early: Verdict | None) -> Result:
        trainer, job, at = self.trainer, self.trainer.job, self.position
        first, best = job.network.with_flat(at.state["first"]), trainer.best(at.state)
        before, after = (job.task.losses(net, job.seed) for net in (first, best))
        verdict = early or trainer.review(at.state)
        if verdict.status == "finished" and trainer.may_keep_start and exceeds(after, before, 1):
            best, after = first, before
        outcome = job.task.outcome(best, job.seed)
        status, message = outcome.verdict if verdict.status == "finished" else verdict
        message = message or self._finished(kept_start=np.array_equal(best.flat, first.flat))
        if job.task.note:
            message += f"; {job.task.note}"
        result = dataclasses.replace(
            self._unfinished(job.task.restored(best)), status=status, message=message,
            sf=outcome.sf, holdout=outcome.holdout, report=outcome.report,
            **_comparison(before, after),
        )  # fmt: skip
        saved = self.path and self._saved(result, "the result is not saved")
        return dataclasses.replace(result, path=self.path if saved else None)

    def _checkpoint(self) -> bool:
        result = self._unfinished(self._current(self.position.state))
        self._saved_step = self.position.step
        return self._saved(result, "the run has no new checkpoint")

    def _saved(self, result: Result, consequence: str) -> bool:
        """A full disk is no reason to lose a run, so a failed write only warns."""
        assert self.path is not None
        (meta, arrays), job = result.contents(), self.trainer.job
        if resumable := result.status == "stopped":
            arrays |= grouped("state", self.position.state)
            arrays |= grouped("job", job.task.arrays()) | grouped("start", job.network.arrays())
            meta |= {"start": job.network.description(), "step": self.position.step}
            meta["task"] = type(job.task).__name__
        meta |= {"resumable": resumable, "entries": list(arrays)}
        try:
            storage.save(
                self.path, result.network, meta, arrays,
                overwrite=self._owns_path, private=resumable and bool(job.task.arrays()),
            )  # fmt: skip
        except FileExistsError:  # Someone took the name during the run: keep both files.
            self.path = unused_name(self.path)
            return self._saved(result, consequence)
        except OSError as error:
            checks.notice(f"{consequence}: {error}")
            return False
        self._owns_path = True
        return True
