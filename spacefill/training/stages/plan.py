"""Which stand-ins a run trains on, and for how long.

A *stand-in* is a cheaper version of the job's problem, with fewer outputs or a smaller n.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from spacefill.spec.fields import Inapplicable
from spacefill.spec.initializers import FITTED
from spacefill.training.starts.candidates import draws_per_axis
from spacefill.training.tasks.gaussian import GaussianTargets
from spacefill.training.trainer import Job

from .subspace import Subspace, has_subspace

NO_STAGES = "none"
GROWTH = 10  # Each stage's n is this many times the one before it.
# A run starts from a smaller n if it would otherwise cost this many times a run at the usual n.
LONG_RUN, USUAL_N = 20, 100
# A subspace adds a last stage on the true problem, so its steps must cost under this share.
WORTHWHILE = 0.6
# The last stage's work, over that of all the stand-ins. Gaussian targets look alike from every
# subspace, so little is left to learn, whereas a table's rows may curve out of theirs.
GAUSSIAN_FINISH, TABLE_FINISH = 0.15, 1.0
FINISHING_PACE = 0.3
# A subspace gets full effort while draws can remove this share of the targets' variance.
FULL_REACH, LEAST_EFFORT, FOLDING_EFFORT = 0.2, 0.15, 0.5
FEWEST_STEPS = 4  # In any stage.


class Stage(NamedTuple):
    """A stretch of a run, on a problem with this n and this many outputs."""

    n: int
    outputs: int
    steps: int


class Cost(NamedTuple):
    """A run's length, and about the multiply-adds in each `step`."""

    length: int
    step: float

    @property
    def work(self) -> float:
        return self.length * self.step


def stages_of(job: Job) -> list[Stage]:
    """The stages that the job's settings list, and last the job's own problem."""
    s, net = job.settings, job.network
    text = "" if s.stages in (None, NO_STAGES) else s.stages
    if not re.fullmatch(r"([1-9]\d*x\d+:[1-9]\d*(,|$))*", text):
        raise ValueError(f"stages must be none, or a list such as 100x32:500; got {text!r}")
    stages = [Stage(*map(int, found)) for found in re.findall(r"(\d+)x(\d+):(\d+)", text)]
    if stages and not job.from_widths:
        raise Inapplicable("stages applies to layer widths, not to a Network to start from")
    allowed = {net.outputs, net.layers[-2]} if stages and has_subspace(job) else {net.outputs}
    widths = [stage.outputs for stage in stages]
    if not set(widths) <= allowed or widths != sorted(widths):
        raise ValueError(f"the outputs of stages must rise, and each be one of {sorted(allowed)}")
    left = getattr(s, s.LENGTH) - sum(stage.steps for stage in stages)
    if left < 1:
        raise ValueError(f"stages must leave some of the {s.LENGTH} for the problem itself")
    return [*stages, Stage(job.targets.n, net.outputs, left)]


def stand_in(job: Job, n: int, outputs: int) -> Job:
    """The job on a problem with this n and this many outputs."""
    problem, net = job.targets, job.network
    if (n, outputs) == (problem.n, net.outputs):
        return job
    if outputs < net.outputs:
        subspace = job.once(Subspace)
        problem, net = subspace.problem, subspace.network
    task = GaussianTargets(problem=dataclasses.replace(problem, n=n))
    return dataclasses.replace(job, network=net, task=task, made=job.once(_starts, n, outputs))


def _starts(job: Job, n: int, outputs: int) -> dict[Any, Any]:
    """A new cache of starts. `job.once` keeps one for each stand-in."""
    return {}


