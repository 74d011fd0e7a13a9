"""A job that fits the user's own pairs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.spec.units import centre_and_scales
from spacefill.tables import Table, as_table, is_named
from spacefill.training.holdout import refuse_given, tame_rows
from spacefill.training.setup import Start, new_job
from spacefill.training.trainer import Job

# A network to start from is trained in the pairs' own units while they are within this factor of 1.
USUAL_SIZE = 30


def checked_pairs(x: Any, y: Any, layers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = checks.finite_rows("x", x, layers[0]), checks.finite_rows("y", y, layers[-1])
    if len(inputs) != len(targets):
        raise ValueError(f"x and y must be equally long, got {len(inputs)} and {len(targets)} rows")
    return inputs, targets


def _side(name: str, data: Any, width: int, names: Sequence[str] | None) -> Table:
    if not is_named(data):
        return Table(checks.finite_rows(name, data, width, np.float64), None)
    table = as_table(data, name=name, by_name=names, keep_gaps=True)
    if table.rows.shape[1] != width:
        raise ValueError(f"{name} must have {width} columns of numbers, got {table.rows.shape[1]}")
    return table


def pair_options(start: Start, options: dict[str, Any]) -> dict[str, Any]:
    """`descend`'s keywords, with the pairs as two tables and the settings that they imply."""
    pairs, widths = options["pairs"], checks.widths(getattr(start, "layers", start))
    if not isinstance(pairs, tuple | list) or len(pairs) != 2:
        raise ValueError("pairs must be two arrays or data frames, (x, y)")
    x = _side("x", pairs[0], widths[0], getattr(start, "columns", None))
    y = _side("y", pairs[1], widths[-1], getattr(start, "output_columns", None))
    if len(x.rows) != len(y.rows):
        raise ValueError(f"x and y must be equally long, got {len(x.rows)} and {len(y.rows)} rows")
    whole = ~np.isnan(np.hstack([x.rows, y.rows])).any(axis=1)
    if 2 * whole.sum() < whole.size:
        raise ValueError(f"only {whole.sum():,} of {whole.size:,} pairs are free of gaps")
    if not whole.all():
        checks.notice(f"left out {(~whole).sum():,} of {whole.size:,} pairs, which have gaps")
    implied = {"objective": "proxy", "n_pairs": int(whole.sum())}
    for name, value in implied.items():
        if options.get(name) not in (None, value):
            raise Inapplicable(
                f"pairs go with the proxy objective and {name}={value!r}; leave {name} out"
            )
    tables = [Table(t.rows[whole], t.names, t.row_numbers[whole]) for t in (x, y)]
    return options | implied | {"pairs": tables}


def pairs_job(
    start: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Sequence[Table]
) -> Job:
    refuse_given(settings, "a problem's data, not pairs", "holdout", "validation")
    for name in ("n", "scale", "clip", "data"):
        if not np.array_equal(getattr(problem, name), getattr(Problem, name)):
            raise Inapplicable(f"the problem's {name} does not apply to pairs; its power does")
    settings, (inputs, outputs) = settings.filled(init="smooth", keep_wild=False), pairs
    both = np.hstack([inputs.rows, outputs.rows])
    tame, wild = tame_rows(both, inputs.row_numbers, bool(settings.keep_wild))
    x, y = inputs.rows[tame], outputs.rows[tame]
    arrays, given = {"power": np.array(problem.power), "wild": wild}, isinstance(start, Network)
    if not given or _is_far(x) or getattr(start, "input_offset", None) is not None:
        centre, scales = centre_and_scales(x)
        centre *= getattr(start, "bias", settings.bias != "none")
        x, arrays = (x - centre) / scales, arrays | {"mean": centre, "matrix": np.diag(1 / scales)}
        start = _taking_standard(start, centre, scales) if isinstance(start, Network) else start
    linear = getattr(start, "output_activation", None) == "identity"
    standardize = problem.standardize and (not given or (linear and _is_far(y)))
    job = new_job(
        start, Problem(data=Table(y, outputs.names), standardize=standardize), settings, seed, y
    )
    job.network.columns = inputs.names or job.network.columns
    arrays["x"] = checks.as_float32("x", x)
    return dataclasses.replace(job, problem=None, arrays={**job.arrays, **arrays})


def _is_far(rows: np.ndarray) -> bool:
    centre, scales = centre_and_scales(rows)
    return bool(max(*np.abs(centre), *scales, *(1 / scales)) > USUAL_SIZE)


def _taking_standard(net: Network, centre: np.ndarray, scales: np.ndarray) -> Network:
    """The same map, of (x - centre) / scales."""
    result, offset = net.copy(), 0.0 if net.input_offset is None else net.input_offset
    weights, biases = result.split(result.params)[0]
    biases += (weights * (centre - offset)).sum(axis=1)
    weights *= scales
    result.input_offset = None
    return result
