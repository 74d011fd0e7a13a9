"""A GIF of a network's range while it learns."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, atomic_write
from spacefill.measure.estimate import estimate_sf
from spacefill.model.network import Network
from spacefill.spec.problem import Problem
from spacefill.training.controls import Progress
from spacefill.training.methods import descend
from spacefill.training.result import Result

from .canvas import check_ready, new_grid
from .ranges import plot_range

DPI, COLOURS = 84, 96  # Both are low, to keep the file small.
FRAME_MS, LAST_FRAME_MS = 100, 2500
MOST_CALLBACKS = 4000  # Each one interrupts the compiled loop.


def animate(
    path: PathLike,
    layers: Sequence[int] | Network = (1, 32, 32, 2),
    problem: Problem | None = None,
    *,
    steps: int = 6000,
    frames: int = 50,
    overwrite: bool = False,
    callback: Callable[[Progress], Any] | None = None,
    **options: Any,
) -> Result:
    """Train a network by descent, and write a GIF of its range while it learns.

    Parameters
    ----------
    path : path-like
        It must end in .gif.
    layers : sequence of int, or Network
        The widths, or a network to start from. There must be two outputs.
    problem : Problem, optional
    steps : int
        The length of the run.
    frames : int
        The most frames. They are closest together at the start.
    overwrite : bool
        Whether to replace an existing file.
    callback, **options
        As for `descend`.

    Returns
    -------
    Result
    """
    check_ready(path, overwrite, (".gif",))
    steps, frames = checks.whole("steps", steps), checks.whole("frames", frames, 2, 1000)
    outputs = checks.widths(getattr(layers, "layers", layers))[-1]
    if outputs != 2:
        raise ValueError(f"an animation shows the plane, so it needs 2 outputs; got {outputs}")
    # Most of the change comes early, so the frames start close together.
    due = np.ceil(steps * np.linspace(0, 1, frames) ** 3)
    shots: dict[int, tuple[int, Network]] = {}

    def record(progress: Progress) -> Any:
        frame = int(np.searchsorted(due, progress.step, "right"))
        if frame not in shots:
            shots[frame] = progress.step, progress.network.copy()
        return callback and callback(progress)

    result = descend(
        layers, problem, steps=steps, starts=1,
        callback=record, callback_every=math.ceil(steps / MOST_CALLBACKS), **options,
    )  # fmt: skip
    earlier = [shot for shot in shots.values() if shot[0] < result.nit]
    images = _render([*earlier, (result.nit, result.network)], result.problem)
    durations = [FRAME_MS] * len(earlier) + [LAST_FRAME_MS]
    with atomic_write(path, overwrite) as file:
        images[0].save(
            file, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0
        )
    return result


def _render(shots: Sequence[tuple[int, Network]], problem: Problem | None) -> list[Any]:
    """An image for each shot. The last sets the limits, layout and palette, so none flickers."""
    pillow = checks.extra("PIL.Image", "plot")
    ax = new_grid(1, 1)[0, 0]
    ax.figure.set_dpi(DPI)
    canvas = checks.extra("matplotlib.backends.backend_agg", "plot").FigureCanvasAgg(ax.figure)
    images: list[Any] = []
    limits: dict[str, Any] = {}
    for step, net in reversed(shots):
        ax.clear()
        plot_range(net, problem, ax)
        limits = limits or {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        sf = estimate_sf(net, problem, n_targets=16_384, rng=0).value
        ax.set(title="", **limits)
        ax.set_title(f"step {step:,}", loc="left")
        ax.set_title(f"SF {sf:#.3g}", loc="right")
        canvas.draw()
        ax.figure.set_layout_engine("none")
        image = pillow.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        palette = images[0] if images else image.quantize(COLOURS, pillow.Quantize.FASTOCTREE)
        images.append(image.quantize(palette=palette, dither=pillow.Dither.NONE))
    return images[::-1]
