"""A network's outputs, over the targets that they should cover."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.measure.generators import Generator, as_generator
from spacefill.spec.problem import Problem, as_problem
from spacefill.stats.outliers import find_outliers
from spacefill.stats.scales import centre_and_scales

from .canvas import BLUE, PLAIN, RED, Axes, axes_or_new, legend, shortened

View = str | tuple[int | str, int | str]
# More dots would merge into a blot. A histogram needs many more, for its bars to be smooth.
SAMPLES, HISTOGRAM_SAMPLES, MOST_DATA_DOTS = 3000, 60_000, 4000
# A curve is traced over inputs this far out, which leaves out 1 input in 2,000.
CURVE_INPUTS = np.linspace(-3.5, 3.5, 12_001)
POINTS_PER_PIECE = 20  # Each piece of a curve has one colour and one width.
POINT_SIZE = 0.005  # A range under this share of the targets' extent is drawn as one point.
MOST_CROSSINGS = 80  # A curve this many times as long as it is wide would be a blot.
TARGET_REACH = 3.4  # In deviations.
# The shares of the targets that lie within the shaded discs.
SHARES = (0.99, 0.95, 0.85, 0.7, 0.5, 0.3, 0.12)


def plot_range(
    net: Generator,
    problem: Problem | None = None,
    ax: Axes | None = None,
    *,
    view: View | None = None,
    rng: Any = 0,
    inputs: int | None = None,
) -> Axes:
    """Draw a network's outputs over the targets that they should cover.

    One input gives a curve, and more give a cloud. One output gives a histogram. Data is drawn in
    its own units.

    Parameters
    ----------
    net, problem
        As for `estimate_sf`.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    view : {"widest", "narrowest"} or pair, optional
        The plane to show of more than two outputs: where they spread most (the default) or least,
        or that of two column names or output indices from 0.
    rng : int or numpy.random.Generator
        It draws the inputs.
    inputs : int, optional
        The number of inputs, which a module or a function needs.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = sf.plots.plot_range(sf.Network.random((1, 10, 2), init="spread"))
    >>> sf.plots.save_figure(ax.figure, "range.png")
    """
    net = as_generator(net, inputs)
    names = getattr(net, "output_columns", None)
    problem = as_problem(problem).ordered(names)
    names = problem.columns or names or [f"output {k + 1}" for k in range(net.outputs)]
    problem.check_outputs(net.outputs)
    drawn = net.sample(HISTOGRAM_SAMPLES if net.outputs == 1 else SAMPLES, rng)
    outputs = checks.finite_array("the network's outputs", drawn, np.float64)
    if net.outputs == 1:
        return _histogram(axes_or_new(ax), outputs, problem, names[0])
    view = view or ((0, 1) if net.outputs == 2 else "widest")
    basis, labels, title = _plane(outputs, problem, view, names)
    ax, points = axes_or_new(ax), outputs @ basis
    extent = _draw_targets(ax, problem, basis)
    unit = np.linalg.norm(problem.centre_and_scales()[1] * basis.T, axis=1)
    if np.ptp(points / unit, axis=0).max() < POINT_SIZE * np.ptp(extent / unit, axis=0).max():
        ax.plot(*points.mean(axis=0), "o", color=RED, label="outputs, all at one point")
    elif net.inputs == 1 and _is_legible((curve := net(CURVE_INPUTS) @ basis) / unit):
        _draw_curve(ax, curve, unit)
    else:
        ax.scatter(*points.T, s=4, color=RED, alpha=0.45, linewidths=0, label="outputs")
    low, high = _limits(extent, points)
    middle, half = (low + high) / 2, (high - low) / 2
    # Equal scales show distances as SF sees them, unless that would flatten a table's column.
    if problem.data is None or (half / unit).max() < 2 * (half / unit).min():
        half = (half / unit).max() * unit
    ax.set_xlim(middle[0] - half[0], middle[0] + half[0])
    ax.set_ylim(middle[1] - half[1], middle[1] + half[1])
    ax.set_xlabel(shortened(labels[0]), **PLAIN)
    ax.set_ylabel(shortened(labels[1]), **PLAIN)
    ax.set(title=title, box_aspect=1)
    ax.locator_params(nbins=6)
    legend(ax, "upper center", columns=2)
    return ax


def _plane(
    outputs: np.ndarray, problem: Problem, view: View, names: Sequence[str]
) -> tuple[np.ndarray, list[str], str]:
    """Two orthonormal columns, their labels, and a title."""
    width, title = outputs.shape[1], "Range"
    if isinstance(view, str):
        checks.choice("view", view, ("widest", "narrowest"))
        title = f"Range, in its {view} plane"
        ends = slice(2) if view == "widest" else slice(-2, None)
        if problem.data is None:
            directions = np.linalg.svd(outputs - outputs.mean(axis=0), full_matrices=False)[2]
            labels = [f"principal axis {k + 1} of {width}" for k in range(len(directions))]
            return directions[ends].T, labels[ends], title
        # A mix of columns would have no units, so take those that spread most, or least.
        pair = np.argsort(-outputs.std(axis=0) / centre_and_scales(problem.data)[1])[ends].tolist()
    else:
        pair = [
            names.index(checks.choice("each name in view", k, names)) if isinstance(k, str)
            else checks.whole("each index in view", k, 0, width - 1)
            for k in view
        ]  # fmt: skip
        if len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f"view must name two different outputs, got {view}")
    basis = np.zeros((width, 2))
    basis[pair, [0, 1]] = 1
    return basis, [names[k] for k in pair], title


def _target_reach(problem: Problem) -> float:
    return min(TARGET_REACH * problem.scale, problem.clip or math.inf)


def _limits(extent: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limits that take in the targets' extent and all but the rarest outputs."""
    both = np.concatenate([extent, np.quantile(points, [0.005, 0.995], axis=0)])
    low, high = both.min(axis=0), both.max(axis=0)
    margin = np.where(high > low, 0.07 * (high - low), 1.0)
    return low - margin, high + margin


