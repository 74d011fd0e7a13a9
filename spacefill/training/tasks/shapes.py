"""The network that a job starts from, in a shape and in units that suit its targets."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from spacefill.model.network import UNITS, Network
from spacefill.model.whitening import standard_outputs
from spacefill.spec.activations import listed, record
from spacefill.spec.fields import Inapplicable
from spacefill.spec.problem import Problem, as_problem

Start = Sequence[int] | Network
# Columns whose scales differ by less than this factor can be trained on in their own units.
EVEN_SCALES = 4


def problem_for(problem: Problem | None, preset: str | None) -> Problem:
    """The problem to train on. The preset's default has power 2, as the original program does."""
    problem = Problem(power=2) if problem is None and preset else as_problem(problem)
    if problem.n == math.inf:
        raise ValueError("training needs a finite n; n = inf can only be measured")
    return problem


def usual_layers(problem: Problem) -> tuple[int, ...]:
    """The original's network, or one that suits the problem's data."""
    width = None if problem.data is None else problem.data.shape[1]
    return (1, 10, 2) if width is None else (min(width, 8), 64, 64, width)


def _reaches(activation: str, targets: np.ndarray) -> bool:
    row = record(activation)
    return bool(row.least <= targets.min() and targets.max() <= row.most)


def _shape(widths: Sequence[int], problem: Problem, s: Any, targets: np.ndarray | None) -> Network:
    """A network of these widths. Its last layer is linear if the activation would not suit."""
    activation, bias = s.activation or "tanh", s.bias != "none"
    net = Network(widths, None, activation, s.output_activation, bias=bias)
    # A Gaussian target's far tail is not worth a change of architecture.
    reach = min(2.5 * problem.scale, problem.clip or math.inf)
    suits = _reaches(
        net.output_activation, np.array([-reach, reach]) if targets is None else targets
    )
    chosen = s.output_activation or len(listed(activation)) == len(net.activations) > 1
    if chosen or (suits and (targets is None or not problem.standardize)):
        return net
    return Network(widths, None, net.activation, "identity", bias=bias)


def _training_units(net: Network, problem: Problem, targets: np.ndarray) -> tuple[Any, Any]:
    """The centre and scales to train in. Only a linear last layer can undo them afterwards."""
    centre, scales = problem.centre_and_scales()
    varies = np.ptp(targets, axis=0) > 0
    if net.output_activation == "identity" and problem.standardize:
        return np.where(varies, centre, targets[0]) * net.bias, scales
    if not _reaches(net.output_activation, targets):
        raise ValueError(
            f"the data runs from {targets.min():.4g} to {targets.max():.4g}, which a "
            f"{net.output_activation} output cannot reach; rescale it, or use "
            "`output_activation=identity`"
        )
    spreads = (scales * varies)[varies]
    if len(spreads) and spreads.max() > EVEN_SCALES * spreads.min():
        raise ValueError(
            f"a {net.output_activation} output cannot be rescaled to columns of such different "
            "spreads; use `output_activation=identity`, or `standardize=False`"
        )
    return np.zeros(net.outputs), np.ones(net.outputs)


def shaped_start(
    start: Start, problem: Problem, settings: Any, targets: np.ndarray | None = None
) -> tuple[Network, Any, dict[str, Any]]:
    """The network, the settings that describe it, and the fields of `OnRows` for its `targets`."""
    if isinstance(start, Network):
        net = start.with_params(start.params)  # A copy that refuses NaN.
        settings = dataclasses.replace(settings, init=None, bias=None)
    else:
        net = _shape(start, problem, settings, targets)
    problem.check_outputs(net.outputs)
    centre, scales, arrays = 0.0, 1.0, {}
    if targets is not None:
        centre, scales = _training_units(net, problem, targets)
        arrays["y"] = Problem(data=(targets - centre) / scales, standardize=False).data
        if problem.standardize and net.output_activation == "identity":
            # A scale of 0 makes a constant column exact.
            arrays |= {"y_centre": centre, "y_scales": scales * arrays["y"].any(axis=0)}
        net.output_columns = problem.columns or net.output_columns
    if isinstance(start, Network):
        net = standard_outputs(net, centre, scales)
    if any(getattr(net, name) is not None for name in UNITS):
        raise ValueError(
            "this network's input_offset, output_scale or output_offset cannot be trained here"
        )
    settings = dataclasses.replace(
        settings, activation=net.activation, output_activation=net.output_activation
    )
    return net, settings, arrays


def check_start(start: Network, given: dict[str, Any]) -> None:
    fixed = {"activation": start.activation, "output_activation": start.output_activation}
    for name in ("activation", "output_activation", "init", "bias"):
        if given.get(name) not in (None, fixed.get(name)):
            raise Inapplicable(f"{name} applies to layer widths, not to a Network to start from")
