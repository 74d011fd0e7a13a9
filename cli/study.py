"""The study command."""

import time
from pathlib import Path
from typing import Any

import click
import cloup

import spacefill

from . import options as shared
from .progress import Display
from .report import show


def _table(rows: list[dict[str, Any]]) -> str:
    """Each measure's medians and ranges. Of a curve, only the end is shown."""
    measures: dict[str, dict[str, str]] = {}
    for row in rows:
        x = row["x"]
        label = ", ".join(
            filter(None, [x if isinstance(x, str) else "", row["series"], row["variant"]])
        )
        text = f"{row['median']:<11.4g}({row['least']:.4g} to {row['most']:.4g})"
        at = "" if isinstance(x, str) else f"  at {x:g}"
        measures.setdefault(row["measure"], {})[label] = text + at
    return "".join(
        f"{measure}\n" + "".join(f"  {label:<44}{text}\n" for label, text in lines.items())
        for measure, lines in measures.items()
    )


@cloup.command()
@click.argument("name", type=click.Choice(["depth", "compare", "estimator", "lipschitz"]))
@shared.everyday(
    click.option("--seeds", type=click.IntRange(1, 10**4), default=5, help="Repeats. [default: 5]"),
    shared.first_seed,
    click.option("--quick", is_flag=True, help="A trial run, too short to draw conclusions from."),
    click.option("--out", type=shared.FILE, help="The table, .csv or .json. [default: NAME.csv]"),
    click.option("--plot", type=shared.FILE, help="The figure. [default: a .png beside the table]"),
    click.option("--no-plot", is_flag=True, help="Draw no figure, and so need no matplotlib."),
)
@shared.executor
@shared.force
@shared.threads
@shared.as_json
def study(
    name: str, seeds: int, seed: int, quick: bool, out: Path | None, plot: Path | None,
    no_plot: bool, force: bool, as_json: bool, **where: Any,
) -> None:  # fmt: skip
    """Repeat a published experiment, giving a table and a figure.

    \b
    depth      Does the range collapse as layers are added?
    compare    The GA, descent and stretching, on the proxy task and on SF.
    estimator  The bias, noise and cost of the estimators.
    lipschitz  Step rules, fan-out rates, sign flips and the single neuron.
    """
    if plot and no_plot:
        raise ValueError("give --plot or --no-plot, not both")
    out = out or shared.default_name(Path(f"{name}.csv"), force)
    plot = None if no_plot else plot or shared.default_name(out.with_suffix(".png"), force)
    began = time.perf_counter()
    with spacefill.open_executor(**where) as executor, Display() as display:
        result = spacefill.study(
            name, range(seed, seed + seeds), executor=executor, quick=quick, out=out, plot=plot,
            overwrite=force, callback=lambda done, total: display.show(done, total, "trial"),
        )  # fmt: skip
    facts = {"study": name, "seed": seed, "seeds": seeds, "seconds": time.perf_counter() - began}
    lines = {"": _table(result.rows), "saved": str(out)} | ({"plot": str(plot)} if plot else {})
    show(facts | {"out": out, "plot": plot, "rows": result.rows}, lines, as_json)
