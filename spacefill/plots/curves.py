"""SF along a run, and against n."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.measure.bounds import collapsed_sf
from spacefill.measure.estimate import sf_curve
from spacefill.measure.generators import Generator, as_generator
from spacefill.measure.ideal import ideal_sf, spanned_dimensions
from spacefill.spec.problem import Problem, as_problem
from spacefill.training.catalog import METHODS
from spacefill.training.result import Result

from .canvas import BLUE, GREEN, GREY, RED, Axes, axes_or_new, legend, readable_y

MOST_LOSS_POINTS = 300  # About one for each pixel across a panel.
SIZES = 10  # The values of n on a curve. Each needs the bound to be solved again.
LARGEST_N = 10_000  # Where the curve stops for n = infinity.
BOUND = {"color": GREEN, "linestyle": "--", "label": "lower bound"}
IDEAL = BOUND | {"label": "ideal"}
REAL_ROWS = BOUND | {"label": "n real rows"}
COLLAPSED = {"color": GREY, "linestyle": ":", "label": "collapsed network"}


def plot_training(result: Result, ax: Axes | None = None) -> Axes:
    """Draw a run's gap to the ideal for its widths, by step.

    A run on a table has no ideal, so it shows SF and the training loss themselves.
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
    ax, problem, ideal = axes_or_new(ax), result.problem, result.ideal
    steps, losses = _block_means(result.history.get("loss", np.empty(0)))
    if problem is None:
        ax.plot(steps, losses, color=BLUE, marker="o" if len(steps) == 1 else "")
    else:
        _draw_sf(ax, result, steps, losses, ideal or 0.0)
    ax.set_xlabel(METHODS[result.method].unit)
    ax.locator_params(axis="x", integer=True, nbins=5)
    title = f"Training at n = {problem.n}, power {problem.power}" if problem else "Training"
    if problem and result.gained is False:
        title += ": no gain"
    label = f"SF above the ideal, {ideal:.5g}" if ideal else "SF" if problem else "training loss"
    ax.set(ylabel=label, title=title)
    readable_y(ax)
    if ideal and ax.get_yscale() == "linear":
        ax.axhline(0, **IDEAL)
        legend(ax)
    return ax


def _draw_sf(ax: Axes, result: Result, steps: np.ndarray, losses: np.ndarray, ideal: float) -> None:
    """Draw a run's losses and scores, each with `ideal` subtracted."""
    objective, watched = result.settings.get("objective", "sf"), result.watch["sf"]
    # On SF itself, a step's loss is too noisy to show a small gap.
    if not ideal or objective != "sf":
        label = "training loss" + ("" if objective == "sf" else f" ({objective})")
        ax.plot(steps, losses - ideal, color=BLUE, alpha=0.4, linewidth=1, label=label)
    ax.plot(result.watch["step"], watched - ideal, ".-", color=RED, label="SF, roughly")
    if result.sf is not None and result.start_sf is not None and math.isfinite(result.sf.value):
        final, start = result.sf.value, result.start_sf
        ax.plot(result.nit, final - ideal, "k*", markersize=9, label=f"final SF {final:.5g}")
        ax.plot(0, start - ideal, "ko", fillstyle="none", label=f"start {start:.5g}")
    levels = [(result.real_rows_sf, REAL_ROWS)]
    # A far line for the collapsed network would flatten the run's own progress.
    if not ideal or (result.collapsed or 0) - ideal < 2 * (np.nanmax(watched) - ideal):
        levels.append((result.collapsed, COLLAPSED))
    for level, look in levels:
        if level is not None:
            ax.axhline(level - ideal, **look | {"label": f"{look['label']} {level:.5g}"})
    legend(ax)


def _block_means(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle step and the mean loss of each block of steps. One step's loss is mostly noise."""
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
    """Draw SF against n, with a band of two standard errors, and the ideal at each n.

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
        layers = getattr(net, "layers", (net.outputs, net.outputs))
        at_each = (dataclasses.replace(problem, n=n) for n in curve.n.tolist())
        look = IDEAL if spanned_dimensions(layers) < net.outputs else BOUND
        ax.plot(curve.n, [ideal_sf(layers, each) for each in at_each], **look)
    ax.set(xscale="log", xlabel="n, the outputs that a target picks from", ylabel="SF")
    ax.set_title("SF against n")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    legend(ax)
    return readable_y(ax)
