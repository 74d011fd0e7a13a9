"""The bias, noise and cost of the estimators, and two tempting shortcuts that are biased."""

import time
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np
from scipy.special import ndtr, ndtri

from spacefill.base.seeds import key
from spacefill.measure.estimate import Estimate, estimate_sf
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.methods import descend

from .design import Panel, Reading, Trial

ESTIMATORS = {
    "fresh, 200 targets": ("fresh", 200),
    "fresh, 16,384 targets": ("fresh", 16_384),
    "shared, 16,384 targets": ("shared", 16_384),
}
LINE_PROBLEM = Problem(clip=None)
BIAS, COVERAGE = "bias on a line with known SF", "95% intervals that hold the known SF"
NOISE, COST, EFFORT = "noise", "cost", "cost of an error of 0.1%"


@cache
def line_sf() -> float:
    """SF of x -> scale * x, by integrating the probability that all n outputs miss by over t."""
    y, log_t = np.linspace(-7, 7, 561)[:, None], np.linspace(-20, 3, 921)
    t = np.exp(log_t)
    all_miss = (1 - ndtr(y + t) + ndtr(y - t)) ** LINE_PROBLEM.n
    distances = (all_miss * t).sum(axis=1) * (log_t[1] - log_t[0])
    return LINE_PROBLEM.scale * float(np.average(distances, weights=np.exp(-(y[:, 0] ** 2) / 2)))


def _repeated(net: Network, problem: Problem, name: str, count: int, seed: int) -> list[Estimate]:
    method, targets = ESTIMATORS[name]
    return [estimate_sf(net, problem, method, targets, key(seed, f"{i}")) for i in range(count)]


def _stratified(sets: int, seed: int) -> float:
    """The line's SF as it seems with one input from each of n equally likely slices."""
    rng, n = np.random.default_rng(seed), LINE_PROBLEM.n
    inputs = ndtri((np.arange(n) + rng.random((sets, n))) / n)
    distances = np.abs(inputs - rng.standard_normal((sets, 1))).min(axis=1)
    return LINE_PROBLEM.scale * float(distances.mean())


def _bias(repeats: int, seed: int) -> Iterator[Reading]:
    line, exact = Network.from_arrays([[[LINE_PROBLEM.scale]]], None, "identity"), line_sf()
    means = {}
    for name, (_, targets) in ESTIMATORS.items():
        count = repeats * (100 if targets == 200 else 5)
        estimates = _repeated(line, LINE_PROBLEM, name, count, seed)
        values = np.array([estimate.value for estimate in estimates])
        means[name] = values.mean()
        if targets == 200:
            means["lowest of 20 such"] = values.reshape(-1, 20).min(axis=1).mean()
        held = [low <= exact <= high for low, high in map(Estimate.interval, estimates)]
        yield Reading(COVERAGE, name, 100 * float(np.mean(held)))
    means["stratified inputs"] = _stratified(1000 * repeats, seed)
    yield from (Reading(BIAS, name, 100 * (mean / exact - 1)) for name, mean in means.items())


def _noise(layers: tuple[int, ...], steps: int, repeats: int, seed: int) -> Iterator[Reading]:
    problem, net = Problem(power=2), Network.random(layers, rng=seed)
    if steps:
        net = descend(layers, problem, steps=steps, rng=seed).network
    label = f"{','.join(map(str, layers))} {'trained' if steps else 'untrained'}"
    for name in ESTIMATORS:
        _repeated(net, problem, name, 1, seed)  # Loads the kernels, which is not to be timed.
        began = time.perf_counter()
        values = [estimate.value for estimate in _repeated(net, problem, name, repeats, seed)]
        seconds = (time.perf_counter() - began) / repeats
        percent = 100 * float(np.std(values, ddof=1) / np.mean(values))
        yield Reading(NOISE, label, percent, name)
        yield Reading(COST, label, seconds, name)
        yield Reading(EFFORT, label, seconds * (percent / 0.1) ** 2, name)


def trials(quick: bool) -> Sequence[Trial]:
    repeats, trained = (2, 50) if quick else (20, 2000)
    return [partial(_bias, repeats)] + [
        partial(_noise, layers, steps, repeats)
        for layers in ((1, 10, 2), (5, 10, 25))
        for steps in (0, trained)
    ]


def panels() -> list[Panel]:
    return [
        Panel(BIAS, "% of the exact value", log=False, marks=(("no bias", 0),)),
        Panel(COVERAGE, "%", log=False, marks=(("nominal", 95),)),
        Panel(NOISE, "deviation of an estimate, % of SF"),
        Panel(COST, "seconds for an estimate"),
        Panel(EFFORT, "seconds"),
    ]
