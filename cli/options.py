"""Options that several commands share, and the objects that they stand for."""

import dataclasses
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.base import files
from spacefill.spec.fields import kind_of
from spacefill.spec.problem import OPTIONS, options_for, refuse_unused

Decorator = Callable[[Any], Any]
Options = dict[str, Any]
FILE = click.Path(path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE_FILE = click.Path(exists=True, path_type=Path)  # Parquet files may come as a folder.


def several(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def taken(options: Options, *names: str) -> Options:
    """Remove `names` from a command's options, and return those that were given."""
    values = {name: options.pop(name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def default_name(path: Path, force: bool) -> Path:
    return path if force else files.unused_name(path)


def parse_layers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(width) for width in text.split(","))
    except ValueError:
        raise ValueError(f"expected widths such as 1,10,2, got {text!r}") from None


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parse_n(text: str) -> float:
    if text.strip().lower() in ("inf", "infinity"):
        return math.inf
    if not text.strip().lstrip("-").isdecimal():
        raise ValueError(f"expected a whole number or inf, got {text!r}")
    return int(text)


def parse_clip(text: str) -> float:
    return math.inf if text.strip().lower() == "none" else float(text)


# Fields that take a word as well as a number: the parser, and what help shows.
SPELLINGS = {"n": (parse_n, "N"), "clip": (parse_clip, "X|none")}


def option_for(field: dataclasses.Field[Any]) -> Decorator:
    """The option for a setting, or for a field of `Problem`. It is None unless it is given."""
    flag, facts = field.name.replace("_", "-"), field.metadata
    (kind, metavar), text = SPELLINGS.get(field.name) or (kind_of(field), None), facts["help"]
    if needs := facts.get("needs"):
        in_flags = re.sub(r"(\w+)=(True)?", r"--\1 ", needs.text).replace("' or '", "|")
        text += f" Needs {in_flags.strip()}.".replace("'", "")
    if field.default is not None:
        default = ("yes" if field.default else "no") if kind is bool else field.default
        text += f" [default: {default}]"
    return click.option(
        f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
        type=click.Choice(facts["options"]) if facts.get("options") else kind,
        metavar=metavar, default=None, help=text,
    )  # fmt: skip


def _use_threads(context: click.Context, option: click.Parameter, count: int | None) -> None:
    if count is not None:
        spacefill.set_threads(count)


def _parse_kinds(context: click.Context, option: click.Parameter, words: Any) -> Options | None:
    kinds = {}
    for word in words:
        name, equals, kind = map(str.strip, word.rpartition("="))
        if not (name and equals):
            raise click.BadParameter(f"expected NAME=KIND, such as zip=category; got {word!r}")
        kinds[name] = kind
    return kinds or None


def everyday(*options: Decorator) -> Decorator:
    """The options that lead a command's help. Those in no group come last."""
    return cloup.option_group("Everyday", *options)


seed = click.option("--seed", type=int, help="Repeats a run. By default a new one is drawn.")
first_seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The first seed. [default: 0]"
)
threads = click.option(
    "--threads", type=int, callback=_use_threads, expose_value=False,
    help="Threads to use. [default: all cores]",
)  # fmt: skip
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force = click.option("--force", is_flag=True, help="Replace files that exist.")
executor = cloup.option_group(
    "Other processes",
    click.option("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster."),
    click.option("--workers", type=click.IntRange(1), help="Run on this many local processes."),
)
problem = cloup.option_group(
    "The problem", *(option_for(OPTIONS[name]) for name in options_for(False))
)
table = cloup.option_group(
    "Reading a table",
    click.option("--columns", metavar="A,B", help="Columns to read, by name or by number from 1."),
    click.option(
        "--na", metavar="MARK", multiple=True, callback=lambda *given: given[-1] or None,
        help="Another mark for a gap, such as -200. Repeat it for several.",
    ),
    click.option("--sheet", help="A workbook's sheet, by name or by number from 1."),
    click.option("--separator", help="The table's separator: a character, tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Its decimal mark."),
    click.option("--header/--no-header", default=None, help="Whether its first row holds names."),
    click.option("--skip", type=click.IntRange(0), help="Lines to skip above it."),
    click.option("--encoding", help="Its text encoding. [default: UTF-8]"),
)  # fmt: skip
kinds = cloup.option_group(
    "Declaring a table's columns",
    click.option(
        "--kind",
        "kinds",
        metavar="NAME=KIND",
        multiple=True,
        callback=_parse_kinds,
        help="KIND is number, category, date or skip. Repeat it for several columns.",
    ),
)
data = cloup.option_group(
    "Targets from a table",
    click.option("--data", type=TABLE_FILE, help="Draw targets from this table's rows."),
    *(option_for(field) for field in OPTIONS.values() if field.metadata["on_data"]),
)


def read_table(path: Path | None, options: Options, mixed: bool = False, **more: Any) -> Any:
    """Take the table options, and read `path` with them if there is one."""
    layout = "sheet", "separator", "decimal", "header", "skip", "encoding"
    given = taken(options, "columns", "kinds", "na", *layout)
    if path is None:
        if given:
            raise ValueError(f"`{next(iter(given))}` describes a table, and none was given")
        return None
    if "columns" in given:
        given["columns"] = parse_names(given["columns"])
    return spacefill.read_table(path, mixed=mixed, **given, **more)


def read_problem(options: Options, base: Any = None, pairs: bool = False) -> Any:
    """Take the problem and data options. What was not given comes from `base`."""
    given, base = taken(options, *OPTIONS), base or spacefill.Problem()
    if (path := options.pop("data", None)) is not None:
        table = read_table(path, options, by_name=base.columns, drop_gaps=False)
        given["data"] = dataclasses.replace(table, names=base.columns or table.names)
    result = dataclasses.replace(base, **given)
    refuse_unused(given, pairs or result.units is not None)
    return result
