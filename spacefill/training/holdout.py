"""SF on the user's rows: which rows train, when to stop, and a score on rows never seen."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spacefill import kernels
from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.formats.archive import group, grouped
from spacefill.measure.estimate import Estimate, estimate_sf
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem
from spacefill.spec.units import is_wild

from .setup import Start, new_job, validation_sf
from .trainer import Advance, Arrays, Job, Trainer, Verdict, next_multiple

# Smaller tables keep every row for training.
SHARE, FEWEST_ROWS, MOST_SET_ASIDE = 0.15, 40, 5000
CHECKS, FEWEST_STEPS_BETWEEN_CHECKS, ROWS_CHECKED = 40, 25, 2000
# A run stops after this many checks at which training gained while validation was worse.
PATIENCE = 3


class Holdout(NamedTuple):
    """How many held-out rows gave a run's SF, and what two plain answers score on the same rows.

    A table too small to spare any has `rows` 0, and is scored on its training rows.
    """

    rows: int
    real_rows: float
    constant: float


def wild_note(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return (
        f"left out as wild: row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:10]))}{more}"
    )


def sf_job(start: Start, problem: Problem, settings: Any, seed: int) -> Job:
    """A job on SF. Of a table's rows, wild ones are left out and some are set aside."""
    problem = problem.ordered(getattr(start, "output_columns", None))
    if problem.table is None:
        refuse_given(settings, "data as targets", "holdout", "validation", "keep_wild")
        return new_job(start, problem, settings, seed)
    settings = settings.filled(keep_wild=False)
    tame, wild = tame_rows(problem.data, problem.table.row_numbers, settings.keep_wild)
    rows = problem.data[tame]
    share = SHARE if len(rows) >= FEWEST_ROWS else 0.0
    settings = settings.filled(holdout=share, validation=share)
    sizes = [
        min(int(s * len(rows)), MOST_SET_ASIDE) for s in (settings.holdout, settings.validation)
    ]
    order = np.random.default_rng(key(seed, "data")).permutation(len(rows))
    held, validation, training = np.split(order, np.cumsum([size * (size > 1) for size in sizes]))
    job = new_job(start, problem, settings, seed, rows[np.sort(training)])
    aside = {
        "held_out": problem.in_units(rows[held]),
        "validation": problem.in_units(rows[validation]),
    }
    return dataclasses.replace(job, arrays={**job.arrays, **aside, "wild": wild})


def refuse_given(settings: Any, needs: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name) is not None:
            raise Inapplicable(f"{name} does not apply here: it needs {needs}")


