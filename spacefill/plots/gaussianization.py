"""Rows before and after a network that should make them N(0, I)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.measure.normality import normal_quantiles
from spacefill.model.flow.network import Flow
from spacefill.model.network import Network
from spacefill.tables import as_table

from .canvas import BLUE, COLOURS, GREY, PLAIN, RED, Axes, axes_or_new, legend, new_grid, shortened

MOST_DOTS, MOST_NAMED, MOST_QUANTILES = 4000, 6, 400
ORANGE = COLOURS[4]


def plot_qq(
    rows: ArrayLike,
    ax: Axes | None = None,
    *,
    names: Sequence[str] | None = None,
    standardize: bool = False,
) -> Axes:
    """Draw each column's quantiles against those of N(0, 1).

    With many columns, only those furthest from normal get a colour and a name.
    """
    values = checks.finite_rows("rows", rows, dtype=np.float64)
    names = _numbered("column", values) if names is None else names
    if len(names) != values.shape[1]:
        raise ValueError(f"got {len(names)} names for {values.shape[1]} columns")
    ordered = np.sort(_standardized(values) if standardize else values, axis=0)
    normal = normal_quantiles(len(ordered))
    worst = _furthest_from_normal(ordered)[:MOST_NAMED]
    # Even steps along the x axis keep the tails, and thin out the crowded middle.
    shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], MOST_QUANTILES)))
    shown, ax = shown.clip(max=len(normal) - 1), axes_or_new(ax)
    for column, name in enumerate(names):
        if column in worst:
            # The leading space keeps a name that starts with an underscore in the legend.
            look = {"label": f" {shortened(str(name), 24)}", "linewidth": 1.4}
        else:
            look = {"color": GREY, "alpha": 0.3, "linewidth": 0.6, "zorder": 1}
        ax.plot(normal[shown], ordered[shown, column], **look)
    ax.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1, label=" N(0, 1)")
    ax.set(xlabel="normal quantile", ylabel="standardized " * standardize + "quantile")
    ax.grid(alpha=0.25)
    legend(ax, "upper left")
    return ax


def plot_gaussianization(net: Network, rows: ArrayLike, axes: Any = None) -> Any:
    """Draw `rows` and their outputs on 2 x 2 axes: the points above, and Q-Q plots below.

    Of many columns, the upper axes show the two that are furthest from normal. A one-to-one map
    also shows as many generated rows beside the real ones, and has its ties spread.
    """
    before = as_table(rows, name="rows", by_name=net.columns).rows
    after = checks.finite_rows("the network's outputs", net(before, 0), dtype=np.float64)
    if axes is not None and np.size(axes) != 4:
        raise ValueError(f"axes must be 2 x 2, got shape {np.shape(axes)}")
    grid = new_grid(2, 2) if axes is None else np.reshape(axes, (2, 2))
    columns, outputs = net.columns or _numbered("column", before), _numbered("output", after)
    generated = net.sample(min(len(before), MOST_DOTS), 0) if isinstance(net, Flow) else None
    _draw_rows(grid[0, 0], before, columns, BLUE, generated).set_title("Before")
    _draw_rows(grid[0, 1], after, outputs, RED).set_title("After")
    _draw_gaussian(grid[0, 1], net.outputs)
    plot_qq(before, grid[1, 0], names=columns, standardize=True).set_title("Q-Q, before")
    plot_qq(after, grid[1, 1], names=outputs).set_title("Q-Q, after")
    return grid


def _numbered(word: str, rows: np.ndarray) -> list[str]:
    return [f"{word} {column + 1}" for column in range(rows.shape[1])]


def _standardized(rows: np.ndarray) -> np.ndarray:
    spread = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _furthest_from_normal(ordered: np.ndarray) -> list[int]:
    gaps = ((ordered - normal_quantiles(len(ordered))[:, None]) ** 2).mean(axis=0)
    return np.argsort(-gaps * (ordered[0] < ordered[-1]), kind="stable").tolist()


def _draw_rows(
    ax: Axes, rows: np.ndarray, names: Sequence[str], colour: str, generated: Any = None
) -> Axes:
    pair = sorted(_furthest_from_normal(np.sort(_standardized(rows), axis=0))[:2])
    clouds: list[Any] = [(rows, {"color": colour})]
    if generated is not None:
        clouds = [(rows, {"color": colour, "label": "real"})]
        clouds.append((generated, {"color": ORANGE, "label": "generated", "zorder": 0.9}))
    for cloud, look in clouds:
        if len(pair) == 1:
            bins = np.histogram_bin_edges(rows, min(round(len(rows) ** 0.5), 60))
            ax.hist(cloud[:, 0], bins, density=True, alpha=0.5, **look)
        else:
            dots = cloud[np.random.default_rng(0).permutation(len(cloud))[:MOST_DOTS]][:, pair]
            ax.scatter(*dots.T, s=7 if len(dots) > 500 else 16, alpha=0.45, linewidths=0, **look)
    if generated is not None:
        legend(ax, "upper right")
    ax.set_ylabel(shortened(names[pair[1]]) if len(pair) > 1 else "density", **PLAIN)
    ax.set_xlabel(shortened(names[pair[0]]), **PLAIN)
    ax.locator_params(axis="x", nbins=6)
    return ax


def _draw_gaussian(ax: Axes, width: int) -> None:
    look = {"color": "black", "linestyle": "--", "linewidth": 1}
    if width == 1:
        x = np.linspace(-4, 4, 200)
        ax.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), label="N(0, 1)", **look)
    else:
        turn = np.linspace(0, 2 * np.pi, 200)[:, None]
        radii = np.sqrt(-2 * np.log1p(-np.array([0.5, 0.9, 0.99])))
        rings = ax.plot(radii * np.cos(turn), radii * np.sin(turn), **look)
        rings[0].set_label("50, 90 and 99% of N(0, I)")
        ax.margins(0.1)
        ax.set_aspect("equal", adjustable="datalim")
    legend(ax, "upper left")
