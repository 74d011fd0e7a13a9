"""A study's figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.experiments.records import Row
from spacefill.plots import canvas

from .design import Panel

COLUMNS = 3
VARIANTS = ({"linestyle": "-", "marker": "o"}, {"linestyle": "--", "marker": "s", "mfc": "white"})


def draw(title: str, panels: Sequence[Panel], rows: Sequence[Row]) -> Any:
    lines = -(-len(panels) // COLUMNS)
    figure = canvas.new_figure(5 * COLUMNS, 4.4 * lines + 0.3)
    figure.suptitle(title)
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(lines, COLUMNS, number)
        _draw_panel(axes, panel, [row for row in rows if row["measure"] == panel.measure])
    return figure


def _distinct(rows: Sequence[Row], column: str) -> list[Any]:
    return list(dict.fromkeys(row[column] for row in rows))


def _draw_panel(axes: Any, panel: Panel, rows: Sequence[Row]) -> None:
    """Labelled readings become a dot plot, one label a line, and numbered ones become curves."""
    labels = [x for x in _distinct(rows, "x") if isinstance(x, str)]
    series, variants = _distinct(rows, "series"), _distinct(rows, "variant")
    for index, (name, colour) in enumerate(zip(series, canvas.COLOURS, strict=False)):
        for variant, style in zip(variants, VARIANTS, strict=False):
            shown = [row for row in rows if (row["series"], row["variant"]) == (name, variant)]
            median, least, most = (
                np.array([row[column] for row in shown]) for column in ("median", "least", "most")
            )
            bars = median - least, most - median
            look = {**style, "color": colour, "markersize": 4, "elinewidth": 0.8, "capsize": 2}
            if labels:
                shift = 0.2 * (index - (len(series) - 1) / 2)
                heights = [labels.index(row["x"]) + shift for row in shown]
                axes.errorbar(median, heights, xerr=bars, **look | {"linestyle": ""})
            else:
                axes.errorbar([row[panel.against] for row in shown], median, yerr=bars, **look)
        axes.plot([], [], color=colour, label=name)
    for variant, style in zip(variants, VARIANTS, strict=False):
        axes.plot([], [], color="grey", label=variant, markersize=4, **style)
    for (name, value), dashes in zip(panel.marks, ("-.", ":"), strict=False):
        mark = axes.axvline if labels else axes.axhline
        mark(value, color="black", linestyle=dashes, linewidth=1, label=name)
    _label(axes, panel, labels)


def _label(axes: Any, panel: Panel, labels: list[str]) -> None:
    scale = "log" if panel.log else "linear"
    if labels:
        axes.set(xscale=scale, xlabel=panel.value_label, ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), labels, fontsize=9)
    else:
        axes.set(xscale="log", xlabel=panel.x_label, yscale=scale, ylabel=panel.value_label)
        axes.set_ylim(panel.limits)
    axes.set_title(panel.measure, fontsize=11)
    axes.grid(alpha=0.25)
    if axes.get_legend_handles_labels()[0]:  # Below the axes, where it hides no readings.
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17)}
        axes.legend(fontsize=8, ncols=2 if labels else 3, frameon=False, columnspacing=1, **below)