def stage_jobs(job: Job, stages: list[Stage]) -> list[Job]:
    """A job for each stage. Each after the first inherits a start from the one before."""
    jobs = []
    for before, stage in zip([None, *stages], stages, strict=False):
        s = _draws_for(job.settings, stage.n / job.targets.n, stage.n)
        s = dataclasses.replace(s, stages=NO_STAGES, **{s.LENGTH: stage.steps})
        one = stand_in(job, stage.n, stage.outputs)
        starts, pace = s.starts, 1.0
        if before and before.outputs < stage.outputs:
            # The last layer now has more weights, each smaller, and their slopes are noisier.
            starts, pace = 1, FINISHING_PACE * math.sqrt(before.outputs / stage.outputs)
        elif before:
            # Folds that suit a small n can be too coarse for the job's own, so new starts compete.
            starts = max(starts, 2) if stage.n == job.targets.n else 1
        if len(stages) > 1:  # Each start needs two steps, and in the GA two specimens.
            starts = max(min(starts, stage.steps // 2, getattr(s, "pop", math.inf) // 2), 1)
        s = dataclasses.replace(s, starts=starts, lead_in=0.0 if before else s.lead_in)
        jobs.append(dataclasses.replace(one, settings=s, inherits=bool(before), pace=pace))
    return jobs


def _draws_for(settings: Any, share: float, n: int) -> Any:
    """Settings with sets and targets for an n that is this share of the job's."""
    if share == 1:
        return settings
    targets = 2 ** max(math.ceil(math.log2(settings.targets * share)), 7)
    sets = max(settings.sets, round(256 / n))
    return dataclasses.replace(settings, sets=sets, targets=min(targets, settings.targets))


def staged_defaults(
    job: Job, defaults: Callable[[Job], Any], step_work: Callable[[Job], float]
) -> Any:
    """A method's settings for a job, with the stages that suit it.

    `defaults` gives the settings for a run on one problem, and `step_work` the multiply-adds in a
    step of a job that has those.
    """
    s, n = job.settings, job.targets.n
    if s.stages is not None:
        outputs = stages_of(job.with_settings(defaults(job)))[0].outputs
        return defaults(stand_in(job, n, outputs))
    plain = defaults(job).filled(stages=NO_STAGES)
    if s.objective != "sf" or s.init not in FITTED:
        return plain

    @functools.cache
    def usual(size: int, outputs: int) -> Cost:
        one = stand_in(job, size, outputs).with_settings(**{s.LENGTH: None})
        one = one.with_settings(defaults(one))
        return Cost(getattr(one.settings, s.LENGTH), step_work(one))

    stages = _usual_stages(job, usual)
    usual_total = sum(stage.steps for stage in stages)
    total = getattr(s, s.LENGTH) or usual_total
    if len(stages) == 1 or total < 2 * FEWEST_STEPS * len(stages):
        return plain
    scale = (total - FEWEST_STEPS * len(stages)) / usual_total
    stages = [one._replace(steps=FEWEST_STEPS + int(scale * one.steps)) for one in stages]
    # The settings describe the first stage that has the job's own n.
    main = next(stage for stage in stages if stage.n == n)
    settings = defaults(stand_in(job, n, main.outputs).with_settings(**{s.LENGTH: main.steps}))
    text = ",".join(f"{stage.n}x{stage.outputs}:{stage.steps}" for stage in stages[:-1])
    return dataclasses.replace(settings, stages=text, **{s.LENGTH: total})


def _usual_stages(job: Job, usual: Callable[[int, int], Cost]) -> list[Stage]:
    """`usual(n, outputs)` is the cost of a default run on that problem alone."""
    n, dim, spanned = job.targets.n, job.network.outputs, job.network.layers[-2]
    outputs, effort = dim, 1.0
    if has_subspace(job) and usual(n, spanned).step < WORTHWHILE * usual(n, dim).step:
        outputs, effort = spanned, _effort(job)
    work, sizes = effort * usual(n, outputs).work, [n]
    # While draws are sparse, a small n teaches nearly all that a large one would.
    crowding = (draws_per_axis(n, outputs) - 1) ** 4
    enough = max(crowding * work, LONG_RUN * usual(min(n, USUAL_N), outputs).work)
    if enough < work and n >= GROWTH * USUAL_N and job.targets.data is None:
        work, sizes = enough, [n // GROWTH, n]
        while sizes[0] > GROWTH * GROWTH * USUAL_N // 2:
            sizes.insert(0, sizes[0] // GROWTH)
    shares = [(size, outputs, work / len(sizes)) for size in sizes]
    if outputs < dim:
        finish = GAUSSIAN_FINISH if job.targets.data is None else TABLE_FINISH
        shares.append((n, dim, finish * work))
    return [Stage(size, width, math.ceil(w / usual(size, width).step)) for size, width, w in shares]


def _effort(job: Job) -> float:
    """The share of a default run's work to spend in the subspace.

    With many outputs, n draws can remove little of the targets' variance, and a short run gets
    nearly all of that.
    """
    if job.targets.data is not None:
        return 1.0
    reach = 1 - job.targets.n ** (-2 / job.network.outputs)
    # A curve or a sheet must fold, which takes longer.
    least = FOLDING_EFFORT if job.network.inputs <= 2 else LEAST_EFFORT
    return min(max(reach / FULL_REACH, least), 1.0)
