"""Several runs on one pair of axes, against time."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spacefill.base.files import PathLike
from spacefill.training.result import Result, load_result

from .canvas import COLOURS, Axes, legend, new_figure, readable_y, shortened

STYLES = ("-", "--", ":", "-.")
LEAST_GAP = 1e-3  # Rough estimates cannot tell smaller gaps apart, and may fall below the bound.


def plot_runs(
    runs: Sequence[Result | PathLike],
    ax: Axes | None = None,
    *,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Draw how far each run's SF is above its own bound, against its training time.

    Runs on data have no bound, so they show SF itself. The two kinds cannot share a picture.

    Parameters
    ----------
    runs : sequence of Result or path-like
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    labels : sequence of str, optional
        By default, each run's file name, or else its method and layers.

    Returns
    -------
    matplotlib.axes.Axes
    """
    results = [run if isinstance(run, Result) else load_result(run) for run in runs]
    names = _names(results) if labels is None else list(labels)
    if not results or len(names) != len(results):
        raise ValueError(f"need runs, and a label for each; got {len(results)} and {len(names)}")
    bounds = [_bound(result, name) for result, name in zip(results, names, strict=True)]
    if any(bounds) and not all(bounds):
        name = names[bounds.index(0.0)]
        raise ValueError(f"{name} has no lower bound, as the other runs do; draw it apart")
    ax = new_figure(7.5, 4.8).subplots() if ax is None else ax
    for index, (result, name, bound) in enumerate(zip(results, names, bounds, strict=True)):
        final = result.sf.value if result.sf else math.nan
        values = np.append(result.watch["sf"], final)
        values = values / bound - 1 if bound else values
        label = f" {shortened(name)}"  # matplotlib would hide one that began with an underscore.
        if math.isfinite(final):
            label += f": {values[-1]:.1%}" if bound else f": {final:.4g}"
        style, colour = divmod(index, len(COLOURS))
        ax.plot(
            result.watch["seconds"], values[:-1], STYLES[style % len(STYLES)],
            color=COLOURS[colour], label=label,
        )  # fmt: skip
        ax.plot(result.seconds, values[-1], "*", color=COLOURS[colour], markersize=10)
    _scale(ax, [result.seconds for result in results], all(bounds))
    legend(ax, "upper right", columns=1 + len(results) // 13)
    return ax


def _names(results: Sequence[Result]) -> list[str]:
    shapes = [f"{run.method} {','.join(map(str, run.network.layers))}" for run in results]
    names = [Path(run.path or shape).name for run, shape in zip(results, shapes, strict=True)]
    return [
        name if names.count(name) == 1 else str(run.path or f"{name}, seed {run.seed}")
        for name, run in zip(names, results, strict=True)
    ]


def _bound(result: Result, name: str) -> float:
    if result.problem is None:
        raise ValueError(f"{name} was not trained on SF, so it cannot be compared with other runs")
    return result.bound or 0.0


def _scale(ax: Axes, seconds: Sequence[float], bounded: bool) -> None:
    if 0 < 8 * min(seconds) < max(seconds):  # A quick run would be a sliver on a linear axis.
        ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(min(seconds) / 3)))
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(0, None), xlabel="seconds of training")
    ax.set_ylabel("SF above the lower bound" if bounded else "SF")
    if bounded and ax.dataLim.y0 < LEAST_GAP:
        ax.set_yscale("symlog", linthresh=LEAST_GAP)
    readable_y(ax, (lambda y: f"{100 * y:g}%") if bounded else "{:g}".format)
