"""From optimiser settings to what the descent kernels take."""

import math
from typing import Protocol

import numpy as np

from spacefill.kernels.gradient import lipschitz, soap, updates
from spacefill.kernels.vector.simd import LANES
from spacefill.model.network import Network
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.spec.settings import OptimizerSettings
from spacefill.training.setup import USUAL_SPREAD, by_layer, steepness
from spacefill.training.trainer import Arrays

# The rate rises over this share of a cosine schedule, and over this many steps at least.
WARM_UP, SHORTEST_WARM_UP = 0.02, 20
# On changing draws, momentum that grows without limit would pile up noise.
NOISY_LIPSCHITZ_MOMENTUM = 0.9
# Optimisers with code of their own have a type of their own, so that others do not compile it.
RULES = {"lipschitz": lipschitz.LipschitzRule, "soap": soap.SoapRule}


class Trainable(Protocol):
    """Parameters that lie as a network's do: matrices, each followed by its biases."""

    @property
    def params(self) -> np.ndarray: ...

    @property
    def topology(self) -> np.ndarray: ...


def rule_for(
    settings: OptimizerSettings, power: int, same_draws: bool, clip: float = math.inf
) -> updates.Rule:
    name = settings.optimizer
    _, momentum, smoothing, epsilon, _ = OPTIMIZERS[name]
    if name == "lipschitz" and not same_draws:
        # Stretching alternates between two losses, so one's momentum would mislead the other.
        stretching = getattr(settings, "objective", None) == "stretch"
        momentum = 0.0 if stretching else NOISY_LIPSCHITZ_MOMENTUM
    if name != "lipschitz" and settings.momentum == 1:
        raise ValueError(f"a momentum of 1 needs the lipschitz optimizer, not {name}")
    return RULES.get(name, updates.Rule)(
        kind=list(OPTIMIZERS).index(name),
        power=power,
        momentum=momentum if settings.momentum is None else settings.momentum,
        smoothing=smoothing if settings.smoothing is None else settings.smoothing,
        epsilon=epsilon,
        clip=clip,
        fold_rate=settings.fold_rate,
        forbid_flips=settings.forbid_flips,
        backtrack=settings.backtrack,
        smooth_secant=settings.smooth_secant,
        same_draws=same_draws,
    )


def _depth_and_width(net: Network) -> tuple[int, float]:
    hidden = net.layers[1:-1]
    width = math.exp(np.mean(np.log(hidden))) if hidden else net.inputs
    return max(len(hidden), 1), max(width, 10)


def usual_sf_rate(net: Network) -> float:
    """Adam's default rate on SF. It moves every weight at once, so large networks need less."""
    depth, width = _depth_and_width(net)
    return max(0.08 * (10 / width) ** 1.6 / depth, 0.6 / width / depth**2)


def folding(net: Network) -> float:
    """From 0, if the inputs can fill the outputs' space, to 1 for a curve in many dimensions."""
    return max(1 - net.inputs / net.outputs, 0) / net.inputs


def usual_soap_rate(net: Network) -> float:
    """SOAP's default rate on SF. A shallow network that must fold its range needs longer steps."""
    depth, width = _depth_and_width(net)
    return min(0.25 / width / depth**0.75 * (1 + 4 * folding(net) / depth), 0.03)


def layer_scales(start: Network, how: str, spread: float = USUAL_SPREAD) -> np.ndarray:
    """What multiplies each parameter's step. `spread` is the deviation of the targets."""
    sizes = [1.0] * (len(start.layers) - 1)
    if how == "fan_out":
        sizes[:-1] = [1 / fed for fed in start.layers[2:]]
    elif how == "auto":
        sizes[0] = max(0.3 * steepness(start), 1.0) if len(sizes) > 1 else 1.0
        sizes[-1] *= spread / USUAL_SPREAD
    return by_layer(start, sizes)


def fresh_state(start: Trainable, scales: np.ndarray, settings: OptimizerSettings) -> Arrays:
    """An optimiser's slots and memory before its first step."""
    count = len(start.params)
    slots = np.zeros((updates.SLOT_COUNT, -(-count // LANES) * LANES), np.float32)
    slots[[updates.PARAMS, updates.PREVIOUS, updates.BEST], :count] = start.params
    slots[updates.SCALES, :count] = scales
    slots[updates.KEEP, :count] = 1 - np.float32(settings.weight_decay)
    for fan_in, fan_out, first in start.topology[:, :3]:
        biases = first + fan_in * fan_out
        slots[updates.KEEP, biases : biases + fan_out] = 1 - np.float32(settings.bias_decay)
    memory = np.zeros(updates.MEMORY_SIZE)
    if settings.optimizer == "lipschitz":
        slots[lipschitz.ANCHOR] = slots[updates.PARAMS]
        memory[updates.RATE] = lipschitz.FIRST_RATE
        memory[[updates.GROWTH, updates.LEAST_LOSS]] = math.inf
    state: Arrays = {"slots": slots, "memory": memory}
    if settings.optimizer == "soap":
        state["factors"] = soap.fresh_factors(soap.block_table(start.topology))
    return state


def cosine(steps: np.ndarray, length: int) -> np.ndarray:
    """A short rise to 1, then half a cosine down to 0 at step `length`."""
    rise = np.minimum((steps + 1) / max(WARM_UP * length + 1, SHORTEST_WARM_UP), 1.0)
    return rise * (1 + np.cos(np.pi * steps / length)) / 2
