"""Rows before and after a network that should make them N(0, I)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spacefill.base import checks
from spacefill.flow.network import Flow
from spacefill.measure.normality import normal_quantiles
from spacefill.model.network import Network
from spacefill.tables import Column, as_table

from .canvas import BLUE, COLOURS, GREY, PLAIN, RED, Axes, axes_or_new, legend, new_grid, shortened

MOST_DOTS, MOST_NAMED, MOST_QUANTILES, MOST_LABELS = 4000, 6, 400, 12
ORANGE = COLOURS[4]
# A label's dots are jittered over this many codes, and missing cells over this share of the range.
LABEL_BAND, MISSING_BAND = 0.7, 0.08


def plot_qq(
    rows: ArrayLike,
    ax: Axes | None = None,
    *,
    names: Sequence[str] | None = None,
    standardize: bool = False,
) -> Axes:
    """Draw each column's quantiles against those of N(0, 1).

    Parameters
    ----------
    rows : array_like, shape (rows, columns)
        NaN is a gap, and is left out of its column.
    ax : matplotlib.axes.Axes, optional
        By default, new ones.
    names : sequence of str, optional
        With many columns, only those furthest from normal get a colour and their name.
    standardize : bool
        First give each column a mean of 0 and a deviation of 1.

    Returns
    -------
    matplotlib.axes.Axes
    """
    given = checks.real_array("rows", rows)
    values = checks.finite_rows("rows", np.where(np.isnan(given), 0, given), dtype=np.float64)
    names = _numbered("column", values) if names is None else names
    if len(names) != values.shape[1]:
        raise ValueError(f"got {len(names)} names for {values.shape[1]} columns")
    columns = [_ordered(column, standardize) for column in given.reshape(values.shape).T]
    worst, ax = np.argsort(-_misfits(columns), kind="stable")[:MOST_NAMED], axes_or_new(ax)
    for index, (name, ordered) in enumerate(zip(names, columns, strict=True)):
        if not len(ordered):
            continue
        if index in worst:
            # The leading space keeps a name that starts with an underscore in the legend.
            look = {"label": f" {shortened(str(name), 24)}", "linewidth": 1.4}
        else:
            look = {"color": GREY, "alpha": 0.3, "linewidth": 0.6, "zorder": 1}
        # Even steps along the x axis keep the tails, and thin out the crowded middle.
        normal = normal_quantiles(len(ordered))
        steps = np.linspace(normal[0], normal[-1], MOST_QUANTILES)
        shown = np.unique(np.searchsorted(normal[:-1], steps))
        ax.plot(normal[shown], ordered[shown], **look)
    ax.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1, label=" N(0, 1)")
    ax.set(xlabel="normal quantile", ylabel="standardized quantile" if standardize else "quantile")
    ax.grid(alpha=0.25)
    legend(ax, "upper left")
    return ax


def plot_gaussianization(net: Network, rows: Any, axes: Any = None) -> Any:
    """Draw rows and their outputs: the points above, and Q-Q plots below.

    Of many columns, the upper axes show the two that are furthest from normal. Numbers and
    dates are preferred to categories. Gaps are drawn in a band beside the values.

    Parameters
    ----------
    net : Network
        A one-to-one map also shows as many generated rows, and has its ties spread.
    rows : array_like, data frame or Table
    axes : 2 x 2 of matplotlib.axes.Axes, optional
        By default, new ones.

    Returns
    -------
    ndarray of matplotlib.axes.Axes, shape (2, 2)
    """
    table = as_table(rows, name="rows", **table_options(net))
    before = table.rows
    after = checks.finite_rows("the network's outputs", net(before, 0), dtype=np.float64)
    if axes is not None and np.size(axes) != 4:
        raise ValueError(f"axes must be 2 x 2, got shape {np.shape(axes)}")
    grid = new_grid(2, 2) if axes is None else np.reshape(axes, (2, 2))
    names, outputs = net.columns or _numbered("column", before), _numbered("output", after)
    clouds: list[Any] = [(before, {"color": BLUE})]
    if isinstance(net, Flow):
        generated = net.sample(min(len(before), MOST_DOTS), 0)
        clouds = [
            (before, {"color": BLUE, "label": "real"}),
            (generated, {"color": ORANGE, "label": "generated", "zorder": 0.9}),
        ]
    _draw_rows(grid[0, 0], clouds, names, table.schema.used).set_title("Before")
    plain = [Column(None)] * net.outputs
    _draw_rows(grid[0, 1], [(after, {"color": RED})], outputs, plain).set_title("After")
    _draw_gaussian(grid[0, 1], net.outputs)
    is_category = [bool(column.labels) for column in table.schema.used]
    numbers = before if all(is_category) else np.where(is_category, np.nan, before)
    plot_qq(numbers, grid[1, 0], names=names, standardize=True).set_title("Q-Q, before")
    plot_qq(after, grid[1, 1], names=outputs).set_title("Q-Q, after")
    return grid


def table_options(net: Network) -> dict[str, Any]:
    """How to read the rows that have outputs in `net`, for `read_table` or `as_table`."""
    if isinstance(net, Flow) and net.maps.takes_gaps[0]:
        return {"schema": net.schema}
    return {"by_name": net.columns}


def _numbered(word: str, rows: np.ndarray) -> list[str]:
    return [f"{word} {column + 1}" for column in range(rows.shape[1])]


def _ordered(column: np.ndarray, standardize: bool) -> np.ndarray:
    known = np.sort(column[~np.isnan(column)]).astype(np.float64)
    return (known - known.mean()) / (known.std() or 1) if standardize and len(known) else known


def _misfits(columns: Sequence[np.ndarray]) -> np.ndarray:
    """How far each sorted column is from normal. A constant or empty one gets -2, to rank last."""
    misfits = np.full(len(columns), -2.0)
    for index, values in enumerate(columns):
        if len(values) and values[0] < values[-1]:
            misfits[index] = np.mean((values - normal_quantiles(len(values))) ** 2)
    return misfits


def _draw_rows(
    ax: Axes, clouds: Sequence[Any], names: Sequence[str], columns: Sequence[Column]
) -> Axes:
    """Draw clouds, each a pair of rows and a style, in the first cloud's least normal columns."""
    rng, real = np.random.default_rng(0), clouds[0][0]
    misfits = _misfits([_ordered(values, True) for values in real.T])
    misfits = np.where([bool(c.labels) for c in columns], misfits.clip(max=-1), misfits)
    pair = np.sort(np.argsort(-misfits, kind="stable")[:2])
    dots = np.vstack([rows[:, pair] for rows, _ in clouds])
    for values, j, axis in zip(dots.T, pair, (ax.xaxis, ax.yaxis), strict=False):
        axis.set_label_text(shortened(names[j]), **PLAIN)
        values[:] = _lay_out(axis, values, columns[j], rng)
    parts = np.split(dots, np.cumsum([len(rows) for rows, _ in clouds]))
    for part, (_, look) in zip(parts, clouds, strict=False):
        if len(pair) == 1:
            bins = np.histogram_bin_edges(parts[0], min(round(len(real) ** 0.5), 60))
            ax.hist(part[:, 0], bins, density=True, alpha=0.5, **look)
            ax.set_ylabel("density")
        else:
            some = np.random.default_rng(0).permutation(part)[:MOST_DOTS]  # The same in each panel.
            ax.scatter(*some.T, s=7 if len(some) > 500 else 16, alpha=0.45, linewidths=0, **look)
    if len(clouds) > 1:
        legend(ax, "upper right")
    return ax


