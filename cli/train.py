"""The commands that train: ga, gd, gaussianize and resume."""

import dataclasses
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.base import files, seeds
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.training.catalog import METHODS, Method

from . import options as shared
from .options import EXISTING_FILE, FILE, TABLE_FILE, Options, parse_layers, several, taken
from .progress import Display
from .report import show_result
from .settings import settings_options

BESIDE_THE_RESULT = "auto"

drawing = click.option(
    "--plot", is_flag=False, flag_value=BESIDE_THE_RESULT, metavar="[FILE]",
    help="Also draw the result, by default in a .png beside it.",
)  # fmt: skip
running = several(
    click.option("--checkpoint-seconds", type=float, help="Between checkpoints. [default: 10]"),
    shared.force,
    shared.threads,
    shared.as_json,
)
# The options that stand for each of a method's inputs.
INPUTS = {
    "problem": several(
        shared.problem,
        shared.data,
        shared.table,
        shared.kinds,
        cloup.option_group(
            "Starting points",
            click.option("--start", type=EXISTING_FILE, help="Start from this saved network."),
            click.option(
                "--preset", type=click.Choice(["original"]),
                help="The original program's run, at power 2.",
            ),
        ),
    ),
    "pairs": cloup.option_group(
        "Regression",
        click.option(
            "--pairs", type=TABLE_FILE, help="Fit this table's rows: inputs, then outputs."
        ),
    ),
    "executor": shared.executor,
    "loss": several(),  # Only Python can give a function.
    "rows": click.argument("data", type=TABLE_FILE),
    "columns": shared.table,
    "kinds": shared.kinds,
    "given": click.option(
        "--given", type=shared.parse_names, metavar="A,B",
        help="Columns that `sample --given` will name. They go first, which makes its draws exact.",
    ),
}  # fmt: skip


def _run(options: Options, train: Callable[..., Any], default_out: Path | None) -> None:
    """Call a trainer with the options that are left, and report its result."""
    as_json, force, plot = options.pop("as_json"), options.pop("force"), options.pop("plot")
    out = options.pop("out") or (default_out and files.unused_name(default_out))
    if plot is not None:
        spacefill.plots.check_ready(None if plot == BESIDE_THE_RESULT else plot, force)
    controls = {"out": out, "overwrite": force, **taken(options, "checkpoint_seconds")}
    with Display() as display:
        result = train(callback=display, callback_every=None, **controls, **options)
    if unsaved := result.path is None:
        result = _rescued(result, out or options["path"])
    if plot == BESIDE_THE_RESULT:
        plot = result.path and shared.default_name(result.path.with_suffix(".png"), force)
    if plot is not None:
        spacefill.plots.save_summary(result, plot, overwrite=force)
    show_result(result, as_json, plot)
    if not result.success:
        click.echo(f"Warning: {result.message}", err=True)
    sys.exit(2 if unsaved else int(not result.success))


def _rescued(result: Any, out: Path) -> Any:
    """A result whose own file could not be written, saved in a temporary folder if it can be."""
    try:
        spare = Path(tempfile.mkdtemp(prefix="spacefill-"), out.name)
        result.save(spare)
    except OSError:
        return result
    click.echo(f"Error: cannot write {out}; the result is in {spare}", err=True)
    return dataclasses.replace(result, path=spare)


def _sf_inputs(options: Options) -> Options:
    """The start, problem and pairs of ga or gd. A saved start brings its problem as the default."""
    from spacefill.training.tasks.shapes import problem_for, usual_layers

    layers, path, pairs = options.pop("layers"), options.pop("start"), options.pop("pairs", None)
    if layers and path:
        raise ValueError("give --layers or --start, not both")
    start, saved = spacefill.load_with_problem(path) if path else (None, None)
    if pairs:
        saved = spacefill.Problem(power=saved.power if saved else 2)
    problem = shared.read_problem(
        options, saved or problem_for(None, options["preset"]), bool(pairs)
    )
    inputs = {"layers": start or layers or usual_layers(problem), "problem": problem}
    names = None
    if start and start.columns and start.output_columns:
        names = start.columns + start.output_columns
    if table := shared.read_table(pairs, options, by_name=names, drop_gaps=False):
        first, *_, last = getattr(start, "layers", inputs["layers"])
        if table.rows.shape[1] != first + last:
            raise ValueError(
                f"{pairs} has {table.rows.shape[1]} columns, but the network needs "
                f"{first} for inputs and {last} for outputs; set --layers or --columns"
            )
        names = names or table.names
        inputs["pairs"] = [
            spacefill.Table(table.rows[:, side], names and names[side], table.row_numbers)
            for side in (slice(first), slice(first, None))
        ]
    return inputs


def _row_inputs(options: Options) -> Options:
    """The rows to Gaussianize. They include categories and dates only for the likelihood loss."""
    from spacefill.flow.training.method import loss_for

    settings = GaussianizeSettings(loss=options["loss"], activation=options["activation"])
    mixed = loss_for(settings, options["layers"]) == "likelihood"
    return {"rows": shared.read_table(options.pop("data"), options, mixed=mixed, drop_gaps=False)}


def _command(name: str, method: Method) -> click.Command:
    everyday_settings, other_settings = settings_options(method.settings)
    usual = "to suit the table" if method.takes_rows else "1,10,2, or to suit --data"

    @cloup.command(name, help=method.summary)
    @shared.everyday(
        click.option(
            "--layers", type=parse_layers, metavar="WIDTHS",
            help=f"From inputs to outputs. [default: {usual}]",
        ),
        everyday_settings,
        shared.seed,
        click.option(
            "--out", type=FILE,
            help="The .npz for checkpoints and the result. [default: COMMAND-SEED.npz]",
        ),
        drawing,
    )  # fmt: skip
    @several(*(INPUTS[kind] for kind in method.inputs))
    @other_settings
    @running
    def command(seed: int | None, **options: Any) -> None:
        inputs = (_row_inputs if method.takes_rows else _sf_inputs)(options)
        inputs["rng"] = seeds.seed_from(seed)
        with spacefill.open_executor(**taken(options, "scheduler", "workers")) as executor:
            inputs |= {"executor": executor} if executor else {}
            out = Path(f"{name}-{inputs['rng']}.npz")
            _run(options | inputs, getattr(spacefill, method.function), out)

    return command


COMMANDS = [_command(name, method) for name, method in METHODS.items()]


@cloup.command()
@click.argument("file", type=EXISTING_FILE)
@shared.everyday(
    click.option("--out", type=FILE, help="The .npz for checkpoints and the result."), drawing
)
@running
@shared.executor
def resume(file: Path, **options: Any) -> None:
    """Finish the run that was checkpointed in FILE.

    The result is the one that an unbroken run gives. It replaces FILE, unless --out is given.
    """
    with spacefill.open_executor(**taken(options, "scheduler", "workers")) as executor:
        _run(options | {"path": file, "executor": executor}, spacefill.resume, None)
