"""The commands that write a network's outputs: apply and sample."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.base import checks, files, seeds

from . import options as shared
from .report import show

destination = click.option(
    "--out", type=shared.FILE, help="A .csv, .tsv, .parquet or .npy file. [default: CSV on stdout]"
)
writing = shared.several(shared.force, shared.threads, shared.as_json)


def _check_destination(out: Path | None, force: bool, as_json: bool) -> None:
    from spacefill.tables import SUFFIXES

    if out is None and as_json:
        raise ValueError("--json needs --out, because the rows would share stdout with it")
    if out is not None and out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out must end in {', '.join(SUFFIXES)}; got {out}")
    if out is not None:
        files.check_writable(out, force)


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{column + 1}" for column in range(count)]


def _row_names(net: Any) -> Sequence[str]:
    return net.columns or _numbered("x", net.inputs)


def _output_names(net: Any) -> Sequence[str]:
    return net.output_columns or _numbered("z", net.outputs)


def _renamed(others: Sequence[tuple[str, Any]], outputs: Sequence[str]) -> list[tuple[str, Any]]:
    """The outputs keep their names, so that the next command finds them."""
    taken, renamed = {*outputs, *(name for name, _ in others)}, []
    for name, cells in others:
        free = name
        while name in outputs and free in taken:
            free += "_given"
        if free != name:
            checks.notice(f"an output is named {name!r}, so that column is carried as {free!r}")
        taken.add(free)
        renamed.append((free, cells))
    return renamed


def _write(
    rows: Any, names: Sequence[str], others: Sequence[tuple[str, Any]],
    out: Path | None, force: bool, as_json: bool, **facts: Any,
) -> None:  # fmt: skip
    from spacefill.tables import FORMATS, write_table

    if out is None:
        write_table(sys.stdout.buffer, rows, names, ".csv", _renamed(others, names))
        return
    others = () if FORMATS[out.suffix.lower()].numbers_only else _renamed(others, names)
    with files.atomic_write(out, force) as file:
        write_table(file, rows, names, out.suffix, others)
    width = len(others) + len(names)
    facts |= {"rows": len(rows), "columns": width, "out": out}
    show(facts, {"saved": f"{out}  ({len(rows):,} rows of {width})"}, as_json)


def _announced(seed: int | None) -> int:
    seed = seeds.seed_from(seed)
    click.echo(f"seed {seed}", err=True)
    return seed


@cloup.command()
@click.argument("file", type=shared.EXISTING_FILE)
@click.argument("data", type=shared.TABLE_FILE)
@shared.everyday(
    destination,
    click.option("--outputs-only", is_flag=True, help="Do not carry DATA's other columns through."),
)
@cloup.option_group(
    "With a Gaussianizer",
    click.option("--inverse", is_flag=True, help="Map z1, z2, ... back to rows."),
    click.option("--log-density", is_flag=True, help="Write each row's log-density instead."),
    click.option("--spread-ties", is_flag=True, help="Spread tied values at random."),
    shared.seed,
)
@shared.table
@writing
def apply(
    file: Path, data: Path, outputs_only: bool, inverse: bool, log_density: bool, spread_ties: bool,
    seed: int | None, out: Path | None, force: bool, as_json: bool, **options: Any,
) -> None:  # fmt: skip
    """Map the rows of DATA through the network in FILE.

    If the network was trained on named columns, they are found in DATA by name. Each row gives one
    row, in order: DATA's other columns, then the outputs, which are empty if an input is missing.
    """
    import numpy as np

    if inverse + log_density + spread_ties > 1:
        raise ValueError("give only one of --inverse, --log-density and --spread-ties")
    if seed is not None and not spread_ties:
        raise ValueError("--seed applies only with --spread-ties")
    _check_destination(out, force, as_json)
    net = spacefill.load(file)
    if (inverse or log_density or spread_ties) and not _is_one_to_one(net):
        raise ValueError(
            f"{file} holds a plain MLP, which has no inverse or density and cannot spread ties; "
            "that needs the one-to-one map that gaussianize trains by default"
        )
    wanted = _output_names(net) if inverse else net.columns
    picked = options["columns"]
    table = shared.read_table(data, options, by_name=wanted, keep_gaps=True)
    if not (wanted or picked) and table.names and {*table.names} == {*(net.output_columns or ())}:
        raise ValueError(
            f"{file} takes draws from N(0, I), and {data} has the columns of its outputs; "
            "use `spacefill sample` for new rows, or name the inputs with --columns"
        )
    if table.rows.shape[1] != net.inputs:
        raise ValueError(
            f"{data} has {table.rows.shape[1]} columns of numbers, but the network takes "
            f"{net.inputs}; pick them with --columns"
        )
    facts = {"seed": _announced(seed)} if spread_ties else {}
    if inverse:
        rows, names = net.inverse(table.rows), _row_names(net)
    elif log_density:
        rows, names = net.log_density(table.rows)[:, None], ["log_density"]
    else:
        rows, names = net(table.rows, facts.get("seed")), _output_names(net)
    if (gaps := np.isnan(table.rows).any(axis=1)).any():
        rows[gaps] = np.nan
        checks.notice(
            f"an input is missing in {gaps.sum():,} of {len(gaps):,} rows: no outputs there"
        )
    _write(rows, names, () if outputs_only else table.others, out, force, as_json, **facts)


def _is_one_to_one(net: Any) -> bool:
    from spacefill.model.flow.network import Flow

    return isinstance(net, Flow)


@cloup.command()
@click.argument("file", type=shared.EXISTING_FILE)
@click.option("--count", "--n", type=int, default=1000, help="Rows to draw. [default: 1000]")
@shared.seed
@destination
@writing
def sample(
    file: Path, count: int, seed: int | None, out: Path | None, force: bool, as_json: bool
) -> None:
    """Draw new rows from the network in FILE.

    A Gaussianizer gives rows like its table's. Any other network maps inputs from N(0, I).
    """
    from spacefill.model.storage import read

    _check_destination(out, force, as_json)
    saved, seed = read(file), seeds.seed_from(seed)
    net = saved.network
    if saved.meta.get("method") == "gaussianize" and not _is_one_to_one(net):
        checks.notice(
            "this network has no inverse and expects rows of its data; `apply` maps those"
        )
    rows = net.sample(count, seed)
    names = _row_names(net) if _is_one_to_one(net) else _output_names(net)
    _write(rows, names, (), out, force, as_json, seed=_announced(seed))
