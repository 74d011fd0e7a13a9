"""Does the range collapse as layers are added, and do the spread start or training cure it?"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from spacefill.measure.bounds import collapsed_sf, lower_bound
from spacefill.measure.estimate import estimate_sf
from spacefill.model.network import Network
from spacefill.spec.initializers import INITIALIZERS
from spacefill.spec.problem import Problem
from spacefill.training.methods import descend

from .design import Panel, Reading, Trial

PROBLEM = Problem()
ENDS, WIDTH = 2, 10
ACTIVATIONS = ("tanh", "relu")
# float32 cannot resolve a smaller spread around outputs of size 1.
LEAST_SPREAD = 1e-7
# Networks that explode would squeeze all the others into one line.
SF_SHOWN = (0.05, 4.0)


def _trial(activation: str, depth: int, steps: int, seed: int) -> Iterator[Reading]:
    layers = (ENDS, *[WIDTH] * depth, ENDS)
    for init in INITIALIZERS:
        for bias in ("zero", "random"):
            net = Network.random(layers, activation, init=init, bias=bias, rng=seed)
            reading = partial(Reading, x=depth, series=init, variant=f"{bias} biases")
            spread = np.sqrt(net.sample(2048, seed).var(axis=0, dtype=np.float64).mean())
            yield reading(f"spread, {activation}", value=max(spread, LEAST_SPREAD))
            before = estimate_sf(net, PROBLEM, n_targets=4096, rng=seed)
            yield reading(f"SF, {activation}", value=before.value)
            trained = descend(net, PROBLEM, steps=steps, sets=1, rng=seed)
            assert trained.sf is not None
            yield reading(f"SF after training, {activation}", value=trained.sf.value)


def trials(quick: bool) -> Sequence[Trial]:
    depths, steps = ((1, 8), 20) if quick else ((1, 3, 10, 30), 500)
    return [partial(_trial, name, depth, steps) for name in ACTIVATIONS for depth in depths]


def panels() -> list[Panel]:
    marks = ("collapsed", collapsed_sf(ENDS, PROBLEM)), ("bound", lower_bound(ENDS, PROBLEM))
    panel = partial(Panel, x_label=f"hidden layers of {WIDTH}")
    return [
        each
        for name in ACTIVATIONS
        for each in (
            panel(f"spread, {name}", "deviation of the outputs"),
            panel(f"SF, {name}", "SF", marks=marks, limits=SF_SHOWN),
            panel(f"SF after training, {name}", "SF", marks=marks, limits=SF_SHOWN),
        )
    ]
