"""Running a study, and summarising it over seeds."""

import contextlib
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, atomic_write, check_writable
from spacefill.experiments.grids import seed_list
from spacefill.experiments.records import Row, csv_line, plain
from spacefill.parallel.clusters import AnyExecutor
from spacefill.parallel.executors import finished_tasks
from spacefill.plots import canvas

from . import compare, depth, drawing, estimator, lipschitz
from .design import Reading, Trial

STUDIES = {"depth": depth, "compare": compare, "estimator": estimator, "lipschitz": lipschitz}


@dataclass(frozen=True)
class Study:
    """A study's table: a row for each measure, series, variant and x, summarised over seeds."""

    name: str
    seeds: tuple[int, ...]
    rows: list[Row] = field(repr=False)

    def save_table(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the rows as .csv or .json."""
        if _check_table(path, overwrite) == ".json":
            text = json.dumps(self.rows, indent=1) + "\n"
        else:
            text = csv_line(self.rows[0]) + "".join(csv_line(row.values()) for row in self.rows)
        with atomic_write(path, overwrite) as file:
            file.write(text.encode())

    def figure(self) -> Any:
        """A matplotlib figure of the medians, with bars over the range of the seeds."""
        title = f"{self.name}: median and range of {len(self.seeds)} seeds"
        return drawing.draw(title, STUDIES[self.name].panels(), self.rows)

    def save_figure(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the figure as .png, .svg or .pdf."""
        canvas.save_figure(self.figure(), path, overwrite=overwrite)


def _check_table(path: PathLike, overwrite: bool) -> str:
    suffix = checks.choice("the table's suffix", Path(path).suffix.lower(), (".csv", ".json"))
    check_writable(path, overwrite)
    return suffix


def study(
    name: str,
    seeds: int | Iterable[int] = 5,
    *,
    executor: AnyExecutor | None = None,
    quick: bool = False,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    callback: Callable[[int, int], Any] | None = None,
) -> Study:
    """Run "depth", "compare", "estimator" or "lipschitz", for a count or a list of seeds.

    `out` and `plot` are files for the table and the figure, checked before any work. `quick`
    shrinks the study to a trial run. `callback(done, total)` reports progress.
    """
    module, listed = STUDIES[checks.choice("study", name, STUDIES)], seed_list(seeds)
    if out is not None:
        _check_table(out, overwrite)
    if plot is not None:
        canvas.check_ready(plot, overwrite)
    tasks = [(trial, seed) for seed in listed for trial in module.trials(quick)]
    report = callback or (lambda done, total: None)
    report(0, len(tasks))
    results = {}
    with contextlib.closing(finished_tasks(_readings, tasks, executor)) as finished:
        for index, readings in finished:
            results[index] = readings
            report(len(results), len(tasks))
    in_order = [reading for index in sorted(results) for reading in results[index]]
    result = Study(name, tuple(listed), summarise(in_order))
    if out is not None:
        result.save_table(out, overwrite=overwrite)
    if plot is not None:
        result.save_figure(plot, overwrite=overwrite)
    return result


def _readings(trial: Trial, seed: int) -> list[Reading]:
    return list(trial(seed))


def summarise(readings: Iterable[Reading]) -> list[Row]:
    """Readings that overflowed are left out, and `seeds` counts the rest."""
    measures: dict[str, dict[tuple[Any, ...], list[Reading]]] = {}
    for r in readings:
        if math.isfinite(r.value):
            measures.setdefault(r.measure, {}).setdefault((r.series, r.variant, r.x), []).append(r)
    return [_row(group) for groups in measures.values() for group in groups.values()]


def _row(group: list[Reading]) -> Row:
    values = np.array([reading.value for reading in group], np.float64)
    seconds = [reading.seconds for reading in group if reading.seconds is not None]
    row = {name: getattr(group[0], name) for name in ("measure", "series", "variant", "x")} | {
        "median": float(np.median(values)),
        "least": float(values.min()),
        "most": float(values.max()),
        "mean": float(values.mean()),
        "stderr": float(values.std(ddof=1)) / len(values) ** 0.5 if len(values) > 1 else None,
        "seeds": len(values),
        "seconds": float(np.median(seconds)) if seconds else None,
    }
    return {name: plain(value) for name, value in row.items()}
