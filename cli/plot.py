"""The commands that draw: plot and animate."""

import dataclasses
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.spec.problem import OPTIONS

from . import options as shared
from .progress import Display
from .report import describe_sf, show

# The library's list, which cannot be imported without numba.
KINDS = ("summary", "range", "training", "sf", "gaussianization")


@cloup.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=shared.EXISTING_FILE)
@shared.everyday(
    click.option(
        "--out", type=shared.FILE, help="A .png, .svg or .pdf. [default: a .png beside FILE]"
    ),
    click.option(
        "--kind", type=click.Choice(KINDS), default="summary",
        help="The picture to draw. [default: summary]",
    ),
    click.option(
        "--data", type=shared.TABLE_FILE, help="A table of targets, or of rows to Gaussianize."
    ),
)  # fmt: skip
@shared.problem
@shared.table
@shared.force
@shared.threads
@shared.as_json
def plot(
    files: tuple[Path, ...], out: Path | None, force: bool, kind: str, as_json: bool, **options: Any
) -> None:
    """Draw the network, result or checkpoint in FILE.

    The summary shows the range, the training curve and SF against n. For a Gaussianization, it
    shows rows before and after. Several runs are overlaid against time, by their distance to the
    lower bound.
    """
    beside = files[0].with_name("runs.png") if files[1:] else files[0].with_suffix(".png")
    out = out or shared.default_name(beside, force)
    spacefill.plots.check_ready(out, force)
    if files[1:]:
        for name in shared.taken(options, *options):
            raise ValueError(f"`{name}` applies to one file; several runs are drawn as they ran")
    source = files if files[1:] else _subject(files[0], kind, options)
    spacefill.plots.save_summary(source, out, kind=kind, overwrite=force)
    show({"out": out, "kind": kind}, {"saved": str(out)}, as_json)


def _subject(file: Path, kind: str, options: shared.Options) -> Any:
    from spacefill.plots.gaussianization import table_options

    subject = spacefill.plots.Subject.of(file)
    if subject.gaussianizes or kind == "gaussianization":
        if table := shared.read_table(options["data"], options, **table_options(subject.network)):
            subject = dataclasses.replace(subject, rows=table)
        for name in shared.taken(options, *OPTIONS):
            raise ValueError(f"--{name} describes SF, which does not apply to a Gaussianization")
    elif any(value is not None for value in options.values()):
        problem = shared.read_problem(options, subject.problem)
        shared.read_table(None, options)
        subject = dataclasses.replace(subject, problem=problem)
    return subject


@cloup.command()
@shared.everyday(
    click.option("--out", type=shared.FILE, help="A .gif file. [default: learning.gif]"),
    click.option(
        "--layers", type=shared.parse_layers, metavar="WIDTHS",
        help="From inputs to 2 outputs. [default: 1,32,32,2]",
    ),
    click.option("--steps", type=int, help="Steps of descent. [default: 6000]"),
    click.option("--frames", type=int, help="Most frames. [default: 50]"),
    shared.seed,
)  # fmt: skip
@shared.problem
@shared.data
@shared.table
@click.option("--activation", help="Of the hidden layers. [default: tanh]")
@click.option("--init", help="The initialiser, as for gd.")
@click.option("--rate", type=float, help="Peak learning rate. By default it suits the network.")
@shared.force
@shared.threads
@shared.as_json
def animate(out: Path | None, force: bool, seed: int | None, as_json: bool, **options: Any) -> None:
    """Train a curve to fill the plane, and save its progress as a GIF."""
    out = out or shared.default_name(Path("learning.gif"), force)
    problem = shared.read_problem(options)
    shared.read_table(None, options)
    with Display() as display:
        result = spacefill.plots.animate(
            out, problem=problem, overwrite=force, rng=seed, callback=display,
            **shared.taken(options, *options),
        )  # fmt: skip
    facts, lines = describe_sf(result.sf, problem, result.network)
    facts |= {"seed": result.seed, "seconds": result.seconds, "out": out}
    lines |= {"run": f"{result.message}; seed {result.seed}", "saved": str(out)}
    show(facts, lines, as_json)
