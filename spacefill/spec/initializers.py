"""The initialisers, and the choices of starting biases."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spacefill.base import checks


def _uniform(rng: np.random.Generator, variance: float, shape: tuple[int, ...]) -> np.ndarray:
    return rng.uniform(-1, 1, shape) * math.sqrt(3 * variance)


# Each draws an (out, in) weight matrix.
PLAIN: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "original": lambda rng, out, in_: rng.standard_normal((out, in_)) / math.sqrt(in_),
    "xavier": lambda rng, out, in_: _uniform(rng, 2 / (in_ + out), (out, in_)),
    "kaiming": lambda rng, out, in_: _uniform(rng, 2 / in_, (out, in_)),
    "normal": lambda rng, out, in_: rng.standard_normal((out, in_)),
}
# These are scaled on a pilot batch. The smooth start is the spread one without its steep layers.
PILOTED = ("spread", "smooth")
INITIALIZERS = (*PLAIN, *PILOTED)
# Trainers on SF have two more: starts of several kinds, or only those that follow a teacher.
FITTED = AUTO, TAUGHT = "auto", "taught"
TRAINER_STARTS = (*FITTED, *INITIALIZERS)
BIASES = ("zero", "random", "none")


def starting_biases(bias: Any, init: str = "original") -> str:
    """One of BIASES. False is "none", and True or None is the initialiser's own choice."""
    if bias is None or bias is True or bias is np.True_:
        return "random" if init in (*PILOTED, *FITTED) else "zero"
    return checks.choice("bias", "none" if bias is False or bias is np.False_ else bias, BIASES)
