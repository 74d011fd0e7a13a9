"""The sweep command."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.spec.fields import kind_of
from spacefill.spec.problem import OPTIONS
from spacefill.training.catalog import METHODS

from . import options as shared
from .progress import Display
from .report import show

PARSERS: dict[str, Callable[[str], Any]] = {
    "layers": shared.parse_layers,
    "preset": lambda text: None if text == "none" else text,
    **{name: parse for name, (parse, _) in shared.SPELLINGS.items()},
}


def _parse_grid(trainer: str, words: tuple[str, ...]) -> dict[str, list[Any]]:
    from spacefill.experiments import grids

    grid: dict[str, list[Any]] = {}
    for word in words:
        name, _, listed = word.partition("=")
        if not listed:
            raise ValueError(f"expected NAME=VALUES, such as n=10,100; got {word!r}")
        name = name.replace("-", "_")
        grids.check_name(trainer, name)
        parse = PARSERS.get(name) or click.types.convert_type(
            kind_of((grids.fields_of(trainer) | OPTIONS)[name])
        )
        texts = listed.split("/" if name == "layers" else ",")
        try:
            grid.setdefault(name, []).extend(parse(text.strip()) for text in texts)
        except (ValueError, click.BadParameter) as error:
            raise ValueError(f"{name}: {error}") from None
    return grid


def _report(rows: list[Any], before: int, varied: list[str], out: Path, as_json: bool) -> None:
    failed = [row for row in rows if row["status"] != "ok"]
    score = METHODS[rows[0]["trainer"]].scores[0]
    scored = [row for row in rows if row.get(score) is not None]
    best = min(scored, key=lambda row: row[score], default=None)
    facts = {"runs": len(rows), "skipped": before, "failed": len(failed), "best": best, "out": out}
    lines = {"runs": f"{len(rows)}  ({before} done before, {len(failed)} failed)"}
    if best:
        choices = " ".join(f"{name}={best.get(name)}" for name in [*varied, "seed"])
        lines["lowest"] = f"{score.upper()} {best[score]:.5g}  ({choices})"
    show(facts, lines | {"saved": str(out)}, as_json)
    if failed:
        click.echo(f"Warning: {len(failed)} failed; the first: {failed[0]['message']}", err=True)
    if len(failed) == len(rows):
        sys.exit(1)


@cloup.command()
@click.argument("trainer", type=click.Choice(list(METHODS)))
@click.argument("settings", nargs=-1, metavar="[NAME=VALUES]...")
@shared.everyday(
    click.option(
        "--seeds", type=click.IntRange(1, 10**6), default=1, help="Runs of each. [default: 1]"
    ),
    shared.first_seed,
    click.option(
        "--out", type=shared.FILE, default="sweep.csv",
        help="A .csv or .jsonl file. [default: sweep.csv]",
    ),
    click.option("--networks", type=shared.FILE, help="Save each run's network in this folder."),
    click.option("--retry", is_flag=True, help="Run failed runs again."),
    click.option("--data", type=shared.TABLE_FILE, help="Rows to Gaussianize, or the targets."),
)  # fmt: skip
@shared.executor
@shared.table
@shared.kinds
@shared.threads
@shared.as_json
def sweep(
    trainer: str, settings: tuple[str, ...], seeds: int, seed: int, out: Path, as_json: bool,
    **options: Any,
) -> None:  # fmt: skip
    """Run a trainer over a grid of settings and seeds.

    NAME is any of the trainer's settings, or layers, n, power, scale, clip or preset. Commas
    separate values, and slashes separate layers. Repeat the command to resume, or to widen it.

    \b
    spacefill sweep gd layers=1,10,2/1,32,2 rate=0.01,0.03 steps=2000 --seeds 3
    """
    grid = _parse_grid(trainer, settings)
    mixed = METHODS[trainer].takes_rows
    if table := shared.read_table(options.pop("data"), options, mixed=mixed, drop_gaps=False):
        options |= {"data": table}
    counts: list[int] = []
    where = shared.taken(options, "scheduler", "workers")
    with spacefill.open_executor(**where) as executor, Display() as display:

        def progress(done: int, total: int) -> None:
            counts.append(done)
            display.show(done, total, "run")

        rows = spacefill.sweep(
            trainer, grid, range(seed, seed + seeds), out=out, executor=executor,
            callback=progress, **options,
        )  # fmt: skip
    varied = ["budget" if name == "seconds" else name for name in grid if len(grid[name]) > 1]
    _report(rows, counts[0], varied, out, as_json)
