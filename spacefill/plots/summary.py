"""One figure for a run, a network or a saved file."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike
from spacefill.model import storage
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.catalog import METHODS
from spacefill.training.result import Result, result_from

from .canvas import PLAIN, Axes, Figure, check_ready, new_grid, save_figure, shortened
from .curves import plot_sf_curve, plot_training
from .gaussianization import plot_gaussianization
from .ranges import SAMPLES, plot_range
from .runs import plot_runs
from .spectrum import plot_spectrum

KINDS = ("summary", "range", "training", "sf", "gaussianization")
# With more outputs, even an ideal network leaves a plane empty, which would look like a collapse.
MOST_FOR_NARROWEST = 4
LARGEST_OUTPUT = 1e18  # Its square still fits in float32.


@dataclass(frozen=True, eq=False)
class Subject:
    """What `summary` draws. Make one to add a problem or rows that a file does not hold.

    Attributes
    ----------
    network : Network
    problem : Problem or None
        The targets to draw its range over.
    result : Result or None
        The run that trained it.
    rows : array_like, data frame or None
        Inputs, for a network that Gaussianizes them.
    name : str
        It leads the caption.
    """

    network: Network
    problem: Problem | None = None
    result: Result | None = None
    rows: Any = None
    name: str = ""

    @classmethod
    def of(cls, source: "Subject | Result | Network | PathLike") -> "Subject":
        """All that there is to draw in a result, a network or a saved file."""
        if isinstance(source, Subject):
            return source
        if isinstance(source, Network):
            return cls(source)
        if isinstance(source, Result):
            name = Path(source.path).name if source.path else ""
            return cls(source.network, source.problem, source, source.held_out, name)
        saved = storage.read(source)
        if "method" in saved.meta:
            return cls.of(result_from(saved, source))
        return cls(saved.network, name=Path(source).name)

    @property
    def gaussianizes(self) -> bool:
        """Whether the network takes rows of data, and not draws from N(0, I)."""
        if self.result is not None:
            return METHODS[self.result.method].takes_rows
        net = self.network  # With no run to ask, go by what only a map of rows has.
        return bool(net.kind or net.columns) or net.input_offset is not None


Source = Subject | Result | Network | PathLike


def summary(
    source: Source | Sequence[Result | PathLike], kind: str = "summary", *, rng: Any = 0
) -> Figure:
    """One figure for a run, a network or a saved file.

    Parameters
    ----------
    source : Result, Network, Subject, path-like, or a sequence of runs
        Several runs are overlaid against time.
    kind : {"summary", "range", "training", "sf", "gaussianization"}
        Every picture that applies, or just one.
    rng : int or numpy.random.Generator

    Returns
    -------
    matplotlib.figure.Figure
    """
    checks.choice("kind", kind, KINDS)
    if isinstance(source, Sequence) and not isinstance(source, str):
        if kind not in ("summary", "training"):
            raise ValueError(f"`kind={kind}` draws one run at a time, and got {len(source)}")
        return plot_runs(source).figure
    subject = Subject.of(source)
    if kind == "summary" and subject.result and _overflows(subject):
        kind = "training"
    takes_rows = subject.gaussianizes or subject.rows is not None
    if kind == "gaussianization" or (kind == "summary" and takes_rows):
        if subject.rows is None:
            raise ValueError("before and after needs rows of data, and none are saved; give `data`")
        grid = plot_gaussianization(subject.network, subject.rows)
    else:
        panels = _panels(subject, kind, rng)
        grid = new_grid(2, 2) if len(panels) == 4 else new_grid(1, len(panels))
        for panel, ax in zip(panels, grid.flat, strict=True):
            panel(ax)
    figure = grid[0, 0].figure
    if grid.size == 1:  # The caption says more than a lone panel's title.
        grid[0, 0].set_title("")
    figure.suptitle(_caption(subject, "\n" if grid.size == 1 else ":  "), fontsize=11, **PLAIN)
    return figure


def _overflows(subject: Subject) -> bool:
    """Whether the outputs are too large to draw, as they may be after a run diverges."""
    net = subject.network
    outputs = net.sample(SAMPLES, 0) if subject.rows is None else net(subject.rows)
    return not np.abs(outputs).max() < LARGEST_OUTPUT


def _panels(subject: Subject, kind: str, rng: Any) -> list[Callable[[Axes], Axes]]:
    net, problem, result = subject.network, subject.problem, subject.result
    if kind == "training" and result is None:
        raise ValueError(f"{subject.name or 'this'} is a network without a training run")
    if kind in ("range", "sf") and subject.gaussianizes:
        raise ValueError(f"kind {kind} is for Gaussian inputs, and this network takes rows of data")
    if problem is None and result is None and net.output_columns:
        raise ValueError("this network generates rows of a table; give `data` to draw it over")
    ranges: list[Callable[[Axes], Axes]] = [functools.partial(plot_range, net, problem, rng=rng)]
    if net.outputs > MOST_FOR_NARROWEST:
        ranges.append(functools.partial(plot_spectrum, net, problem, rng=rng))
    elif net.outputs > 2:
        ranges.append(functools.partial(plot_range, net, problem, view="narrowest", rng=rng))
    panels: dict[str, list[Callable[[Axes], Axes]]] = {
        "range": ranges,
        "training": [functools.partial(plot_training, result)] if result else [],
        "sf": [functools.partial(plot_sf_curve, net, problem, rng=rng)],
    }
    if kind != "summary":
        return panels[kind]
    if result and problem is None:  # A fit to the user's pairs has no targets to cover.
        return panels["training"]
    if problem and problem.lacks_rows and result:
        checks.notice("this run's file holds no rows; give `data` to draw its range as well")
        return panels["training"]
    return [panel for some in panels.values() for panel in some]


def _caption(subject: Subject, separator: str) -> str:
    net, problem, result = subject.network, subject.problem, subject.result
    facts = [f"{shortened(','.join(map(str, net.layers)))} {net.activation}"]
    if problem is not None:
        facts.append(f"n = {problem.n}, power {problem.power}")
    if result and result.sf and problem == result.problem:
        facts.append(f"SF {result.sf.value:.4g}")
    lines = [shortened(subject.name), ", ".join(facts)]
    if result and not result.success:
        lines.append(shortened(result.message.partition(";")[0], 52))
    return separator.join(filter(None, lines))


def save_summary(
    source: Source | Sequence[Result | PathLike],
    path: PathLike,
    *,
    kind: str = "summary",
    overwrite: bool = False,
    rng: Any = 0,
) -> None:
    """Write `summary(source, kind)` to a file.

    Parameters
    ----------
    source, kind, rng
        As for `summary`.
    path : path-like
        It must end in .png, .svg or .pdf.
    overwrite : bool
        Whether to replace an existing file.
    """
    check_ready(path, overwrite)
    save_figure(summary(source, kind, rng=rng), path, overwrite=overwrite)