def _lay_out(axis: Any, values: np.ndarray, column: Column, rng: np.random.Generator) -> np.ndarray:
    """Where to draw a column's cells. The axis gets ticks in the column's own words."""
    from matplotlib.ticker import MaxNLocator

    is_missing, spread = np.isnan(values), rng.uniform(-0.5, 0.5, len(values))
    low, high = (0, 0) if is_missing.all() else (np.nanmin(values), np.nanmax(values))
    if column.kind == "number" and not is_missing.any():
        axis.get_major_locator().set_params(nbins=6)
        return values
    if column.kind == "number":
        ticks: Any = [t for t in MaxNLocator(5).tick_values(low, high) if low <= t <= high]
        words = [f"{tick:.12g}" for tick in ticks]
    else:
        from spacefill.tables.decoding import as_text  # It imports pandas, which takes a while.

        count = MOST_LABELS if column.labels else 4
        ticks = np.linspace(low, high, count)
        ticks = np.unique(np.rint(ticks)) if column.labels else ticks
        words = [shortened(word or "unseen", 19) for word in as_text(column, ticks).to_pylist()]
    if column.labels:
        values, low = values + LABEL_BAND * spread, low - LABEL_BAND / 2
    band = MISSING_BAND * (high - low or 1)
    if is_missing.any():
        ticks, words = [low - 1.5 * band, *ticks], ["gap", *words]
    is_slanted = axis.axis_name == "x" and column.kind != "number"
    slant = {"rotation": 30, "horizontalalignment": "right"} if is_slanted else {}
    axis.set_ticks(ticks, words, **PLAIN, **slant)
    return np.where(is_missing, low + (spread - 1.5) * band, values)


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
