"""A job that fits the user's own pairs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.model.whitening import SMALLEST_SPREAD
from spacefill.spec.fields import Inapplicable
from spacefill.spec.initializers import PILOTED
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.training.setup import Start, new_job
from spacefill.training.trainer import Arrays, Job


def checked_pairs(x: Any, y: Any, layers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = checks.finite_rows("x", x, layers[0]), checks.finite_rows("y", y, layers[-1])
    if len(inputs) != len(targets):
        raise ValueError(f"x and y must be equally long, got {len(inputs)} and {len(targets)} rows")
    return inputs, targets


def pair_options(options: dict[str, Any]) -> dict[str, Any]:
    """`descend`'s keywords, with the settings that the user's own pairs imply."""
    pairs = options["pairs"]
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise ValueError("pairs must be two arrays, (x, y)")
    implied = {"objective": "proxy", "n_pairs": len(checks.finite_rows("x", pairs[0]))}
    for name, value in implied.items():
        if options.get(name) not in (None, value):
            raise Inapplicable(
                f"pairs go with the proxy objective and {name}={value!r}; leave {name} out"
            )
    return options | implied


def pairs_job(layers: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Any) -> Job:
    x, y = checked_pairs(pairs[0], pairs[1], checks.widths(getattr(layers, "layers", layers)))
    job = new_job(layers, problem, settings.filled(init="smooth"), seed, y)
    arrays = {"x": x, "y": y, "power": np.array(problem.power)}
    if job.settings.init in PILOTED:  # These starts expect inputs like N(0, I).
        exact = checks.finite_rows("x", pairs[0], x.shape[1], np.float64)
        arrays |= _standardised(exact, centred=job.network.bias)
    return dataclasses.replace(job, problem=None, arrays=arrays)


def _standardised(x: np.ndarray, centred: bool) -> Arrays:
    """The inputs to train on, and the map to fold into the first layer afterwards."""
    mean = x.mean(axis=0) * centred
    varies = np.ptp(x, axis=0) > SMALLEST_SPREAD
    factor = 1 / np.where(varies, np.sqrt(np.mean((x - mean) ** 2, axis=0)), 1 + np.abs(x[0]))
    return {"x": ((x - mean) * factor).astype(np.float32), "mean": mean, "matrix": np.diag(factor)}
