"""The commands that measure: sf and bound."""

import time
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill

from . import options as shared
from .progress import Display
from .report import describe_ideal, describe_sf, show


@cloup.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=shared.EXISTING_FILE)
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
    files: tuple[Path, ...],
    seed: int | None,
    rtol: float | None,
    curve: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Estimate the SF of the network in FILE, or compare several on the same draws.

    The problem is the one that the first was trained on, with any changes given here. With
    --n inf, the result is an upper estimate of the distance to the network's whole range. A run on
    a table needs --data, whose columns are matched by name and measured in the run's own scales.
    """
    net, trained_on = spacefill.load_with_problem(files[0])
    problem = shared.read_problem(options, trained_on)
    shared.read_table(None, options)
    if problem.units is None and net.output_columns and not (net.kind or net.columns):
        raise ValueError(f"{files[0]} generates rows of a table; give `data` to score it on")
    if files[1:] and curve:
        raise ValueError("--curve shows one network at a time")
    began = time.perf_counter()
    with Display(delay=1.0) as display:
        options["callback"] = lambda done, total: display.show(done, total, "target")
        if files[1:]:
            nets = [net, *map(spacefill.load, files[1:])]
            comparison = spacefill.compare_sf(nets, problem, rng=seed, rtol=rtol, **options)
            return _show_comparison(files, nets, problem, comparison, as_json)
        points = spacefill.sf_curve(net, problem, rng=seed, **options) if curve else None
        seed = points.seed if points else seed
        estimate = spacefill.estimate_sf(net, problem, rng=seed, rtol=rtol, **options)
    seconds = time.perf_counter() - began
    facts, lines = describe_sf(estimate, problem, net)
    facts |= {"method": estimate.method, "seed": estimate.seed, "seconds": seconds}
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


def _show_comparison(
    files: tuple[Path, ...], nets: list[Any], problem: Any, comparison: Any, as_json: bool
) -> None:
    first, networks = comparison.estimates[0], list[dict[str, Any]]()
    text = [
        f"n = {problem.n}, power {problem.power}, on the same {first.n_targets:,} targets, "
        f"seed {first.seed}"
    ]
    scores = zip(files, nets, comparison.estimates, comparison.differences, strict=True)
    for file, net, estimate, difference in scores:
        facts, lines = describe_sf(estimate, problem, net)
        text += [f"\n{file}: {lines['network']}", f"  SF {estimate}"]
        if "result" in lines:
            text.append(f"  {lines['result']}")
        if networks:
            text.append(f"  {difference.value:+.3g} +- {difference.stderr:.2g} from {files[0]}")
        facts |= {"difference": difference.value, "difference_stderr": difference.stderr}
        networks.append({"file": file} | facts)
    show({"networks": networks, "seed": first.seed}, {"": "\n".join(text)}, as_json)


@cloup.command()
@shared.everyday(
    click.option("--dim", type=int, help="The number of outputs."),
    click.option(
        "--layers",
        type=shared.parse_layers,
        metavar="WIDTHS",
        help="From inputs to outputs, in place of --dim. Adds the ideal for these widths.",
    ),
)
@shared.problem
@shared.as_json
def bound(dim: int | None, layers: tuple[int, ...] | None, as_json: bool, **options: Any) -> None:
    """Give the least SF that any network can have, or one of given widths."""
    if (dim is None) == (layers is None):
        raise ValueError("give one of --dim and --layers")
    problem, began = shared.read_problem(options), time.perf_counter()
    facts, lines = describe_ideal(layers, problem) if layers else ({}, {})
    outputs: Any = layers[-1] if layers else dim
    value = spacefill.lower_bound(outputs, problem)
    collapsed = spacefill.collapsed_sf(outputs, problem)
    facts |= {"bound": value, "collapsed": collapsed, "dim": outputs, **problem.settings()}
    if layers and not lines:
        lines["ideal"] = f"{value:.5g}  (the bound, since the last hidden layer is wide enough)"
    lines["bound"] = f"{value:.5g}  ({outputs} outputs, n = {problem.n}, power {problem.power})"
    lines["collapsed"] = f"{collapsed:.5g}  (a network with a constant output)"
    show(facts | {"seconds": time.perf_counter() - began}, lines, as_json)
