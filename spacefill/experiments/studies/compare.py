"""The GA against descent, on the proxy task and on SF itself, at the original's power of 2."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from spacefill.measure.bounds import collapsed_sf, lower_bound
from spacefill.measure.estimate import estimate_sf
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.methods import descend, evolve
from spacefill.training.result import Result

from .design import Panel, Reading, Trial

PROBLEM = Problem(power=2)
SHAPES = {"1,10,2": (1, 10, 2), "5,10,25": (5, 10, 25)}
ORIGINAL = {"preset": "original"}
# Each method's trainer, its number of generations or steps, and its other settings.
METHODS: dict[str, tuple[Callable[..., Result], int, dict[str, Any]]] = {
    "GA, proxy": (evolve, 200, {**ORIGINAL, "pop": 200}),
    "GA, proxy, random biases": (evolve, 200, {**ORIGINAL, "pop": 200, "bias": "random"}),
    "full batch, proxy": (descend, 1000, ORIGINAL),
    "full batch, proxy, random biases": (descend, 1000, {**ORIGINAL, "bias": "random"}),
    "full batch, proxy, 10x longer": (descend, 10_000, ORIGINAL),
    # 50 epochs, whose rates add up to those of the full batch's 1,000.
    "online, proxy": (descend, 100_000, {**ORIGINAL, "batch": 1, "rate": 0.0011}),
    "stretching, original": (descend, 20_000, {**ORIGINAL, "objective": "stretch"}),
    "stretching, Adam": (descend, 20_000, {"objective": "stretch"}),
    "GA, SF": (evolve, 300, {"pop": 200, "sets": 2}),
    "descent, SF": (descend, 4000, {}),
}
TIMED = ("GA, proxy", "full batch, proxy", "stretching, Adam", "GA, SF", "descent, SF")
WATCHES_SHOWN = (1, 2, 4, 8, 16, 40)


def _untrained(shape: str, seed: int) -> Iterator[Reading]:
    """Shrinking a network shows how much of the proxy's gain takes no learning at all."""
    net = Network.random(SHAPES[shape], rng=seed)
    for label, factor in (("untrained", 1.0), ("untrained, weights x 0.4", 0.4)):
        value = estimate_sf(net.with_params(factor * net.params), PROBLEM, rng=seed).value
        yield Reading(f"final SF, {shape}", label, value)


def _trained(shape: str, method: str, quick: bool, seed: int) -> Iterator[Reading]:
    trainer, length, settings = METHODS[method]
    unit = "generations" if trainer is evolve else "steps"
    train = partial(trainer, SHAPES[shape], PROBLEM, rng=seed, **settings)
    if method in TIMED and not quick:
        train(**{unit: 1})  # Loads the kernels, which is not to be timed.
    result = train(**{unit: length // 40 if quick else length})
    assert result.sf is not None
    if method == "stretching, original":  # It alone starts from a sine network.
        yield Reading(f"final SF, {shape}", "untrained, for stretching", result.watch["sf"][0])
    yield Reading(f"final SF, {shape}", method, result.sf.value, seconds=result.seconds)
    last = len(result.watch["step"]) - 1
    for index in sorted({min(index, last) for index in WATCHES_SHOWN}):
        step, seconds, value = (result.watch[name][index] for name in ("step", "seconds", "sf"))
        if method in TIMED:
            yield Reading(f"SF against time, {shape}", int(step), value, method, seconds=seconds)
        series, random, _ = method.partition(", random biases")
        if f"{series}, random biases" in METHODS:
            variant = "random biases" if random else "zero biases"
            yield Reading(f"starting biases, {shape}", int(step), value, series, variant)


def trials(quick: bool) -> Sequence[Trial]:
    return [partial(_untrained, shape) for shape in SHAPES] + [
        partial(_trained, shape, method, quick) for shape in SHAPES for method in METHODS
    ]


def panels() -> list[Panel]:
    result = []
    for shape, (*_, outputs) in SHAPES.items():
        bound, collapsed = lower_bound(outputs, PROBLEM), collapsed_sf(outputs, PROBLEM)
        marks = ("collapsed", collapsed), ("bound", bound)
        panel = partial(Panel, value_label="SF, power 2", log=outputs == 2, marks=marks)
        result += [
            panel(f"final SF, {shape}"),
            panel(f"SF against time, {shape}", x_label="seconds", against="seconds"),
            panel(
                f"starting biases, {shape}",
                x_label="generations or epochs",
                marks=marks[:1],
                log=False,
            ),
        ]
    return result
