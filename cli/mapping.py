"""The commands that write a network's outputs: apply and sample."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.base import checks, seeds

from . import options as shared
from .output import Output, destination, writing
from .progress import Display


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{column + 1}" for column in range(count)]


def _row_names(net: Any) -> Sequence[str]:
    return net.columns or _numbered("x", net.inputs)


def _output_names(net: Any) -> Sequence[str]:
    return net.output_columns or _numbered("z", net.outputs)


def _announced(seed: int | None) -> int:
    seed = seeds.seed_from(seed)
    click.echo(f"seed {seed}", err=True)
    return seed


def _is_one_to_one(net: Any) -> bool:
    from spacefill.flow.network import Flow

    return isinstance(net, Flow)


def _require_one_to_one(net: Any, file: Path) -> None:
    if not _is_one_to_one(net):
        raise ValueError(
            f"{file} holds a plain MLP, which has no inverse or density, and cannot spread ties, "
            "fill gaps or take given values; that needs the one-to-one map that gaussianize "
            "trains by default"
        )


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
    click.option("--outlier-score", is_flag=True, help="Write how odd each row is instead."),
    click.option("--spread-ties", is_flag=True, help="Spread tied values at random."),
    click.option("--impute", is_flag=True, help="Write DATA with medians and modes in its gaps."),
    click.option("--quantile", type=float, help="Impute this quantile of numbers and dates."),
    click.option("--mean", is_flag=True, help="Impute the mean of numbers and dates."),
    click.option("--draw", is_flag=True, help="Impute one random draw for each row."),
    shared.seed,
)
@shared.table
@writing
def apply(
    file: Path, data: Path, outputs_only: bool, seed: int | None, out: Path | None, **options: Any
) -> None:
    """Map the rows of DATA through the network in FILE.

    If the network was trained on named columns, they are found in DATA by name. Each row gives one
    row, in order: DATA's other columns, then the outputs. A Gaussianizer takes rows with gaps. For
    any other network, their outputs are empty.
    """
    mode = _one_of(options, "inverse", "log_density", "outlier_score", "spread_ties", "impute")
    filling = {name: options[name] for name in ("quantile", "mean", "draw")}
    if _one_of(options, *filling) and mode != "impute":
        raise ValueError("--quantile, --mean and --draw apply only with --impute")
    is_random = mode in ("spread_ties", "impute")
    if seed is not None and not is_random:
        raise ValueError("--seed applies only with --spread-ties or --impute")
    output = Output(out, options.pop("force"), options.pop("as_json"))
    net: Any = spacefill.load(file)
    if mode:
        _require_one_to_one(net, file)
    table = _read_inputs(net, file, data, mode == "inverse", options)
    others = () if outputs_only else table.others
    facts = {"seed": _announced(seed)} if is_random else {}
    if mode == "impute":
        with Display(delay=1.0) as display:
            progress = functools.partial(display.show, unit="row")
            rows = net.impute(table, rng=facts["seed"], progress=progress, **filling).rows
        return output.write_filled(table, rows, others, **facts)
    if mode == "inverse":
        rows, names, schema = net.inverse(table.rows), _row_names(net), net.schema
    elif mode in ("log_density", "outlier_score"):
        rows, names, schema = getattr(net, mode)(table.rows)[:, None], [mode], None
    else:
        rows, names, schema = net(table.rows, facts.get("seed")), _output_names(net), None
    takes_gaps = _is_one_to_one(net) and net.maps.takes_gaps[0] and mode != "inverse"
    _blank_rows_without_outputs(rows, table, takes_gaps)
    output.write(rows, names, others, schema, **facts)


def _one_of(options: shared.Options, *names: str) -> str | None:
    """Take these options out, and return the name of the one that was given, if any."""
    given = [
        name for name in names if (value := options.pop(name)) is not None and value is not False
    ]
    if len(given) > 1:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in given)
        raise ValueError(f"give only one of {flags}")
    return given[0] if given else None


def _read_inputs(net: Any, file: Path, data: Path, inverse: bool, options: shared.Options) -> Any:
    if _is_one_to_one(net) and not inverse:
        return shared.read_table(data, options, schema=net.schema)
    wanted, picked = _output_names(net) if inverse else net.columns, options["columns"]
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
    return table


def _blank_rows_without_outputs(rows: Any, table: Any, takes_gaps: bool) -> None:
    import numpy as np

    if not takes_gaps and (gaps := np.isnan(table.rows).any(axis=1)).any():
        rows[gaps] = np.nan
        checks.notice(
            f"an input is missing in {gaps.sum():,} of {len(gaps):,} rows: no outputs there"
        )


@cloup.command()
@click.argument("file", type=shared.EXISTING_FILE)
@shared.everyday(
    click.option(
        "--count", "--n", type=int, default=1000,
        help="Rows to draw, for each context if there are several. [default: 1000]",
    ),
    click.option(
        "--given", metavar="NAME=VALUE|TABLE", multiple=True,
        help="A value that a Gaussianizer's rows must have; repeat it for several. "
        "Or a table, with a context in each row.",
    ),
    shared.seed,
    destination,
)  # fmt: skip
@shared.table
@writing
def sample(
    file: Path, count: int, given: Sequence[str], seed: int | None, out: Path | None, force: bool,
    as_json: bool, **options: Any,
) -> None:  # fmt: skip
    """Draw new rows from the network in FILE.

    A Gaussianizer gives rows like its table's. Any other network maps inputs from N(0, I).
    """
    import numpy as np

    from spacefill.model.storage import read

    output, saved, seed = Output(out, force, as_json), read(file), seeds.seed_from(seed)
    net: Any = saved.network
    if given:
        _require_one_to_one(net, file)
    if not _is_one_to_one(net):
        if saved.meta.get("method") == "gaussianize":
            checks.notice(
                "this network has no inverse and expects rows of its data; `apply` maps those"
            )
        shared.read_table(None, options)
        rows = net.sample(count, seed)
        return output.write(rows, _output_names(net), (), None, seed=_announced(seed))
    net.columns = _row_names(net)
    path = Path(given[0]) if len(given) == 1 and os.path.exists(given[0]) else None
    table = shared.read_table(path, options, schema=net.schema, subset=True)
    rows = net.sample(count, seed, given=table or _named_values(given) or None)
    contexts = np.arange(len(rows)) // count
    others = [(name, cells.take(contexts)) for name, cells in table.others] if table else []
    output.write(rows, net.columns, others, net.schema, seed=_announced(seed))


def _named_values(words: Sequence[str]) -> dict[str, str]:
    values = {}
    for word in words:
        name, equals, value = map(str.strip, word.partition("="))
        if not equals:
            raise ValueError(f"--given takes NAME=VALUE, or else one table's file; got {word!r}")
        if name in values:
            raise ValueError(f"--given names {name!r} twice; put several contexts in a table")
        values[name] = value
    return values