def _draw_targets(ax: Axes, problem: Problem, basis: np.ndarray) -> np.ndarray:
    """Returns the corners of a box around the targets."""
    aligned = np.count_nonzero(basis) == 2
    clipped = _target_reach(problem) < 2.5 * problem.scale
    if problem.data is not None or (clipped and not aligned):
        dots = _target_sample(problem, len(basis)) @ basis
        ax.scatter(*dots.T, s=9, color=BLUE, alpha=0.25, linewidths=0, label="targets")
        return _extent(dots)
    # Any plane through a Gaussian shows the same discs.
    patches, reach = checks.extra("matplotlib.patches", "plot"), _target_reach(problem)
    box = patches.Rectangle((-reach, -reach), 2 * reach, 2 * reach, transform=ax.transData)
    for share in SHARES:
        radius = problem.scale * math.sqrt(-2 * math.log1p(-share))
        disc = ax.add_patch(patches.Circle((0, 0), radius, color=BLUE, alpha=0.075, linewidth=0))
        if clipped:
            disc.set_clip_path(box)
    ax.fill([], [], color=BLUE, alpha=0.3, linewidth=0, label="target density")
    if clipped:  # Targets beyond the clip pile up on this edge.
        ax.add_patch(box).set(fill=False, edgecolor=BLUE, linewidth=1.5)
    return np.array([[-reach, -reach], [reach, reach]])


def _extent(rows: np.ndarray) -> np.ndarray:
    """The corners of a box around the rows. Outliers would squeeze the others into a dot."""
    return np.quantile(rows[~find_outliers(rows)], [0.001, 0.999], axis=0)


def _target_sample(problem: Problem, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if problem.data is not None:
        return problem.data[rng.permutation(len(problem.data))[:MOST_DATA_DOTS]]
    edge = problem.clip or math.inf
    return np.clip(rng.normal(0, problem.scale, (MOST_DATA_DOTS, width)), -edge, edge)


def _length(paths: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(paths, axis=-2), axis=-1).sum(axis=-1)


def _is_legible(curve: np.ndarray) -> bool:
    return bool(_length(curve) < MOST_CROSSINGS * np.ptp(curve, axis=0).max())


def _draw_curve(ax: Axes, curve: np.ndarray, unit: np.ndarray) -> None:
    """Draw the curve coloured by input, and thin where outputs are rare and so count for less."""
    step = POINTS_PER_PIECE
    pieces = np.stack([curve[i : i + step + 1] for i in range(0, len(curve) - 1, step)])
    middles = CURVE_INPUTS[step // 2 :: step]
    density, lengths = np.exp(-(middles**2) / 2), _length(pieces / unit)
    crowding = density / np.maximum(lengths, 1e-30) * lengths.sum() / density.sum()
    lines = checks.extra("matplotlib.collections", "plot").LineCollection(
        pieces, linewidths=np.clip(2.0 * np.sqrt(crowding), 0.5, 3.2), capstyle="round",
        array=middles, cmap="inferno", clim=(-2.8, 4.2), zorder=2,
    )  # fmt: skip
    ax.add_collection(lines)
    ax.plot([], [], color=lines.cmap(0.5), linewidth=2, label="outputs, coloured by input")


def _histogram(ax: Axes, outputs: np.ndarray, problem: Problem, name: str) -> Axes:
    reach = _target_reach(problem)
    extent = np.array([[-reach], [reach]]) if problem.data is None else _extent(problem.data)
    low, high = _limits(extent, outputs)
    edges = np.linspace(low[0], high[0], 71)
    if problem.data is None:
        from scipy.special import ndtr

        # Clipped targets pile up in the bins that hold the clip.
        inside = np.abs(edges) < (problem.clip or math.inf)
        shares = np.diff(np.where(inside, ndtr(edges / problem.scale), edges > 0))
    else:
        shares = np.histogram(problem.data, edges)[0] / len(problem.data)
    drawn = np.histogram(outputs, edges)[0] / len(outputs)
    ax.stairs(shares / np.diff(edges), edges, fill=True, color=BLUE, alpha=0.3, label="targets")
    ax.stairs(drawn / np.diff(edges), edges, color=RED, linewidth=1.6, label="outputs")
    ax.set_xlabel(shortened(name), **PLAIN)
    ax.set(ylabel="density", title="Range")
    legend(ax)
    return ax
