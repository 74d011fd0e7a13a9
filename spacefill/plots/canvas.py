"""Figures, files and the look that the pictures share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from spacefill.base import checks
from spacefill.base.files import PathLike, atomic_write, check_writable

# matplotlib is optional, so its types cannot be named.
Axes: TypeAlias = Any
Figure: TypeAlias = Any

SUFFIXES = (".png", ".svg", ".pdf")
DPI = 110
PANEL_INCHES = 4.6
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "black")
# For users' text, in which a dollar sign or an underscore is not markup.
PLAIN = {"parse_math": False, "usetex": False}


def check_ready(
    path: PathLike | None = None, overwrite: bool = False, suffixes: Sequence[str] = SUFFIXES
) -> None:
    """Fail now, before any work, if a picture could not be drawn or saved.

    Parameters
    ----------
    path : path-like, optional
        Where the picture will go. Without it, only matplotlib is looked for.
    overwrite : bool
        Whether an existing file may be replaced.
    suffixes : sequence of str
        The endings that the name may have.

    Raises
    ------
    ImportError, ValueError or OSError
        If matplotlib is missing, the suffix is wrong, or the file cannot be written.
    """
    checks.extra("matplotlib.figure", "plot")
    if path is None:
        return
    if Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"the picture's name must end in {', '.join(suffixes)}; got {path}")
    check_writable(path, overwrite)


def save_figure(figure: Figure, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a figure to a file. A crash never leaves half a file.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
    path : path-like
        It must end in .png, .svg or .pdf.
    overwrite : bool
        Whether to replace an existing file.
    """
    check_ready(path, overwrite)
    with atomic_write(path, overwrite) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=DPI)


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot knows nothing of, so that no backend or style is changed."""
    return checks.extra("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def new_grid(rows: int, columns: int) -> Any:
    """A (rows, columns) array of axes."""
    figure = new_figure(PANEL_INCHES * columns + 0.6, PANEL_INCHES * rows + 0.4)
    return figure.subplots(rows, columns, squeeze=False)


def axes_or_new(ax: Axes | None) -> Axes:
    return new_grid(1, 1)[0, 0] if ax is None else ax


def legend(ax: Axes, location: str = "best", columns: int = 1) -> None:
    look = {"fontsize": 8.5, "framealpha": 0.7, "edgecolor": "none", "columnspacing": 1}
    box = ax.legend(loc=location, ncols=columns, borderaxespad=0.2, **look)
    for text, handle in zip(box.get_texts(), box.legend_handles, strict=True):
        text.update(PLAIN)
        if hasattr(handle, "set_sizes"):  # A cloud's own dots are too faint to serve as its key.
            handle.set(sizes=[30], alpha=0.8)


def readable_y(ax: Axes, text: Callable[[float], str] = "{:g}".format) -> Axes:
    """A grid, and a log scale where the values span enough to need one."""
    low, high = ax.dataLim.intervaly
    if ax.get_yscale() == "linear" and low > 0 and high > 5 * low:
        ax.set_yscale("log")
        if high < 300 * low:  # Too few powers of ten to read values from.
            digits = "2357" if high < 15 * low else "25"  # The leading digits that get a label.
            ax.yaxis.set_minor_formatter(lambda y, _: text(y) if f"{y:e}"[0] in digits else "")
    ax.yaxis.set_major_formatter(lambda y, _: text(y))
    ax.grid(alpha=0.25)
    return ax


def shortened(text: str, most: int = 36) -> str:
    """Users' text on one line, short enough to leave room for the picture."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    return line if len(line) <= most else f"{line[: most - 3]}..."
