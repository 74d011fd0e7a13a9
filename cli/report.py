"""Results on stdout, as aligned lines or as one JSON object."""

import json
import math
from typing import Any

import click

import spacefill
from spacefill.spec.problem import options_for

Facts = dict[str, Any]
RUN_FIELDS = (
    "seed", "seconds", "nit", "nfev", "status", "success", "message", "wild_rows", "settings",
)  # fmt: skip
MAP_FIELDS = (
    "gain", "gain_error", "round_trip", "returned", "columns", "lost_columns", "wrong_columns",
    "copied_columns", "nearer", "needs_spread_ties", "uses",
)  # fmt: skip


def _plain(value: Any) -> Any:
    """`value` with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(facts: Facts, lines: dict[str, str], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(_plain(facts), default=str))
        return
    for label, text in lines.items():
        click.echo(f"{label:<12}{text}" if label else text)


def describe_network(net: Any) -> tuple[Facts, dict[str, str]]:
    facts = {name: getattr(net, name) for name in ("layers", "activation", "output_activation")}
    last = "" if net.activation == net.output_activation else f", {net.output_activation} output"
    last += ", one to one" if net.kind else ""
    return facts, {"network": f"{','.join(map(str, net.layers))}, {net.activation}{last}"}


def describe_ideal(layers: Any, problem: Any) -> tuple[Facts, dict[str, str]]:
    """The least SF that these widths allow, and what a wider last hidden layer would."""
    ideal = spacefill.ideal_sf(layers, problem)
    width, outputs = layers[-2:]
    if width >= outputs:
        return {"ideal": ideal}, {}
    wider = min(2 * width, outputs)
    widened = spacefill.ideal_sf((wider, outputs), problem)
    cause = "last hidden layer" if len(layers) > 2 else "input"
    lines = {
        "ideal": f"{ideal:.5g}  (an estimate of the least SF that these widths allow)",
        "limit": f"the {cause}'s {width} units, for {outputs} outputs; "
        f"{wider} could reach about {widened:.5g}",
    }
    return {"ideal": ideal, "wider_units": wider, "wider_ideal": widened}, lines


def describe_efficiency(estimate: Any, problem: Any, layers: Any) -> tuple[Facts, dict[str, str]]:
    """The line that leads a summary, where the targets have an ideal."""
    from spacefill.measure.ideal import efficiency

    if problem.units is not None or problem.n == math.inf:
        return {"efficiency": None}, {}
    share = efficiency(layers, problem, estimate.value)
    text = f"its {problem.n:,} draws do as well as {round(share * problem.n):,} ideal ones"
    if problem.n == 1 or share == 0:
        text = f"it does {'as well as' if share else 'worse than'} one ideal draw"
    estimated = ", by an estimate for these widths" if layers[-2] < layers[-1] else ""
    return {"efficiency": share}, {"result": text + estimated}


def describe_sf(
    estimate: Any, problem: Any, net: Any, holdout: Any = None
) -> tuple[Facts, dict[str, str]]:
    """A network's SF beside the best and the collapsed values, and on a table that of real rows."""
    from spacefill.training.result import share_of_the_way

    outputs, has_bound = net.outputs, problem.units is None and problem.n != math.inf
    bound = spacefill.lower_bound(outputs, problem) if has_bound else None
    collapsed = holdout.constant if holdout else spacefill.collapsed_sf(outputs, problem)
    above = estimate.value / bound - 1 if bound else None
    share, settings = share_of_the_way(estimate.value, collapsed, bound), problem.settings()
    facts = {
        "sf": estimate.value, "stderr": estimate.stderr, "bound": bound, "above_bound": above,
        "collapsed": collapsed, "share": share, "upper_estimate": estimate.upper,
        "n_targets": estimate.n_targets,
        **{k: v for k, v in settings.items() if k in options_for(problem.units is not None)},
    }  # fmt: skip
    on = "the rows given" if problem.units else "fresh draws"
    if holdout:
        on = f"{holdout.rows:,} held-out rows" if holdout.rows else "the training rows"
    units = ", in each column's spread" if settings.get("standardize") else ""
    efficiency_facts, lines = describe_efficiency(estimate, problem, net.layers)
    net_facts, net_lines = describe_network(net)
    facts = net_facts | facts | efficiency_facts | {"ideal": None}
    lines |= net_lines
    lines["SF"] = f"{estimate}  (n = {problem.n}, power {problem.power}{units}, on {on})"
    if bound is not None:
        ideal_facts, ideal_lines = describe_ideal(net.layers, problem)
        facts, lines = facts | ideal_facts, lines | ideal_lines
        lines["bound"] = f"{bound:.5g}  (proved: no network of any size scores less)"
    if holdout and holdout.without_outliers is not None:
        facts["sf_without_outliers"] = holdout.without_outliers
        lines["outliers"] = f"{holdout.without_outliers:.5g}  (SF with them left out)"
    if holdout:
        facts |= {"held_out_rows": holdout.rows, "real_rows_sf": holdout.real_rows}
        lines["real rows"] = f"{holdout.real_rows:.5g}  ({problem.n} training rows as the outputs)"
    lines["collapsed"] = f"{collapsed:.5g}  (a network with a constant output)"
    return facts, lines


def show_result(result: Any, as_json: bool, plot: Any = None) -> None:
    facts, lines = describe_network(result.network)
    if result.sf is not None:
        facts, lines = describe_sf(result.sf, result.problem, result.network, result.holdout)
        facts |= {"start_sf": result.start_sf, "gained": result.gained}
        lines["start"] = f"{result.start_sf:.5g}  (SF before training)"
        lines["gain"] = result.gain_text()
    elif len(losses := result.history.get("loss", ())):
        facts["loss"] = float(losses[-1])
        lines["loss"] = f"{losses[-1]:.5g}  (in the last training step)"
        if (holdout := result.holdout) is not None:
            facts |= {"held_out_loss": holdout.loss, "held_out_rows": holdout.rows}
            constant = f"a constant output has {holdout.constant:.5g}"
            lines["held out"] = f"{holdout.loss:.5g}  (on {holdout.rows:,} pairs; {constant})"
            if holdout.without_outliers is not None:
                facts["loss_without_outliers"] = holdout.without_outliers
                lines["outliers"] = f"{holdout.without_outliers:.5g}  (with them left out)"
    if (report := result.report) is not None:
        scores = {name: getattr(report, name) for name in ("mean", "covariance", "sw", "nn")}
        facts |= {name: score.value for name, score in scores.items()}
        facts["true_gaussian"] = {name: score.gaussian for name, score in scores.items()}
        facts |= {"gaussian": report.gaussian, "held_out_rows": report.rows, "notes": report.notes}
        facts |= {name: getattr(report, name) for name in MAP_FIELDS}
        facts["told_apart"] = report.told_apart and report.told_apart.value
        lines[""] = str(report)
    facts |= {name: getattr(result, name) for name in RUN_FIELDS} | {"out": result.path}
    lines["run"] = f"{result.message}; {result.seconds:.1f} s, seed {result.seed}"
    lines["saved"] = str(result.path or "no")
    if plot is not None:
        facts["plot"] = lines["plot"] = str(plot)
    show(facts, lines, as_json)
