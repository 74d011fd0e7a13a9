"""A job that fits the user's own pairs."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.model.network import Network
from spacefill.model.whitening import fold_whitening
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem
from spacefill.spec.settings import GDSettings
from spacefill.stats.hot_deck import filled_table
from spacefill.stats.scales import centre_and_scales
from spacefill.tables import Table, as_table, is_named
from spacefill.training.task import Holdout, Outcome, Stopping
from spacefill.training.trainer import Job

from .rows import STOPPING as ON_TABLES
from .rows import OnRows, set_aside
from .shapes import Start, shaped_start
from .table import best_constant

# A network to start from is trained in the pairs' own units while they are within this factor of 1.
USUAL_SIZE = 30
# These losses have no sampling noise, so the tolerance is smaller than on a table. `least_gain`
# tells memorising, which lowers the training loss quickly, from a plateau that the fit may leave.
STOPPING = ON_TABLES._replace(tolerance=0.25, least_gain=0.02)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs(OnRows):
    """`x` holds the inputs for `y`, which are (the user's - `mean`) @ `matrix` if those are set.

    Each row that is set aside is an input followed by its target, in the same units.
    """

    x: np.ndarray
    power: Any
    mean: np.ndarray | None = None
    matrix: np.ndarray | None = None

    @functools.cached_property
    def targets(self) -> Problem:
        return Problem(power=int(self.power), data=self.y, standardize=False)

    @property
    def stopping(self) -> Stopping | None:
        return STOPPING if len(self.validation) else None

    def losses(self, net: Network, seed: int) -> np.ndarray:
        if len(self.validation) == 0:
            return self._losses(net(self.x), self.y)
        x, y = np.hsplit(self.validation, [net.inputs])
        return self._losses(net(x), y)

    def training_loss(self, net: Network, seed: int) -> float:
        # A sample of about four times the validation rows, so that checks stay cheap.
        every = len(self.x) // (4 * len(self.validation) + 1) + 1
        return float(self._losses(net(self.x[::every]), self.y[::every]).mean())

    def restored(self, net: Network) -> Network:
        if self.mean is not None and self.matrix is not None:
            net = fold_whitening(net, self.mean, self.matrix)
        return super().restored(net)

    def outcome(self, net: Network, seed: int) -> Outcome:
        if len(self.held_out) == 0:
            return Outcome()
        x, y = np.hsplit(np.vstack([self.held_out, self.outliers]), [net.inputs])
        cut = [len(self.held_out)]
        usual, far = np.split(self._losses(net(x), y), cut)
        constant = self._losses(best_constant(self.y, int(self.power)), y)
        holdout = Holdout(
            len(self.held_out), None, self.with_outliers(*np.split(constant, cut)),
            float(usual.mean()) if len(far) else None, self.with_outliers(usual, far),
        )  # fmt: skip
        return Outcome(holdout=holdout)

    def _losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.linalg.norm(outputs - y.astype(np.float64), axis=1) ** int(self.power)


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
    are_tables = all(isinstance(side, Table) for side in pairs)
    if are_tables and not np.array_equal(x.row_numbers, y.row_numbers):
        raise ValueError("x and y hold different rows; read both with `keep_gaps=True`")
    if len(x.rows) != len(y.rows):
        raise ValueError(f"x and y must be equally long, got {len(x.rows)} and {len(y.rows)} rows")
    if options.get("objective") not in (None, "proxy"):
        raise Inapplicable("pairs go with the proxy objective; leave objective out")
    answered = ~np.isnan(y.rows).all(axis=1)
    if not answered.all():
        checks.notice(f"left out {(~answered).sum():,} of {len(y.rows):,} pairs with no outputs")
    both = np.hstack([x.rows, y.rows])[answered]
    if np.isnan(both).all(axis=0).any():
        raise ValueError("a column of the pairs has nothing but gaps; leave it out")
    sides = zip(np.hsplit(filled_table(both), [widths[0]]), (x, y), strict=True)
    tables = [Table(rows, side.names, side.row_numbers[answered]) for rows, side in sides]
    return options | {"objective": "proxy", "pairs": tables}


def pairs_job(
    start: Start, settings: GDSettings, seed: int, problem: Problem, pairs: Sequence[Table]
) -> Job:
    for name in ("n", "scale", "clip", "data"):
        if not np.array_equal(getattr(problem, name), getattr(Problem, name)):
            raise Inapplicable(f"the problem's {name} does not apply to pairs; its power does")
    (inputs, outputs), given = pairs, isinstance(start, Network)
    if settings.n_pairs not in (GDSettings.n_pairs, len(inputs.rows)):
        raise Inapplicable("n_pairs does not apply here: the pairs are given")
    settings = dataclasses.replace(settings.filled(init="smooth"), n_pairs=len(inputs.rows))
    both = np.hstack([inputs.rows, outputs.rows])
    settings, parts = set_aside(both, inputs.row_numbers, settings, seed)
    training, x, fields = parts.training, inputs.rows, dict[str, Any]()
    if not given or _is_far(x[training]) or getattr(start, "input_offset", None) is not None:
        centre, scales = centre_and_scales(x[training])
        if not getattr(start, "bias", settings.bias != "none"):  # No bias could undo a shift.
            centre[:] = 0
        x, fields = (x - centre) / scales, {"mean": centre, "matrix": np.diag(1 / scales)}
        start = _taking_standard(start, centre, scales) if isinstance(start, Network) else start
    y, linear = outputs.rows, getattr(start, "output_activation", None) == "identity"
    standardize = problem.standardize and (not given or (linear and _is_far(y[training])))
    posed = Problem(data=Table(y[training], outputs.names), standardize=standardize)
    net, settings, targets = shaped_start(start, posed, settings, y[training])
    net.columns = inputs.names or net.columns
    if "y_scales" in targets:
        y = (y - targets["y_centre"]) / np.where(targets["y_scales"] > 0, targets["y_scales"], 1)
    standard = np.hstack([x, y]).clip(-1e30, 1e30).astype(np.float32)
    fields |= targets | parts.task_fields(lambda indices: standard[indices])
    task = Pairs(x=checks.as_float32("x", x[training]), power=problem.power, **fields)
    return Job(net, task, settings, seed, not given)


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
