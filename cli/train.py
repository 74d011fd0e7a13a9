"""The commands that train: ga, gd, gaussianize and resume."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import spacefill
from spacefill.base import files, seeds
from spacefill.spec.settings import GASettings, GaussianizeSettings, GDSettings

from . import options as shared
from .options import EXISTING_FILE, FILE, Options, parse_layers, settings_options, several, taken
from .progress import Display
from .report import show_result

BESIDE_THE_RESULT = "auto"

running = several(
    shared.threads,
    click.option("--out", type=FILE, help="The .npz for checkpoints and the result."),
    shared.force,
    click.option("--checkpoint-seconds", type=float, help="Between checkpoints. [default: 10]"),
    click.option(
        "--plot", is_flag=False, flag_value=BESIDE_THE_RESULT, metavar="[FILE]",
        help="Also draw the result, by default in a .png beside it.",
    ),
    shared.as_json,
)  # fmt: skip
on_sf = several(
    click.option(
        "--layers",
        type=parse_layers,
        metavar="WIDTHS",
        help="From inputs to outputs. [default: 1,10,2, or to suit --data]",
    ),
    click.option("--start", type=EXISTING_FILE, help="Start from this saved network."),
    click.option(
        "--preset", type=click.Choice(["original"]), help="The original program's run, at power 2."
    ),
    shared.problem,
    shared.seed,
    running,
)


def _run(options: Options, train: Callable[..., Any], default_out: Path | None) -> None:
    """Call a trainer with the options that are left, and report its result."""
    as_json, force, plot = options.pop("as_json"), options.pop("force"), options.pop("plot")
    out = options.pop("out") or (default_out and files.unused_name(default_out))
    if plot is not None:
        spacefill.plots.check_ready(None if plot == BESIDE_THE_RESULT else plot, force)
    controls = {"out": out, "overwrite": force, **taken(options, "checkpoint_seconds")}
    with Display() as display:
        result = train(callback=display, callback_every=None, **controls, **options)
    if plot == BESIDE_THE_RESULT:
        plot = shared.default_name(result.path.with_suffix(".png"), force)
    if plot is not None:
        spacefill.plots.save_summary(result, plot, overwrite=force)
    show_result(result, as_json, plot)
    if not result.success:
        click.echo(f"Warning: {result.message}", err=True)
        # A Gaussianizer that falls short has still been made and judged.
        sys.exit(0 if result.report and not result.message.startswith("diverged") else 1)


def _seeded(options: Options, method: str) -> Path:
    """Fix the run's seed, and return the default name of its file."""
    options["rng"] = seeds.seed_from(options.pop("seed"))
    return Path(f"{method}-{options['rng']}.npz")


def _start_and_problem(options: Options, usual: Any = None) -> tuple[Any, Any]:
    """A saved network brings the problem that it was trained on, unless options change it."""
    from spacefill.training.setup import problem_for, usual_layers

    layers, path = options.pop("layers"), options.pop("start")
    if layers and path:
        raise ValueError("give --layers or --start, not both")
    start, saved = spacefill.load_with_problem(path) if path else (None, None)
    problem = shared.read_problem(options, problem_for(saved or usual, options["preset"]))
    return start or layers or usual_layers(problem), problem


@click.command()
@on_sf
@settings_options(GASettings, first=("pop", "generations", "objective"))
@shared.executor
@shared.data
def ga(**options: Any) -> None:
    """Lower SF with a genetic algorithm."""
    start, problem = _start_and_problem(options)
    shared.read_table(None, options)
    with spacefill.open_executor(**taken(options, "scheduler", "workers")) as executor:
        options |= {"layers": start, "problem": problem, "executor": executor}
        _run(options, spacefill.evolve, _seeded(options, "ga"))


@click.command()
@on_sf
@settings_options(GDSettings, first=("steps", "objective", "optimizer"))
@click.option("--pairs", type=EXISTING_FILE, help="Fit this table's rows: inputs, then outputs.")
@shared.data
def gd(pairs: Path | None, **options: Any) -> None:
    """Lower SF by gradient descent."""
    start, problem = _start_and_problem(options, spacefill.Problem(power=2) if pairs else None)
    if table := shared.read_table(pairs, options):
        layers = getattr(start, "layers", start)
        if table.rows.shape[1] != layers[0] + layers[-1]:
            raise ValueError(
                f"{pairs} has {table.rows.shape[1]} columns, but the network needs "
                f"{layers[0]} for inputs and {layers[-1]} for outputs; set --layers or --columns"
            )
        options["pairs"] = table.rows[:, : layers[0]], table.rows[:, layers[0] :]
    options |= {"layers": start, "problem": problem}
    _run(options, spacefill.descend, _seeded(options, "gd"))


@click.command()
@click.argument("data", type=EXISTING_FILE)
@click.option(
    "--layers", type=parse_layers, metavar="WIDTHS", help="From the table's columns to the outputs."
)
@shared.seed
@running
@shared.table
@settings_options(GaussianizeSettings, first=("loss", "steps"), without=("samples",))
def gaussianize(data: Path, **options: Any) -> None:
    """Train a network that maps the rows of DATA to N(0, I).

    DATA is a .csv, .tsv or .npy table. The report is on rows that training never saw.
    """
    table = shared.read_table(data, options)
    options |= {"rows": table.rows, "columns": table.names}
    _run(options, spacefill.gaussianize, _seeded(options, "gaussianize"))


@click.command()
@click.argument("file", type=EXISTING_FILE)
@running
@shared.executor
def resume(file: Path, **options: Any) -> None:
    """Finish the run that was checkpointed in FILE.

    The result is the one that an unbroken run gives. It replaces FILE, unless --out is given.
    """
    with spacefill.open_executor(**taken(options, "scheduler", "workers")) as executor:
        _run(options | {"path": file, "executor": executor}, spacefill.resume, None)
