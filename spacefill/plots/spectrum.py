"""How far a network's outputs spread along each of their principal axes."""

from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.measure.generators import Generator, as_generator
from spacefill.measure.ideal import spanned_dimensions
from spacefill.model.network import Network
from spacefill.spec.problem import Problem, as_problem

from .canvas import BLUE, GREY, RED, Axes, axes_or_new, legend
from .ranges import SAMPLES

AXES_PAST_THE_LIMIT = 1.5  # Axes are drawn up to this many times the last hidden layer's width.


def plot_spectrum(
    net: Generator,
    problem: Problem | None = None,
    ax: Axes | None = None,
    *,
    rng: Any = 0,
    inputs: int | None = None,
) -> Axes:
    """Draw the outputs' deviation along each principal axis, beside that of the targets.

    On Gaussian targets, a good network's is flat up to the width of its last hidden layer. It lies
    under the targets', since n draws do best to stay nearer the centre.

    Parameters
    ----------
    net, problem, ax, rng, inputs
        As for `plot_range`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    net = as_generator(net, inputs)
    problem = as_problem(problem).ordered(getattr(net, "output_columns", None))
    problem.check_outputs(net.outputs)
    spanned = spanned_dimensions(net.layers) if isinstance(net, Network) else net.outputs
    shown = min(round(AXES_PAST_THE_LIMIT * spanned), net.outputs)
    outputs = checks.finite_array("the network's outputs", net.sample(SAMPLES, rng), np.float64)
    ax = axes_or_new(ax)
    if problem.data is None:
        ax.axhline(problem.deviation, color=BLUE, alpha=0.5, label="targets")
    else:
        rows = problem.data[:: len(problem.data) // SAMPLES + 1]
        _draw(ax, problem.in_units(rows), shown, color=BLUE, alpha=0.5, label="targets")
    _draw(ax, problem.in_units(outputs), shown, color=RED, marker=".", label="outputs")
    if spanned < net.outputs:
        ax.axvline(spanned + 0.5, color=GREY, linestyle=":", label="last hidden layer's width")
    ax.set(xlabel=f"principal axis, of {net.outputs}", ylabel="deviation", ylim=(0, None))
    ax.set_title("Spectrum of the outputs")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    legend(ax)
    return ax


def _draw(ax: Axes, rows: np.ndarray, shown: int, **style: Any) -> None:
    deviations = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) / np.sqrt(len(rows))
    ax.plot(np.arange(1, len(deviations) + 1)[:shown], deviations[:shown], **style)
