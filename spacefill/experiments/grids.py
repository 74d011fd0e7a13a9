"""From a grid of settings to the runs that it stands for, each with an identity."""

import contextlib
import dataclasses
import difflib
import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.model import storage
from spacefill.model.initializers import INITIALIZERS
from spacefill.model.network import Network
from spacefill.spec.activations import ACTIVATIONS
from spacefill.spec.problem import Problem
from spacefill.training.methods import TRAINERS
from spacefill.training.setup import new_job, problem_for, usual_layers

PROBLEM_NAMES = ("n", "power", "scale", "clip")
MOST_RUNS = 10**6


def fields_of(trainer: str) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(TRAINERS[trainer].settings_type)}


def names_of(trainer: str) -> list[str]:
    """Everything that a grid may vary."""
    on_sf = () if trainer == "gaussianize" else (*PROBLEM_NAMES, "preset")
    return ["layers", *on_sf, *fields_of(trainer)]


def check_name(trainer: str, name: str) -> None:
    names = names_of(trainer)
    if name not in names:
        close = difflib.get_close_matches(str(name), names, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(names)}"
        raise ValueError(f"{trainer} has no setting {name!r}; {hint}")


def _checked(trainer: str, name: str, value: Any) -> Any:
    """Refuse misspelt words. A number that does not suit a run fails that run alone."""
    if value is None or isinstance(value, Network) and name == "layers":
        return value
    if name == "layers":
        return checks.widths(value)
    words = {field.name: field.metadata["options"] for field in fields_of(trainer).values()} | {
        "activation": ACTIVATIONS, "output_activation": ACTIVATIONS, "init": INITIALIZERS,
        "preset": TRAINERS[trainer].settings_type.PRESETS,
    }  # fmt: skip
    value = value.item() if isinstance(value, np.generic) else value
    return checks.choice(name, value, words[name]) if words.get(name) else value


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


@dataclass(frozen=True, eq=False)
class Point:
    """One choice of every setting: all that decides a run, but for its seed."""

    trainer: str
    given: dict[str, Any]
    data: np.ndarray | None

    def arguments(self) -> tuple[Any, Problem | None, str | None, dict[str, Any]]:
        """The layers, problem, preset and settings to call the trainer with."""
        settings = dict(self.given)
        layers, preset = settings.pop("layers", None), settings.pop("preset", None)
        if self.trainer == "gaussianize":
            return layers, None, None, settings
        changes = {name: settings.pop(name) for name in PROBLEM_NAMES if name in settings}
        problem = dataclasses.replace(problem_for(None, preset), **changes, data=self.data)
        return layers or usual_layers(problem), problem, preset, settings

    def described(self) -> dict[str, Any]:
        """Every setting with its default filled in, so that spelling one out makes no new run."""
        described = {name: self.given.get(name) for name in names_of(self.trainer)}
        with contextlib.suppress(ValueError, TypeError):  # The run will fail, and record why.
            layers, problem, preset, given = self.arguments()
            settings: Any = TRAINERS[self.trainer].settings_type.resolve(preset, given)
            if problem is not None:
                settings = new_job(layers, problem, settings, given, 0).settings
                described |= {"layers": layers, **problem.settings()}
            described |= dataclasses.asdict(settings)
            described["activation"] = described["activation"] or "tanh"
        return described | {"layers": _layers_text(described["layers"])}


def _layers_text(layers: Any) -> str | None:
    if not isinstance(layers, Network):
        return layers and ",".join(map(str, layers))
    content = json.dumps(storage.description(layers)).encode() + layers.params.tobytes()
    return f"{_layers_text(layers.layers)} from {digest(content)}"


def points(
    trainer: str, grid: Mapping[str, Any], fixed: Mapping[str, Any], data: np.ndarray | None,
    seeds: int,
) -> Iterator[Point]:  # fmt: skip
    """Each combination of the grid's values, the last name varying fastest."""
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must map settings to lists of values, got {type(grid).__name__}")
    for name in grid.keys() & fixed.keys():
        raise ValueError(f"{name} is both in the grid and fixed")
    axes: dict[str, Sequence[Any]] = {}
    for name, values in {**grid, **{name: [value] for name, value in fixed.items()}}.items():
        check_name(trainer, name)
        listed = [] if isinstance(values, str) or not np.iterable(values) else list(values)
        if not listed:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r}")
        axes[name] = [_checked(trainer, name, value) for value in listed]
    if data is not None and axes.keys() & {"scale", "clip"}:
        raise ValueError("scale and clip describe Gaussian targets, and do not apply to data")
    checks.whole("the number of runs", seeds * math.prod(map(len, axes.values())), 1, MOST_RUNS)
    for values in itertools.product(*axes.values()):
        yield Point(trainer, dict(zip(axes, values, strict=True)), data)


def seed_list(seeds: Any) -> list[int]:
    """A count stands for the seeds from 0. Repeats are dropped."""
    if not np.iterable(seeds):
        return list(range(checks.whole("seeds", seeds, 1, MOST_RUNS)))
    listed = list(dict.fromkeys(checks.whole("each seed", seed, 0) for seed in seeds))
    if not listed:
        raise ValueError("seeds is empty")
    return listed
