"""Running a trainer over a grid of settings and seeds, with one row for each run."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.files import PathLike, check_writable
from spacefill.parallel.clusters import AnyExecutor
from spacefill.parallel.executors import finished_tasks
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem, as_problem, options_for
from spacefill.tables import as_table
from spacefill.tables.reading import as_numbers
from spacefill.training.catalog import METHODS
from spacefill.training.methods import train
from spacefill.training.result import Result

from . import grids
from .records import Row, RunLog, plain


def sweep(
    trainer: str | Callable[..., Result],
    grid: Mapping[str, Iterable[Any]],
    seeds: int | Iterable[int] = 1,
    *,
    out: PathLike | None = None,
    executor: AnyExecutor | None = None,
    networks: PathLike | None = None,
    problem: Problem | None = None,
    data: Any = None,
    columns: Sequence[str] | None = None,
    retry: bool = False,
    callback: Callable[[int, int], Any] | None = None,
    **fixed: Any,
) -> list[Row]:
    """Run a trainer on every combination of some settings, once for each seed.

    Parameters
    ----------
    trainer : {"ga", "gd", "gaussianize"}, or the trainer's function
        What to run.
    grid : mapping of str to list
        The values to try. A name is any of the trainer's settings, or layers, n, power, scale,
        clip or preset.
    seeds : int or list of int
        The seeds, or how many from 0.
    out : path-like, optional
        A .csv or .jsonl file, to which each run is added as it ends. Runs that it already holds
        are not repeated.
    executor : Executor or dask Client, optional
        Where to run. By default, in this process.
    networks : path-like, optional
        A folder for the results' .npz files.
    problem : Problem, optional
        It supplies whatever the grid and the fixed settings leave open.
    data : array_like, data frame or Table, optional
        The rows to Gaussianize, or the targets of ga and gd.
    columns : sequence of str, optional
        The columns to use, or names for those of an array.
    retry : bool
        Whether to repeat the runs that `out` lists as failed.
    callback : callable, optional
        `callback(done, total)` is told of each finished run.
    **fixed
        Settings that do not vary, with the same names as in `grid`.

    Returns
    -------
    list of dict
        Each run's scores and settings, in the grid's order.

    Examples
    --------
    >>> rows = sf.sweep("gd", {"rate": [0.01, 0.03]}, seeds=2, steps=50)
    >>> [(row["rate"], row["seed"]) for row in rows]
    [(0.01, 0), (0.01, 1), (0.03, 0), (0.03, 1)]
    """
    called = getattr(trainer, "__name__", None)
    name = next((key for key, method in METHODS.items() if method.function == called), str(trainer))
    checks.choice("trainer", name, METHODS)
    inputs = _inputs(name, data, columns)
    if problem is not None:
        fixed, inputs = _with_problem(problem, grid, fixed, inputs)
    runs = _runs(name, grid, fixed, inputs, grids.seed_list(seeds))
    log = None if out is None else RunLog(out)
    folder = None if networks is None else _writable_folder(networks)

    rows = {
        run: row
        for run, row in (log.rows if log else {}).items()
        if run in runs and _is_done(row, retry, folder)
    }
    waiting = [runs[run] for run in runs if run not in rows]
    tasks = [(replace(point, inputs={}), row["seed"], folder is not None) for point, row in waiting]
    report = callback or (lambda done, total: None)
    report(len(rows), len(runs))
    with contextlib.closing(finished_tasks(_run, tasks, executor, inputs)) as finished:
        for index, (outcome, result) in finished:
            row = waiting[index][1] | outcome
            if folder and result:  # Saved here, since workers need not share this disk.
                row["network"] = f"{row['run']}.npz"
                result.save(folder / row["network"])
            rows[row["run"]] = row = {column: plain(value) for column, value in row.items()}
            if log:
                log.add(row)
            report(len(rows), len(runs))
    return [rows[run] for run in runs]


def _with_problem(
    problem: Problem, grid: Mapping[str, Any], fixed: dict[str, Any], inputs: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A problem supplies whatever the grid and the fixed settings leave open."""
    if inputs or as_problem(problem).table:
        inputs = {"data": problem.table, "units": problem.units} | inputs
    names = options_for(bool(inputs))
    return {name: getattr(problem, name) for name in names if name not in grid} | fixed, inputs


def _inputs(trainer: str, data: Any, columns: Sequence[str] | None) -> dict[str, Any]:
    takes_rows = METHODS[trainer].takes_rows
    if data is None:
        if takes_rows:
            raise ValueError(f"a sweep of {trainer} needs `data`")
        return {}
    table = as_table(data, columns, mixed=True) if takes_rows else as_numbers(data, columns=columns)
    return {"rows" if takes_rows else "data": table}


def _writable_folder(path: PathLike) -> Path:
    Path(path).mkdir(parents=True, exist_ok=True)
    return check_writable(Path(path, "run.npz"), overwrite=True).parent


def _is_done(row: Row, retry: bool, folder: Path | None) -> bool:
    if row["status"] != "ok":
        return not retry
    return folder is None or (folder / f"{row['run']}.npz").exists()


def _runs(
    trainer: str, grid: Mapping[str, Any], fixed: dict[str, Any], inputs: dict[str, Any],
    seeds: list[int],
) -> dict[str, tuple[grids.Point, Row]]:  # fmt: skip
    """Each distinct run by its identity, with its row still to be filled in."""
    table, fingerprint = inputs.get("rows", inputs.get("data")), None
    if table is not None:
        fingerprint = grids.digest(b"%a" % (table.rows.shape,) + table.rows.tobytes())
    scores = METHODS[trainer].scores
    outcome = dict.fromkeys([*scores, "final_loss", "nit", "nfev", "seconds", "message", "network"])
    runs, faults = {}, []
    for point in grids.points(trainer, grid, fixed, inputs, len(seeds)):
        settings, fault = point.described()
        settings["data"] = fingerprint
        faults.append(fault)
        for seed in seeds:
            identity = json.dumps([trainer, seed, settings], sort_keys=True, default=str)
            # The letter keeps spreadsheets from reading a name such as 12e34 as a number.
            run = "r" + grids.digest(identity.encode())
            leading = {"run": run, "trainer": trainer, "seed": seed, "status": None}
            runs[run] = point, leading | dict.fromkeys(grid) | outcome | settings
    unused = [fault for fault in faults if isinstance(fault, Inapplicable)]
    if len(unused) == len(faults):
        raise unused[0]
    return runs


def _run(
    inputs: dict[str, Any], point: grids.Point, seed: int, keep: bool
) -> tuple[Row, Result | None]:
    """What a run adds to its row, and its result if that is to be saved."""
    try:
        result = train(point.trainer, rng=seed, **replace(point, inputs=inputs).arguments())
    except Exception as error:
        return {"status": "failed", "message": f"{type(error).__name__}: {error}"}, None
    row = {name: getattr(result, name) for name in ("nit", "nfev", "seconds", "message")}
    # A budget or the seed's split of the rows may have changed some defaults.
    row |= {name: value for name, value in result.settings.items() if name != "seconds"}
    row["status"] = "ok" if result.success else "failed"
    if len(losses := result.history.get("loss", np.empty(0))):
        row["final_loss"] = float(losses[-1])
    if result.sf:
        row |= {"sf": result.sf.value, "stderr": result.sf.stderr}
    if result.report:
        row |= {"sw": float(result.report.sw.value), "nn": float(result.report.nn.value)}
        row["gain"] = result.report.gain
    return row, result if keep and np.isfinite(result.network.params).all() else None
