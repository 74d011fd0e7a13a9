"""Timed runs of the trainers on SF, in a form that an earlier release can repeat."""

import functools
from typing import NamedTuple

import numpy as np
from options import sized
from timing import timed

import spacefill as sf

TRAINERS = {
    "GA": (sf.evolve, "generations"),
    "classic GA": (functools.partial(sf.evolve, algorithm="classic"), "generations"),
    "descent": (sf.descend, "steps"),
}


class Case(NamedTuple):
    layers: tuple[int, ...]
    n: int = 100
    power: int = 2
    seed: int = 0

    @property
    def problem(self):
        return sf.Problem(self.n, self.power)

    def cells(self):
        return [",".join(map(str, self.layers)), f"{self.n:,}", self.power]


class Run(NamedTuple):
    case: Case
    params: np.ndarray
    steps: int
    seconds: float

    def sf(self, **options):
        return score(sf.Network(self.case.layers, self.params), self.case.problem, **options)

    def excess(self):
        return excess(sf.Network(self.case.layers, self.params), self.case.problem)


def score(net, problem, **options):
    """SF on the same draws for every network, which no run saw."""
    return sf.estimate_sf(net, problem, rng=12345, **options).value


def excess(net, problem):
    return score(net, problem) / sf.lower_bound(net.outputs, problem) - 1


def trained(trainer, layers, problem, seed, **options):
    train, unit = TRAINERS[trainer]
    return train(layers, problem, rng=seed, **sized({}, {unit: 20}) | options)


@functools.cache
def _warm_up(trainer):
    """A process's first run also pays for imports."""
    trained(trainer, (1, 10, 2), sf.Problem(), 0, **{TRAINERS[trainer][1]: 4})


@functools.cache
def timed_run(trainer, case, **options):
    """Tables that show the same run share it."""
    _warm_up(trainer)
    result, seconds = timed(trained, trainer, case.layers, case.problem, case.seed, **options)
    return Run(case, result.network.params, result.nit, seconds)


def timed_runs(trainer, cases):
    return [timed_run(trainer, case) for case in cases]
