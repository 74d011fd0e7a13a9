"""The commands that measure: sf and bound."""

import time
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill

from . import options as shared
from .progress import Display
from .report import describe_network, describe_sf, show


@cloup.command()
@click.argument("file", type=shared.EXISTING_FILE)
@shared.everyday(
    click.option("--rtol", type=float, help="Sample until the standard error is this share of SF."),
    click.option("--targets", "--n-targets", "n_targets", type=int, help="Targets to score."),
    click.option("--curve", is_flag=True, help="Also show SF for smaller n."),
    shared.seed,
)
@shared.problem
@shared.data
@shared.table
@click.option(
    "--method", type=click.Choice(["shared", "fresh"]), default="shared",
    help="Both are unbiased. fresh is the original's, and far noisier. [default: shared]",
)  # fmt: skip
@shared.threads
@shared.as_json
def sf(
    file: Path, seed: int | None, rtol: float | None, curve: bool, as_json: bool, **options: Any
) -> None:
    """Estimate the SF of the network in FILE.

    The problem is the one that it was trained on, with any changes given here. With --n inf, the
    result is an upper estimate of the distance to the network's whole range. A run on a table
    needs --data, whose columns are matched by name and measured in the run's own scales.
    """
    net, trained_on = spacefill.load_with_problem(file)
    problem = shared.read_problem(options, trained_on)
    shared.read_table(None, options)
    if problem.units is None and net.output_columns and not (net.kind or net.columns):
        raise ValueError(f"{file} generates rows of a table; give `data` to score it on")
    began = time.perf_counter()
    with Display(delay=1.0) as display:
        options["callback"] = lambda done, total: display.show(done, total, "target")
        points = spacefill.sf_curve(net, problem, rng=seed, **options) if curve else None
        seed = points.seed if points else seed
        estimate = spacefill.estimate_sf(net, problem, rng=seed, rtol=rtol, **options)
    seconds = time.perf_counter() - began
    facts, lines = describe_network(net)
    more_facts, more_lines = describe_sf(estimate, problem, net.outputs)
    facts |= more_facts | {"method": estimate.method, "seed": estimate.seed, "seconds": seconds}
    lines |= more_lines
    lines["estimate"] = f"{estimate.method}, {estimate.n_targets:,} targets, seed {estimate.seed}"
    if problem.data is not None:
        facts["rows"] = rows = len(problem.data)
        lines["error"] = f"counts the random draws alone, and takes these {rows:,} rows as fixed"
    if points:
        columns = {
            "n": points.n.tolist(),
            "sf": points.value.tolist(),
            "stderr": points.stderr.tolist(),
        }
        facts["curve"] = columns
        for n, value, stderr in zip(*columns.values(), strict=True):
            lines[f"n = {n} "] = f"{value:.5g} +- {stderr:.2g}"
    show(facts, lines, as_json)


@cloup.command()
@shared.everyday(click.option("--dim", type=int, required=True, help="The number of outputs."))
@shared.problem
@shared.as_json
def bound(dim: int, as_json: bool, **options: Any) -> None:
    """Give the least SF that any network can have."""
    problem, began = shared.read_problem(options), time.perf_counter()
    value, collapsed = spacefill.lower_bound(dim, problem), spacefill.collapsed_sf(dim, problem)
    facts = {"bound": value, "collapsed": collapsed, "dim": dim, **problem.settings()}
    lines = {
        "bound": f"{value:.5g}  ({dim} outputs, n = {problem.n}, power {problem.power})",
        "collapsed": f"{collapsed:.5g}  (a network with a constant output)",
    }
    show(facts | {"seconds": time.perf_counter() - began}, lines, as_json)