def tame_rows(rows: np.ndarray, numbers: np.ndarray, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which rows to use, and the numbers of the others."""
    wild = np.zeros(len(rows), bool) if keep else is_wild(rows)
    if wild.any():
        checks.notice(f"{wild_note(numbers[wild].tolist())}; `keep_wild=True` trains on all")
    return ~wild, numbers[wild]


def _on_rows(job: Job) -> bool:
    return job.problem is not None and job.problem.units is not None


def _training_rows(job: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows in the problem's units, all different if there are as many."""
    y, arrays = job.arrays["y"], job.arrays
    rows = y[rng.choice(len(y), count, replace=count > len(y))]
    return job.problem.in_units(rows * arrays.get("y_scales", 1.0) + arrays.get("y_centre", 0.0))


def _scored_rows(job: Job) -> np.ndarray:
    if len(job.arrays["held_out"]):
        return job.arrays["held_out"]
    count = min(len(job.arrays["y"]), MOST_SET_ASIDE)
    return _training_rows(job, count, np.random.default_rng(job.key("scored")))


def _distances(
    job: Job,
    draw: Callable[[np.random.Generator], np.ndarray],
    rows: np.ndarray,
    purpose: str,
    sets: int,
) -> np.ndarray:
    """distance^power from each of `rows` to its nearest point, in each of some sets of points."""
    problem, rng = job.targets, np.random.default_rng(job.key(purpose))
    sets = int(min(sets, max(4, sets * 4e7 / set_work(job.network, problem.n, len(rows)))))
    squared, index = np.empty((sets, len(rows)), np.float32), np.empty(len(rows), np.int64)
    for nearest in squared:
        kernels.nearest(draw(rng), rows, nearest, index)
    return squared.astype(np.float64) ** (problem.power / 2)


def _outputs(job: Any, net: Network) -> Callable[[np.random.Generator], np.ndarray]:
    return lambda rng: job.problem.in_units(net.sample(job.problem.n, rng))


def _best_constant(rows: np.ndarray, power: int) -> np.ndarray:
    """The mean, or at power 1 the geometric median, by Weiszfeld's steps."""
    point = rows.mean(axis=0, dtype=np.float64)
    for _ in range(30 if power == 1 else 0):
        distances = np.linalg.norm(rows - point, axis=1)
        point = np.average(rows, axis=0, weights=1 / (distances + 1e-9 * distances.mean() + 1e-30))
    return point


def rough_sf(job: Job, net: Network) -> float:
    """SF of a network in the user's units, on draws that stay the same through a run."""
    if not _on_rows(job):
        return validation_sf(net, job.targets, job.key("watch"), 32)
    return float(_distances(job, _outputs(job, net), _scored_rows(job), "watch", 8).mean())


def final_sf(job: Job, net: Network) -> tuple[Estimate, Holdout | None]:
    """On a table, the error counts the rows scored as well as the sets drawn."""
    if not _on_rows(job):
        return estimate_sf(net, job.problem, rng=job.key("final")), None
    rows, n, power = _scored_rows(job), job.targets.n, job.targets.power
    terms = _distances(job, _outputs(job, net), rows, "final", 256)
    means = terms.mean(axis=0), terms.mean(axis=1)
    stderr = math.sqrt(sum(m.var(ddof=1) / len(m) for m in means if len(m) > 1))
    held, replicates = len(job.arrays["held_out"]), max(min(terms.shape), 2)
    method = "held out" if held else "training rows"
    estimate = Estimate(
        float(terms.mean()), stderr, terms.size, replicates, method, job.key("final")
    )
    real = _distances(job, lambda rng: _training_rows(job, n, rng), rows, "real", 256).mean()
    some = _training_rows(
        job, min(len(job.arrays["y"]), 4 * MOST_SET_ASIDE), np.random.default_rng(job.key("real"))
    )
    constant = np.mean(np.linalg.norm(rows - _best_constant(some, power), axis=1) ** power)
    return estimate, Holdout(held, float(real), float(constant))


def validated(trainer: Trainer) -> Trainer:
    has_rows = _on_rows(trainer.job) and len(trainer.job.arrays["validation"])
    return Validated(trainer) if has_rows else trainer


class Validated(Trainer):
    """Another trainer, stopped once it only memorises its rows.

    Scores are noisy, so a later network is kept unless it is clearly worse than the best.
    """

    def __init__(self, inner: Trainer) -> None:
        super().__init__(job := inner.job)
        self.inner, self.least_chunk = inner, inner.least_chunk
        self.evaluations_per_step = inner.evaluations_per_step
        self.interval = max(-(-self.steps // CHECKS), FEWEST_STEPS_BETWEEN_CHECKS)
        count = min(len(job.arrays["y"]), ROWS_CHECKED)
        self.seen = _training_rows(job, count, np.random.default_rng(job.key("seen")))

    def _row_scores(self, net: Network, rows: np.ndarray) -> np.ndarray:
        draw = _outputs(self.job, self.job.raw(net))
        return _distances(self.job, draw, rows, "validation", 16).mean(axis=0)

    def _checked(self, own: Arrays, net: Network) -> Arrays:
        scores = self._row_scores(net, self.job.arrays["validation"])
        seen = self._row_scores(net, self.seen).mean()
        following = own | {"seen": np.array(min(own["seen"], seen))}
        if scores.mean() < own["scores"].mean():
            return following | {"kept": net.params, "scores": scores, "stale": np.array(0)}
        losses = scores - own["scores"]
        if losses.mean() <= losses.std() / math.sqrt(len(losses)):
            return following | {"kept": net.params}
        return following | {"stale": np.array(own["stale"] + (seen < own["seen"]))}

    def start(self) -> Arrays:
        state = self.inner.start()
        first = self.inner.current(state)
        scores = self._row_scores(first, self.job.arrays["validation"])
        own = {
            "kept": first.params,
            "scores": scores,
            "seen": np.array(math.inf),
            "stale": np.array(0),
        }
        return {**state, **grouped("checked", own)}

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        done = self.inner.run(state, step, count)
        return dataclasses.replace(done, state={**state, **done.state})

    def boundary(self, step: int) -> int:
        return min(self.inner.boundary(step), next_multiple(step, self.interval))

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        if step == min(self.inner.boundary(step - 1), self.steps):
            state = {**state, **self.inner.at_boundary(state, step)}
        if step % self.interval or step == self.steps:
            return state
        own = self._checked(group("checked", state), self.inner.current(state))
        return {**state, **grouped("checked", own)}

    def is_done(self, state: Arrays) -> bool:
        return bool(state["checked/stale"] >= PATIENCE) or self.inner.is_done(state)

    def current(self, state: Arrays) -> Network:
        return self.inner.current(state)

    def best(self, state: Arrays) -> Network:
        own = self._checked(group("checked", state), self.inner.best(state))
        return self.job.network.with_params(own["kept"])

    def check(self, state: Arrays) -> None:
        self.inner.check(state)

    def close(self) -> None:
        self.inner.close()

    def review(self, state: Arrays, best: Network) -> Verdict:
        return self.inner.review(state, best)
