"""Pictures of networks and runs. matplotlib is imported on first use, and never through pyplot.

Each `plot_` function draws on the axes that it is given, or on a new figure, and returns them.
"""

from .animation import animate
from .canvas import check_ready, save_figure
from .curves import plot_sf_curve, plot_training
from .gaussianization import plot_gaussianization, plot_qq
from .ranges import plot_range
from .runs import plot_runs
from .spectrum import plot_spectrum
from .summary import KINDS, Subject, save_summary, summary

__all__ = [
    "KINDS",
    "Subject",
    "animate",
    "check_ready",
    "plot_gaussianization",
    "plot_qq",
    "plot_range",
    "plot_runs",
    "plot_sf_curve",
    "plot_spectrum",
    "plot_training",
    "save_figure",
    "save_summary",
    "summary",
]
