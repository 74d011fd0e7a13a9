"""The table of training methods, which the API, the CLI, `resume` and sweeps all read."""

import importlib
from dataclasses import dataclass
from typing import Any

from spacefill.spec.fields import Settings
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.spec.settings import GASettings, GDSettings


@dataclass(frozen=True)
class Method:
    """`function` names the public function, and `inputs` what it takes beside settings.

    `module` is imported on first use, so that help needs no numba. It lists the classes of its
    tasks as TASKS, and holds three functions:

        prepare(layers, settings, seed, **inputs) -> Job    checks and arranges the inputs
        defaults(job) -> Settings                           fills each setting that is None
        trainer(job, executor) -> Trainer

    `scores` are the columns that judge a run in a sweep. The first is the lower the better.
    """

    function: str
    summary: str
    settings: type[Settings]
    module: str
    inputs: tuple[str, ...]
    scores: tuple[str, ...] = ("sf", "stderr")

    @property
    def code(self) -> Any:
        return importlib.import_module(self.module, __package__)

    @property
    def takes_rows(self) -> bool:
        """Whether its networks map rows of data, and not draws from N(0, I)."""
        return "rows" in self.inputs

    @property
    def unit(self) -> str:
        return self.settings.LENGTH.removesuffix("s")


METHODS = {
    "ga": Method(
        "evolve", "Lower SF with a genetic algorithm.",
        GASettings, ".genetic.method", ("problem", "executor", "loss"),
    ),
    "gd": Method(
        "descend", "Lower SF by gradient descent.",
        GDSettings, ".gradient.descent", ("problem", "pairs"),
    ),
    "gaussianize": Method(
        "gaussianize", "Train a network that maps the rows of the table DATA to N(0, I).",
        GaussianizeSettings, "spacefill.flow.training.method",
        ("rows", "columns", "kinds", "given"), ("sw", "nn", "gain"),
    ),
}  # fmt: skip
