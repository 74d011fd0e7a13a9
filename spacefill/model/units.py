"""A generator and its problem, in the units that distances are measured in."""

from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.spec.problem import Problem, as_problem

from .network import Network
from .whitening import for_kernels, standard_outputs


def standardized(net: Any, problem: Problem | None) -> tuple[Any, Problem]:
    """A network or function, and its problem, whose plain distances are the problem's own.

    Columns are matched by name. A network comes back as kernels take it.
    """
    problem = as_problem(problem).ordered(getattr(net, "output_columns", None))
    if isinstance(net, Network):
        problem.check_outputs(net.outputs)
        if problem.standard is not problem:
            net = standard_outputs(net, *problem.centre_and_scales())
        return for_kernels(net), problem.standard
    if problem.standard is problem:
        return net, problem.standard

    def in_units(x: np.ndarray) -> np.ndarray:
        outputs = checks.finite_rows("the generator's output", net(x), dtype=np.float64)
        problem.check_outputs(outputs.shape[1])
        return problem.in_units(outputs)

    return in_units, problem.standard
