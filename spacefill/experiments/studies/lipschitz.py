"""The five ideas of the Lipschitz post: folded rates, fan-out, step rules, one neuron, flips."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from spacefill.model.network import Network
from spacefill.training.methods import descend

from .design import Panel, Reading, Trial

ROWS = 64
TASKS = {"spiral": (1, 32, 2), "pairs": (5, 10, 25)}
ON_ALL: dict[str, Any] = {"holdout": 0, "validation": 0}  # The study is of the training loss.
PLAIN = {"optimizer": "sgd", "momentum": 0.0, "schedule": "constant", "layer_rates": "equal"}
SECANT = {"optimizer": "lipschitz", "layer_rates": "equal"}
# The rules that need a rate get the best of a grid.
TUNED: dict[str, dict[str, Any]] = {
    "rate / fan-out, tuned": {**PLAIN, "layer_rates": "fan_out"},
    "no sign flips, tuned": {**PLAIN, "forbid_flips": True},
    "Adam, tuned": {"optimizer": "adam", "layer_rates": "equal"},
}
UNTUNED: dict[str, dict[str, Any]] = {
    "1 / L": {**SECANT, "momentum": 0.0},
    "1 / L, redoing long steps": {**SECANT, "momentum": 0.0, "backtrack": True},
    "1 / L with momentum": SECANT,
}
NEURON, KINK = "L of one linear neuron", "L across the loss's minimum"
FLIPS, FOLDING = "weights that end with the other sign", "folding the rate into the delta"


def _pairs(task: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if task == "pairs":
        rng = np.random.default_rng([seed, 1])
        return rng.standard_normal((ROWS, 5)), np.clip(rng.normal(0, 0.3, (ROWS, 25)), -1, 1)
    t = np.linspace(0, 1, ROWS)[:, None]
    return 4 * t - 2, 0.9 * t * np.hstack([np.cos(4 * np.pi * t), np.sin(4 * np.pi * t)])


def _rules(task: str, steps: int, rates: tuple[float, ...], seed: int) -> Iterator[Reading]:
    start, (x, y) = Network.random(TASKS[task], rng=seed), _pairs(task, seed)

    def fit(**settings: Any) -> Network:
        return descend(start, pairs=(x, y), steps=steps, rng=seed, **ON_ALL, **settings).network

    def loss(net: Network) -> float:
        return float(np.nan_to_num(np.mean((net(x) - y) ** 2), nan=np.inf))

    best_rate = min(rates, key=lambda rate: loss(fit(**PLAIN, rate=rate)))
    baseline, measure = loss(fit(**PLAIN, rate=best_rate)), f"step rules, {task}"
    for name, settings in TUNED.items():
        least = min(loss(fit(**settings, rate=rate)) for rate in rates)
        yield Reading(measure, name, least / baseline)
    for name, settings in UNTUNED.items():
        yield Reading(measure, name, loss(fit(**settings)) / baseline)

    weights = start.params != 0  # The biases start at zero, and so have no sign.
    for share in (1 / 64, 1 / 16, 1 / 4, 1):
        flipped = fit(**PLAIN, rate=share * best_rate).params * start.params < 0
        yield Reading(FLIPS, share, 100 * float(flipped[weights].mean()), task)

    # Near the best rate, descent amplifies rounding errors, which would hide the comparison.
    usual, folded = (fit(**PLAIN, rate=0.03, fold_rate=fold).params for fold in (False, True))
    gap = np.linalg.norm(folded - usual) / np.linalg.norm(usual - start.params)
    yield Reading(FOLDING, task, 1e6 * float(gap))


def _secant(gradient: Callable[[np.ndarray], Any], start: np.ndarray, step: np.ndarray) -> float:
    return float(np.linalg.norm(gradient(start + step) - gradient(start)) / np.linalg.norm(step))


def _output_gradient(point: np.ndarray) -> np.ndarray:
    """The gradient of v = u.y + b, with respect to the point (u, y, b)."""
    u, y = np.split(point[:-1], 2)
    return np.concatenate([y, u, [1.0]])


def _loss_gradient(row: np.ndarray, power: int, weights: np.ndarray) -> np.ndarray:
    """The gradient of |v|^power / power, with respect to the weights (u, b), on the row (y, 1)."""
    v = weights @ row
    return (v if power == 2 else np.sign(v)) * row


def _neuron(seed: int) -> Iterator[Reading]:
    rng = np.random.default_rng(seed)
    for inputs in (1, 4, 16, 64):
        start, *steps = rng.uniform(-1, 1, (201, 2 * inputs + 1))
        largest = max(_secant(_output_gradient, start, step) for step in steps)
        yield Reading(NEURON, inputs, largest, "the output")
        row = np.append(rng.uniform(-1, 1, inputs), 1.0)
        along_gradient = _secant(partial(_loss_gradient, row, 2), row, -row)
        yield Reading(NEURON, inputs, along_gradient, "its squared loss")
    row = np.append(rng.uniform(-1, 1, 4), 1.0)
    for length in (1e-3, 1e-2, 1e-1, 1.0):
        step = length * row / np.linalg.norm(row)
        for name, power in (("absolute loss", 1), ("squared loss", 2)):
            across = _secant(partial(_loss_gradient, row, power), -step / 2, step)
            yield Reading(KINK, length, across, name)


def trials(quick: bool) -> Sequence[Trial]:
    steps, rates = (
        (50, (0.03, 0.3)) if quick else (2000, tuple(2 ** (k / 2) for k in range(-14, 7)))
    )
    return [*(partial(_rules, task, steps, rates) for task in TASKS), _neuron]


def panels() -> list[Panel]:
    rules = partial(Panel, value_label="loss over the best fixed rate's", marks=(("equal", 1),))
    return [
        rules("step rules, spiral"),
        rules("step rules, pairs", log=False),
        Panel(FOLDING, "change, in millionths of the distance trained", log=False),
        Panel(NEURON, "largest secant estimate of L", "inputs"),
        Panel(KINK, "secant estimate of L", "length of the step"),
        Panel(FLIPS, "% of the weights", "rate, over the best fixed rate", log=False),
    ]
