"""From a grid of settings to the runs that it stands for, each with an identity."""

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
from spacefill.model.network import Network
from spacefill.spec.activations import listed
from spacefill.spec.initializers import TRAINER_STARTS
from spacefill.spec.problem import OPTIONS, refuse_unused
from spacefill.training.catalog import METHODS
from spacefill.training.methods import job_for
from spacefill.training.tasks.shapes import problem_for, usual_layers

MOST_RUNS = 10**6


def fields_of(trainer: str) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(METHODS[trainer].settings)}


def names_of(trainer: str) -> list[str]:
    """Everything that a grid may vary."""
    on_sf = () if METHODS[trainer].takes_rows else (*OPTIONS, "preset")
    return ["layers", *on_sf, *fields_of(trainer)]


def check_name(trainer: str, name: str) -> None:
    names = names_of(trainer)
    if name not in names:
        close = difflib.get_close_matches(str(name), names, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(names)}"
        raise ValueError(f"{trainer} has no setting {name!r}; {hint}")


def _checked(trainer: str, name: str, value: Any) -> Any:
    """A grid's value, unless it is a misspelt word. A bad number fails only its own runs."""
    if value is None or isinstance(value, Network) and name == "layers":
        return value
    if name == "layers":
        return checks.widths(value)
    if name.endswith("activation"):
        listed(value)
    words = {field.name: field.metadata["options"] for field in fields_of(trainer).values()}
    words |= {"init": TRAINER_STARTS, "preset": METHODS[trainer].settings.PRESETS}
    value = value.item() if isinstance(value, np.generic) else value
    return checks.choice(name, value, words[name]) if words.get(name) else value


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


@dataclass(frozen=True, eq=False)
class Point:
    """One choice of every setting. With a seed, it defines a run."""

    trainer: str
    given: dict[str, Any]
    inputs: dict[str, Any]  # The rows, or the problem's data and units.

    def arguments(self) -> dict[str, Any]:
        """What to call the trainer with."""
        given = dict(self.given)
        if METHODS[self.trainer].takes_rows:
            return given | self.inputs
        changes = {name: given.pop(name) for name in OPTIONS if name in given}
        usual = problem_for(None, given.get("preset"))
        problem = dataclasses.replace(usual, **changes, **self.inputs)
        return given | {"layers": given.get("layers") or usual_layers(problem), "problem": problem}

    def described(self) -> tuple[dict[str, Any], Exception | None]:
        """Every setting with its default filled in, so that spelling one out makes no new run.

        The error, if any, is the one that the run will record.
        """
        described, fault = {name: self.given.get(name) for name in names_of(self.trainer)}, None
        try:
            job = job_for(self.trainer, **self.arguments(), rng=0)
            described |= job.settings.as_keywords()
            described |= job.task.problem.settings() if job.task.problem else {}
            described["layers"] = described["layers"] or job.network.layers
        except (ValueError, TypeError) as error:
            fault = error
        described["budget"] = described.pop("seconds")  # In a row, that name is the time taken.
        return described | {"layers": _layers_text(described["layers"])}, fault


def _layers_text(layers: Any) -> str | None:
    if not isinstance(layers, Network):
        return layers and ",".join(map(str, layers))
    content = json.dumps(layers.description()).encode() + layers.params.tobytes()
    return f"{_layers_text(layers.layers)} from {digest(content)}"


def points(
    trainer: str, grid: Mapping[str, Any], fixed: Mapping[str, Any], inputs: dict[str, Any],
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
        some = [] if isinstance(values, str) or not np.iterable(values) else list(values)
        if not some:
            raise ValueError(f"the grid needs a list of values for {name}, got {values!r}")
        axes[name] = [_checked(trainer, name, value) for value in some]
    refuse_unused(axes, bool(inputs))
    checks.whole("the number of runs", seeds * math.prod(map(len, axes.values())), 1, MOST_RUNS)
    for values in itertools.product(*axes.values()):
        yield Point(trainer, dict(zip(axes, values, strict=True)), inputs)


def seed_list(seeds: Any) -> list[int]:
    """A count stands for the seeds from 0. Repeats are dropped."""
    if not np.iterable(seeds):
        return list(range(checks.whole("seeds", seeds, 1, MOST_RUNS)))
    distinct = list(dict.fromkeys(checks.whole("each seed", seed, 0) for seed in seeds))
    if not distinct:
        raise ValueError("seeds is empty")
    return distinct
