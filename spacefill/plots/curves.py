"""SF along a run, and against n."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.measure.bounds import collapsed_sf, lower_bound
from spacefill.measure.estimate import sf_curve
from spacefill.measure.generators import Generator, as_generator
from spacefill.spec.problem import Problem, as_problem
from spacefill.training.catalog import METHODS
from spacefill.training.result import Result

from .canvas import BLUE, GREEN, GREY, RED, Axes, axes_or_new, legend, readable_y

MOST_LOSS_POINTS = 300  # About one for each pixel across a panel.
SIZES = 10  # Each costs a solve for the bound.
LARGEST_N = 10_000  # Where the curve stops for n = infinity.
BOUND = {"color": GREEN, "linestyle": "--", "label": "lower bound"}
REAL_ROWS = BOUND | {"label": "n real rows"}
COLLAPSED = {"color": GREY, "linestyle": ":", "label": "collapsed network"}


def plot_training(result: Result, ax: Axes | None = None) -> Axes:
    """Draw SF and the training loss by step, between the bound and the collapsed value.

    While several starts compete, SF is that of the one that led after the last round.
    A run without SF shows its loss alone.

    Parameters
    ----------
    result : Result
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, problem = axes_or_new(ax), result.problem
    steps, losses = _block_means(result.history.get("loss", np.empty(0)))
    objective = result.settings.get("objective", "sf")
    label = "training loss" + ("" if objective == "sf" else f" ({objective})")
    if problem is None:
        ax.plot(steps, losses, color=BLUE, marker="o" if len(steps) == 1 else "")
    else:
        if objective == "sf" and result.bound:  # Pretraining's loss is no SF, and lies far below.
            losses = np.where(losses < 0.8 * result.bound, np.nan, losses)
        ax.plot(steps, losses, color=BLUE, alpha=0.4, linewidth=1, label=label)
        ax.plot(result.watch["step"], result.watch["sf"], ".-", color=RED, label="SF, roughly")
        if result.sf is not None and math.isfinite(result.sf.value):
            final = f"final SF {result.sf.value:.4g}"
            ax.plot(result.nit, result.sf.value, "*", color="black", markersize=9, label=final)
            start = f"start {result.start_sf:.4g}"
            ax.plot(0, result.start_sf, "o", color="black", fillstyle="none", label=start)
        levels = result.collapsed, result.real_rows_sf, result.bound
        for level, look in zip(levels, (COLLAPSED, REAL_ROWS, BOUND), strict=True):
            if level is not None:
                ax.axhline(level, **look | {"label": f"{look['label']} {level:.4g}"})
        legend(ax)
    ax.set_xlabel(METHODS[result.method].unit)
    ax.locator_params(axis="x", integer=True, nbins=5)
    title = f"Training at n = {problem.n}, power {problem.power}" if problem else "Training"
    if problem and result.gained is False:
        title += ": no gain"
    ax.set(ylabel="SF" if problem else "training loss", title=title)
    return readable_y(ax)


def _block_means(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One step's loss is mostly noise, and a long run has more steps than a picture has pixels."""
    if len(losses) == 0:
        return losses, losses
    edges = np.linspace(0, len(losses), min(len(losses), MOST_LOSS_POINTS) + 1).astype(int)
    means = np.add.reduceat(losses.astype(np.float64), edges[:-1]) / np.diff(edges)
    return (edges[:-1] + edges[1:] + 1) / 2, means


def plot_sf_curve(
    net: Generator,
    problem: Problem | None = None,
    ax: Axes | None = None,
    *,
    sizes: Sequence[int] | None = None,
    rng: Any = 0,
    inputs: int | None = None,
) -> Axes:
    """Draw SF against n, with a band of two standard errors, and the bound at each n.

    Parameters
    ----------
    net, problem
        As for `estimate_sf`.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    sizes : sequence of int, optional
        The values of n. By default, ten geometric steps up to `problem.n`.
    rng, inputs
        As for `sf_curve`.

    Returns
    -------
    matplotlib.axes.Axes
        With n on a log scale.
    """
    net, problem = as_generator(net, inputs), as_problem(problem)
    problem = problem.ordered(getattr(net, "output_columns", None))
    if problem.n == math.inf:
        problem = dataclasses.replace(problem, n=LARGEST_N)
    if sizes is None:
        sizes = np.geomspace(1, max(problem.n, SIZES), SIZES).round().astype(int).tolist()
    curve, ax = sf_curve(net, problem, sizes, n_targets=32_768, rng=rng), axes_or_new(ax)
    ax.plot(curve.n, curve.value, "o-", color=RED, markersize=4, label="SF")
    margin = 2 * curve.stderr
    ax.fill_between(curve.n, curve.value - margin, curve.value + margin, color=RED, alpha=0.2, lw=0)
    ax.axhline(collapsed_sf(net.outputs, problem), **COLLAPSED)
    if problem.data is None:
        at_each = (dataclasses.replace(problem, n=n) for n in curve.n.tolist())
        ax.plot(curve.n, [lower_bound(net.outputs, each) for each in at_each], **BOUND)
    ax.set(xscale="log", xlabel="n, the outputs that a target picks from", ylabel="SF")
    ax.set_title("SF against n")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    legend(ax)
    return readable_y(ax)
