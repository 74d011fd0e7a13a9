"""The commands that write a network's outputs: apply and sample."""

import sys
from pathlib import Path
from typing import Any

import click

import spacefill
from spacefill.base import files, seeds

from . import options as shared
from .report import show

writing = shared.several(
    click.option(
        "--out", type=shared.FILE, help="A .csv, .tsv or .npy file. [default: CSV on stdout]"
    ),
    shared.force,
    shared.threads,
    shared.as_json,
)


def _check_destination(out: Path | None, force: bool, as_json: bool) -> None:
    from spacefill.tables import SUFFIXES

    if out is None and as_json:
        raise ValueError("--json needs --out, because the rows would share stdout with it")
    if out is not None and out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out must end in {', '.join(SUFFIXES)}; got {out}")
    if out is not None:
        files.check_writable(out, force)


def _write(rows: Any, out: Path | None, force: bool, as_json: bool, **facts: Any) -> None:
    from spacefill.tables import write_table

    names = [f"z{column + 1}" for column in range(rows.shape[1])]
    if out is None:
        write_table(sys.stdout.buffer, rows, names, ".csv")
        return
    with files.atomic_write(out, force) as file:
        write_table(file, rows, names, out.suffix.lower())
    facts |= {"rows": len(rows), "columns": len(names), "out": out}
    show(facts, {"saved": f"{out}  ({len(rows):,} rows of {len(names)})"}, as_json)


@click.command()
@click.argument("file", type=shared.EXISTING_FILE)
@click.argument("data", type=shared.EXISTING_FILE)
@writing
@shared.table
def apply(
    file: Path, data: Path, out: Path | None, force: bool, as_json: bool, **options: Any
) -> None:
    """Map the rows of DATA through the network in FILE.

    If the network was trained on named columns, they are found in DATA by name.
    """
    _check_destination(out, force, as_json)
    net = spacefill.load(file)
    rows = shared.read_table(data, options, by_name=net.columns).rows
    if rows.shape[1] != net.inputs:
        raise ValueError(
            f"{data} has {rows.shape[1]} columns, but the network takes {net.inputs}; "
            "pick them with --columns"
        )
    _write(net(rows), out, force, as_json)


@click.command()
@click.argument("file", type=shared.EXISTING_FILE)
@click.option("--count", "--n", type=int, default=1000, show_default=True, help="Rows to draw.")
@shared.seed
@writing
def sample(
    file: Path, count: int, seed: int | None, out: Path | None, force: bool, as_json: bool
) -> None:
    """Draw outputs of the network in FILE, for inputs from N(0, I)."""
    from spacefill.model.storage import read

    _check_destination(out, force, as_json)
    saved, seed = read(file), seeds.seed_from(seed)
    if saved.meta.get("method") == "gaussianize":
        click.echo("Note: this network expects rows of its data; `apply` maps those.", err=True)
    rows = saved.network.sample(count, seed)
    click.echo(f"seed {seed}", err=True)
    _write(rows, out, force, as_json, seed=seed)
